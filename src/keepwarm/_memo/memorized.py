"""What `Memory.cache` gives: a memoized function with the methods of joblib's."""

from __future__ import annotations

import functools
import inspect
import sys
import time
from collections.abc import Callable
from typing import Any

from keepwarm._engine import Lookup
from keepwarm._errors import KeepwarmError
from keepwarm._memo.call import settings_for
from keepwarm._memo.recent import RecentHits
from keepwarm._memo.results import value_of
from keepwarm._memo.wrapper import Memoized, P, R
from keepwarm._store import Entry, LocalStore


class Shelved:
    """A small reference to a result in the store, which survives pickling."""

    def __init__(self, folder: str, entry: Entry | None, value: Any, mmap_mode: str | None) -> None:
        """It holds the value itself only where there is no entry."""
        self._folder, self._entry, self._value = folder, entry, [] if entry else [value]
        self.mmap_mode = mmap_mode

    def get(self) -> Any:
        """Raises KeyError once the result has been deleted."""
        if self._value:
            return self._value[0]
        store, entry = LocalStore(self._folder), self._entry
        if entry is None or entry not in store.entries(entry.address):
            raise KeyError(f"the shelved result is no longer in {self._folder}")
        return _as_mapped(value_of(store, entry), self.mmap_mode)

    def clear(self) -> None:
        self._value = []
        if self._entry:
            LocalStore(self._folder).remove(self._entry.address)
            RecentHits.forget_all()

    def __repr__(self) -> str:
        return f"<shelved result {self._entry.address.key[:12] if self._entry else 'in memory'}>"


def _as_mapped(value: Any, mode: str | None, depth: int = 2) -> Any:
    """Large arrays are mapped anyway. Writing to one never reaches the store."""
    numpy = sys.modules.get("numpy")
    if mode and numpy and type(value) is numpy.ndarray and not value.dtype.hasobject:
        view = value.view(numpy.memmap)
        view.mode = "r" if mode == "r" else "c"
        view.flags.writeable &= mode != "r"
        return view
    if not (mode and depth and type(value) in (list, tuple, dict)):
        return value
    if type(value) is dict:
        return {key: _as_mapped(each, mode, depth - 1) for key, each in value.items()}
    return type(value)(_as_mapped(each, mode, depth - 1) for each in value)


def _then(value: Any, step: Callable[[Any], Any]) -> Any:
    """Take a step with a result, which for an `async def` is yet to come."""

    async def later() -> Any:
        return step(await value)

    return later() if inspect.iscoroutine(value) else step(value)


class MemorizedFunc(Memoized[P, R]):
    __slots__ = ()

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        options, misses, started = self._keys.options, self._misses, time.perf_counter()
        value = super().__call__(*args, **kwargs)
        if not (options.mmap_mode or options.verbose):
            return value

        def finish(value: Any) -> Any:
            seconds = time.perf_counter() - started
            if options.verbose > (0 if self._misses > misses else 1):
                verb = "Calling" if self._misses > misses else "Loading"
                print(f"[Memory] {verb} {options.name} - {seconds:.1f}s")
            return _as_mapped(value, options.mmap_mode)

        return _then(value, finish)  # type: ignore[no-any-return]

    @property
    def func(self) -> Callable[P, R]:
        return self.__wrapped__

    @property
    def ignore(self) -> list[str]:
        return sorted(self._keys.options.ignore)

    @property
    def mmap_mode(self) -> str | None:
        return self._keys.options.mmap_mode

    def call(self, /, *args: P.args, **kwargs: P.kwargs) -> tuple[R, dict[str, Any]]:
        """Run the function whatever is stored. Gives its result, and joblib's metadata."""
        started, call = time.time(), self._job(self._keys, args, kwargs)

        def finish(value: Any) -> tuple[Any, dict[str, Any]]:
            return _as_mapped(value, self.mmap_mode), call.metadata(started, time.time() - started)

        return _then(self.refresh(*args, **kwargs), finish)  # type: ignore[no-any-return]

    def call_and_shelve(self, /, *args: P.args, **kwargs: P.kwargs) -> Shelved:
        """Make the call, and give a reference to its result."""
        folder, call = settings_for(self._keys.options).dir, self._job(self._keys, args, kwargs)
        try:
            lookup = Lookup(call) if call.settings().serves else None
        except KeepwarmError:
            lookup = None

        def finish(value: Any) -> Shelved:
            hit = lookup and not self._keys.options.batch and lookup.find(lambda segments: None)
            entry = hit.entry if hit else None
            call.release()
            try:
                if entry:
                    value_of(LocalStore(folder), entry)
            except KeepwarmError:  # It holds an argument, or a class that has no import.
                entry = None
            return Shelved(folder, entry, value, self.mmap_mode)

        return _then(self(*args, **kwargs), finish)  # type: ignore[no-any-return]

    def check_call_in_cache(self, /, *args: P.args, **kwargs: P.kwargs) -> bool:
        return self.is_cached(*args, **kwargs)

    def clear(self, warn: bool = True) -> None:
        self.cache_clear()


@functools.cache
def memorized_type(kind: Any) -> Any:
    """The class that has these methods and is called as `kind` is."""
    if kind is Memoized:
        return MemorizedFunc
    made = type(
        f"Memorized{kind.__name__}",
        (MemorizedFunc, kind),
        {"__slots__": (), "__module__": __name__},
    )
    return globals().setdefault(made.__name__, made)


def __getattr__(name: str) -> Any:
    """For pickle, in a process that has not made the class yet."""
    from keepwarm._memo import batch, coroutines, generators

    for module in (batch, coroutines, generators):
        if name.startswith("MemorizedMemoized") and hasattr(module, name.removeprefix("Memorized")):
            return memorized_type(getattr(module, name.removeprefix("Memorized")))
    raise AttributeError(name)

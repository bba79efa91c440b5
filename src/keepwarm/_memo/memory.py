"""`Memory`, for code that expects joblib's."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable, Collection
from datetime import timedelta
from typing import Any, Self, overload

from keepwarm._config import parse_size, settings
from keepwarm._engine.watched import CHECKED
from keepwarm._errors import SettingError
from keepwarm._introspection import closure_values
from keepwarm._memo.call import BACKEND, OF_A_MEMORY
from keepwarm._memo.decorator import P, R, wrap, wrapper_type_for
from keepwarm._memo.entries import addresses_of
from keepwarm._memo.keys import KeyBuilder
from keepwarm._memo.memorized import MemorizedFunc, memorized_type
from keepwarm._memo.options import options_for
from keepwarm._memo.recent import RecentHits
from keepwarm._store import LocalStore, catalog

Callback = Callable[[dict[str, Any]], object]
_MMAP_MODES = (None, "r", "c", "r+", "w+")


def expires_after(
    days: float = 0,
    seconds: float = 0,
    microseconds: float = 0,
    milliseconds: float = 0,
    minutes: float = 0,
    hours: float = 0,
    weeks: float = 0,
) -> Callback:
    """A `cache_validation_callback` for `Memory.cache`, which does what `ttl=` does."""
    delta = timedelta(days, seconds, microseconds, milliseconds, minutes, hours, weeks)
    return lambda metadata: time.time() - metadata["time"] < delta.total_seconds()


def _lifetime_of(callback: Any) -> timedelta | None:
    """If joblib's `expires_after` or ours made it. A caller's result can then expire with it."""
    is_known = str(getattr(callback, "__qualname__", "")).startswith("expires_after.<locals>.")
    is_known = is_known and callback.__module__.startswith(("joblib.", "keepwarm."))
    delta = closure_values(callback).get("delta") if is_known else None
    return delta if isinstance(delta, timedelta) and delta > timedelta(0) else None


def _level_of(compress: Any) -> Any:
    """joblib also takes the name of a method, alone or with a level. Here it is always zstd."""
    return compress[1] if isinstance(compress, tuple) else isinstance(compress, str) or compress


class Memory:
    """A replacement for `joblib.Memory`, as in scikit-learn's `Pipeline(memory=...)`.

    Unlike `memoize`, it stores a call that changes its arguments, under their earlier values.
    `location` is the store's folder. By default it is keepwarm's usual store.
    """

    def __init__(
        self,
        location: str | os.PathLike[str] | None = None,
        backend: str = "local",
        mmap_mode: str | None = None,
        compress: bool | int | str | tuple[str, int] = False,
        verbose: int = 0,
        backend_options: dict[str, Any] | None = None,
    ) -> None:
        if backend != "local" or backend_options:
            raise SettingError(
                f"keepwarm has no back end {backend!r}, and none with options. To share results in "
                "S3, Redis or a folder, use keepwarm.configure(remote=..., secret=...)."
            )
        self._folder = None if location is None else os.path.abspath(os.path.expanduser(location))
        self.backend, self.backend_options = backend, backend_options or {}
        self.mmap_mode, self.compress, self._verbose = mmap_mode, compress, verbose
        self._cached: dict[str, KeyBuilder] = {}
        self.cache(len)  # Refuses bad options now.
        self._cached.clear()

    @property
    def location(self) -> str:
        return self._folder or settings().dir

    @overload
    def cache(
        self,
        func: Callable[P, R],
        ignore: Collection[str] | None = None,
        verbose: int | None = None,
        mmap_mode: str | bool | None = False,
        cache_validation_callback: Callback | None = None,
        **options: Any,
    ) -> MemorizedFunc[P, R]: ...
    @overload
    def cache(
        self,
        func: None = None,
        ignore: Collection[str] | None = None,
        verbose: int | None = None,
        mmap_mode: str | bool | None = False,
        cache_validation_callback: Callback | None = None,
        **options: Any,
    ) -> Callable[[Callable[P, R]], MemorizedFunc[P, R]]: ...
    def cache(
        self,
        func: Callable[..., Any] | None = None,
        ignore: Collection[str] | None = None,
        verbose: int | None = None,
        mmap_mode: str | bool | None = False,
        cache_validation_callback: Callback | None = None,
        **options: Any,
    ) -> Any:
        """Memoize a function. It also takes the options of `memoize`, such as `accept`."""
        callback = cache_validation_callback
        if callback is not None and not callable(callback):
            raise SettingError(f"cache_validation_callback needs to be callable. Got {callback}.")
        if func is None:
            given = {
                "verbose": verbose,
                "mmap_mode": mmap_mode,
                "cache_validation_callback": callback,
            }
            return functools.partial(self.cache, ignore=ignore, **given, **options)
        if not callable(func):
            raise TypeError(f"Memory.cache() takes a function, not {func!r}")
        if (mode := self.mmap_mode if mmap_mode is False else mmap_mode) not in _MMAP_MODES:
            raise SettingError(f"mmap_mode must be one of {_MMAP_MODES}, not {mode!r}")
        func = func.func if isinstance(func, MemorizedFunc) else func
        options = {"compress": _level_of(self.compress), "ttl": _lifetime_of(callback)} | options
        chosen = options_for(func, ignore=ignore or (), **options)._replace(
            folder=self._folder,
            like_joblib=True,
            is_valid=None if _lifetime_of(callback) else callback,
            mmap_mode=str(mode) if mode else None,
            verbose=self._verbose if verbose is None else verbose,
        )
        kind: Any = wrapper_type_for(func, chosen)
        cached = wrap(func, chosen, memorized_type(kind))
        self._cached[chosen.name] = cached._keys
        return cached

    def eval(self, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call `func` through the cache, without decorating it."""
        return self.cache(func)(*args, **kwargs)

    def _own_keys(self) -> list[catalog.Key]:
        """In a folder of its own, those of any Memory. Elsewhere, those of its own functions."""
        if settings().mode == "readonly":
            return []
        store = LocalStore(self.location)
        keys = catalog.keys(store, catalog.Choice(backend=BACKEND))
        if self.location == settings().dir:
            own = {
                each
                for cached in list(self._cached.values())
                for each in addresses_of(cached, store)
            }
            return [key for key in keys if key.address in own]
        # Version 0.1 did not note who had stored a result.
        records = ((key, key.entries[0].record) for key in keys)
        return [
            key
            for key, record in records
            if OF_A_MEMORY in record.notes or CHECKED not in record.conditions
        ]

    def clear(self, warn: bool = True) -> None:
        """Delete this Memory's results, and no others in the same store."""
        for key in self._own_keys():
            key.remove()
        RecentHits.forget_all()

    def reduce_size(
        self,
        bytes_limit: int | str | None = None,
        items_limit: int | None = None,
        age_limit: timedelta | None = None,
    ) -> None:
        """Delete the results that were used longest ago, until the rest are within each limit."""
        if age_limit is not None and age_limit < timedelta(0):
            raise ValueError("age_limit has to be a positive timedelta")
        try:
            room = parse_size(bytes_limit.strip()) if isinstance(bytes_limit, str) else bytes_limit
        except ValueError as wanted:
            raise SettingError(f"bytes_limit is {bytes_limit!r}, but must be {wanted}") from None
        size, now = 0, time.time()
        for count, key in enumerate(sorted(self._own_keys(), key=lambda key: -key.usage.last_used)):
            size += key.usage.size
            is_old = age_limit is not None and now - key.usage.last_used > age_limit.total_seconds()
            if (
                is_old
                or (room is not None and size > room)
                or (items_limit is not None and count >= items_limit)
            ):
                key.remove()
        RecentHits.forget_all()

    def __keepwarm_key__(self) -> None:
        """Where results are kept has no bearing on what they are."""

    def __deepcopy__(self, memo: object) -> Self:
        """scikit-learn clones it with each pipeline, and it must still know its functions."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cached": {}}

    def __repr__(self) -> str:
        return f"Memory(location={self._folder!r})"

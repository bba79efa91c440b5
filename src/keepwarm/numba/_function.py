"""What `njit` gives: calls go straight to stored code, and Numba is imported only on need."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import (
    Any,
    ParamSpec,
    TypeVar,
)

from keepwarm._config import settings
from keepwarm._engine import Lookup
from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import BaseWalk
from keepwarm._fingerprint.rules.numba import jitted, options_of
from keepwarm._hooks import when_imported
from keepwarm._native.dispatch import Dispatcher
from keepwarm._wrapper import FunctionLike, reduce_wrapper
from keepwarm.numba._binding import bind, bind_unmasked
from keepwarm.numba._direct import DirectJob, Loaded
from keepwarm.numba._history import FunctionHistory
from keepwarm.numba._kinds import Kind, UnknownKindError, follows_from_shape, may_convert
from keepwarm.numba._versions import may_load_directly

P = ParamSpec("P")
R = TypeVar("R")


@functools.cache
def _introduce_to_numba() -> None:
    def introduce() -> None:
        from keepwarm.numba._compiler import patches

        patches.accept_as_dispatcher(Jitted)

    when_imported("numba", introduce)


class Jitted(FunctionLike[P, R], Dispatcher):
    """A Numba function. Whatever attribute it lacks comes from a real dispatcher."""

    __numba__ = "py_func"
    py_func: Any
    __wrapped__: Callable[P, R]

    def __init__(
        self,
        function: Any,
        options: dict[str, Any],
        signatures: Sequence[Any] | None,
        dispatcher: Any = None,
    ) -> None:
        super().__init__()
        _introduce_to_numba()
        functools.update_wrapper(self, function)
        self.py_func = function
        self.__code__ = function.__code__
        self.__defaults__ = function.__defaults__
        self._keepwarm_wrapper = self
        self._options: dict[str, Any] = {
            name: value.copy() if isinstance(value, dict | set | list) else value
            for name, value in options.items()
        }
        self._declared = None if signatures is None else tuple(signatures)
        self._entries: dict[tuple[Kind, ...], Callable[..., Any]] = {}
        self._called: set[tuple[Kind, ...]] = set()
        self._loaded: list[Loaded] = []
        self._real: Any = None
        if dispatcher is not None or not all(map(self._load_declared, self._declared or ())):
            self._dispatcher(dispatcher)

    def _resolve(self, /, *args: Any, **kwargs: Any) -> Any:
        """Make a call whose shape is new."""
        try:
            call = bind(self.py_func, args, kwargs)
        except UnknownKindError:
            # Numba refuses a masked array, unless it has been given a plain one like it.
            plain = bind_unmasked(self.py_func, args, kwargs)
            if plain and plain.kinds in self._called and (entry := self._entry_for(plain.kinds)):
                return entry(*plain.values)
            dispatcher = self._dispatcher()
            if not plain:
                self._remember(dispatcher, None, *args, **kwargs)
            return dispatcher(*args, **kwargs)
        self._called.add(call.kinds)
        entry = self._entry_for(call.kinds)
        if entry is None and self._declared is None and self._load((None, *call.kinds)):
            entry = self._entry_for(call.kinds)
        may_remember = call.order is not None and all(map(follows_from_shape, call.kinds))
        if entry is not None and may_remember:
            as_given = not kwargs and len(args) == len(call.values)
            self._remember(entry, None if as_given else call.order, *args, **kwargs)
        if entry is not None and (may_remember or self._real is None):
            return entry(*call.values)
        dispatcher = self._dispatcher()
        try:
            return dispatcher(*args, **kwargs)
        finally:
            self._learn_from(dispatcher)
            if not may_remember or self._entry_for(call.kinds) is None:
                self._remember(dispatcher, None, *args, **kwargs)

    def _entry_for(self, kinds: tuple[Kind, ...]) -> Callable[..., Any] | None:
        if kinds in self._entries or self._declared is None:
            return self._entries.get(kinds)
        verdicts = [(may_convert(kinds, wanted), entry) for wanted, entry in self._entries.items()]
        candidates = [pair for pair in verdicts if pair[0] is not False]
        # Among several, or with one that is not known here, the choice is Numba's.
        sure = len(verdicts) == len(self._declared) and len(candidates) == 1 and candidates[0][0]
        return candidates[0][1] if sure else None

    def _job(self, signature: Any) -> DirectJob:
        return DirectJob(self.py_func, self._key_options(), signature, {})

    def _key_options(self) -> dict[str, Any]:
        options = dict(self._options)
        return options_of(options, options.pop("locals", {}))

    def _load_declared(self, signature: Any) -> bool:
        return isinstance(signature, str) and self._load(signature)

    def _load(self, signature: Any) -> bool:
        """Try the direct route."""
        if self._real is not None or settings().mode == "off" or not may_load_directly():
            return False
        if FunctionHistory.of(self).has_unusual_promise():
            return False
        job = self._job(signature)
        try:
            hit = Lookup(job).fetch()
        except UncacheableError:
            return False  # Numba's route meets the same cause, and reports it.
        if hit:
            hit.value.record_in(FunctionHistory.of(self), job.walk)
            self._loaded.append(hit.value)
            self._entries[hit.value.kinds] = hit.value.entry
        return hit is not None

    def _dispatcher(self, made: Any = None) -> Any:
        """The real dispatcher, which takes over all that was loaded so far."""
        if self._real is None:
            from keepwarm.numba._compiler.dispatcher import realize

            realize(self, made)
            self._learn_from(self._real)
        return self._real

    def _learn_from(self, dispatcher: Any) -> None:
        from keepwarm.numba._compiler.dispatcher import entries_of

        self._entries = entries_of(dispatcher) | self._entries

    def recompile(self) -> None:
        """Compile each signature again, with the globals as they are now."""
        dispatcher = self._dispatcher()
        self._forget()
        self._entries = {}
        dispatcher.recompile()

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_keepwarm")) or "_real" not in vars(self):
            raise AttributeError(f"a jitted function has no attribute {name!r}")
        return getattr(self._dispatcher(), name)

    def __keepwarm_rule__(self, walk: BaseWalk) -> object:
        fixed = self._declared
        if fixed is None and self._real is not None and not self._real._can_compile:
            fixed = tuple(self._real.nopython_signatures)
        return jitted(self, self.py_func, walk, self._key_options(), fixed)

    def __keepwarm_job__(self, /, *args: Any, **kwargs: Any) -> DirectJob:
        if self._declared:
            from keepwarm.numba._compiler.dispatcher import declared_signature_for

            return self._job(declared_signature_for(self, args, kwargs))
        try:
            return self._job((None, *bind(self.py_func, args, kwargs).kinds))
        except UnknownKindError:
            from keepwarm.numba._compiler.dispatcher import signature_for

            return self._job(signature_for(self._dispatcher(), args, kwargs))

    def __reduce__(self) -> str | tuple[Any, ...]:
        return reduce_wrapper(self, (self.py_func, self._options, self._declared))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Jitted.__init__(self, *state)

    def __repr__(self) -> str:
        return f"keepwarm.numba.Jitted({self.py_func!r})"

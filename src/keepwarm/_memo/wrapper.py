"""The object that `memoize` returns."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from operator import attrgetter
from time import monotonic
from types import FunctionType
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, Self, TypeVar, overload

from keepwarm._engine import Hit, look_up_or_build
from keepwarm._engine.explain import explain
from keepwarm._errors import UncacheableError
from keepwarm._events import report_hit
from keepwarm._fingerprint import BaseWalk
from keepwarm._fingerprint.functions import counted_attributes
from keepwarm._fingerprint.rules import Constant
from keepwarm._introspection import is_importable
from keepwarm._memo.call import MemoizedCall, settings_for, store_for
from keepwarm._memo.entries import addresses_of
from keepwarm._memo.keys import KeyBuilder, add_captures
from keepwarm._memo.options import Options
from keepwarm._memo.recent import EXACT, RecentHits, spelling_of
from keepwarm._observe import changed_input, replay
from keepwarm._state import StateWalk
from keepwarm._wrapper import reduce_wrapper

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
S = TypeVar("S")

_COPIED = frozenset({*functools.WRAPPER_ASSIGNMENTS, "__annotations__", "__wrapped__"})
_TAKE_A_CALL = ("call", "call_and_shelve", "check_call_in_cache")
_DEFAULTS = ("__defaults__", "__kwdefaults__")


class CacheInfo(NamedTuple):
    """`hits` and `misses` are this process's. `entries` counts the calls in the store."""

    hits: int
    misses: int
    entries: int


class Memoized(Generic[P, R]):
    """What `memoize` returns. Call it as you would the function, which is its `__wrapped__`."""

    __slots__ = ("__dict__", "__weakref__", "_hits", "_keys", "_misses", "_recent")

    __name__: str
    __qualname__: str
    __wrapped__: Callable[P, R]
    _job: type[MemoizedCall] = MemoizedCall

    def __init__(self, function: Callable[P, R], options: Options) -> None:
        self._keys = KeyBuilder(function, options)
        self._recent = RecentHits()
        self._hits = self._misses = 0
        functools.update_wrapper(self, function, updated=())
        for name, value in vars(function).items() if type(function) is FunctionType else ():
            if not hasattr(self, name):
                setattr(self, name, value)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        spelling: object = spelling_of(args, kwargs) if kwargs else args
        if not kwargs:
            for argument in args:
                if type(argument) not in EXACT:
                    spelling = spelling_of(args, kwargs)
                    break
        if kept := self._recent.results.get(spelling):
            subject, current, until, holds, conditions, seconds, value, load = kept
            if monotonic() < until and holds() and not (conditions and changed_input(conditions)):
                if conditions:
                    replay(conditions)
                self._hits += 1
                report_hit(subject, seconds, current)
                return load() if load else value  # type: ignore[no-any-return]
        call = MemoizedCall(self._keys, args, kwargs)
        self._misses += 1  # Taken back on a hit, so that a call that raises counts.
        try:
            value, entry = look_up_or_build(call)
            if entry:
                conditions = self._count_hit(call, Hit(value, entry))
                if spelling is not None:
                    self._recent.keep(spelling, call, value, conditions, entry.record.seconds)
        finally:
            call.release()
        return value  # type: ignore[no-any-return]

    def _count_hit(self, call: MemoizedCall, hit: Hit[Any]) -> dict[str, str]:
        self._misses -= 1
        self._hits += 1
        return call.served(hit.entry.record)

    def _run(self, call: MemoizedCall) -> Any:
        self._misses += 1
        try:
            return look_up_or_build(call)[0]
        finally:
            call.release()

    def refresh(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call the function whether or not its result is stored, and store the new one."""
        call = self._job(self._keys, args, kwargs)
        call.refreshes = True
        try:
            return self._run(call)  # type: ignore[no-any-return]
        finally:
            RecentHits.forget_all()

    def forget(self, /, *args: P.args, **kwargs: P.kwargs) -> bool:
        """Delete this call's result. Tells whether there was one on this machine."""
        call = self._job(self._keys, args, kwargs)
        try:
            return call.settings().mode != "readonly" and call.forget()
        except UncacheableError:
            return False
        finally:
            call.release()
            RecentHits.forget_all()

    def is_cached(self, /, *args: P.args, **kwargs: P.kwargs) -> bool:
        """Whether this call would hit. `keepwarm.explain` also tells why not."""
        return explain(self, *args, **kwargs).hit

    def cache_info(self) -> CacheInfo:
        """Its `hits` and `misses` in this process, and its number of `entries` in the store."""
        options = self._keys.options
        store = store_for(options, settings_for(options).dir)
        return CacheInfo(self._hits, self._misses, len(addresses_of(self._keys, store)))

    def cache_clear(self) -> None:
        """Delete this function's results, also those from before an edit."""
        options = self._keys.options
        current = settings_for(options)
        if current.mode != "readonly":
            store = store_for(options, current.dir)
            for address in addresses_of(self._keys, store):
                store.remove(address)
        RecentHits.forget_all()
        self._hits = self._misses = 0

    def _take_over_from(self, newer: Memoized[..., Any]) -> None:
        """Become a later definition of the same function."""
        self._keys, self._recent = newer._keys, RecentHits()
        vars(self).update(vars(newer))

    def __keepwarm_job__(self, /, *args: Any, **kwargs: Any) -> MemoizedCall:
        return self._job(self._keys, args, kwargs)

    def __keepwarm_rule__(self, walk: BaseWalk) -> object:
        """Stands for the wrapper in the keys of the functions that can reach it."""
        function, options = self._keys.function, self._keys.options
        attributes = counted_attributes(walk, vars(self), but=_COPIED)
        accepted = sorted(options.accept)  # A caller inherits it.
        if isinstance(walk, StateWalk):
            if options.ignore:
                walk.ignored_in[id(self._keys.binder.target)] = options.ignore
            if options.version is not None:
                held = (*self._captures(walk), *accepted)
                return Constant((options.name, options.version, options.depends_on, *held))
        return Constant((function, options.depends_on, options.ttl, attributes, *accepted))

    def _captures(self, walk: StateWalk) -> tuple[object, ...]:
        add_captures(walk, self._keys.function, self._keys.options.name)
        defaults = (getattr(self._keys.binder.target, name, None) for name in _DEFAULTS)
        return (walk.name_of(self._keys.function), *defaults)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Memoized[Concatenate[S, Q], R], instance: S, owner: type | None = None
    ) -> Bound[Q, R]: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Bound[..., R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        binds = instance is not None and hasattr(self._keys.function, "__get__")
        return Bound(self, instance) if binds else self

    # With these, inspect takes the wrapper for a function, and sees whether it is async.
    __code__ = property(attrgetter("__wrapped__.__code__"))
    __defaults__ = property(attrgetter("__wrapped__.__defaults__"))
    __kwdefaults__ = property(attrgetter("__wrapped__.__kwdefaults__"))

    def __repr__(self) -> str:
        return f"<memoized {self._keys.options.name}>"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> Any:
        # Like a plain function of `__main__`, it goes by value only under a pickler that would send
        # that so, and then shares its globals. Only the stack tells which pickler this is.
        pickler = sys._getframe(1).f_globals.get("__name__", "")
        pickles_functions = "cloudpickle" in pickler or pickler.startswith("dill")
        if is_importable(self) and not pickles_functions:
            return self.__qualname__
        added = {name: value for name, value in vars(self).items() if name not in _COPIED}
        state = self._keys.function, self._keys.options, added
        return reduce_wrapper(self, state, pickles_functions=pickles_functions)

    def __setstate__(self, state: tuple[Callable[P, R], Options, dict[str, Any]]) -> None:
        function, options, added = state
        Memoized.__init__(self, function, options)
        vars(self).update(added)


class Bound(Generic[P, R]):
    """A memoized method of one object. Unlike Python's own, it binds `refresh` and the rest too."""

    __slots__ = ("__func__", "__self__", "__weakref__")

    def __init__(self, function: Memoized[..., R], instance: object) -> None:
        self.__func__ = function
        self.__self__ = instance

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.__func__(self.__self__, *args, **kwargs)

    def refresh(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.__func__.refresh(self.__self__, *args, **kwargs)

    def forget(self, /, *args: P.args, **kwargs: P.kwargs) -> bool:
        return self.__func__.forget(self.__self__, *args, **kwargs)

    def is_cached(self, /, *args: P.args, **kwargs: P.kwargs) -> bool:
        return self.__func__.is_cached(self.__self__, *args, **kwargs)

    def __keepwarm_job__(self, /, *args: Any, **kwargs: Any) -> MemoizedCall:
        return self.__func__.__keepwarm_job__(self.__self__, *args, **kwargs)

    def __keepwarm_rule__(self, walk: BaseWalk) -> object:
        return Constant((self.__func__, self.__self__))

    @property
    def __wrapped__(self) -> Callable[P, R]:
        return self.__func__.__wrapped__.__get__(self.__self__)  # type: ignore[no-any-return]

    @property
    def __doc__(self) -> str | None:  # type: ignore[override]
        return self.__func__.__doc__

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__func__, name)
        return functools.partial(found, self.__self__) if name in _TAKE_A_CALL else found

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Bound)
            and other.__func__ is self.__func__
            and other.__self__ is self.__self__
        )

    def __hash__(self) -> int:
        return hash((self.__func__, id(self.__self__)))

    def __repr__(self) -> str:
        return f"<bound {repr(self.__func__)[1:-1]} of {self.__self__!r}>"

    def __deepcopy__(self, memo: dict[int, object]) -> Bound[P, R]:
        import copy

        return Bound(self.__func__, copy.deepcopy(self.__self__, memo))

    def __reduce__(self) -> Any:
        name = self.__func__.__name__
        if getattr(self.__self__, name, None) == self:
            return getattr, (self.__self__, name)
        return Bound, (self.__func__, self.__self__)


class ClassMethod(classmethod):  # type: ignore[type-arg]
    """`classmethod` itself stopped asking what it wraps to bind in Python 3.13."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return Bound(self.__func__, owner or type(instance))  # type: ignore[arg-type]

    def __reduce__(self) -> Any:
        return ClassMethod, (self.__func__,)

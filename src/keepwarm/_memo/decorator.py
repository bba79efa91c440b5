"""`memoize` itself."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable, Collection
from types import FrameType
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload

from keepwarm._introspection import ASYNC_GENERATOR, COROUTINE, GENERATOR
from keepwarm._memo.options import Options, options_for
from keepwarm._memo.wrapper import ClassMethod, Memoized

if TYPE_CHECKING:
    from datetime import timedelta

P = ParamSpec("P")
R = TypeVar("R")

_definitions: dict[object, weakref.WeakSet[Memoized[..., Any]]] = {}


class Decorator(Protocol):
    def __call__(self, fn: Callable[P, R], /) -> Memoized[P, R]: ...


@overload
def memoize(
    fn: Callable[P, R],
    *,
    name: str | None = None,
    version: object = None,
    ignore: str | Collection[str] = (),
    depends_on: object = (),
    ttl: float | timedelta | None = None,
    save_at_exit: bool = False,
    allow_mutation: bool | str | Collection[str] = False,
    accept: str | Collection[str] = (),
) -> Memoized[P, R]: ...
@overload
def memoize(
    fn: None = None,
    *,
    name: str | None = None,
    version: object = None,
    ignore: str | Collection[str] = (),
    depends_on: object = (),
    ttl: float | timedelta | None = None,
    save_at_exit: bool = False,
    allow_mutation: bool | str | Collection[str] = False,
    accept: str | Collection[str] = (),
) -> Decorator: ...
def memoize(
    fn: Any = None,
    *,
    name: str | None = None,
    version: object = None,
    ignore: str | Collection[str] = (),
    depends_on: object = (),
    ttl: float | timedelta | None = None,
    save_at_exit: bool = False,
    allow_mutation: bool | str | Collection[str] = False,
    accept: str | Collection[str] = (),
) -> Any:
    """Keep a function's results on disk, for as long as all that it depends on stays the same.

    That is its arguments, the code and globals that it can reach, the packages that it uses,
    and the files and environment variables that it reads.

    Args:
        name: What its results are stored and logged under. By default its dotted name.
        version: Stands in for all code, globals and packages. Change it when results should.
        ignore: Names of arguments or globals that have no bearing on the result.
        depends_on: More files, folders or values that the result depends on.
        ttl: How long a result stays good, in seconds or as a timedelta.
        save_at_exit: Keep new results in memory, and write them when the process ends.
        allow_mutation: Store a call that changes state, which a hit then does not change. True, or
            names such as "RESULTS" and "net.training". The key has the state from before the call.
        accept: What may go unchecked, of "network", "clock", "randomness", "stdin", "subprocess"
            and "native". `ttl` accepts the first two for its length.
    """

    def decorate(function: Any) -> Any:
        if isinstance(function, classmethod):
            return ClassMethod(decorate(function.__func__))
        if isinstance(function, staticmethod):
            return staticmethod(decorate(function.__func__))
        if not callable(function):
            hint = ""
            if isinstance(function, property | functools.cached_property):
                hint = " Put @memoize below @property."
            elif isinstance(function, str | os.PathLike):
                hint = " To choose a folder, use keepwarm.configure(dir=...)."
            raise TypeError(f"memoize() takes a function, not {function!r}.{hint}")
        options = options_for(
            function, name, version, ignore, depends_on, ttl, save_at_exit, accept, allow_mutation
        )
        return wrap(function, options)

    return decorate if fn is None else decorate(fn)


def wrap(function: Callable[..., Any], options: Options) -> Memoized[..., Any]:
    flags = _flags_of(function)
    kind: type[Memoized[..., Any]] = Memoized
    if flags & COROUTINE:
        from keepwarm._memo.coroutines import MemoizedCoroutine as kind
    elif flags & GENERATOR:
        from keepwarm._memo.generators import MemoizedGenerator as kind
    elif flags & ASYNC_GENERATOR:
        from keepwarm._memo.generators import MemoizedAsyncGenerator as kind
    wrapper = kind(function, options)
    wrapper._keys.check_ignored_early()
    _update_older_definitions(wrapper)
    return wrapper


def _update_older_definitions(wrapper: Memoized[..., Any]) -> None:
    """IPython's autoreload puts new code into the old functions, and knows nothing of ours."""
    if "IPython" not in sys.modules or "<" in getattr(wrapper, "__qualname__", "<"):
        return
    frame: FrameType | None = sys._getframe()
    while frame and not str(frame.f_globals.get("__name__")).startswith("IPython.extensions."):
        frame = frame.f_back
    place = wrapper.__module__, wrapper.__qualname__, type(wrapper)
    definitions = _definitions.setdefault(place, weakref.WeakSet())
    for older in definitions if frame else ():
        older._take_over_from(wrapper)
    definitions.add(wrapper)


def _flags_of(function: Any) -> int:
    while isinstance(function, functools.partial):
        function = function.func
    if not hasattr(function, "__code__") and not isinstance(function, type):
        function = type(function).__call__
    flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
    return flags if isinstance(flags, int) else 0

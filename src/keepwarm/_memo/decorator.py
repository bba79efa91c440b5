"""`memoize` itself."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable, Collection, Iterable
from types import FrameType
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, overload

from keepwarm._errors import SettingError
from keepwarm._introspection import ASYNC_GENERATOR, COROUTINE, GENERATOR
from keepwarm._memo.options import Options, options_for
from keepwarm._memo.wrapper import ClassMethod, Memoized

if TYPE_CHECKING:
    from datetime import timedelta

P = ParamSpec("P")
R = TypeVar("R")
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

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
    batch: str | None = None,
    outputs: Paths | Callable[..., Paths] = (),
    compress: bool | int | None = None,
    store_if: Callable[[Any], object] | None = None,
    replay: bool = False,
    label: str | Callable[..., object] | None = None,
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
    batch: str | None = None,
    outputs: Paths | Callable[..., Paths] = (),
    compress: bool | int | None = None,
    store_if: Callable[[Any], object] | None = None,
    replay: bool = False,
    label: str | Callable[..., object] | None = None,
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
    batch: str | None = None,
    outputs: Paths | Callable[..., Paths] = (),
    compress: bool | int | None = None,
    store_if: Callable[[Any], object] | None = None,
    replay: bool = False,
    label: str | Callable[..., object] | None = None,
) -> Any:
    """Keep a function's results on disk, and reuse them while nothing they depend on changes.

    A result depends on the arguments, on the code, globals and packages that the function can
    reach, and on the files and environment variables that the call read. A call that changes state,
    or that uses something which cannot be checked, returns its value, warns and is not stored.

    Args:
        name: The name that results are stored and logged under. By default the dotted name.
        version: Replaces code, globals and packages in the key. Change it when results should.
        ignore: Arguments or globals to leave out of the key, such as "verbose" or "cfg.workers".
        depends_on: More files, folders, patterns or values that the result depends on.
        ttl: The time after which a result expires, in seconds or as a timedelta.
        save_at_exit: Keep new results in memory, and write them when the process ends.
        allow_mutation: Store a call although it changes these, such as "RESULTS" or "net.training".
            True allows any change. A hit skips the change.
        accept: Store a call although it uses these: "network", "clock", "randomness", "stdin",
            "subprocess" or "native". `ttl` accepts the first two.
        batch: The name of an argument that holds many items. A result is stored for each. The
            function is given only the missing items, and must return one result for each.
        outputs: Files that the call writes, or a function of its arguments that names them. They
            are stored with the result, and a hit restores them.
        compress: True, or a zstd level from 1 to 22.
        store_if: A function of the result that says whether to store it.
        replay: On a hit, print what the call printed.
        label: Text, or a function of the arguments, that `keepwarm list` shows and searches.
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
        keyed = name, version, ignore, depends_on, ttl, save_at_exit, allow_mutation, accept
        options = options_for(function, *keyed, batch, outputs, compress, store_if, replay, label)
        return wrap(function, options)

    return decorate if fn is None else decorate(fn)


def wrapper_type_for(function: Callable[..., Any], options: Options) -> type[Memoized[..., Any]]:
    flags = _flags_of(function)
    is_stream = flags & (GENERATOR | ASYNC_GENERATOR)
    for name in ("batch", "outputs", "store_if", "replay") if is_stream else ():
        if getattr(options, name):
            raise SettingError(f"{name}= cannot be used on a generator, which {options.name} is")
    for name in ("outputs", "replay", "save_at_exit") if options.batch else ():
        if getattr(options, name):
            raise SettingError(f"batch= keeps results item by item, so it cannot go with {name}=")
    kind: type[Memoized[..., Any]] = Memoized
    if options.batch and flags & COROUTINE:
        from keepwarm._memo.batch import MemoizedAsyncBatch as kind
    elif options.batch:
        from keepwarm._memo.batch import MemoizedBatch as kind
    elif flags & COROUTINE:
        from keepwarm._memo.coroutines import MemoizedCoroutine as kind
    elif flags & GENERATOR:
        from keepwarm._memo.generators import MemoizedGenerator as kind
    elif flags & ASYNC_GENERATOR:
        from keepwarm._memo.generators import MemoizedAsyncGenerator as kind
    return kind


def wrap(
    function: Callable[..., Any], options: Options, kind: type[Memoized[..., Any]] | None = None
) -> Memoized[..., Any]:
    wrapper = (kind or wrapper_type_for(function, options))(function, options)
    wrapper._keys.check_names_early()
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

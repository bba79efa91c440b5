"""`fuse` and `blitz`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, overload

from keepwarm._engine import Job
from keepwarm._fingerprint import Guards, dotted_name
from keepwarm._introspection import defaults_of
from keepwarm._wrapper import reduce_wrapper
from keepwarm.kernel._arguments import bind, parameters_of
from keepwarm.kernel._fuse.call_path import FusedCore
from keepwarm.kernel._fuse.reader import Stage
from keepwarm.kernel._fuse.staging import Given, stage_of
from keepwarm.kernel._kernel import Target
from keepwarm.kernel._reach import Options
from keepwarm.kernel._specialised import Specialised

P = ParamSpec("P")
R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)

_MOST_STAGES = 1024
_stages: dict[tuple[CodeType, Target | None, bool], Stage] = {}


@overload
def fuse(
    fn: Callable[P, R], /, *, target: Target | None = ..., exact: bool = ...
) -> Fused[P, R]: ...
@overload
def fuse(
    *, target: Target | None = ..., exact: bool = ...
) -> Callable[[Callable[P, R]], Fused[P, R]]: ...
def fuse(fn: Any = None, /, *, target: Target | None = None, exact: bool = False) -> Any:
    """Compile a function of arrays to one pass over memory. The result also takes `out=`.

    Args:
        target: "c" or "opencl". By default, "opencl" if an array of the call is on a device.
        exact: Whether to use the C library's scalar maths functions, and not their vector forms.
    """
    options = _options(target, exact)
    if fn is None:
        return functools.partial(fuse, target=target, exact=exact)
    function = fn.__wrapped__ if isinstance(fn, Specialised) else fn
    if not isinstance(function, FunctionType):
        raise TypeError(f"fuse() takes a Python function, not {fn!r}")
    if "out" in parameters_of(function):
        raise TypeError(f"fuse() adds out=, so {function.__qualname__} cannot have that parameter")
    return Fused(function, options)


def blitz(
    fn: Callable[[], R], out: Any = None, *, target: Target | None = None, exact: bool = False
) -> R:
    """Evaluate a function of no arguments now, as `fuse` would, on the arrays that it names."""
    if type(fn) is not FunctionType:
        raise TypeError(f"blitz() takes a function, as in blitz(lambda: a + b), not a {type(fn)}")
    stage = _stages.get((fn.__code__, target, exact))
    if stage is None:
        if len(_stages) >= _MOST_STAGES:
            _stages.clear()
        stage = stage_of(fn, _options(target, exact), None)
        assert stage
        _stages[fn.__code__, target, exact] = stage
    result: R = stage.run(fn, stage.reader_for(fn), out=out)
    return result


def _options(target: Target | None, exact: bool) -> Options:
    if target not in (None, "c", "opencl"):
        raise ValueError(f"target must be 'c', 'opencl' or None, not {target!r}")
    return Options(target or "", True, {}, bool(exact))


class Fused(FusedCore, Generic[P, R_co]):
    """A function of arrays that runs in one pass. `fuse` makes one."""

    def __init__(self, function: FunctionType, options: Options) -> None:
        super().__init__(function, options)
        self._function = function
        self._header: Guards | None = None
        self._stages: dict[Given, Stage | None] = {}

    if TYPE_CHECKING:
        __wrapped__: Callable[P, R_co]

        def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> R_co: ...

    def _stage(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Guards, Stage | None]:
        function, header = self._function, self._header
        if header is None or not header.hold():
            header, self._stages = Guards(), {}
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                header.attributes.append((function, name, getattr(function, name)))
            self._header = header
        named = {name: value for name, value in kwargs.items() if name != "out"}
        call = bind(function, args, named, lambda value, frozen: None)
        values = {name: value for (name, _), value in zip(call.signature, call.values, strict=True)}
        given = Given.of(defaults_of(function) | values)
        if given not in self._stages:
            self._stages[given] = stage_of(function, self._options, given)
        return header, self._stages[given]

    def _resolve(self, /, *args: Any, **kwargs: Any) -> Any:
        guards, stage = self._stage(args, kwargs)
        if stage is None:
            return super()._resolve(*args, **kwargs)
        entry = functools.partial(stage.run, self._function, stage.reader_for(self._function))
        self._guard(guards)
        self._remember(entry, None, *args, **kwargs)
        return entry(*args, **kwargs)

    def __keepwarm_job__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Job[Any]:
        if stage := self._stage(args, kwargs)[1]:
            values = stage.reader_for(self._function)(*args, **kwargs)
            return stage.core.__keepwarm_job__(*values, out=out)
        return super().__keepwarm_job__(*args, out=out, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R_co]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        return reduce_wrapper(self, (self.__wrapped__, self._options))

    def __setstate__(self, state: tuple[FunctionType, Options]) -> None:
        Fused.__init__(self, *state)

    def __repr__(self) -> str:
        return f"<fused {dotted_name(self.__wrapped__)}>"

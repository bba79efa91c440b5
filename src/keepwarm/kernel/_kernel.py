"""What `jit` gives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import (
    Any,
    Literal,
    ParamSpec,
    TypeVar,
    overload,
)

from keepwarm._engine import Job
from keepwarm._fingerprint import dotted_name
from keepwarm._wrapper import FunctionLike, reduce_wrapper
from keepwarm.kernel._annotations import Declared, declared_by, note_local_annotations
from keepwarm.kernel._arguments import TypedArguments, bind, bind_with_lists, kind_of, parameters_of
from keepwarm.kernel._errors import KernelError, Refusal
from keepwarm.kernel._reach import KernelDependencies, Options, Request
from keepwarm.kernel._specialised import Specialised
from keepwarm.kernel._types import Signature

P = ParamSpec("P")
R = TypeVar("R")
Target = Literal["c", "opencl"]
Types = Mapping[str, object] | Sequence[object]


@overload
def jit(
    fn: Callable[P, R], /, *, target: Target = ..., boundscheck: bool = ..., types: Types = ...
) -> Kernel[P, R]: ...
@overload
def jit(
    *, target: Target = ..., boundscheck: bool = ..., types: Types = ...
) -> Callable[[Callable[P, R]], Kernel[P, R]]: ...
def jit(
    fn: Any = None, /, *, target: Target = "c", boundscheck: bool = True, types: Types = ()
) -> Any:
    """Compile a function of numbers and arrays when it is called, and keep the result.

    Args:
        target: "c" for this machine's processor, or "opencl".
        boundscheck: Whether an index out of bounds raises IndexError.
        types: The types of the parameters in order, or of parameters and locals by name: `int`,
            `np.float32`, `"float64[:, :]"` and the like. They take the place of annotations.
    """
    if target not in ("c", "opencl"):
        raise ValueError(f"target must be 'c' or 'opencl', not {target!r}")
    if fn is None:
        return functools.partial(jit, target=target, boundscheck=boundscheck, types=types)
    function = fn.__wrapped__ if isinstance(fn, Specialised) else fn
    if not isinstance(function, FunctionType):
        raise TypeError(f"jit() takes a Python function, not {fn!r}")
    return Kernel(function, Options(target, bool(boundscheck), declared_in(function, types)))


def declared_in(function: FunctionType, types: Types) -> dict[str, Declared]:
    code, names = function.__code__, parameters_of(function)
    if isinstance(types, str) or (not isinstance(types, Mapping) and len(types) > len(names)):
        raise TypeError(f"types= takes a dict, or one type for each of {', '.join(names)}")
    found = {}
    for name, written in (
        types if isinstance(types, Mapping) else dict(zip(names, types, strict=False))
    ).items():
        if name not in (*code.co_varnames, *code.co_cellvars, "return"):
            raise TypeError(f"types= names {name!r}, which {function.__qualname__} does not have")
        try:
            declared = declared_by(written)
        except Refusal:
            declared = None
        if declared:
            found[name] = declared
        elif written is not None:
            raise KernelError(
                f"{written!r}, given for {name!r}, is not a type that kernels have\n"
                'Write one such as int, np.float32 or "float64[:, :]".'
            )
    return found


class Kernel(FunctionLike[P, R], Specialised):
    """A function that runs as compiled code. `jit` makes one."""

    def __init__(self, function: FunctionType, options: Options) -> None:
        super().__init__(function, options)
        note_local_annotations(function)

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The C99 or OpenCL C for a call with these arguments. It compiles on its own.

        With no arguments, the types come from the annotations and `types=`.
        """
        from keepwarm.kernel._source import source_of

        return source_of(self, self._bind(args, kwargs) if args or kwargs else None)

    def launch(
        self,
        /,
        *args: Any,
        global_size: int | Sequence[int],
        local_size: int | Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        """Run the function once for each work-item of an OpenCL range of up to three axes."""
        if self._options.target != "opencl":
            raise KernelError('only an OpenCL kernel can be launched\nUse jit(target="opencl").')
        call = self._bind(args, kwargs)
        self._entry(call, True)[1](*call.values, sizes=(global_size, local_size))

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> TypedArguments:
        if self._options.target == "c":
            return bind_with_lists(self.__wrapped__, args, kwargs)
        classify = functools.partial(kind_of, target=self._options.target)
        return bind(self.__wrapped__, args, kwargs, classify)

    def _resolve(self, /, *args: Any, **kwargs: Any) -> Any:
        """Make a call whose shape is new, or before which something was rebound."""
        call = self._bind(args, kwargs)
        reach, entry = self._entry(call, False)
        if call.order is not None and not call.frozen:
            self._guard(reach.guards)
            self._remember(entry, call.order if kwargs else None, *args, **kwargs)
        return entry(*call.values)

    def _load(self, reach: KernelDependencies, signature: Signature, is_launched: Any) -> Any:
        return self._runtime().entry_for(Request(reach, signature, is_launched), self._obtain)

    def _runtime(self) -> Any:
        if self._options.target == "c":
            from keepwarm.kernel._c import runtime

            return runtime
        from keepwarm.kernel._opencl import runtime as opencl_runtime

        return opencl_runtime

    def __keepwarm_job__(self, /, *args: Any, **kwargs: Any) -> Job[Any]:
        call = self._bind(args, kwargs)
        request = Request(KernelDependencies(self, call.frozen), call.signature)
        job: Job[Any] = self._runtime().job_for(request, call.values)
        return job

    def __reduce__(self) -> str | tuple[Any, ...]:
        function = self.__wrapped__
        return reduce_wrapper(self, (function, self._options, note_local_annotations(function)))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        function, options, annotations = state
        note_local_annotations(function, annotations)
        Kernel.__init__(self, function, options)

    def __repr__(self) -> str:
        return f"<kernel {dotted_name(self.__wrapped__)} for {self._options.target}>"

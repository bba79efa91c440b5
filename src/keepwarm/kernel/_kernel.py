"""What `jit` gives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, MethodType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Self,
    TypeVar,
    overload,
)

from keepwarm._engine import Job, run
from keepwarm._fingerprint import Walk, dotted_name
from keepwarm._fingerprint.rules import Constant
from keepwarm._native.dispatch import Dispatcher
from keepwarm._pickling import reduce_wrapper
from keepwarm.kernel._annotations import Declared, declared_by, note_local_annotations
from keepwarm.kernel._arguments import Call, bind, parameters_of
from keepwarm.kernel._errors import KernelError, Refusal
from keepwarm.kernel._reach import Options, Reach, Request

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
Target = Literal["c", "opencl"]
Types = Mapping[str, object] | Sequence[object]
Entry = Callable[..., Any]

# Each keeps its constant arguments alive.
_MOST_REACHES = 64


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
    function = fn.__wrapped__ if isinstance(fn, Kernel) else fn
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


class Kernel(Dispatcher, Generic[P, R]):
    """A function that runs as compiled code. `jit` makes one."""

    __wrapped__: Any

    def __init__(self, function: FunctionType, options: Options) -> None:
        super().__init__()
        functools.update_wrapper(self, function)
        note_local_annotations(function)
        self._options = options
        self._reaches: dict[object, tuple[Reach, dict[object, Entry]]] = {}
        self._by_key: dict[object, Any] = {}

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The C99 or OpenCL C for a call with these arguments. It compiles on its own.

        With no arguments, the types come from the annotations and `types=`.
        """
        from keepwarm.kernel._export import source_of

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
        self._entry(call, is_launched=True)[1](*call.values, sizes=(global_size, local_size))

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        return bind(self.__wrapped__, args, kwargs, self._options.target)

    def _resolve(self, /, *args: Any, **kwargs: Any) -> Any:
        """Make a call whose shape is new, or before which something was rebound."""
        call = self._bind(args, kwargs)
        reach, entry = self._entry(call, is_launched=False)
        if call.order is not None:
            self._guard(reach.guards)
            self._remember(entry, call.order if kwargs else None, *args, **kwargs)
        return entry(*call.values)

    def _entry(self, call: Call, is_launched: bool) -> tuple[Reach, Entry]:
        identity = tuple(each if type(each) is str else id(each) for each in call.frozen)
        known = self._reaches.get(identity)
        if known is None or not known[0].guards.hold():
            if len(self._reaches) >= _MOST_REACHES:
                self._reaches.clear()
            known = self._reaches[identity] = Reach(self, call.frozen), {}
        reach, entries = known
        if (call.signature, is_launched) not in entries:
            request = Request(reach, call.signature, is_launched)
            entries[call.signature, is_launched] = self._runtime().entry_for(request, self._obtain)
        return reach, entries[call.signature, is_launched]

    def _runtime(self) -> Any:
        if self._options.target == "c":
            from keepwarm.kernel._c import runtime

            return runtime
        from keepwarm.kernel._opencl import runtime as opencl_runtime

        return opencl_runtime

    def _obtain(self, job: Job[Any], request: Request, place: object = None) -> Any:
        """Run the job, unless this kernel has had its result before, as after undoing an edit."""
        if request.reach.fault:
            return run(job)
        key = job.parts().key(), place
        if key not in self._by_key:
            self._by_key[key] = run(job)
        return self._by_key[key]

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Kernel[Concatenate[Any, Q], R], instance: object, owner: type | None = None
    ) -> Callable[Q, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __keepwarm_rule__(self, walk: Walk) -> object:
        name = walk.name(self, f"kernel {dotted_name(self.__wrapped__)}")
        return Constant((name, self.__wrapped__, repr(self._options)))

    def __keepwarm_job__(self, /, *args: Any, **kwargs: Any) -> Job[Any]:
        call = self._bind(args, kwargs)
        request = Request(Reach(self, call.frozen), call.signature)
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

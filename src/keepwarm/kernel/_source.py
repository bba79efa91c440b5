"""The C99 or OpenCL C of a kernel."""

from __future__ import annotations

from typing import TYPE_CHECKING

from keepwarm._introspection import defaults_of
from keepwarm.kernel._annotations import ANY_RANK
from keepwarm.kernel._arguments import TypedArguments, parameters_of
from keepwarm.kernel._errors import KernelError
from keepwarm.kernel._reach import KernelDependencies, Request
from keepwarm.kernel._specialised import Specialised
from keepwarm.kernel._types import Array, Kind

if TYPE_CHECKING:
    from keepwarm.kernel._emit.c99 import C99


def source_of(kernel: Specialised, call: TypedArguments | None) -> str:
    request = (
        Request(KernelDependencies(kernel, call.frozen), call.signature)
        if call
        else request_as_declared(kernel)
    )
    if request.options.target == "opencl":
        from keepwarm.kernel._opencl.build import make_plan

        return make_plan(request._replace(is_launched=request.reach.is_explicit())).source
    from keepwarm.kernel._emit.c99 import C99
    from keepwarm.kernel._emit.names import legal

    dialect = C99()
    add_function(
        dialect, request, legal(kernel.__wrapped__.__name__.strip("<>"), at_file_scope=True)
    )
    return dialect.source()


def add_function(dialect: C99, request: Request, name: str) -> None:
    from keepwarm.kernel._front.program import lower
    from keepwarm.kernel._passes import optimise

    function = lower(request, stands_alone=True).function
    dialect.add(optimise(function, request.options.boundscheck, []), name)


def request_as_declared(kernel: Specialised) -> Request:
    """A request whose types come from declarations alone. A default stands for an untyped one."""
    function, reach = kernel.__wrapped__, KernelDependencies(kernel, ())
    declared = reach.declared(function) | dict(kernel._options.types)
    signature: list[tuple[str, Kind]] = []
    for name in parameters_of(function):
        kind = declared.get(name)
        if isinstance(kind, Array) and kind.ndim == ANY_RANK:
            kind = Array(kind.element, 1, "C")
        if kind:
            signature.append((name, kind))
        elif name not in defaults_of(function):
            raise KernelError(
                f"the type of {name!r} in {function.__qualname__} is not known\n"
                'Annotate it, or give it in types=, such as float or "float64[:]".'
            )
    return Request(reach, tuple(signature))

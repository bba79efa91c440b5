"""Kernels as text, for other programs to use."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from keepwarm._introspection import defaults_of
from keepwarm.kernel._annotations import ANY_RANK
from keepwarm.kernel._arguments import Call, parameters_of
from keepwarm.kernel._errors import KernelError
from keepwarm.kernel._kernel import Kernel, Types, declared_in
from keepwarm.kernel._reach import Options, Reach, Request, function_of
from keepwarm.kernel._types import Array, Kind

if TYPE_CHECKING:
    from keepwarm.kernel._emit.c99 import C99

_IDENTIFIER = r"[A-Za-z][A-Za-z0-9_]*"
_Function = Callable[..., Any]


def export(
    functions: Iterable[_Function] | Mapping[str, _Function],
    path: str | os.PathLike[str],
    *,
    types: Mapping[str, Types] | None = None,
    prefix: str = "",
) -> None:
    """Write functions as one C99 file, and a header with the same stem beside it.

    Args:
        functions: Kernels or plain functions. A dict gives each the name that it has in C.
        path: The C file.
        types: By those names, what `jit` would take as `types=`. Annotations give the rest.
        prefix: Goes before each name.
    """
    from pathlib import Path

    from keepwarm.kernel._emit.c99 import C99
    from keepwarm.kernel._emit.names import legal

    pairs = list(
        functions.items()
        if isinstance(functions, Mapping)
        else ((f.__name__, f) for f in functions)
    )
    source, types = Path(path), types or {}
    header = source.with_suffix(".h")
    if header == source or not re.fullmatch(r"[^\"\\\x00-\x1f]+", header.name):
        raise ValueError(f"{source.name!r} cannot name a C file that has a header")
    if prefix and not re.fullmatch(_IDENTIFIER, prefix):
        raise ValueError(f"the prefix {prefix!r} cannot start a name in C")
    if unknown := sorted(set(types).difference(name for name, _ in pairs)):
        raise ValueError(f"types= names {unknown[0]!r}, which is not among the functions")
    names = [legal(prefix + name, at_file_scope=True) for name, _ in pairs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two functions would be {twice[0]} in C: name them with a dict")
    dialect = C99(prefix)
    for c_name, (name, live) in zip(names, pairs, strict=True):
        function, declared = function_of(live)
        declared |= declared_in(function, types.get(name, ()))
        boundscheck = live._options.boundscheck if isinstance(live, Kernel) else True
        _add(dialect, _as_declared(Kernel(function, Options("c", boundscheck, declared))), c_name)
    guard = re.sub(r"[^A-Z0-9]", "_", f"keepwarm_{prefix}{header.name}".upper())
    source.write_text(dialect.source(header.name), encoding="utf-8")
    header.write_text(dialect.header(guard), encoding="utf-8")


def source_of(kernel: Kernel[..., Any], call: Call | None) -> str:
    request = Request(Reach(kernel, call.frozen), call.signature) if call else _as_declared(kernel)
    if request.options.target == "opencl":
        from keepwarm.kernel._opencl.build import make_plan

        return make_plan(request._replace(is_launched=request.reach.is_explicit())).source
    from keepwarm.kernel._emit.c99 import C99
    from keepwarm.kernel._emit.names import legal

    dialect = C99()
    _add(dialect, request, legal(kernel.__wrapped__.__name__.strip("<>"), at_file_scope=True))
    return dialect.source()


def _add(dialect: C99, request: Request, name: str) -> None:
    from keepwarm.kernel._front.program import lower
    from keepwarm.kernel._passes import optimise

    function = lower(request, stands_alone=True).function
    dialect.add(optimise(function, request.options.boundscheck, []), name)


def _as_declared(kernel: Kernel[..., Any]) -> Request:
    """A request whose types come from declarations alone. A default stands for an untyped one."""
    function, reach = kernel.__wrapped__, Reach(kernel, ())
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

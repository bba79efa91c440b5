"""Kernels as text, for other programs to use."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from keepwarm.kernel._kernel import Kernel, Types, declared_in
from keepwarm.kernel._reach import Options, function_of
from keepwarm.kernel._source import add_function, request_as_declared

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
        add_function(
            dialect,
            request_as_declared(Kernel(function, Options("c", boundscheck, declared))),
            c_name,
        )
    guard = re.sub(r"[^A-Z0-9]", "_", f"keepwarm_{prefix}{header.name}".upper())
    source.write_text(dialect.source(header.name), encoding="utf-8")
    header.write_text(dialect.header(guard), encoding="utf-8")

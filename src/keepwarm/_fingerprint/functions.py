"""What a function depends on: its code, defaults, cells, globals and imports."""

from __future__ import annotations

import marshal
import sys
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING

from blake3 import blake3

from keepwarm._fingerprint.bytecode import CodeSummary
from keepwarm._fingerprint.guards import cell_value
from keepwarm._fingerprint.modules import (
    read_attributes,
    read_global,
    read_import,
    read_namespace,
)
from keepwarm._fingerprint.packages import PYTHON
from keepwarm._fingerprint.parts import PLAIN_MARSHAL

if TYPE_CHECKING:
    from keepwarm._fingerprint.walk import Walk

# With one of these, a function can read any global of its module.
_READS_ANY_GLOBAL = frozenset({"globals", "eval", "exec"})


def is_published(walk: Walk, obj: object) -> bool:
    """Whether an installed package offers this very object under the name that it bears."""
    if walk.home_of(obj) is None:
        return False
    found: object = sys.modules[obj.__module__]
    for name in str(getattr(obj, "__qualname__", None) or getattr(obj, "__name__", "")).split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found is obj or getattr(found, "__func__", None) is obj


def visit_function(walk: Walk, name: str, function: FunctionType) -> None:
    package = walk.opaque_package(function.__globals__)
    walk.depend_on(package or PYTHON)
    if package and is_published(walk, function) and not _is_single_dispatch(function):
        walk.depend_on(walk.home_of(function) or package)
        return
    code = function.__code__
    summary = CodeSummary(code)
    walk.guards.attributes += (
        (function, "__code__", code),
        (function, "__defaults__", function.__defaults__),
        (function, "__kwdefaults__", function.__kwdefaults__),
    )
    reads: list[str] = []
    if function.__defaults__ or function.__kwdefaults__:
        defaults = (function.__defaults__, function.__kwdefaults__)
        reads.append(walk.bind(f"defaults of {name}", defaults))
    if summary.objects:
        reads.append(walk.bind(f"constants of {name}", tuple(summary.objects)))
    if package and _is_single_dispatch(function):
        # Its cells hold caches that fill as it is used.
        reads.append(walk.bind(f"registry of {name}", vars(function)["registry"]))
    else:
        _read_attributes_and_cells(walk, name, function, summary, reads)
    if package is None:
        _read_globals(walk, function, summary, reads)
    content = marshal.dumps((summary.digest, function.__name__, reads), PLAIN_MARSHAL)
    walk.parts.digests[f"code {name}"] = blake3(content).digest()


def _is_single_dispatch(function: FunctionType) -> bool:
    return function.__code__.co_qualname == "singledispatch.<locals>.wrapper"


def _read_attributes_and_cells(
    walk: Walk, name: str, function: FunctionType, summary: CodeSummary, reads: list[str]
) -> None:
    if attributes := function.__dict__:
        reads.append(walk.bind(f"attributes of {name}", attributes))
    else:
        walk.guards.sizes.append((attributes, 0))
    for variable, cell in zip(
        function.__code__.co_freevars, function.__closure__ or (), strict=True
    ):
        value = cell_value(cell)
        walk.guards.cells.append((cell, value))
        if issubclass(type(value), ModuleType):
            for use in summary.free_uses:
                if use[0] == variable:
                    reads += (variable, *read_attributes(walk, value, use[1:]))
        else:
            reads.append(walk.bind(f"closure {name}.{variable}", value))


def _read_globals(
    walk: Walk, function: FunctionType, summary: CodeSummary, reads: list[str]
) -> None:
    walk.names_in_code.update(summary.names)
    for use in summary.global_uses:
        reads += read_global(walk, function, use)
        if use[0] in _READS_ANY_GLOBAL and use[0] not in function.__globals__:
            reads += read_namespace(walk, function.__globals__)
    for statement in summary.imports:
        reads += read_import(walk, function.__globals__, statement)

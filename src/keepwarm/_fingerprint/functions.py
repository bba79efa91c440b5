"""What a function depends on: its code, defaults, cells, globals and imports."""

from __future__ import annotations

import marshal
import sys
from collections.abc import Collection
from types import FunctionType, ModuleType
from typing import Any

from blake3 import blake3

from keepwarm._fingerprint.base_walk import BaseWalk
from keepwarm._fingerprint.bytecode import CodeSummary
from keepwarm._fingerprint.modules import (
    read_attributes,
    read_global,
    read_import,
    read_namespace,
)
from keepwarm._fingerprint.packages import PYTHON
from keepwarm._fingerprint.parts import PLAIN_MARSHAL
from keepwarm._introspection import cell_value, cells_of, code_of

# With one of these, a function can read any global of its module.
_READS_ANY_GLOBAL = frozenset({"globals", "eval", "exec"})


def is_published(walk: BaseWalk, obj: object) -> bool:
    """Whether an installed package offers this very object under the name that it bears."""
    if walk.home_of(obj) is None:
        return False
    found: object = sys.modules[obj.__module__]
    for name in str(getattr(obj, "__qualname__", None) or getattr(obj, "__name__", "")).split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found is obj or getattr(found, "__func__", None) is obj


def visit_function(walk: BaseWalk, name: str, function: FunctionType) -> None:
    package = walk.opaque_package(function.__globals__)
    walk.depend_on(package or PYTHON)
    if package and is_published(walk, function) and not _is_single_dispatch(function):
        walk.depend_on(walk.home_of(function) or package)
        return
    code = code_of(function)
    if code.co_filename.startswith("<attrs generated"):
        return  # The fields decide it, and it holds a hash that differs in each process.
    walk.guards.attributes.append((function, "__code__", function.__code__))
    if stand_in := walk.stand_in_for(function):
        walk.bind(f"code {name}", stand_in)
        return
    summary = CodeSummary(code)
    uses, unread = ([], ()) if package else walk.uses_in(name, function, summary)
    reads: list[str] = []
    _read_defaults(walk, name, function, reads)
    if summary.objects:
        reads.append(walk.bind(f"constants of {name}", tuple(summary.objects)))
    if package and _is_single_dispatch(function):
        # Its cells hold caches that fill as it is used.
        reads.append(walk.bind(f"registry of {name}", vars(function)["registry"]))
    else:
        if attributes := counted_attributes(walk, function.__dict__):
            reads.append(walk.bind(f"attributes of {name}", attributes))
        _read_cells(walk, name, function, summary, unread, reads)
    if package is None:
        _read_globals(walk, function, summary, uses, reads)
    content = marshal.dumps((summary.digest, function.__name__, reads), PLAIN_MARSHAL)
    walk.parts.digests[f"code {name}"] = blake3(content).digest()


def is_generated(function: FunctionType) -> bool:
    """Whether it is one of the methods that `dataclass` writes."""
    return "__create_fn__" in function.__code__.co_qualname


def _is_single_dispatch(function: FunctionType) -> bool:
    return function.__code__.co_qualname == "singledispatch.<locals>.wrapper"


def visit_captures(
    walk: BaseWalk, name: str, function: FunctionType, is_named: bool = False
) -> None:
    """Only the values that a function holds. Where no name stands for it, its code counts too."""
    if is_published(walk, function) or _is_single_dispatch(function):
        return
    summary = CodeSummary(code_of(function))
    reads: list[str] = []
    if is_named:  # Its defaults are keyed as arguments.
        _guard_defaults(walk, function)
    elif "<" in function.__qualname__:
        _read_defaults(walk, name, function, reads)
    _read_cells(walk, name, function, summary, walk.uses_in(name, function, summary)[1], reads)
    code = summary.digest if function.__name__ == "<lambda>" and not is_named else None
    if reads or code:
        content = marshal.dumps((code, reads), PLAIN_MARSHAL)
        walk.parts.digests[f"code {name}"] = blake3(content).digest()


def counted_attributes(
    walk: BaseWalk, attributes: dict[str, Any], but: Collection[str] = ()
) -> tuple[tuple[str, object], ...]:
    """What the user has set on a function, under guard."""
    walk.guards.sizes.append((attributes, len(attributes)))
    counted = []
    for name, value in list(walk.as_before(attributes, attributes).items()):
        if name not in but and walk.counts_member(name, value):
            walk.guards.items.append((attributes, name, value))
            counted.append((name, value))
    return tuple(counted)


def _guard_defaults(walk: BaseWalk, function: FunctionType) -> None:
    # Giving defaults to a function that had none changes no call that worked.
    if defaults := function.__defaults__:
        walk.guards.attributes.append((function, "__defaults__", defaults))
    if named := function.__kwdefaults__:
        walk.guards.attributes.append((function, "__kwdefaults__", named))


def _read_defaults(walk: BaseWalk, name: str, function: FunctionType, reads: list[str]) -> None:
    _guard_defaults(walk, function)
    positional, named = function.__defaults__, function.__kwdefaults__
    if not positional and not named:
        return
    if ignored := walk.ignored_by(function):
        code = function.__code__
        parameters = reversed(code.co_varnames[: code.co_argcount])
        pairs = zip(parameters, reversed(positional or ()), strict=False)
        positional = tuple(value for each, value in pairs if each not in ignored)[::-1] or None
        named = named and {each: value for each, value in named.items() if each not in ignored}
    held = walk.held
    if is_generated(function):  # Its class has the same defaults, with their names.
        walk.held = None
    reads.append(walk.bind(f"defaults of {name}", (positional, named)))
    walk.held = held


def _read_cells(
    walk: BaseWalk,
    name: str,
    function: FunctionType,
    summary: CodeSummary,
    unread: Collection[str],
    reads: list[str],
) -> None:
    for variable, cell in cells_of(function).items():
        if variable in unread:
            continue
        value = cell_value(cell)
        walk.guards.cells.append((cell, value))
        if issubclass(type(value), ModuleType):
            for use in summary.free_uses:
                if use[0] == variable:
                    reads += (variable, *read_attributes(walk, value, use[1:]))
        else:
            value = walk.cell_content(function, variable, value)
            value = walk.slot_value(cell, variable, value)
            reads.append(walk.bind(f"closure {name}.{variable}", value))


def _read_globals(
    walk: BaseWalk,
    function: FunctionType,
    summary: CodeSummary,
    uses: list[list[str]],
    reads: list[str],
) -> None:
    walk.names_in_code.update(summary.names)
    for use in uses:
        reads += read_global(walk, function, use)
        if (use[0] in _READS_ANY_GLOBAL and use[0] not in function.__globals__) or (
            use[-1] == "modules" and "__name__" in summary.names  # sys.modules[__name__]
        ):
            reads += read_namespace(walk, function.__globals__)
    for statement in summary.imports:
        reads += read_import(walk, function.__globals__, statement)

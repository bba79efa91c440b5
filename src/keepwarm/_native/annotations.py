"""Finds a function's annotations, also those of its locals, as they are written."""

from __future__ import annotations

import linecache
import sys
import weakref
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from keepwarm._introspection import parameter_names


class LocalAnnotation(NamedTuple):
    """The annotation of a local, of which the bytecode keeps nothing."""

    name: str
    text: str
    line: int
    outer: frozenset[str]
    """The names in it that mean a variable of an enclosing function."""
    is_given_none: bool


LocalAnnotations = tuple[LocalAnnotation, ...] | None
"""None if no source matches the code."""

# By identity: code objects that differ only in the annotations of locals are equal.
_notes: dict[int, tuple[weakref.ref[CodeType], LocalAnnotations]] = {}


def header_annotations(function: FunctionType) -> dict[str, Any]:
    if hasattr(function, "__wrapped__"):  # They are those of the function within.
        return {}
    try:
        return dict(function.__annotations__)
    except Exception:  # Since 3.14 they are lazy, and may name what only a type checker imports.
        if sys.version_info >= (3, 14):
            from annotationlib import Format, get_annotations

            return get_annotations(function, format=Format.STRING)
        raise


def local_annotations(function: FunctionType) -> LocalAnnotations:
    """From the source as it stood at the first asking."""
    code = function.__code__
    if (number := id(code)) not in _notes:
        _notes[number] = weakref.ref(code, lambda _: _notes.pop(number, None)), _read(function)
    return _notes[number][1]


def forget_lines(filename: str) -> None:
    """Have linecache read the file again: it misses an edit that keeps the size and the mtime."""
    match linecache.cache.get(filename):
        case (_, float(), _, _):  # A notebook's cell has no mtime, and cannot be read again.
            linecache.cache.pop(filename, None)


def _read(function: FunctionType) -> LocalAnnotations:
    import ast  # A kernel's warm start needs neither.

    from keepwarm.syntax._source import find_definition

    code = function.__code__
    forget_lines(code.co_filename)
    definition = find_definition(code, function.__globals__)
    if definition is None:
        has_locals = {*code.co_varnames, *code.co_cellvars}.difference(parameter_names(code))
        return None if has_locals else ()
    pending, found = list(ast.iter_child_nodes(definition.node)), []
    for node in pending:
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            used = {each.id for each in ast.walk(node.annotation) if isinstance(each, ast.Name)}
            text, outer = ast.unparse(node.annotation), frozenset(used & definition.local_names())
            is_given_none = isinstance(node.value, ast.Constant) and node.value.value is None
            found.append(LocalAnnotation(node.target.id, text, node.lineno, outer, is_given_none))
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            pending += ast.iter_child_nodes(node)
    return tuple(found)

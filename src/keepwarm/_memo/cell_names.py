"""Which names a notebook's cell takes from earlier cells, and which it makes by itself."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable

from keepwarm._state.lazy.idioms import blocks_of
from keepwarm._state.lazy.slots import loads_in, stores_in

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SCOPES = (*_DEFINITIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def _names(nodes: Iterable[ast.expr]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def _bound_by(node: ast.AST) -> list[str]:
    """The names that a statement may bind in the notebook."""
    if isinstance(node, _DEFINITIONS):
        return [node.name]
    if isinstance(node, ast.Name | ast.alias):
        return list(_names(stores_in([node])))
    children = () if isinstance(node, _SCOPES) else ast.iter_child_nodes(node)
    return [name for child in children for name in _bound_by(child)]


def _run_at_once(definition: ast.AST) -> list[ast.AST]:
    """The parts of a definition that run as it is made."""
    if isinstance(definition, ast.ClassDef):
        header: list[ast.AST] = [
            *definition.decorator_list,
            *definition.bases,
            *definition.keywords,
        ]
        return header + [part for each in definition.body for part in _run_at_once(each)]
    if isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        return [*definition.decorator_list, definition.args, *filter(None, [definition.returns])]
    return [definition]


def definitions_in(body: list[ast.stmt]) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """The imports and definitions that can run before the rest, and the rest.

    They run on a hit too, as no function can be stored, and the key then follows them as usual.
    """
    bindings = Counter(name for statement in body for name in _bound_by(statement))
    first: list[ast.stmt] = []
    rest: list[ast.stmt] = []
    for statement in body:
        # Earlier statements may bind what it needs, or use or change what it would replace.
        touched = _names(loads_in(rest)).union(*map(_bound_by, rest))
        if isinstance(statement, _DEFINITIONS):
            needs = _names(loads_in(_run_at_once(statement))) | {statement.name}
            is_free = bindings[statement.name] == 1 and needs.isdisjoint(touched)
        else:
            is_free = isinstance(statement, ast.Import | ast.ImportFrom) and not rest
        (first if is_free or (isinstance(statement, _DEFINITIONS) and not rest) else rest).append(
            statement
        )
    return first, rest


def set_before_use(body: list[ast.stmt]) -> set[str]:
    """The names whose earlier values the statements cannot see."""
    seen: set[str] = set()
    _note_reads(body, set(), seen)
    return {name for statement in body for name in _bound_by(statement)} - seen


def _note_reads(block: list[ast.stmt], bound: set[str], seen: set[str]) -> None:
    for statement in block:
        inner = list(blocks_of(statement))
        nested = {id(node) for each in inner for part in each for node in ast.walk(part)}
        seen |= _names(node for node in loads_in([statement]) if id(node) not in nested) - bound
        if isinstance(statement, ast.With):
            bound.update(name for item in statement.items for name in _bound_by(item))
            _note_reads(statement.body, bound, seen)
        elif isinstance(statement, ast.For):
            _note_reads(statement.body, {*bound, *_bound_by(statement.target)}, seen)
            _note_reads(statement.orelse, set(bound), seen)
        elif inner:
            ends = [set(bound) for _ in inner]
            for each, end in zip(inner, ends, strict=True):
                _note_reads(each, end, seen)
            if isinstance(statement, ast.If) and statement.orelse:
                bound.update(set.intersection(*ends))
        elif not any(isinstance(node, ast.NamedExpr) for node in ast.walk(statement)):
            bound.update(_bound_by(statement))

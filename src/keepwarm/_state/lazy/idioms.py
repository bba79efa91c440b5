"""Finds the statements of a function that fill something only if it is empty.

Each way to write that comes down to a test, what is done if the slot is filled, and what is done
if it is empty. Both paths must go on alike, and the second may use no local but the lookup key.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from keepwarm._state.lazy.slots import Scope, loads_in, stores_in
from keepwarm._state.lazy_sites import Site, Slot
from keepwarm.syntax import DecompileError, get_ast

_MISSING = ("AttributeError", "KeyError", "NameError")
_KEEP_KEYS_APART = ("str", "repr", "tuple", "fspath", "Path")
_DISPLAYS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
_LEAVE_THE_BLOCK = (ast.Yield, ast.YieldFrom)


class Analysis(NamedTuple):
    tree: Any
    scope: Scope
    sites: list[Site]


class _Paths(NamedTuple):
    slots: list[Slot]
    if_filled: list[ast.stmt]
    if_empty: list[ast.stmt]


@functools.lru_cache(maxsize=1024)
def analysis_of(code: CodeType) -> Analysis | None:
    """None if the code has no syntax tree, and so no proof."""
    try:
        tree: Any = get_ast(code, lambda_as_def=True)
    except (DecompileError, TypeError):
        return None
    scope = Scope(code, tree)
    return Analysis(tree, scope, list(_sites_in(tree.body, scope)))


def blocks_of(statement: ast.AST) -> Iterator[list[ast.stmt]]:
    """The lists of statements directly inside one that is no function or class."""
    if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        for name in ("body", "orelse", "finalbody"):
            yield from filter(None, [getattr(statement, name, None)])
        for part in (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())):
            yield part.body


def _sites_in(block: list[ast.stmt], scope: Scope) -> Iterator[Site]:
    index = 0
    while index < len(block):
        if site := _site_at(block[index:], scope):
            yield site
            index += len(site.statements)
        else:
            for inner in blocks_of(block[index]):
                yield from _sites_in(inner, scope)
            index += 1


def _alias_in(statement: ast.stmt, scope: Scope) -> tuple[str, Slot] | None:
    """For `value = cache.get(key)`."""
    match statement:
        case ast.Assign([ast.Name(name)], value) if name in scope.locals:
            slot = scope.slot_of(value)
            return (name, slot) if slot else None
    return None


def _returns(block: list[ast.stmt]) -> bool:
    """Whether it ends in a `return`, perhaps under a lock."""
    last = block[-1] if block else None
    return isinstance(last, ast.Return) or (isinstance(last, ast.With) and _returns(last.body))


def _site_at(block: list[ast.stmt], scope: Scope) -> Site | None:
    alias = _alias_in(block[0], scope) if len(block) > 1 else None
    aliases = dict([alias]) if alias else {}
    length = 1 + bool(alias)
    paths = _paths_of(block[length - 1], scope, aliases)
    if paths is None or (alias and alias[1] not in paths.slots):
        return None
    slots, if_filled, if_empty = paths
    if _returns(if_filled) and not _returns(if_empty):
        if_empty, length = if_empty + block[length:], len(block)
        if scope.ends_the_function(block[-1]) and not _returns(if_empty):
            if_empty = [*if_empty, ast.Return(None)]
    statements = block[:length]
    aliases |= dict(filter(None, (_alias_in(each, scope) for each in if_filled)))
    stored = [slot for target in stores_in(if_empty) if (slot := scope.slot_of(target))]
    fills_more = slots[0].kind != "item" and any(map(_call_in, if_empty))
    if not set(slots) <= set(stored):
        if len(slots) == 1 and slots[0].is_tested_for_members:
            slots, stored = [slots[0]._replace(kind="members")], []
        elif not fills_more:
            return None
    beside = (each for each in stored if each.kind == "variable" or each.holder == slots[0].holder)
    slots = list(dict.fromkeys([*slots, *beside]))
    if any(each.kind != "variable" and each.holder != slots[0].holder for each in slots):
        return None
    if not _go_on_alike(_Paths(slots, if_filled, if_empty), statements, aliases, scope):
        return None
    inputs = _inputs_of(if_empty, slots, scope)
    owner = slots[0].owner if slots[0].owner in inputs else None
    if not inputs <= set(scope.parameters) or (owner and any(not s.owner for s in slots)):
        return None
    return Site(statements, slots, owner, frozenset(inputs - {owner}), fills_more)


def _call_in(statement: ast.stmt) -> ast.Call | None:
    """The first call that is a statement, in it or under its locks and conditions."""
    values = (each.value for each in _statements_in(statement) if isinstance(each, ast.Expr))
    return next((each for each in values if isinstance(each, ast.Call)), None)


def _paths_of(statement: ast.stmt, scope: Scope, aliases: dict[str, Slot]) -> _Paths | None:
    match statement:
        case ast.If(test, body, orelse):
            if slots := scope.empty_if(test, True, aliases):
                return _Paths(slots, orelse, body)
            if slots := scope.empty_if(test, False, aliases):
                return _Paths(slots, body, orelse)
        case ast.Try([attempt], [ast.ExceptHandler(ast.Name(error), _, body)], [], []):
            slot = error in _MISSING and scope.slot_of(getattr(attempt, "value", attempt))
            return _Paths([slot], [attempt], body) if slot else None
        case ast.Assign([target], ast.BoolOp(ast.Or(), [old, new])):
            if (slot := scope.slot_of(target)) and slot == scope.slot_of(old):
                return _Paths([slot], [], [ast.Assign([target], new)])
        case ast.Return(ast.Call(ast.Attribute(holder, "setdefault"), [key, new])) | ast.Assign(
            [ast.Name()], ast.Call(ast.Attribute(holder, "setdefault"), [key, new])
        ):
            target = ast.Subscript(holder, key, ast.Store())
            slot = scope.slot_of(target)
            return _Paths([slot], [], [ast.Assign([target], new)]) if slot else None
    return None


def _linked(if_empty: list[ast.stmt], slots: list[Slot], scope: Scope) -> dict[str, Slot]:
    """The locals that hold what a slot does, once the statements have run."""
    linked: dict[str, Slot] = {}
    for node in (node for statement in if_empty for node in _statements_in(statement)):
        own = [] if any(blocks_of(node)) else stores_in([node])
        for target in own:
            linked.pop(getattr(target, "id", ""), None)
        if isinstance(node, ast.Assign):
            sides = [*node.targets, node.value]
            for slot in (slot for side in sides if (slot := scope.slot_of(side)) in slots):
                names = (side.id for side in sides if isinstance(side, ast.Name))
                linked |= {name: slot for name in names if name in scope.locals and slot}
    return linked


def _statements_in(statement: ast.stmt) -> Iterator[ast.stmt]:
    yield statement
    for block in blocks_of(statement):
        for inner in block:
            yield from _statements_in(inner)


def _result(
    node: ast.expr | None, slots: list[Slot], aliases: dict[str, Slot], scope: Scope
) -> object:
    """What a `return` gives, in terms of the slots. A new object if it is anything else."""
    match node:
        case None | ast.Constant():
            return repr(getattr(node, "value", None))
        case ast.Name(name) if name in aliases:
            return aliases[name]
        case _ if (slot := scope.slot_of(node)) and slot._replace(kind=slots[0].kind) in slots:
            return slot
        case _ if (slot := scope.slot_of(node)) in slots:
            return slot
        case ast.Tuple(members):
            return [_result(each, slots, aliases, scope) for each in members]
        case ast.Subscript(whole, ast.Constant(part)) | ast.Attribute(whole, part):
            return _result(whole, slots, aliases, scope), part
        case ast.Call(ast.Attribute(whole, "copy"), [], []):
            return _result(whole, slots, aliases, scope), "copy()"
    return object()


def _go_on_alike(
    paths: _Paths, statements: list[ast.stmt], aliases: dict[str, Slot], scope: Scope
) -> bool:
    """Whether nothing but the slots tells the code that follows which path was taken."""
    slots, if_filled, if_empty = paths
    linked = _linked(if_empty, slots, scope)
    returns = _returns(if_filled)
    for statement in if_filled[: -1 if returns else None]:
        is_counting = isinstance(statement, ast.AugAssign) and scope.slot_of(statement.target)
        is_output = isinstance(statement, ast.Expr | ast.Pass) and not scope.changes_local(
            statement
        )
        if not (is_counting or is_output or _alias_in(statement, scope)):
            return False
    if returns != _returns(if_empty):
        return False
    wanted = _result(if_filled[-1].value, slots, aliases, scope) if returns else object()  # type: ignore[attr-defined]
    inside = [node for statement in if_empty for node in _statements_in(statement)]
    in_loops = {id(n) for s in inside if isinstance(s, ast.For | ast.While) for n in ast.walk(s)}
    for node in inside:
        if isinstance(node, ast.Return) and _result(node.value, slots, linked, scope) != wanted:
            return False
        if isinstance(node, ast.Break | ast.Continue) and id(node) not in in_loops:
            return False
    nodes = [node for statement in (*if_filled, *if_empty) for node in ast.walk(statement)]
    if any(isinstance(node, _LEAVE_THE_BLOCK) for node in nodes):
        return False
    assigned = scope.locals_among(stores_in(if_empty)) | aliases.keys()
    differing = {
        name for name in assigned if name not in aliases or aliases[name] != linked.get(name)
    }
    return returns or differing.isdisjoint(scope.read_outside(statements))


def _inputs_of(if_empty: list[ast.stmt], slots: list[Slot], scope: Scope) -> set[str]:
    """The locals that a load starts from, and that its lookup key does not decide."""
    in_slots = {
        id(n)
        for s in if_empty
        for each in ast.walk(s)
        if scope.slot_of(each) in slots
        for n in ast.walk(each)
    }
    read = scope.locals_among(node for node in loads_in(if_empty) if id(node) not in in_slots)
    own = scope.locals_among(stores_in(if_empty))
    own -= {
        name
        for name in own
        if scope.is_set_before(name, if_empty) and name not in _linked(if_empty, slots, scope)
    }
    known = own | (_decided_by(slots[0].key_node, scope) if slots[0].kind == "item" else set())
    pending, inputs = list(read - known), set()
    while pending:
        value = scope.only_value_of(name := pending.pop())
        known.add(name)
        is_changed = any(
            scope.changes_local(each, name) for s in if_empty for each in _statements_in(s)
        )
        if value is None or isinstance(value, _DISPLAYS) or is_changed:
            inputs.add(name)
        else:
            pending += scope.locals_among(loads_in([value])) - known
    return inputs


def _decided_by(key: ast.expr | None, scope: Scope) -> set[str]:
    """The locals whose values can be told from a lookup key."""
    parts: Sequence[ast.expr | None] = ()
    match key:
        case ast.Name(name):
            return {name} | _decided_by(scope.only_value_of(name), scope)
        case ast.Tuple(parts) | ast.JoinedStr(parts):
            pass
        case ast.FormattedValue(value, _, None):
            parts = [value]
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), [value], []) if (
            name in _KEEP_KEYS_APART
        ):
            parts = [value]
    return _union(_decided_by(part, scope) for part in parts)


def _union(sets: Iterable[set[str]]) -> set[str]:
    return set().union(*sets)

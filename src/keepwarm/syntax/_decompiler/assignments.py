"""The operations that complete simple statements: stores, deletions, imports and discards."""

import ast
from functools import partial
from typing import Any

from keepwarm.syntax._decompiler import annotations, definitions
from keepwarm.syntax._decompiler.instructions import Instr, Unstructured
from keepwarm.syntax._decompiler.machine import operation, pop
from keepwarm.syntax._decompiler.reader import Reader
from keepwarm.syntax._decompiler.values import (
    Assigned,
    Augmented,
    Closure,
    Definition,
    Saved,
    Slot,
    Stack,
)
from keepwarm.syntax._nodes import DELETE, LOAD, STORE, at


def _emit(r: Reader, statement: ast.stmt, node: Instr) -> None:
    if r.out is None:
        raise Unstructured(node)
    r.out.append(statement)


# Shuffling


@operation("COPY")
def _copy(r: Reader, stack: Stack, node: Instr) -> Instr | None:
    if node.arg > len(stack):
        return node
    stack.append(stack[-node.arg])
    return None


@operation("SWAP")
def _swap(r: Reader, stack: Stack, node: Instr) -> Instr | None:
    if node.arg > len(stack):  # with what an enclosing statement keeps there: a `return`
        return node
    for position, item in enumerate(stack):
        r.positions.setdefault(item, position)
    stack[-1], stack[-node.arg] = stack[-node.arg], stack[-1]
    return None


@operation("SAVE")
def _save(r: Reader, stack: Stack, node: Instr) -> None:
    stack.append(Saved())


@operation("POP")
def _discard(r: Reader, stack: Stack, node: Instr) -> Instr | None:
    if len(stack) == 2 and stack[0] is stack[1] and r.choose(node, "wildcard", True):
        raise Unstructured(node)  # case _ as name
    if type(stack[-1]) is Slot or r.parallel or not _is_spent(stack[:-1]):
        # A store that the next one overwrites is compiled to a POP.
        store = node
        while store.op in ("POP", "MARK"):
            store = store.next
        if store.op != "STORE":
            raise Unstructured(node)
        return _store(r, stack, store)
    if r.out is None:
        return node
    value = stack.pop()
    if type(value) is ast.Constant and type(value.value) is str:  # a plain one compiles to nothing
        value = ast.JoinedStr([value], **at(value.lineno))
    r.out.append(ast.Expr(value, **at(value.lineno)))
    return None


# Stores


@operation("STORE")
def _store(r: Reader, stack: Stack, node: Instr) -> None:
    value = stack.pop()
    if node.arg[0] == ".":
        r.hidden[node.arg] = value
    elif type(value) is Closure or type(value) is Definition:
        _emit(r, definitions.define(r, value, node), node)
    elif type(value) is not Saved and not definitions.is_type_parameter(value):
        _assign(r, stack, value, ast.Name(node.arg, STORE, **at(node.line)), node)


@operation("STORE_ATTR")
def _store_attribute(r: Reader, stack: Stack, node: Instr) -> None:
    target = ast.Attribute(stack.pop(), node.arg, STORE, **at(node.line))
    _assign(r, stack, stack.pop(), target, node)


@operation("STORE_SUBSCR")
def _store_item(r: Reader, stack: Stack, node: Instr) -> None:
    value, owner, index = pop(stack, 3)
    _assign(r, stack, value, ast.Subscript(owner, index, STORE, **at(node.line)), node)


@operation("UNPACK_SEQUENCE", "UNPACK_EX")
def _unpack(r: Reader, stack: Stack, node: Instr) -> None:
    if node.arg == 1 and node.op == "UNPACK_SEQUENCE" and annotations.is_on_top(r, stack):
        stack[-1] = ast.Starred(stack[-1], LOAD, **at(node.line))  # def f(*args: *Ts)
        return
    count, star = node.arg, None
    if node.op == "UNPACK_EX":
        star = node.arg & 255
        count = star + 1 + (node.arg >> 8)
    items: list[Any] = [None] * count
    target = ast.Tuple(items, STORE, **at(node.line))

    def fill(index: int, item: ast.expr) -> None:
        items[index] = ast.Starred(item, STORE, **at(item.lineno)) if index == star else item

    _assign(r, stack, stack.pop(), target, node)
    stack += [Slot(partial(fill, index)) for index in reversed(range(count))]


def _assign(r: Reader, stack: Stack, value: Any, target: Any, node: Instr) -> None:
    if type(value) is Slot:
        value.fill(target)
    elif type(value) is Augmented:
        line = min(node.line, value.value.lineno)
        _emit(r, ast.AugAssign(target, value.operator, value.value, **at(line)), node)
    elif stack and stack[-1] is value:
        if type(target) is ast.Name and type(value) is not Assigned:
            stack[-1] = ast.NamedExpr(target, value, **at(node.line))
        else:
            stack[-1] = Assigned(target, value)
    elif r.parallel or not _is_spent(stack):
        _assign_in_parallel(r, stack, value, target, node)
    else:
        targets = [target]
        while type(value) is Assigned or type(value) is ast.NamedExpr:
            targets.insert(0, value.target)
            value = value.value
        _emit(r, ast.Assign(targets, value, **at(min(targets[0].lineno, value.lineno))), node)


def _is_spent(stack: Stack) -> bool:
    return not stack or all(type(item) is Saved for item in stack)


def _assign_in_parallel(r: Reader, stack: Stack, value: Any, target: Any, node: Instr) -> None:
    """`a, b = c, d` builds no tuple, and its stores may come in either order."""
    if r.out is None:
        raise Unstructured(node)
    r.parallel.append((r.positions.get(value, len(stack)), target, value))
    if _is_spent(stack):
        _, targets, values = zip(*sorted(r.parallel, key=lambda each: each[0]), strict=True)
        r.parallel.clear()
        where = at(targets[0].lineno)
        left, right = ast.Tuple([*targets], STORE, **where), ast.Tuple([*values], LOAD, **where)
        r.out.append(ast.Assign([left], right, **where))


@operation("DELETE", "DELETE_ATTR", "DELETE_SUBSCR")
def _delete(r: Reader, stack: Stack, node: Instr) -> None:
    where = at(node.line)
    target: ast.expr
    if node.op == "DELETE":
        target = ast.Name(node.arg, DELETE, **where)
    elif node.op == "DELETE_ATTR":
        target = ast.Attribute(stack.pop(), node.arg, DELETE, **where)
    else:
        owner, index = pop(stack, 2)
        target = ast.Subscript(owner, index, DELETE, **where)
    if r.out and type(last := r.out[-1]) is ast.Delete and last.lineno == node.line:
        last.targets.append(target)
    else:
        _emit(r, ast.Delete([target], **where), node)


# Imports


@operation("IMPORT")
def _import(r: Reader, stack: Stack, node: Instr) -> Instr:
    level, names = pop(stack, 2)
    module, is_lazy = node.arg
    where = at(node.line) | ({"is_lazy": 1} if is_lazy else {})
    if type(names) is ast.Constant:
        alias, following = _imported_module(module, node.next)
        if r.out and type(last := r.out[-1]) is ast.Import and last.lineno == node.line:
            last.names.append(alias)
        else:
            _emit(r, ast.Import([alias], **where), node)
    else:
        aliases, following = _imported_names(node.next)
        _emit(r, ast.ImportFrom(module or None, aliases, level.value, **where), node)
    return following


def _imported_module(module: str, node: Instr) -> tuple[ast.alias, Instr]:
    descends = node.op == "IMPORT_FROM"  # import a.b as c
    while node.op in ("IMPORT_FROM", "SWAP", "POP"):
        node = node.next
    following = node.expect("STORE")
    if descends and following.op == "POP":
        following = following.next
    is_renamed = descends or node.arg != module.partition(".")[0]
    return ast.alias(module, node.arg if is_renamed else None, **at(node.line)), following


def _imported_names(node: Instr) -> tuple[list[ast.alias], Instr]:
    if node.op == "IMPORT_STAR":
        return [ast.alias("*", None, **at(node.line))], node.next
    aliases = []
    while node.op == "IMPORT_FROM":
        name, stored = node.arg, node.next.arg
        aliases.append(ast.alias(name, stored if stored != name else None, **at(node.line)))
        node = node.expect("IMPORT_FROM", "STORE")
    return aliases, node.expect("POP")

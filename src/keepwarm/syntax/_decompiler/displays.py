"""Tuples, lists, sets and dicts."""

import ast

from keepwarm.syntax._decompiler.folding import is_literal
from keepwarm.syntax._decompiler.instructions import Instr
from keepwarm.syntax._decompiler.machine import STACK_GUIDELINE, operation, pop
from keepwarm.syntax._decompiler.reader import Reader
from keepwarm.syntax._decompiler.values import Stack
from keepwarm.syntax._nodes import LOAD, at


@operation("BUILD_TUPLE", "BUILD_LIST")
def _sequence(r: Reader, stack: Stack, node: Instr) -> None:
    kind = ast.Tuple if node.op == "BUILD_TUPLE" else ast.List
    stack.append(kind(pop(stack, node.arg), LOAD, **at(node.line)))


@operation("BUILD_SET")
def _set(r: Reader, stack: Stack, node: Instr) -> None:
    stack.append(ast.Set(pop(stack, node.arg), **at(node.line)))


@operation("LIST_TO_TUPLE")
def _to_tuple(r: Reader, stack: Stack, node: Instr) -> None:
    stack[-1] = ast.Tuple(stack[-1].elts, LOAD, **at(node.line))


@operation("LIST_APPEND", "SET_ADD")
def _append(r: Reader, stack: Stack, node: Instr) -> Instr | None:
    if node.arg >= len(stack):  # to the result of a comprehension
        return node
    item = stack.pop()
    if type(stack[-1]) is ast.Name:  # 3.14 notes which conditional annotations were reached
        stack[-1] = ast.Subscript(stack[-1], item, LOAD, **at(node.line))
    else:
        stack[-1].elts.append(item)
    return None


@operation("LIST_EXTEND", "SET_UPDATE")
def _extend(r: Reader, stack: Stack, node: Instr) -> Instr | None:
    if node.arg >= len(stack):
        return node
    items, display = stack.pop(), stack[-1]
    folded = ast.Tuple if node.op == "LIST_EXTEND" else ast.Set
    is_whole = type(items) is folded and not display.elts and len(items.elts) > 2
    if is_whole and all(map(is_literal, items.elts)) and display.lineno == items.lineno:
        display.elts = items.elts
    else:
        display.elts.append(ast.Starred(items, LOAD, **at(node.line)))
    return None


@operation("BUILD_MAP")
def _dict(r: Reader, stack: Stack, node: Instr) -> None:
    items = pop(stack, 2 * node.arg)
    stack.append(ast.Dict(items[::2], items[1::2], **at(node.line)))


@operation("BUILD_CONST_KEY_MAP")
def _dict_with_constant_keys(r: Reader, stack: Stack, node: Instr) -> None:
    keys = stack.pop().elts
    stack.append(ast.Dict(keys, pop(stack, node.arg), **at(node.line)))


@operation("MAP_ADD")
def _add_item(r: Reader, stack: Stack, node: Instr) -> Instr | None:
    if node.arg + 1 >= len(stack):
        return node
    key, value = pop(stack, 2)
    stack[-1].keys.append(key)
    stack[-1].values.append(value)
    return None


@operation("DICT_UPDATE", "DICT_MERGE")
def _merge(r: Reader, stack: Stack, node: Instr) -> Instr | None:
    if node.arg >= len(stack):
        return node
    other, display = stack.pop(), stack[-1]
    # Plain items are gathered in a dict of their own after a `**`, and in a long display.
    follows = display.keys and (not display.keys[-1] or 2 * len(display.keys) > STACK_GUIDELINE)
    plain = type(other) is ast.Dict and other.keys and all(other.keys)
    if follows and plain and (node.op == "DICT_UPDATE" or all(map(_is_identifier, other.keys))):
        display.keys += other.keys
        display.values += other.values
    else:
        display.keys.append(None)
        display.values.append(other)
    return None


def _is_identifier(node: ast.expr) -> bool:
    return type(node) is ast.Constant and type(node.value) is str and node.value.isidentifier()

"""Calls, with their arguments however these were packed."""

import ast
from typing import Any

from keepwarm.syntax._decompiler import definitions
from keepwarm.syntax._decompiler.instructions import Instr
from keepwarm.syntax._decompiler.machine import STACK_GUIDELINE, operation, pop
from keepwarm.syntax._decompiler.reader import Reader
from keepwarm.syntax._decompiler.values import Assertion, Stack, Token
from keepwarm.syntax._nodes import LOAD, at


@operation("ASSERTION")
def _assertion(r: Reader, stack: Stack, node: Instr) -> None:
    stack.append(Assertion(node.line))


@operation("CALL", "APPLY")
def _call(r: Reader, stack: Stack, node: Instr) -> None:
    count, names = node.arg
    if len(stack) > count + 1 and not names:
        if not count and type(stack[-2]) is Assertion and node.next.op == "RAISE":
            stack[-2].message = stack[-1]
            stack.pop()
            return
        if definitions.call_implicitly(r, stack, node, count):
            return
    arguments = pop(stack, count)
    values = pop(arguments, len(names))
    keywords = [ast.keyword(k, v, **at(v.lineno)) for k, v in zip(names, values, strict=True)]
    _note_import(r, stack[-1], count + bool(names))
    stack[-1] = _called(r, stack[-1], arguments, keywords, node)


def _note_import(r: Reader, function: Any, slots: int) -> None:
    """`name.f(...)` with few plain arguments loads `f` as a method, unless `name` was imported."""
    is_plain = type(function) is ast.Attribute and function not in r.methods
    if is_plain and type(function.value) is ast.Name and slots < STACK_GUIDELINE:
        r.attempt.imported.add(function.value.id)


@operation("CALL_EX")
def _call_unpacking(r: Reader, stack: Stack, node: Instr) -> None:
    keywords = []
    if node.arg:
        mapping = stack.pop()
        keywords = [
            ast.keyword(key and key.value, value, **at(value.lineno))
            for key, value in zip(mapping.keys, mapping.values, strict=True)
        ]
    packed = stack.pop()
    arguments: list[ast.expr] = [ast.Starred(packed, LOAD, **at(packed.lineno))]
    if type(packed) is ast.Tuple:
        items = packed.elts
        needed = any(type(item) is ast.Starred for item in items) and len(items) > 1
        needed |= any(keyword.arg is None for keyword in keywords)
        if needed or len(items) + 2 * len(keywords) > STACK_GUIDELINE:
            arguments = items
    is_unpacked = any(type(each) is ast.Starred for each in arguments)
    if not is_unpacked and all(keyword.arg for keyword in keywords):
        _note_import(r, stack[-1], len(arguments) + len(keywords) + bool(keywords))
    stack[-1] = _called(r, stack[-1], arguments, keywords, node)


def _called(
    r: Reader, function: Any, arguments: list[Any], keywords: list[ast.keyword], node: Instr
) -> Any:
    if isinstance(function, ast.expr):
        return ast.Call(function, arguments, keywords, **at(node.line))
    if function is Token.BUILD_CLASS:
        return definitions.define_class(r, arguments, keywords)
    return definitions.define_generic(r, function, arguments)

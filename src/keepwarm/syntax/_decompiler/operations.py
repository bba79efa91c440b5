"""The operations that build expressions: constants, names and operators."""

import ast
from types import CodeType
from typing import Any

from keepwarm.syntax._decompiler import folding
from keepwarm.syntax._decompiler.instructions import Instr, Unstructured
from keepwarm.syntax._decompiler.machine import operation, pop
from keepwarm.syntax._decompiler.reader import Reader
from keepwarm.syntax._decompiler.values import Augmented, Chain, Stack
from keepwarm.syntax._literals import literal
from keepwarm.syntax._nodes import LOAD, at


def _is_none(node: Any) -> bool:
    return type(node) is ast.Constant and node.value is None


def _or_nothing(node: ast.expr) -> ast.expr | None:
    return None if _is_none(node) else node


@operation("CONST")
def _constant(r: Reader, stack: Stack, node: Instr) -> None:
    value = node.arg
    if type(value) is not CodeType:
        value = folding.shielded(r, node, constant(value, node), stack and stack[-1])
    stack.append(value)


def constant(value: Any, node: Instr) -> ast.expr:
    if result := literal(value, node.line):
        return result
    if type(value) is slice:
        parts = (
            _or_nothing(constant(part, node)) for part in (value.start, value.stop, value.step)
        )
        return ast.Slice(*parts, **at(node.line))
    if type(value) is tuple:
        return ast.Tuple([constant(item, node) for item in value], LOAD, **at(node.line))
    raise Unstructured(node, f"a constant of type {type(value).__name__} cannot be written")


@operation("LOAD")
def _load(r: Reader, stack: Stack, node: Instr) -> None:
    name = node.arg
    stack.append(r.hidden[name] if name in r.hidden else ast.Name(name, LOAD, **at(node.line)))


@operation("ATTR", "METHOD")
def _attribute(r: Reader, stack: Stack, node: Instr) -> None:
    owner = stack[-1]
    is_super = type(owner) is ast.Call and getattr(owner.func, "id", None) == "super"
    if is_super and r.choose(node, "module binds super", r.code.co_argcount > 0, everywhere=True):
        r.attempt.imported.add("super")  # or this would have been a SUPER
    stack[-1] = ast.Attribute(owner, node.arg, LOAD, **at(node.line))
    if node.op == "METHOD":
        r.methods.add(stack[-1])


@operation("SUPER")
def _super(r: Reader, stack: Stack, node: Instr) -> None:
    function, *arguments = pop(stack, 3)
    name, has_arguments = node.arg
    parent = ast.Call(function, arguments if has_arguments else [], [], **at(function.lineno))
    stack.append(ast.Attribute(parent, name, LOAD, **at(node.line)))


@operation("SUBSCR")
def _subscript(r: Reader, stack: Stack, node: Instr) -> None:
    index = stack.pop()
    stack[-1] = ast.Subscript(stack[-1], index, LOAD, **at(node.line))


@operation("BUILD_SLICE")
def _slice(r: Reader, stack: Stack, node: Instr) -> None:
    lower, upper, *step = pop(stack, node.arg)
    stack.append(ast.Slice(_or_nothing(lower), _or_nothing(upper), *step, **at(node.line)))


@operation("ITER", "TRY")
def _implied(r: Reader, stack: Stack, node: Instr) -> None:
    """The statement or comprehension that this belongs to stands for it."""


@operation("MARK")
def _mark(r: Reader, stack: Stack, node: Instr) -> Instr | None:
    """Within an expression, a mark is the trace of something that was folded away."""
    return None if stack else node


# Operators


@operation("UNARY")
def _unary(r: Reader, stack: Stack, node: Instr) -> None:
    stack[-1] = ast.UnaryOp(node.arg, stack[-1], **at(node.line))


@operation("BINARY")
def _binary(r: Reader, stack: Stack, node: Instr) -> None:
    right = stack.pop()
    left = stack[-1]
    # The compiler turns `"%s" % (x,)` into an f-string, unless the left side is one already.
    is_format = (
        type(node.arg) is ast.Mod and type(right) is ast.Tuple and type(left) is ast.Constant
    )
    if is_format and r.choose(node, "f-string", False):
        left = ast.JoinedStr([left], **at(node.line))
    stack[-1] = ast.BinOp(left, node.arg, right, **at(node.line))


@operation("INPLACE")
def _inplace(r: Reader, stack: Stack, node: Instr) -> None:
    right = stack.pop()
    stack[-1] = Augmented(node.arg, right)


@operation("COMPARE", "CHAIN")
def _compare(r: Reader, stack: Stack, node: Instr) -> None:
    right = stack.pop()
    if type(left := stack[-1]) is Chain:
        so_far = left.comparison
        # A branch on None does not say whether it stands for `is` or `is not`.
        is_ambiguous = type(node.arg) is ast.Is and _is_none(right) and node.next.op == "BRANCH"
        if is_ambiguous and r.choose(node, "is not", False):
            node.arg, node.next.arg = ast.IsNot(), not node.next.arg
        operators, operands = [*so_far.ops, node.arg], [*so_far.comparators, right]
        comparison = ast.Compare(so_far.left, operators, operands, **at(so_far.lineno))
    else:
        comparison = ast.Compare(left, [node.arg], [right], **at(node.line))
    stack[-1] = Chain(comparison) if node.op == "CHAIN" else comparison


@operation("YIELD")
def _yield(r: Reader, stack: Stack, node: Instr) -> None:
    r.yields = True
    stack[-1] = ast.Yield(_or_nothing(stack[-1]), **at(node.line))


@operation("YIELD_FROM")
def _yield_from(r: Reader, stack: Stack, node: Instr) -> None:
    r.yields = True
    stack[-1] = ast.YieldFrom(stack[-1], **at(node.line))


@operation("AWAIT")
def _await(r: Reader, stack: Stack, node: Instr) -> None:
    # An asynchronous comprehension that is a function of its own is awaited implicitly.
    if stack[-1] is not r.hidden.get(".awaited"):
        stack[-1] = ast.Await(stack[-1], **at(node.line))
    r.hidden.pop(".awaited", None)

"""Running straight-line code on a stack of syntax trees."""

import ast
from collections.abc import Callable

from keepwarm.syntax._decompiler.instructions import Instr, Unstructured
from keepwarm.syntax._decompiler.reader import Reader
from keepwarm.syntax._decompiler.values import (
    Slot,
    Stack,
)

# An operation gives the instruction to go on with, None for the next one, or its own
# instruction to decline it.
Operation = Callable[[Reader, Stack, Instr], Instr | None]
OPERATIONS: dict[str, Operation] = {}

# Past this many items, the compiler builds a display or a call's arguments piece by piece.
STACK_GUIDELINE = 30


def operation(*ops: str) -> Callable[[Operation], Operation]:
    def register(function: Operation) -> Operation:
        OPERATIONS.update(dict.fromkeys(ops, function))
        return function

    return register


def run(
    r: Reader,
    node: Instr,
    stack: Stack,
    out: list[ast.stmt] | None = None,
    *,
    until_join: bool = False,
) -> Instr:
    """Run until a statement is complete, or up to an instruction that the caller must judge.

    A statement goes to `out`; without one, it is an error. `until_join` also stops where the
    one value on the stack meets another path's.
    """
    start, region, outer_out = node, r.region, r.out
    r.out = out
    try:
        while True:
            if until_join and node.is_join and len(stack) == 1 and node is not start:
                return node
            if node.region is not region and node.op != "MARK":
                return node
            function = OPERATIONS.get(node.op)
            following = (function(r, stack, node) or node.next) if function else node
            if following is node or not stack:
                return following
            if following.is_loop_head and following.op != "FOR":  # no expression goes round
                return following
            node = following
    finally:
        r.out = outer_out


def pop(stack: Stack, count: int) -> Stack:
    if count > len(stack):
        raise IndexError("the stack is too shallow")
    items = stack[len(stack) - count :]
    del stack[len(stack) - count :]
    return items


def read_target(r: Reader, node: Instr) -> tuple[ast.expr, Instr]:
    """The target of a `for` or a `with`, and the instruction after it."""
    found: list[ast.expr] = []
    stack = [Slot(found.append)]
    node = run(r, node, stack)
    if stack or not found:
        raise Unstructured(node)
    return found[0], node

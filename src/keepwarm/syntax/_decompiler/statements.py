"""Blocks of statements, and `if`.

A block goes on for as long as its first instruction dominates the next statement, and that
statement comes before the block's sibling in the layout. Where it stops is its `next`.
"""

import ast

from keepwarm.syntax._decompiler import exits, handlers, loops, patterns
from keepwarm.syntax._decompiler.branches import filled, read_branch, read_needless_else
from keepwarm.syntax._decompiler.conditions import Condition, evaluate
from keepwarm.syntax._decompiler.instructions import CLOSERS, Instr, Unstructured
from keepwarm.syntax._decompiler.machine import pop
from keepwarm.syntax._decompiler.reader import Block, Limit, Reader
from keepwarm.syntax._decompiler.values import Assertion, Stack
from keepwarm.syntax._nodes import at


def read_block(
    r: Reader, node: Instr, floor: int, *, before: Instr | None = None, entered: bool = False
) -> Block:
    """The statements from `node` on that the instruction of order `floor` dominates.

    `before` starts the clause that follows in the source. `entered` vouches for the first.
    """
    outer_limit = r.limit
    if before:
        _limit_to(r, node, before)
    body: list[ast.stmt] = []
    current: Instr | None = node
    while current and (entered or r.admits(current, floor)) and current.op not in CLOSERS:
        if current.op == "LIST_APPEND":  # a copy of what follows the last `except*` clause
            break
        r.spend()
        entered = False
        if current.region is not r.region:
            if region := r.enters(current):
                current = handlers.read_try(r, current, region, body)
                continue
            if current.op != "MARK" or current.is_loop_head:
                break
        if current.is_loop_head and not loops.is_open(r, current):
            current = loops.read_while(r, current, body)
        elif current.op == "MARK":
            current = loops.read_mark(r, current, body)
        else:
            current = _read_statement(r, current, body)
    r.limit = outer_limit
    return Block(body, current)


def _limit_to(r: Reader, start: Instr, sibling: Instr) -> None:
    if sibling.op == "END" or sibling.last_offset <= start.offset:
        return
    warm, cold, line = r.limit
    if sibling.cold:
        cold = min(cold, sibling.last_offset)
    else:
        warm = min(warm, sibling.last_offset)
    # Copied and cold code is out of place in the layout, but not in its line numbers.
    if sibling.op == "HANDLER":
        sibling = sibling.next
    elif sibling.op in CLOSERS or not (sibling.region is r.region or r.enters(sibling)):
        sibling = start
    if start.line < sibling.line < line and r.choose(start, "trust lines", True, everywhere=True):
        line = sibling.line
    r.limit = Limit(warm, cold, line)


def _read_statement(r: Reader, start: Instr, body: list[ast.stmt]) -> Instr | None:
    stack: Stack = []
    count = len(body)
    try:
        node, condition = evaluate(r, start, stack, body)
    except (Unstructured, IndexError):
        del body[count:]
        r.parallel.clear()
        return patterns.read_match(r, start, body)
    if condition:
        return _read_if(r, start, condition, body)
    if node.op == "RAISE" and node.arg == len(stack) and (stack or node is start):
        body.append(_raise(pop(stack, node.arg), node))
        return None
    if not stack:
        if node is start:
            raise Unstructured(node)
        return node
    if node.op.startswith("MATCH_"):
        return patterns.read_match(r, start, body)
    if len(stack) > 1:
        raise Unstructured(node)
    if node.region is r.region:
        if node.op == "FOR":
            return loops.read_for(r, node, stack[0], body)
        if node.op == "WITH":
            return handlers.read_with(r, node, stack[0], body)
    body.append(exits.read_return(r, node, stack[0]))
    return None


def _raise(operands: Stack, node: Instr) -> ast.stmt:
    if operands and type(assertion := operands[0]) is Assertion:
        where = at(assertion.line)
        return ast.Assert(ast.Constant(False, **where), assertion.message, **where)
    return ast.Raise(*operands, **at(node.line))


def _read_if(r: Reader, start: Instr, condition: Condition, body: list[ast.stmt]) -> Instr | None:
    if patterns.is_lone_case(r, start, condition):
        return patterns.read_match(r, start, body, lone_case=True)
    if loops.is_while_that_never_repeats(r, start, condition):
        return loops.read_tested_loop(r, None, condition, body)
    test, _, otherwise, branch = condition
    line = min(start.line, branch.line)
    if condition.then is otherwise:
        body.append(ast.If(test, filled([], line), [], **at(line)))
        return otherwise
    then = read_branch(r, condition.then, branch, before=otherwise)
    match then.body:
        case [ast.Assert(ast.Constant(False)) as failure] if failure.lineno <= line:
            failure.test = condition.inverted().expr
            body.append(failure)
            return otherwise
    if not then.body and then.next is not otherwise and exits.can_leave(r, then):
        exits.leave(r, then, line)  # code without positions has no marks
        then = Block(then.body, None)
    if then.next is otherwise:
        orelse = Block([], otherwise)
    elif then.next is None:
        orelse = read_needless_else(r, otherwise, branch)
    else:
        orelse = read_branch(r, otherwise, branch)
    following = exits.settle(r, [then, orelse], branch)
    body.append(ast.If(test, filled(then.body, line), orelse.body, **at(line)))
    return following

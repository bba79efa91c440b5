"""`for` and `while`."""

import ast

from keepwarm.syntax._decompiler import branches, exits, marks, versions
from keepwarm.syntax._decompiler.conditions import Condition, try_condition
from keepwarm.syntax._decompiler.exits import Loop
from keepwarm.syntax._decompiler.instructions import CLOSERS, Instr
from keepwarm.syntax._decompiler.machine import read_target
from keepwarm.syntax._decompiler.reader import Block, Reader
from keepwarm.syntax._nodes import at


def is_open(r: Reader, head: Instr) -> bool:
    return any(isinstance(frame, Loop) and frame.head is head for frame in r.frames)


def read_for(r: Reader, head: Instr, iterable: ast.expr, body: list[ast.stmt]) -> Instr | None:
    target, first = read_target(r, head.next)
    line = min(head.line, target.lineno)
    loop = Loop(("POP",) * (1 if head.arg else versions.ITERATOR_SLOTS), head)
    r.frames.append(loop)
    inside = _close(r, r.attempt.read_block(r, first, head.next.order, before=head.target), line)
    orelse, following = _read_else(r, loop, head.target, head)
    kind = ast.AsyncFor if head.arg else ast.For
    body.append(kind(target, iterable, inside, orelse, **at(line)))
    return following


def read_while(r: Reader, head: Instr, body: list[ast.stmt]) -> Instr | None:
    if head.op != "MARK" and (condition := try_condition(r, head)):
        is_exit = condition.otherwise not in r.graph.loop_members(head)
        if is_exit and r.choose(head, "loop has a test", True):
            return read_tested_loop(r, head, condition, body)
    return _read_endless_loop(r, head, body)


def read_tested_loop(
    r: Reader, head: Instr | None, condition: Condition, body: list[ast.stmt]
) -> Instr | None:
    test, first, otherwise, branch = condition
    line = min(test.lineno, branch.line)
    loop = Loop((), head)
    r.frames.append(loop)
    inside = _close(r, branches.read_branch(r, first, branch, before=otherwise), line)
    orelse, following = _read_else(r, loop, otherwise, branch)
    body.append(ast.While(test, inside, orelse, **at(line)))
    return following


def _read_endless_loop(r: Reader, head: Instr, body: list[ast.stmt]) -> Instr | None:
    loop = Loop((), head if head.is_loop_head else None)
    r.frames.append(loop)
    if head.op == "MARK":
        block = r.attempt.read_block(r, head.next, head.order)
    else:
        block = r.attempt.read_block(r, head, head.order, entered=True)
    where = at(head.line)
    body.append(ast.While(ast.Constant(True, **where), _close(r, block, head.line), [], **where))
    return loop.breaks[0] if loop.breaks else None


def _close(r: Reader, block: Block, line: int) -> list[ast.stmt]:
    loop = r.frames[-1]
    assert isinstance(loop, Loop)
    if block.next and block.next is not loop.head:
        exits.leave(r, block, line)
    r.frames.pop()
    return branches.filled(block.body, line)


def _read_else(r: Reader, loop: Loop, spent: Instr, source: Instr) -> Block:
    """The `else` clause is what a `break` skips."""
    if spent in loop.breaks:
        return Block([], spent)
    if not loop.breaks:
        return branches.read_needless_else(r, spent, source)
    following = loop.breaks[0]
    orelse = branches.read_branch(r, spent, source)
    if orelse.next and orelse.next is not following:
        exits.leave(r, orelse, source.line)
    return Block(orelse.body, following)


# A `while` whose body always leaves has no edge back to its head, and so looks like an `if`.
# Only the `break`s in it give it away.


def is_while_that_never_repeats(r: Reader, start: Instr, condition: Condition) -> bool:
    breaks = [mark for mark in r.graph.breaks if mark.order > start.order]
    if start.is_loop_head or not (breaks or marks.indent(start) == 2):
        return False
    skips_nothing = (mark for mark in breaks if mark.next is condition.otherwise)
    is_likely = any(_is_stray(r, mark, start) for mark in skips_nothing)
    return r.choose(start, "while", is_likely)


def read_mark(r: Reader, mark: Instr, body: list[ast.stmt]) -> Instr | None:
    """A mark is `while True` if it stands where that does, or its lines take in a `break`."""
    width, after = marks.width(mark), mark.next
    if not mark.arg and width not in (5, 6, 8) and after.span != mark.span:
        breaks = [each for each in r.graph.breaks if each.order > mark.order]
        is_likely = width in (1, 4) and marks.indent(mark) == 2 and after.op not in CLOSERS
        is_likely |= any(mark.line < each.line <= mark.span[1] for each in breaks)
        if (is_likely or breaks) and r.choose(mark, "while True", is_likely):
            return _read_endless_loop(r, mark, body)
    return exits.read_mark(r, mark, body)


def _is_stray(r: Reader, mark: Instr, since: Instr) -> bool:
    """Whether this is a `break` with no loop that repeats between `since` and itself."""
    node = mark
    while node.order > since.order and not node.is_loop_head:
        node = r.graph.nodes[node.anchor]
    return node is since and marks.width(mark) == 5 and marks.indent(mark) == 0

"""`and`, `or`, `not` and `x if c else y`, as conditions and as values.

Each run of code that ends in a branch is a Test, with an edge for each outcome. Tests are taken
in layout order, and the last two or three are folded into one wherever their edges allow. A
plain value is a test whose two edges lead to the same place and keep it on the stack, so the
same rules serve for both.
"""

import ast
from dataclasses import dataclass
from typing import NamedTuple

from keepwarm.syntax._decompiler import marks
from keepwarm.syntax._decompiler.instructions import BRANCHES, Instr, Unstructured
from keepwarm.syntax._decompiler.machine import operation, run
from keepwarm.syntax._decompiler.negation import negated, simplified
from keepwarm.syntax._decompiler.reader import Reader
from keepwarm.syntax._decompiler.values import Stack
from keepwarm.syntax._nodes import at


class Edge(NamedTuple):
    to: Instr
    keeps: bool  # the value stays on the stack


@dataclass
class _Test:
    entry: Instr
    expr: ast.expr
    true: Edge
    false: Edge
    last: Instr  # the branch or the join at which it ends
    bracketed: bool = False  # its value was complete before the branch at its end

    @property
    def is_value(self) -> bool:
        return self.true.keeps and self.true == self.false

    @property
    def keeps(self) -> bool:
        return self.true.keeps or self.false.keeps

    def inverted(self) -> "_Test":
        return _Test(self.entry, negated(self.expr), self.false, self.true, self.last)


class Condition(NamedTuple):
    """The condition of a statement. `then` is the outcome that comes first in the source."""

    expr: ast.expr
    then: Instr
    otherwise: Instr
    branch: Instr  # the first, which dominates everything that depends on the condition

    def inverted(self) -> "Condition":
        return Condition(simplified(negated(self.expr)), self.otherwise, self.then, self.branch)


def evaluate(
    r: Reader, node: Instr, stack: Stack, out: list[ast.stmt] | None = None
) -> tuple[Instr, Condition | None]:
    """Like `run`, but also through branches, until one proves to be a statement's condition."""
    while True:
        node = run(r, node, stack, out)
        if node.op not in BRANCHES or len(stack) != 1 or node.region is not r.region:
            return node, None
        result = _read(r, node, stack.pop())
        if isinstance(result, Condition):
            return node, result
        stack.append(result.expr)
        node = result.true.to


def try_condition(r: Reader, node: Instr) -> Condition | None:
    """The condition that starts at `node`, if one does."""
    try:
        return evaluate(r, node, [])[1]
    except (Unstructured, IndexError):
        return None


@operation("BRANCH", "KEEP")
def _within_expression(r: Reader, stack: Stack, node: Instr) -> Instr:
    if len(stack) == 1:
        return node
    result = _read(r, node, stack.pop())
    if isinstance(result, Condition):
        raise Unstructured(node)
    stack.append(result.expr)
    return result.true.to


def _read(r: Reader, branch: Instr, first: ast.expr) -> _Test | Condition:
    tests = [_ended_at(branch, branch, first)]
    complete: list[_Test] = []
    while True:
        r.spend()
        while _fold(tests):
            pass
        top = tests[-1]
        if len(tests) == 1 and top.is_value:
            return top
        if len(tests) == 1 and not top.keeps:
            complete.append(top)
        if top.is_value and top.true.to.anchor >= top.entry.order:
            tests.pop()
            test = _operand(r, top.entry, top.true.to, [top.expr], branch)
        else:
            edges = [edge for each in tests for edge in (each.true, each.false) if not edge.keeps]
            starts = [edge.to for edge in edges if edge.to.offset > top.entry.offset]
            starts = [to for to in starts if all(to is not each.entry for each in tests)]
            start = min(starts, key=lambda to: to.offset, default=None)
            test = start and _operand(r, start, start, [], branch)
        if not test:
            return _choose(r, complete, branch)
        tests.append(test)


def _operand(r: Reader, entry: Instr, node: Instr, stack: Stack, branch: Instr) -> _Test | None:
    """The test that runs on from `node`, unless a statement comes first."""
    if node.anchor < branch.order or node.is_loop_head:
        return None
    try:
        if node.op == "MARK" and not stack:
            if not r.choose(node, "constant operand", False):
                return None
            node = node.next
        if stack and node.op not in BRANCHES:
            node.is_join = False  # every path to it has been folded into the value at hand
            try:
                end = run(r, node, stack, until_join=True)
            finally:
                node.is_join = True
        else:
            end = run(r, node, stack, until_join=True)
    except (Unstructured, IndexError):
        return None
    if len(stack) != 1 or not isinstance(stack[0], ast.expr):
        return None
    if end.op in BRANCHES and end.region is r.region:
        return _ended_at(entry, end, stack[0], bracketed=end.is_join)
    if end.is_join and (end is not node or entry is node):
        return _Test(entry, stack[0], Edge(end, True), Edge(end, True), end)
    return None


def _ended_at(entry: Instr, branch: Instr, expr: ast.expr, bracketed: bool = False) -> _Test:
    return _Test(entry, expr, _edge(branch, True), _edge(branch, False), branch, bracketed)


def _edge(branch: Instr, truth: bool) -> Edge:
    """Where a value of known truth ends up. Some versions thread these jumps, and some do not."""
    while True:
        to, keeps = branch.successor(truth), branch.op == "KEEP" and branch.arg == truth
        if not keeps or to.op not in BRANCHES:
            return Edge(to, keeps)
        branch = to


def _awaited(node: Instr, tests: list[_Test]) -> bool:
    return any(test.true.to is node or test.false.to is node for test in tests)


def _fold(tests: list[_Test]) -> bool:
    if len(tests) < 2:
        return False
    if not _awaited(tests[-1].entry, tests[:-2]) and (folded := _and_or(*tests[-2:])):
        tests[-2:] = [folded]
        return True
    if len(tests) < 3 or any(_awaited(test.entry, tests[:-3]) for test in tests[-2:]):
        return False
    if folded := _if_else(*tests[-3:]):
        tests[-3:] = [folded]
    return folded is not None


def _and_or(left: _Test, right: _Test) -> _Test | None:
    onward = Edge(right.entry, False)
    for test in (left,) if left.keeps else (left, left.inverted()):
        if test.true == onward and test.false == right.false:
            operator: ast.boolop = ast.And()
        elif test.false == onward and test.true == right.true:
            operator = ast.Or()
        else:
            continue
        operands = [
            *([test.expr] if left.bracketed else _operands(test.expr, operator)),
            *_operands(right.expr, operator),
        ]
        expr = ast.BoolOp(operator, operands, **at(min(left.last.line, left.expr.lineno)))
        return _Test(left.entry, expr, right.true, right.false, right.last, right.bracketed)
    return None


def _operands(expr: ast.expr, operator: ast.boolop) -> list[ast.expr]:
    return expr.values if type(expr) is ast.BoolOp and type(expr.op) is type(operator) else [expr]


def _if_else(test: _Test, body: _Test, orelse: _Test) -> _Test | None:
    if test.keeps:
        return None
    if test.true.to is not body.entry:
        test = test.inverted()
    if body.true != orelse.true and not body.keeps:
        body = body.inverted()
    if (test.true.to, test.false.to) != (body.entry, orelse.entry):
        return None
    if (body.true, body.false) != (orelse.true, orelse.false):
        return None
    line = min(body.expr.lineno, test.expr.lineno)
    expr = ast.IfExp(simplified(test.expr), body.expr, orelse.expr, **at(line))
    return _Test(test.entry, expr, orelse.true, orelse.false, orelse.last, orelse.bracketed)


def _choose(r: Reader, complete: list[_Test], branch: Instr) -> Condition:
    """The longest condition, unless its tail looks like a statement nested in a shorter one."""
    if not complete:
        raise Unstructured(branch)
    tests = [test if test.true.to is test.last.next else test.inverted() for test in complete]
    chosen = tests[-1]
    for test in tests[:-1]:
        start = test.true.to
        is_nested = start.line > test.last.line and marks.indent(start) == 3
        is_nested = is_nested and r.choose(branch, "indentation", True)
        if test.false == chosen.false and r.choose(start, "nested if", is_nested):
            chosen = test
            break
    return Condition(simplified(chosen.expr), chosen.true.to, chosen.false.to, branch)

"""`and`, `or`, `not` and `x if c else y`, as conditions and as values.

Each run of code that ends in a branch is a Test, with an edge for each outcome. Tests are taken
in layout order, and the last two or three are folded into one wherever their edges allow. A
plain value is a test whose two edges lead to the same place and keep it on the stack, so the
same rules serve for both.
"""

import ast
from dataclasses import dataclass, replace
from typing import NamedTuple

from keepwarm.syntax._decompiler import folding, marks
from keepwarm.syntax._decompiler.instructions import BRANCHES, CLOSERS, Instr, Unstructured
from keepwarm.syntax._decompiler.machine import operation, run
from keepwarm.syntax._decompiler.negation import negated, simplified
from keepwarm.syntax._decompiler.reader import Reader
from keepwarm.syntax._decompiler.values import Stack
from keepwarm.syntax._decompiler.versions import CONSTANTS_LEAVE_NO_MARK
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
    # To more operands, as `a or b` is in `a or b or c` but not in `(a or b) or c`.
    is_open: bool = False

    @property
    def is_value(self) -> bool:
        return self.true.keeps and self.true == self.false

    @property
    def is_constant(self) -> bool:
        return self.entry is self.last and self.entry.op == "MARK" and self.true == self.false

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
        r.spend(len(tests))
        top = tests[-1]
        if len(tests) == 1 and top.is_value:
            return top
        if len(tests) == 1 and not top.keeps:
            complete.append(top)
        if top.is_value and top.true.to.anchor >= top.entry.order:
            test = _operand(r, tests.pop().entry, top.true.to, [top.expr])
        else:
            start = _next_operand(tests, branch)
            if threaded := _threaded(r, tests, start):
                tests = threaded
                continue
            test = (
                (_constant_arm(r, start, top) or _operand(r, start, start, [])) if start else None
            )
        if not test:
            return _choose(r, complete, branch)
        _push(r, tests, test)


def _next_operand(tests: list[_Test], branch: Instr) -> Instr | None:
    """The first place in the layout that only these tests lead to."""
    starts = {edge.to for test in tests for edge in (test.true, test.false) if not edge.keeps}
    starts -= {test.entry for test in tests}
    owned = (node for node in starts if node.anchor >= branch.order and node.op not in CLOSERS)
    return min(owned, key=lambda node: (node.last_offset, node.order), default=None)


def _threaded(r: Reader, tests: list[_Test], start: Instr | None) -> list[_Test] | None:
    """The tests, with each value that is kept only to be tested again sent on to its outcome.

    The compiler does this to some such edges and not to others, so that they no longer agree.
    """

    def onward(edge: Edge, truth: bool) -> Edge:
        is_passed = (
            edge.keeps and edge.to.op in BRANCHES and (not start or edge.to.offset < start.offset)
        )
        return _edge(edge.to, truth) if is_passed else edge

    edges = [(onward(test.true, True), onward(test.false, False)) for test in tests]
    if edges == [(test.true, test.false) for test in tests]:
        return None
    result: list[_Test] = []
    for test, (true, false) in zip(tests, edges, strict=True):
        _push(r, result, replace(test, true=true, false=false))
    return result


def _constant_arm(r: Reader, mark: Instr, previous: _Test) -> _Test | None:
    """The `False` of `if a if b else False`, of which only a jump is left."""
    is_possible = mark.op == "MARK" and mark.line <= previous.last.line and not mark.is_join
    if not is_possible or not r.choose(mark, "constant arm", False):
        return None
    edge = Edge(mark.next, False)
    return _Test(mark, ast.Constant(True, **at(mark.line)), edge, edge, mark)


def _operand(r: Reader, entry: Instr, node: Instr, stack: Stack) -> _Test | None:
    """The test that runs on from `node`, unless a statement comes first."""
    if node.is_loop_head:
        return None
    if node.op == "MARK" and not stack:
        if not r.choose(node, "constant operand", False):
            return None
        node = node.next
    try:
        end = run(r, node, stack, until_join=True)
    except (Unstructured, IndexError):
        return None
    if len(stack) != 1 or not isinstance(stack[0], ast.expr):
        return None
    if end.is_join and end is not node:
        return _Test(entry, stack[0], Edge(end, True), Edge(end, True), end)
    if end.op in BRANCHES and end.region is r.region:
        return _ended_at(entry, end, stack[0])
    return None


def _ended_at(entry: Instr, branch: Instr, expr: ast.expr) -> _Test:
    return _Test(entry, expr, _edge(branch, True), _edge(branch, False), branch)


def _edge(branch: Instr, truth: bool) -> Edge:
    return Edge(branch.successor(truth), branch.op == "KEEP" and branch.arg == truth)


def _push(r: Reader, tests: list[_Test], test: _Test) -> None:
    tests.append(test)
    while _fold(r, tests):
        pass


def _awaited(node: Instr, tests: list[_Test]) -> bool:
    return any(test.true.to is node or test.false.to is node for test in tests)


def _fold(r: Reader, tests: list[_Test]) -> bool:
    if len(tests) < 2:
        return False
    if not _awaited(tests[-1].entry, tests[:-2]) and (folded := _and_or(r, *tests[-2:])):
        tests[-2:] = [folded]
        return True
    if len(tests) < 3 or any(_awaited(test.entry, tests[:-3]) for test in tests[-2:]):
        return False
    if folded := _if_else(*tests[-3:]):
        tests[-3:] = [folded]
    return folded is not None


def _and_or(r: Reader, left: _Test, right: _Test) -> _Test | None:
    onward = Edge(right.entry, False)
    for test in (left,) if left.keeps else (left, left.inverted()):
        if test.true == onward and test.false == right.false:
            operator: ast.boolop = ast.And()
        elif test.false == onward and test.true == right.true:
            operator = ast.Or()
        else:
            continue
        operands = _operands(test, operator, is_first=True) + _operands(right, operator)
        expr = ast.BoolOp(operator, operands, **at(min(left.last.line, left.expr.lineno)))
        if right.keeps and r.choose(left.last, "groups keep their lines", False, everywhere=True):
            expr = _grouped_by_line(test.expr, operator, right.expr, left.last.line)
        return _Test(left.entry, expr, right.true, right.false, right.last, is_open=True)
    return None


def _grouped_by_line(
    left: ast.expr, operator: ast.boolop, right: ast.expr, line: int
) -> ast.BoolOp:
    """With the operator in a group that starts on the line of its jump.

    Python 3.11 joins two jumps only if they are on one line, so the brackets show in the bytecode.
    """
    if type(left) is not ast.BoolOp or type(left.op) is not type(operator) or left.lineno > line:
        return ast.BoolOp(operator, [left, right], **at(line))
    *others, last = left.values
    ending = (
        [last, right] if left.lineno == line else [_grouped_by_line(last, operator, right, line)]
    )
    return ast.BoolOp(operator, [*others, *ending], **at(left.lineno))


def _operands(test: _Test, operator: ast.boolop, *, is_first: bool = False) -> list[ast.expr]:
    expr = test.expr
    if type(expr) is ast.BoolOp and type(expr.op) is type(operator) and test.is_open:
        # A constant in the middle of a run would have been folded away with its branch.
        return [expr] if is_first and folding.is_literal(expr.values[-1]) else expr.values
    return [expr]


def _if_else(test: _Test, body: _Test, orelse: _Test) -> _Test | None:
    if test.keeps:
        return None
    if test.true.to is not body.entry:
        test = test.inverted()
    if body.is_constant or orelse.is_constant:
        body, orelse = _with_same_edges(body, orelse)
    if body.true != orelse.true and not body.keeps:
        body = body.inverted()
    if (test.true.to, test.false.to) != (body.entry, orelse.entry):
        return None
    if (body.true, body.false) != (orelse.true, orelse.false):
        return None
    line = min(body.expr.lineno, test.expr.lineno)
    expr = ast.IfExp(simplified(test.expr), body.expr, orelse.expr, **at(line))
    is_half_folded = orelse.is_value and folding.is_half_folded(expr, orelse.entry, orelse.last)
    return _Test(
        test.entry,
        folding.hoisted(expr) if is_half_folded else expr,
        orelse.true,
        orelse.false,
        orelse.last,
    )


def _with_same_edges(body: _Test, orelse: _Test) -> tuple[_Test, _Test]:
    """Two arms, where one that is constant has the truth that takes it to where it leads."""
    model = orelse if body.is_constant else body
    if model.is_constant:
        first, second = sorted((body, orelse), key=lambda arm: arm.true.to.offset)
        model = replace(first, false=second.true)

    def fitted(arm: _Test) -> _Test:
        if not arm.is_constant or arm.true not in (model.true, model.false):
            return arm
        truth = ast.Constant(arm.true == model.true, **at(arm.entry.line))
        return replace(model, entry=arm.entry, expr=truth)

    return fitted(body), fitted(orelse)


def _falls_through_if_true(test: _Test) -> bool:
    return test.true.to is test.last.next if test.true != test.false else not test.last.arg


def _choose(r: Reader, complete: list[_Test], branch: Instr) -> Condition:
    """The longest condition, unless its tail looks like a statement nested in a shorter one."""
    if not complete:
        raise Unstructured(branch)
    tests = [test if _falls_through_if_true(test) else test.inverted() for test in complete]
    chosen = tests[-1]
    for test in tests[:-1]:
        start = test.true.to
        is_nested = start.line > test.last.line and marks.indent(start) == 3
        is_nested = is_nested and r.choose(branch, "indentation", True, everywhere=True)
        if test.false == chosen.false and r.choose(start, "nested if", is_nested):
            chosen = test
            break
        # `while a: if b: break`, where nothing is left of the `break`.
        is_below = test.false == chosen.true and start.line > test.last.line
        if is_below and chosen.false.to.is_loop_head and r.choose(start, "lone break", False):
            chosen = test
            break
    if chosen.true.to.offset > chosen.false.to.offset and r.choose(branch, "or False", False):
        chosen, where = chosen.inverted(), at(chosen.last.line)
        chosen.expr = ast.BoolOp(ast.Or(), [chosen.expr, ast.Constant(False, **where)], **where)
    expr = simplified(chosen.expr)
    if CONSTANTS_LEAVE_NO_MARK:
        expr = _with_constant_arm(r, expr, branch)
    return Condition(expr, chosen.true.to, chosen.false.to, branch)


def _with_constant_arm(r: Reader, expr: ast.expr, branch: Instr) -> ast.expr:
    """`b and a` as `a if b else False`, and the like, which differ from it by an idle jump."""
    where = at(expr.lineno)
    if not isinstance(expr, ast.BoolOp):
        arms = ast.Constant(True, **where), ast.Constant(False, **where)
        return ast.IfExp(expr, *arms, **where) if r.choose(branch, "constant arms", False) else expr
    *others, last = expr.values
    is_or = isinstance(expr.op, ast.Or)
    decides = ast.BoolOp(expr.op, others, **where) if others[1:] else others[0]
    if not is_or:
        decides = simplified(negated(decides))
    if r.choose(branch, "constant first arm", False):
        return ast.IfExp(decides, ast.Constant(is_or, **where), last, **where)
    if r.choose(branch, "constant second arm", False):
        return ast.IfExp(simplified(negated(decides)), last, ast.Constant(is_or, **where), **where)
    return expr

"""`match`.

The code of a pattern is run on a stack of Subjects. Each test that a subject passes, and each
name that it is stored under, adds to what is known of the pattern that it had to match.
"""

import ast
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from keepwarm.syntax._decompiler import branches, exits, marks
from keepwarm.syntax._decompiler.conditions import Condition, evaluate, try_condition
from keepwarm.syntax._decompiler.instructions import BRANCHES, Instr, Unstructured
from keepwarm.syntax._decompiler.machine import OPERATIONS, pop
from keepwarm.syntax._decompiler.reader import Block, Reader
from keepwarm.syntax._decompiler.subjects import (
    Instance,
    Mapping,
    Sequence,
    Subject,
    Value,
    Wildcard,
)
from keepwarm.syntax._decompiler.values import Stack
from keepwarm.syntax._nodes import at

_PASSED = object()  # the result of a test, on the path where the pattern matches
_STARTS = frozenset({"COPY", "MATCH_SEQUENCE", "MATCH_MAPPING"})


class _Failure(NamedTuple):
    """Where a failed test leads, and what is then left on the stack."""

    to: Instr
    stack: Stack


@dataclass(eq=False)
class _Parts:
    """The tuple of values that a class or mapping pattern has drawn from its subject."""

    subjects: list[Subject]


@dataclass(eq=False)
class _Length:
    of: Subject
    minus: int = 0


def is_lone_case(r: Reader, start: Instr, condition: Condition) -> bool:
    """A `match` whose one case is a value compiles almost as `if subject == value` does."""
    branch = condition.branch
    if branch.line <= start.line:
        return False
    match condition.expr:
        case ast.Compare(_, [ast.Eq() | ast.Is()]) | ast.BoolOp(ast.And(), [ast.Compare(), *_]):
            return r.choose(branch, "match", marks.indent(branch) == 1)
    return False


def read_match(
    r: Reader, start: Instr, body: list[ast.stmt], *, lone_case: bool = False
) -> Instr | None:
    subject, node = _read_subject(r, start, lone_case)
    first = node
    cases: list[ast.match_case] = []
    blocks: list[Block] = []
    has_subject = True
    while has_subject:
        case, block, failure = _read_case(r, node)
        cases.append(case)
        blocks.append(block)
        if failure is None:
            break
        node, has_subject = failure.to, bool(failure.stack)
    else:
        ends = [block.next for block in blocks]
        if node.op == "MARK" and node not in ends and marks.width(node) in (1, None):
            case, block, unmatched = _read_default(r, node)
            cases.append(case)
            blocks += [block, Block([], unmatched)]
        elif any(ends) and node not in ends and r.admits(node, first.order):
            blocks.append(branches.read_branch(r, node, first))
            if blocks[-1].body:
                cases.append(ast.match_case(ast.MatchAs(**at(node.line)), None, blocks[-1].body))
        else:
            blocks.append(Block([], node))
    following = exits.settle(r, blocks, first)
    for case in cases:
        case.body = branches.filled(case.body, case.pattern.lineno)
    body.append(ast.Match(subject, cases, **at(subject.lineno)))
    return following


def _read_subject(r: Reader, node: Instr, lone_case: bool) -> tuple[ast.expr, Instr]:
    """The subject ends where a lone value is first copied or tested as only a pattern does."""
    stack: Stack = []
    lone: tuple[ast.expr, Instr] | None = None
    while True:
        r.spend()
        if len(stack) == 1:
            lone = stack[0], node
            is_walrus = (
                node.op == "COPY" and node.next.op == "STORE" and node.line == stack[0].lineno
            )
            if node.op in _STARTS and not is_walrus:
                return lone
        ends_pattern = lone_case and node.op == "COMPARE" and node.next.op == "BRANCH"
        if lone and (node.op == "MATCH_CLASS" or ends_pattern):
            return lone
        if node.op in BRANCHES and len(stack) == 1:
            from_branch = [None, stack.pop()]  # a value beneath makes the branch an expression
            node = OPERATIONS[node.op](r, from_branch, node) or node.next
            stack.append(from_branch[1])
            continue
        following = OPERATIONS[node.op](r, stack, node) if node.op in OPERATIONS else node
        if following is node or not stack:
            raise Unstructured(node)
        node = following or node.next


def _read_case(r: Reader, start: Instr) -> tuple[ast.match_case, Block, _Failure | None]:
    subject = Subject(start.line)
    walk = _Walk(r, [subject])
    node = walk.run(start, keeps_subject=start.op == "COPY")
    failure, guard = walk.failure, None
    if walk.stack:
        node = node.past_mark()
        _, condition = evaluate(r, node, [])
        if not condition:
            raise Unstructured(node)
        guard, failure = condition.expr, _Failure(condition.otherwise, [subject])
        node = condition.then.past_mark()
        walk.last, node = node, node.expect("POP")
    elif failure and not failure.stack:
        condition = try_condition(r, node)
        if condition and condition.otherwise is failure.to and r.choose(node, "guard", True):
            guard, node, walk.last = condition.expr, condition.then, condition.branch
    block = branches.read_branch(r, node, walk.last or start, before=failure and failure.to)
    return ast.match_case(subject.pattern(), guard, block.body), block, failure


def _read_default(r: Reader, mark: Instr) -> tuple[ast.match_case, Block, Instr | None]:
    condition = try_condition(r, mark.next) if mark.next.line == mark.line else None
    guard = condition.expr if condition else None
    block = branches.read_branch(r, condition.then if condition else mark.next, mark)
    case = ast.match_case(ast.MatchAs(**at(mark.line)), guard, block.body)
    return case, block, condition.otherwise if condition else None


@dataclass
class _Walk:
    """Follows the path on which a pattern matches."""

    r: Reader
    stack: Stack
    failure: _Failure | None = None
    last: Instr | None = None
    _joined: set[Instr] = field(default_factory=set)

    def run(self, node: Instr, *, keeps_subject: bool = False, until: Instr | None = None) -> Instr:
        stack = self.stack
        while stack and node is not until:
            self.r.spend()
            if self.last and node.is_join and node not in self._joined:
                self._read_alternatives(node)
            in_pattern = node.op in ("COPY", "STORE", "POP", "SWAP")
            in_pattern |= node.op == "MARK" and node.next.op == "POP"
            if keeps_subject and self.last and len(stack) == 1 and not in_pattern:
                break  # a guard
            self.last = node
            node = self._step(node) or node.next
        return node

    def _read_alternatives(self, end: Instr) -> None:
        """Paths that match join only at the end of `a | b`. The first has been followed."""
        self._joined.add(end)
        if not self.failure or not self.failure.stack:
            raise Unstructured(end)
        depth = len(self.failure.stack)
        subject = self.failure.stack[-1]
        shapes = [subject.shape]
        while self.failure and len(self.failure.stack) == depth and self.failure.to.op == "COPY":
            subject.shape = None
            other = _Walk(self.r, list(self.failure.stack))
            if other.run(self.failure.to, until=end) is not end:
                raise Unstructured(end)
            for mine, theirs in zip(self.stack[depth:], other.stack[depth:], strict=True):
                if mine is not theirs:
                    mine.twins.append(theirs)
            shapes.append(subject.shape)
            self.failure = other.failure
        subject.shape = shapes

    def _step(self, node: Instr) -> Instr | None:
        stack, op = self.stack, node.op
        top = stack[-1]
        if op in ("CONST", "LOAD", "ATTR", "BUILD_TUPLE", "COPY", "SWAP", "MARK"):
            OPERATIONS[op](self.r, stack, node)
            after = node.next.past_mark()
            if op == "COPY" and node.arg == 1 and after.op == "POP" and not top.shape:
                top.shape = Wildcard()
        elif op == "POP":
            stack.pop()
        elif op == "STORE":
            stack.pop().capture(node.arg)
        elif op == "BRANCH":
            truth = stack.pop() is _PASSED
            self._fail(node.successor(not truth))
            return node.successor(truth)
        elif op == "COMPARE":
            stack.append(self._compare(node, *pop(stack, 2)))
        elif op in ("MATCH_SEQUENCE", "MATCH_MAPPING"):
            top.shape = Sequence() if op == "MATCH_SEQUENCE" else Mapping()
            top.line = node.line
            stack.append(_PASSED)
        elif op == "GET_LEN":
            stack.append(_Length(top))
        elif op == "BINARY":
            stack[-2].minus = top.value
            stack.pop()
        elif op == "SUBSCR":
            sequence, index = pop(stack, 2)
            position = -index.minus if isinstance(index, _Length) else index.value
            stack.append(sequence.shape.item(position, node.line))
        elif op in ("UNPACK_SEQUENCE", "UNPACK_EX"):
            stack += reversed(self._unpack(node, stack.pop()))
        elif op == "MATCH_KEYS":
            mapping = stack[-2].shape
            mapping.keys, mapping.values = top.elts, [Subject(node.line) for _ in top.elts]
            stack.append(_Parts(mapping.values))
        elif op == "MATCH_CLASS":
            subject, kind, names = pop(stack, 3)
            parts = [Subject(node.line) for _ in range(node.arg + len(names.elts))]
            subject.shape = Instance(kind, [name.value for name in names.elts], parts)
            subject.line = node.line
            stack.append(_Parts(parts))
        elif op == "BUILD_MAP":
            return self._rest_of_mapping(node)
        else:
            raise Unstructured(node)
        return None

    def _fail(self, node: Instr) -> None:
        left = list(self.stack)
        while left and (node.op == "POP" or (node.op == "MARK" and node.next.op == "POP")):
            if node.op == "POP":
                left.pop()
            node = node.next
        self.failure = _Failure(node, left)

    def _compare(self, node: Instr, left: Any, right: Any) -> object:
        if isinstance(left, _Parts):
            return None  # the parts are None where there is no match
        if isinstance(left, _Length):
            if isinstance(left.of.shape, Sequence):
                left.of.shape.require(right.value, isinstance(node.arg, ast.Eq), node.line)
        else:
            left.shape = Value(right, isinstance(node.arg, ast.Is))
        return _PASSED

    def _unpack(self, node: Instr, whole: Any) -> list[Subject]:
        if isinstance(whole, _Parts):
            return whole.subjects
        sequence: Sequence = whole.shape
        if node.op == "UNPACK_EX":
            sequence.star = node.arg & 255
            return sequence.with_star(node.line)
        return sequence.items

    def _rest_of_mapping(self, node: Instr) -> Instr:
        """`**rest` copies the subject and deletes each key from the copy."""
        subject, keys = pop(self.stack, 2)
        subject.shape.rest = Subject(node.line)
        self.stack.append(subject.shape.rest)
        node = node.expect("BUILD_MAP", "SWAP", "DICT_UPDATE", "UNPACK_SEQUENCE")
        return node.expect(*("COPY", "SWAP", "DELETE_SUBSCR") * len(keys.elts))

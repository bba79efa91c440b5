"""Takes checks out of loops.

Each bounds check, negative index and overflow check comes down to claims that some polynomial is
not negative. Putting the ends of a loop's range in the place of its counter gives a claim that
covers the whole loop. If that is certain, the check goes. If it depends on values that the loop
does not change, it is tested once before the loop, which then comes in two versions: one without
the check, and the original, so that a failing call does and raises just what Python would.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._logic import test
from keepwarm.kernel._passes.guard import Test, condition_for, is_certain, test_for
from keepwarm.kernel._passes.polynomial import Polynomial
from keepwarm.kernel._types import INT

_MOST_STEPS = 24


class Span(NamedTuple):
    """The least and the greatest value of an atom, given some claims."""

    low: Polynomial
    high: Polynomial
    claims: tuple[Polynomial, ...] = ()


@dataclass
class _Level:
    """A loop around the statement at hand."""

    changes: set[ir.Var]
    may_split: bool
    tests: list[Test] = field(default_factory=list)


def hoist_checks(body: list[ir.Stmt]) -> list[ir.Stmt]:
    return _Hoister().body(body)


class _Hoister:
    def __init__(self) -> None:
        self.known: dict[ir.Expr, Polynomial] = {}
        self.readers: dict[ir.Var, set[ir.Var]] = {}
        """For a variable, those whose meaning may mention it."""
        self.learnt: list[ir.Var] = []
        self.counters: dict[ir.Expr, Span] = {}
        self.levels: list[_Level] = []
        self.tested: set[ir.Expr] = set()
        """Atoms that an `if` has looked at on the way here."""

    def body(self, body: list[ir.Stmt]) -> list[ir.Stmt]:
        tested = set(self.tested)
        result = [new for statement in body for new in self.statement(statement)]
        self.tested = tested
        return result

    def statement(self, original: ir.Stmt) -> list[ir.Stmt]:
        if isinstance(original, ir.Check) and self._is_needless(original.condition):
            return []
        statement = ir.with_expressions(original, self._unwrapped)
        match statement:
            case ir.Assign(target, value) if target.type == INT:
                meaning = self._polynomial(value)
                self._forget({target})
                atoms = meaning.atoms()
                if not ir.reads_memory(*atoms) and target not in ir.variables_in(*atoms):
                    self.known[target] = meaning
                    self.learnt.append(target)
                    for variable in ir.variables_in(*atoms):
                        self.readers.setdefault(variable, set()).add(target)
                return [statement]
            case ir.For() | ir.Loop():
                return self._loop(statement)
            case ir.If(condition):
                tested = set(self.tested)
                self.tested |= self._compared_in(condition)
                statement = ir.with_bodies(statement, self._branch)
                if not ir.contains([statement], ir.Exit, ir.Return):
                    self.tested = tested
            case ir.Block():
                statement = ir.with_bodies(statement, self.body)
        self._forget(ir.assigned_in([statement]))
        return [statement]

    def _branch(self, body: list[ir.Stmt]) -> list[ir.Stmt]:
        """What is learnt in it does not hold after it, or in another arm."""
        before = len(self.learnt)
        result = self.body(body)
        for variable in self.learnt[before:]:
            self.known.pop(variable, None)
        del self.learnt[before:]
        return result

    def _loop(self, loop: ir.For | ir.Loop) -> list[ir.Stmt]:
        # All the work-items of a group must come to the same barrier.
        level = _Level(ir.assigned_in([loop]), may_split=not ir.contains([loop], ir.Barrier))
        self._forget(level.changes)
        if isinstance(loop, ir.For):
            start, stop = self._polynomial(loop.start), self._polynomial(loop.stop)
            span = Span(start, stop - 1) if loop.step > 0 else Span(stop + 1, start)
            self.counters[loop.counter] = span
        self.levels.append(level)
        fast = ir.with_bodies(loop, self._branch)
        self.levels.pop()
        if not level.tests:
            return [fast]
        return [ir.If(test("likely", condition_for(level.tests)), [fast], [loop])]

    def _forget(self, changed: set[ir.Var]) -> None:
        for variable in changed:
            self.known.pop(variable, None)
            for reader in self.readers.pop(variable, ()):
                meaning = self.known.get(reader)
                if meaning and variable in ir.variables_in(*meaning.atoms()):
                    del self.known[reader]

    def _polynomial(self, value: ir.Expr) -> Polynomial:
        return Polynomial.of(value, self.known)

    def _compared_in(self, condition: ir.Expr) -> set[ir.Expr]:
        if isinstance(condition, ir.Op) and condition.type != INT:
            return {atom for operand in condition.operands for atom in self._compared_in(operand)}
        return set(self._polynomial(condition).atoms()) if condition.type == INT else set()

    def _may_test(self, index: Polynomial) -> bool:
        """In `if i + 1 < n: x[i + 1]`, a test for the whole loop would fail every time."""
        is_plain = len(index.atoms()) == 1 and index.offset <= 0
        return is_plain or not any(a in self.tested and a in self.counters for a in index.atoms())

    def _unwrapped(self, part: ir.Expr) -> ir.Expr:
        match part:
            case ir.Op("wrap", (index, _)):
                meaning = self._polynomial(index)
                return index if self._prove([meaning], self._may_test(meaning)) else part
        return part

    def _is_needless(self, condition: ir.Expr) -> bool:
        match condition:
            case ir.Op("in_bounds", operands):
                index, length = map(self._polynomial, operands)
                below, may_test = length - 1 - index, self._may_test(index)
                return any(self._prove([below, low], may_test) for low in (index, index + length))
            case ir.Op("add_fits" | "sub_fits" | "mul_fits" | "neg_fits" as name, operands):
                operation = ir.Op(name.removesuffix("_fits"), operands, INT)
                result, (low, high) = self._polynomial(operation), INT.limits
                # One that was too long to expand has come back whole, and proves nothing.
                is_expanded = operation not in result.atoms()
                return is_expanded and self._prove([result - low, result * -1 + high], True)
        return False

    def _prove(self, claims: list[Polynomial], may_test: bool) -> bool:
        """Whether the claims hold here, given the tests that this adds to a loop around here."""
        best: tuple[_Level, list[Test]] | None = None
        pending = [claim for claim in claims if not is_certain(claim)]
        for level in reversed(self.levels):
            wider = self._for_whole_loop(pending, level) if pending else None
            if wider is None:
                break
            pending, tests = wider, [test_for(claim) for claim in wider]
            if None not in tests and level.may_split:
                best = level, [each for each in tests if each]
        if pending and best and may_test:
            best[0].tests += best[1]
        return not pending or bool(best and may_test)

    def _for_whole_loop(self, claims: list[Polynomial], level: _Level) -> list[Polynomial] | None:
        """Claims that the loop does not change, and that imply these in every turn."""
        pending, steady = list(claims), list[Polynomial]()
        for _ in range(_MOST_STEPS):
            if not pending:
                return steady
            claim = pending.pop()
            if is_certain(claim):
                continue
            atom = next((each for each in claim.atoms() if self._varies(each, level)), None)
            if atom is None:
                steady.append(claim)
                continue
            span = self._span_of(atom)
            slope, rest = claim.split(atom)
            if span is None or atom in slope.atoms():
                return None
            # It is linear in the atom, so it is least at one end of the span.
            ends = [span.low, span.high]
            if is_certain(slope) or is_certain(slope * -1):
                ends = [span.low if is_certain(slope) else span.high]
            pending += [*span.claims, *(slope * end + rest for end in ends)]
        return None

    def _varies(self, atom: ir.Expr, level: _Level) -> bool:
        return ir.reads_memory(atom) or not level.changes.isdisjoint(ir.variables_in(atom))

    def _span_of(self, atom: ir.Expr) -> Span | None:
        match atom:
            case ir.Op("mod", (_, divisor)):
                greatest = self._polynomial(divisor) - 1
                return Span(Polynomial.constant(0), greatest, (greatest,))
        return self.counters.get(atom)

"""Proves that two accesses never meet in different turns of a loop."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._logic import all_of, any_of, test
from keepwarm.kernel._passes.guard import condition_for, is_certain, test_for
from keepwarm.kernel._passes.polynomial import Polynomial
from keepwarm.kernel._passes.regions import Access, Axis, Part, Survey, are_unrelated
from keepwarm.kernel._types import INT, Struct

Claims = list[Polynomial]
"""Each is not negative, and none changes within the loop."""

_MOST_BOUNDS = 8
_SKIPPED, _BETWEEN = (ir.Var(name, INT, is_length=True) for name in ("skipped", "between"))


class Group(NamedTuple):
    roots: frozenset[ir.Expr]
    array: tuple[ir.Expr, ...]
    axis: tuple[int, Axis] | None
    """One on which they all use the same indices, and each turn others."""


def _of(value: ir.Expr) -> Polynomial:
    return Polynomial.of(value, {})


def _best(conditions: Iterator[ir.Expr]) -> ir.Expr:
    found = []
    for condition in conditions:
        if condition == ir.TRUE:
            return condition
        found.append(condition)
    return any_of(*dict.fromkeys(found))


def _condition(claims: Claims) -> ir.Expr:
    tests = [test_for(claim) for claim in claims if not is_certain(claim)]
    return ir.FALSE if None in tests else condition_for([each for each in tests if each])


class Prover:
    """Each answer is a condition that can be tested before the loop, and often a constant."""

    def __init__(self, loop: ir.For, survey: Survey) -> None:
        self.survey = survey
        self.counter = loop.counter
        first, last = map(_of, survey.spans[loop.counter])
        skipped, gap = _of(_SKIPPED), _of(_BETWEEN) + 1
        self.turns = [
            (first + skipped, first + skipped + gap),
            (last - skipped - gap, last - skipped),
        ]
        """Any earlier and later turn, counted from either end."""

    def grouped(self, accesses: Iterable[Access]) -> dict[Group, list[Access]]:
        """So that the usual loop, in which all go by `a[i, ...]`, is not judged pair by pair."""
        is_own = functools.cache(lambda axis: _best(self._apart(axis, axis)) == ir.TRUE)
        groups: dict[Group, list[Access]] = {}
        for access in accesses:
            array, axes = (access.part.array, access.part.axes) if access.part else ((), ())
            own = next((pair for pair in enumerate(axes) if is_own(pair[1])), None)
            groups.setdefault(Group(access.roots, array, own), []).append(access)
        return groups

    def never_meet(self, a: Access, b: Access) -> ir.Expr:
        is_other_field = a.member and b.member and a.member != b.member
        if (
            are_unrelated(a.roots, b.roots)
            or is_other_field
            or (a.constant and a.constant == b.constant)
        ):
            return ir.TRUE
        if not a.part or not b.part:
            return ir.FALSE
        if a.part.array != b.part.array:
            return _in_other_memory(a.part, b.part)
        if a.part == b.part and (divisor := self._divisor_in(a.part)):
            return _condition([_of(self.survey.spans[self.counter][0]), _of(divisor)])
        pairs = list(zip(a.part.axes, b.part.axes, strict=True))
        one_way = _best(each for x, y in pairs for each in self._apart(x, y))
        other_way = _best(each for x, y in pairs for each in self._apart(y, x))
        return one_way if one_way == other_way else all_of(one_way, other_way)

    def _divisor_in(self, part: Part) -> ir.Expr | None:
        """The `m` of `a[i // m, i % m]`."""
        points = [axis.low for axis in part.axes if axis.low == axis.high]
        for each in points:
            match each:
                case ir.Op("floordiv", (self.counter, divisor)) if self.survey.is_steady(divisor):
                    if ir.Op("mod", each.operands, INT) in points:
                        return divisor
        return None

    def _apart(self, earlier: Axis, later: Axis) -> Iterator[ir.Expr]:
        """Conditions under which an earlier turn and a later one use different indices."""
        ends = [end for axis in (earlier, later) for end in (_of(axis.low), _of(axis.high) + 1)]
        lowest = [next(self._lower_bounds(end, with_counter=True), None) for end in ends]
        if None in lowest:
            return
        never_wraps = [claim for each in lowest if each for claim in (each[0], *each[1])]
        if earlier.low == earlier.high and later.low == later.high:
            a, b = _of(earlier.low), _of(later.low)
            pace = math.gcd(*(factor for p in (a, b) for m, factor in p.terms.items() if m))
            if pace and (a.offset - b.offset) % pace:
                yield _condition(never_wraps)
            if all(map(self.survey.is_steady, (earlier.low, later.low))) and (a - b).terms:
                yield all_of(_condition(never_wraps), _differ(a, b))
        for (first, second), is_rising in itertools.product(self.turns, (True, False)):
            below, above = (earlier, later) if is_rising else (later, earlier)
            turn_below, turn_above = (first, second) if is_rising else (second, first)
            tops = itertools.islice(self._lower_bounds(_of(below.high) * -1), _MOST_BOUNDS)
            bottoms = itertools.islice(self._lower_bounds(_of(above.low)), _MOST_BOUNDS)
            for (top, claims), (bottom, more) in itertools.product(tops, bottoms):
                room = self._in_turn(bottom, turn_above) + self._in_turn(top, turn_below) - 1
                if all(factor > 0 for factor in room.terms.values()):
                    yield _condition([*never_wraps, *claims, *more, *map(_of, room.atoms())])

    def _in_turn(self, value: Polynomial, turn: Polynomial) -> Polynomial:
        slope, rest = value.split(self.counter)
        return rest + self._in_turn(slope, turn) * turn if slope.terms else rest

    def _lower_bounds(
        self, value: Polynomial, with_counter: bool = False
    ) -> Iterator[tuple[Polynomial, Claims]]:
        """In terms of what the loop leaves alone, and unless `with_counter`, of its counter."""
        varying = [atom for atom in value.atoms() if not self.survey.is_steady(atom)]
        varying = [atom for atom in varying if with_counter or atom != self.counter]
        if not varying:
            yield value, []
            return
        order = list(self.survey.spans)
        atom = max(varying, key=lambda each: order.index(each) if each in order else len(order))
        slope, rest = value.split(atom)
        signs = {factor > 0 for factor in slope.terms.values()}
        if len(signs) > 1 or not all(map(self.survey.is_steady, slope.atoms())):
            return
        for end, needed in self._ends(atom, is_low=signs.pop()):
            for bound, claims in self._lower_bounds(slope * end + rest, with_counter):
                yield bound, [*claims, *needed, *map(_of, slope.atoms())]

    def _ends(self, atom: ir.Expr, is_low: bool) -> list[tuple[Polynomial, Claims]]:
        match atom:
            case ir.Op("min" | "max" as name, operands) if is_low == (name == "max"):
                return [(_of(each), []) for each in operands]
            case ir.Op("min", (a, b)):  # Only its sign is ever wanted.
                bounds = [next(self._lower_bounds(_of(each), True), None) for each in (a, b)]
                claims = [claim for each in bounds if each for claim in (each[0], *each[1])]
                return [] if None in bounds else [(_of(ir.ZERO), claims)]
            case ir.Op("mod", (_, divisor)) if self.survey.is_steady(divisor):
                return [(_of(ir.ZERO) if is_low else _of(divisor) - 1, [_of(divisor)])]
        span = self.survey.spans.get(atom)
        return [(_of(span[0 if is_low else 1]), [])] if span else []


def _differ(a: Polynomial, b: Polynomial) -> ir.Expr:
    return any_of(_condition([a - b - 1]), _condition([b - a - 1]))


def _in_other_memory(a: Part, b: Part) -> ir.Expr:
    one, other = _as_field(a.data), _as_field(b.data)
    if one and other and one[0] == other[0] and one[1] != other[1]:
        return ir.TRUE
    if a.data == b.data:
        return ir.FALSE
    return any_of(
        ir.FALSE if a.origin == b.origin else test("ne", a.origin, b.origin),
        test("le", a.end_byte, b.first_byte),
        test("le", b.end_byte, a.first_byte),
    )


def _as_field(data: ir.Expr) -> tuple[ir.Expr, ir.Expr] | None:
    """For `p["x"]`: the records, and the field's offset."""
    offset: ir.Expr = ir.ZERO
    if isinstance(data, ir.Op) and data.name == "offset_bytes":
        data, offset = data.operands
    match data:
        case ir.Op("cast", (records,)) if isinstance(offset, ir.Const):
            element = ir.pointer_type(records).element
            if isinstance(element, Struct) and offset.value in [f.offset for f in element.fields]:
                return records, offset
    return None

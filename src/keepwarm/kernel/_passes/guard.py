"""One test, made before a loop, of claims about values that the loop does not change."""

from __future__ import annotations

import functools
from typing import NamedTuple

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._logic import all_of, integer, test
from keepwarm.kernel._passes.polynomial import Polynomial
from keepwarm.kernel._types import INT, LONGEST_AXIS, Scalar

# The test itself must not overflow, so it first makes sure that its atoms are small enough.
_LIMITS = (2**63, 2**48, 2**30, 2**20)


def extent(atom: ir.Expr, limit: int = _LIMITS[0]) -> tuple[int, int]:
    low, high = INT.limits
    match atom:
        case ir.Var(is_length=True) | ir.Op("at_least_zero"):
            low, high = 0, LONGEST_AXIS
        case ir.Op(name) if name in ir.WORK_ITEM:
            low, high = 0, LONGEST_AXIS
        case ir.Op("cast", (ir.Var(type=kind) | ir.Op(type=kind) | ir.Load(type=kind),)):
            if isinstance(kind, Scalar) and kind.kind in "biu" and kind.size < 8:
                low, high = kind.limits
        case ir.Op("and", (_, ir.Const(mask))) if mask >= 0:
            low, high = 0, mask
        case ir.Op("mod", (_, ir.Const(divisor))) if divisor > 0:
            low, high = 0, divisor - 1
    return max(low, -limit), min(high, limit)


def is_certain(claim: Polynomial) -> bool:
    """A claim is that a polynomial is not negative."""
    return claim.least(extent) >= 0


class Test(NamedTuple):
    claim: Polynomial
    limit: int


def test_for(claim: Polynomial) -> Test | None:
    """None if the claim cannot be tested, or is never true."""
    if is_certain(claim * -1 - 1):
        return None
    for limit in _LIMITS:
        within = functools.partial(extent, limit=limit)
        if claim.least(within) >= 0 or all(side.size(within) < 2**63 for side in claim.sides()):
            return Test(claim, limit)
    return None


def condition_for(tests: list[Test]) -> ir.Expr:
    limits: dict[ir.Expr, int] = {}
    strongest: dict[object, Polynomial] = {}
    for claim, limit in tests:
        for atom in claim.atoms():
            if extent(atom) != extent(atom, limit):
                limits[atom] = min(limit, limits.get(atom, limit))
        if claim.least(functools.partial(extent, limit=limit)) < 0:
            key = frozenset((claim - claim.offset).terms.items())
            strongest[key] = min(strongest.get(key, claim), claim, key=lambda each: each.offset)
    small = [test("within", atom, integer(limit)) for atom, limit in limits.items()]
    sides = [claim.sides() for claim in strongest.values()]
    return all_of(*small, *(test("le", low.expression(), high.expression()) for high, low in sides))

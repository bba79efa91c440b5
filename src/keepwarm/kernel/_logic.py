"""Small IR expressions that need no conversion and no check. Constants are folded."""

from __future__ import annotations

import functools
import operator

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._types import BOOL, INT, Scalar

_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}


def integer(value: int) -> ir.Const:
    return ir.Const(value, INT)


def test(name: str, *operands: ir.Expr) -> ir.Expr:
    """An operation that gives a truth value."""
    known = [each.value for each in operands if isinstance(each, ir.Const)]
    if name in _OPPOSITES and len(known) == 2:
        return ir.Const(bool(getattr(operator, name)(*known)), BOOL)
    if name in ("eq", "ne") and _cannot_be_equal(*operands):  # C compilers warn of it.
        return ir.Const(name == "ne", BOOL)
    return ir.Op(name, operands, BOOL)


def _cannot_be_equal(left: ir.Expr, right: ir.Expr) -> bool:
    if not isinstance(left, ir.Op) or left.name not in ("and", "or"):
        return False
    masks = [each.value for each in left.operands if isinstance(each, ir.Const)]
    combine = operator.and_ if left.name == "and" else operator.or_
    return isinstance(right, ir.Const) and any(
        combine(right.value, m) != right.value for m in masks
    )


def negation(condition: ir.Expr) -> ir.Expr:
    match condition:
        case ir.Const(value):
            return ir.Const(not value, BOOL)
        case ir.Op("not", (inner,)):
            return inner
        # With NaN, "not less" is not "at least".
        case ir.Op(name, (left, right)) if name in _OPPOSITES and (
            name in ("eq", "ne") or ir.scalar_type(left).is_integer
        ):
            return ir.Op(_OPPOSITES[name], (left, right), BOOL)
    return ir.Op("not", (condition,), BOOL)


def all_of(*conditions: ir.Expr) -> ir.Expr:
    return _connect("both", True, conditions)


def any_of(*conditions: ir.Expr) -> ir.Expr:
    return _connect("either", False, conditions)


def _connect(name: str, neutral: bool, conditions: tuple[ir.Expr, ...]) -> ir.Expr:
    if any(isinstance(each, ir.Const) and bool(each.value) != neutral for each in conditions):
        return ir.Const(not neutral, BOOL)
    left: list[ir.Expr] = [each for each in conditions if not isinstance(each, ir.Const)]
    if not left:
        return ir.Const(neutral, BOOL)
    return functools.reduce(lambda a, b: ir.Op(name, (a, b), BOOL), left)


def select(condition: ir.Expr, then: ir.Expr, otherwise: ir.Expr) -> ir.Expr:
    if isinstance(condition, ir.Const):
        return then if condition.value else otherwise
    return then if then == otherwise else ir.Op("select", (condition, then, otherwise), then.type)


def plus(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """For lengths and offsets, which cannot overflow. So are `minus` and `times`."""
    if isinstance(a, ir.Const) and isinstance(b, ir.Const):
        return integer(a.value + b.value)
    if isinstance(b, ir.Const) and b.value < 0:
        return minus(a, integer(-b.value))
    return b if a == ir.ZERO else a if b == ir.ZERO else ir.Op("add", (a, b), INT)


def minus(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    if isinstance(a, ir.Const) and isinstance(b, ir.Const):
        return integer(a.value - b.value)
    return a if b == ir.ZERO else ir.Op("sub", (a, b), INT)


def times(*factors: ir.Expr) -> ir.Expr:
    return functools.reduce(_product, [ir.ONE, *factors])


def _product(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    if isinstance(a, ir.Const) and isinstance(b, ir.Const):
        return integer(a.value * b.value)
    if ir.ZERO in (a, b):
        return ir.ZERO
    return b if a == ir.ONE else a if b == ir.ONE else ir.Op("mul", (a, b), INT)


def item(pointer: ir.Expr, index: ir.Expr) -> ir.Expr:
    return ir.Op("offset", (pointer, index), pointer.type)


def load(pointer: ir.Expr) -> ir.Load:
    element = ir.pointer_type(pointer).element
    assert isinstance(element, Scalar)
    return ir.Load(pointer, None, element)


def pointer_for(name: str, kind: ir.Type) -> ir.Var:
    assert isinstance(kind, Scalar)
    return ir.Var(name, ir.Pointer(kind), is_fixed=True)

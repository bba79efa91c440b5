"""Drops checks that the user has waived, that cannot fail, or that would take years to."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._types import INT, Scalar

# At this pace, a count that starts small takes 2**54 steps to overflow.
_LARGEST_STEP = 256
_LARGEST_START = 2**48


def _without_checks(body: list[ir.Stmt], is_needless: Callable[[ir.Expr], bool]) -> list[ir.Stmt]:
    def change(statement: ir.Stmt) -> list[ir.Stmt]:
        is_dropped = isinstance(statement, ir.Check) and is_needless(statement.condition)
        return [] if is_dropped else [statement]

    return ir.transform(body, change)


def drop_bounds_checks(body: list[ir.Stmt]) -> list[ir.Stmt]:
    return _without_checks(body, lambda test: isinstance(test, ir.Op) and test.name == "in_bounds")


def trust_counters(body: list[ir.Stmt], parameters: Iterable[ir.Var]) -> list[ir.Stmt]:
    """`count += 1` needs no overflow check, and with one its loop could not be vectorised."""
    counters = {each for each in ir.assigned_in(body) if each.type == INT} - set(parameters)
    for statement in ir.walk(body):
        if not _counts(statement):
            counters -= set(ir.targets_of(statement))

    def is_needless(condition: ir.Expr) -> bool:
        match condition:
            case ir.Op("add_fits" | "sub_fits", (counter, step)):
                return counter in counters and _is_small(step)
        return False

    return _without_checks(body, is_needless)


def trust_squares(body: list[ir.Stmt], parameters: Iterable[ir.Var]) -> list[ir.Stmt]:
    """`math.sqrt` of a sum of squares needs no check either."""
    floats = {v for v in ir.assigned_in(body) if isinstance(v.type, Scalar) and v.type.kind == "f"}
    safe: set[ir.Expr] = set(floats - set(parameters))
    while doubtful := {
        target
        for statement in ir.walk(body)
        for target in ir.targets_of(statement)
        if target in safe
        and not (isinstance(statement, ir.Assign) and _is_never_negative(statement.value, safe))
    }:
        safe -= doubtful

    def is_needless(condition: ir.Expr) -> bool:
        match condition:
            case ir.Op("not", (ir.Op("lt", (value, ir.Const(0.0))),)):
                return _is_never_negative(value, safe)
        return False

    return _without_checks(body, is_needless)


def _is_never_negative(value: ir.Expr, safe: set[ir.Expr]) -> bool:
    """Of a float. It may be NaN."""
    match value:
        case ir.Const(number):
            return not number < 0
        case ir.Op("abs" | "fabs" | "sqrt" | "exp" | "hypot"):
            return True
        case ir.Op("mul", (a, b)) if a == b:
            return True
        case ir.Op("add" | "mul", operands):
            return all(_is_never_negative(each, safe) for each in operands)
        case ir.Op("cast", (source,)) if ir.scalar_type(source).kind == "f":
            return _is_never_negative(source, safe)
    return value in safe


def _counts(statement: ir.Stmt) -> bool:
    match statement:
        case ir.Assign(target, ir.Op("add" | "sub", (old, step))) if old is target:
            return _is_small(step)
        case ir.Assign(_, ir.Const(int() as start)):
            return abs(start) <= _LARGEST_START
        case ir.Assign(_, ir.Var(is_length=True) | ir.Op("at_least_zero")):
            return True
    return False


def _is_small(step: ir.Expr) -> bool:
    match step:
        case ir.Const(value):
            return bool(abs(value) <= _LARGEST_STEP)
        case ir.Op("cast", (source,)):
            return ir.scalar_type(source).size == 1
    return False

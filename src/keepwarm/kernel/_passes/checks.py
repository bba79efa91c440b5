"""Drops the checks that the user has waived, and those that would take years to fail."""

from __future__ import annotations

from collections.abc import Iterable

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._types import INT

# At this pace, a count that starts small takes 2**54 steps to overflow.
_LARGEST_STEP = 256
_LARGEST_START = 2**48


def drop_bounds_checks(body: list[ir.Stmt]) -> list[ir.Stmt]:
    def is_waived(statement: ir.Stmt) -> bool:
        match statement:
            case ir.Check(ir.Op("in_bounds")):
                return True
        return False

    return ir.transform(body, lambda statement: [] if is_waived(statement) else [statement])


def trust_counters(body: list[ir.Stmt], parameters: Iterable[ir.Var]) -> list[ir.Stmt]:
    """`count += 1` needs no overflow check, and with one its loop could not be vectorised."""
    counters = {each for each in ir.assigned_in(body) if each.type == INT} - set(parameters)
    for statement in ir.walk(body):
        if not _counts(statement):
            counters -= set(ir.targets_of(statement))

    def is_needless(statement: ir.Stmt) -> bool:
        match statement:
            case ir.Check(ir.Op("add_fits" | "sub_fits", (counter, step))):
                return counter in counters and _is_small(step)
        return False

    return ir.transform(body, lambda statement: [] if is_needless(statement) else [statement])


def _counts(statement: ir.Stmt) -> bool:
    match statement:
        case ir.Assign(target, ir.Op("add" | "sub", (old, step))) if old is target:
            return _is_small(step)
        case ir.Assign(_, ir.Const(int() as start)):
            return abs(start) <= _LARGEST_START
        case ir.Assign(_, ir.Var(is_length=True)):
            return True
    return False


def _is_small(step: ir.Expr) -> bool:
    match step:
        case ir.Const(value):
            return bool(abs(value) <= _LARGEST_STEP)
        case ir.Op("cast", (source,)):
            return ir.scalar_type(source).size == 1
    return False

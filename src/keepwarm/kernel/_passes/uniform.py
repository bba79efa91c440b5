"""Tells what differs from one element of an array to the next from what is the same for all."""

from __future__ import annotations

from collections.abc import Iterable

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._passes.dead_code import NOTHING, live_before


def reads_of(body: Iterable[ir.Stmt]) -> set[ir.Var]:
    return ir.variables_in(*(e for each in ir.walk(body) for e in ir.expressions_of(each)))


def split_uniform(body: list[ir.Stmt], varying: set[ir.Var]) -> tuple[list[ir.Stmt], list[ir.Stmt]]:
    """The statements that can run once before all elements, and those that run for each."""
    once: list[ir.Stmt] = []
    each_time: list[ir.Stmt] = []
    varying, read = set(varying), set[ir.Var]()
    for position, statement in enumerate(body):
        reads, targets = reads_of([statement]), ir.assigned_in([statement])
        is_alone = targets.isdisjoint(read | varying | ir.assigned_in(body[position + 1 :]))
        if is_alone and reads.isdisjoint(varying):
            once.append(statement)
        else:
            each_time.append(statement)
            varying |= targets
            read |= reads
    return once, each_time


def without_readers(body: list[ir.Stmt], absent: set[ir.Var]) -> list[ir.Stmt]:
    """Drop the checks and loops that only serve what is computed from these variables."""
    doubtful = set()
    for statement in body:
        if absent.isdisjoint(reads_of([statement])):
            absent = absent - set(ir.targets_of(statement))
        else:
            absent = absent | ir.assigned_in([statement])
            doubtful.add(statement)
    kept: list[ir.Stmt] = []
    live = NOTHING
    for statement in reversed(body):
        is_needed = isinstance(statement, ir.Return) or live & ir.assigned_in([statement])
        if is_needed or statement not in doubtful:
            kept.append(statement)
            live = live_before([statement], live)
    return kept[::-1]

"""Finds the variables that may still be read, and removes the assignments to all others."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from keepwarm.kernel import _ir as ir

Live = frozenset[ir.Var]
Exits = Mapping[ir.Label, Live]
NOTHING: Live = frozenset()


def remove_dead_code(body: list[ir.Stmt]) -> list[ir.Stmt]:
    return _sweep(body, NOTHING, {})[0]


def live_before(body: list[ir.Stmt], after: Live = NOTHING, exits: Exits | None = None) -> Live:
    """The variables whose values the statements, or what follows them, may read."""
    return _sweep(body, after, exits or {})[1]


def _sweep(body: list[ir.Stmt], live: Live, exits: Exits) -> tuple[list[ir.Stmt], Live]:
    kept = []
    for original in reversed(body):
        statement, live = _sweep_one(original, live, exits)
        if statement:
            kept.append(statement)
            live |= ir.variables_in(*ir.expressions_of(statement))
    return kept[::-1], live


def _sweep_one(statement: ir.Stmt, live: Live, exits: Exits) -> tuple[ir.Stmt | None, Live]:
    match statement:
        # An owner is not read, but keeps memory alive.
        case ir.Assign(target) if target not in live and target.type != ir.Owner():
            return None, live
        case ir.Call(targets, function) if live.isdisjoint(targets) and not ir.reports_of(function):
            return None, live
        case ir.Exit(label):
            return statement, exits[label]
        case ir.Return() | ir.Check(ir.FALSE):
            return statement, NOTHING
        case ir.Launch():
            return statement, live.union(ir.targets_of(statement))
        case ir.If(condition, body, orelse):
            (body, one), (orelse, other) = _sweep(body, live, exits), _sweep(orelse, live, exits)
            return (ir.If(condition, body, orelse) if body or orelse else None), one | other
        case ir.Block(body, label):
            body, live = _sweep(body, live, {**exits, label: live} if label else exits)
            return replace(statement, body=body), live
        case ir.For(counter):
            totals = (reduction.total for reduction in statement.reductions)
            body, live = _sweep_loop(statement, live.union(totals), exits)
            return (replace(statement, body=body) if body else None), live - {counter}
        case ir.Loop():
            body, live = _sweep_loop(statement, NOTHING, exits)
            return replace(statement, body=body), live
    return statement, live.difference(ir.targets_of(statement))


def _sweep_loop(loop: ir.For | ir.Loop, head: Live, exits: Exits) -> tuple[list[ir.Stmt], Live]:
    while True:
        body, entering = _sweep(loop.body, head, {**exits, loop.label: head})
        if entering <= head:
            return body, head
        head |= entering

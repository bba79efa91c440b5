"""Finds the variables that may still be read, and removes the assignments to all others."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from keepwarm.kernel import _ir as ir

Live = frozenset[ir.Var]
Exits = Mapping[ir.Label, Live]
NOTHING: Live = frozenset()


def remove_dead_code(body: list[ir.Stmt]) -> list[ir.Stmt]:
    return Sweeper().body(body, NOTHING, {})[0]


def live_before(body: list[ir.Stmt], after: Live = NOTHING, exits: Exits | None = None) -> Live:
    """The variables whose values the statements, or what follows them, may read."""
    return Sweeper().body(body, after, exits or {})[1]


class Sweeper:
    def __init__(self) -> None:
        self.needs: dict[ir.Stmt, Live] = {}
        """What each loop was found to read, so that a nest is not swept 2**depth times."""

    def body(self, body: list[ir.Stmt], live: Live, exits: Exits) -> tuple[list[ir.Stmt], Live]:
        kept = []
        for original in reversed(body):
            statement, live = self.statement(original, live, exits)
            if statement:
                kept.append(statement)
                live |= ir.variables_in(*ir.expressions_of(statement))
        return kept[::-1], live

    def statement(
        self, statement: ir.Stmt, live: Live, exits: Exits
    ) -> tuple[ir.Stmt | None, Live]:
        match statement:
            # An owner is not read, but keeps memory alive.
            case ir.Assign(target) if target not in live and target.type != ir.Owner():
                return None, live
            case ir.Call(targets, function) if live.isdisjoint(targets) and _is_pure(function):
                return None, live
            case ir.Exit(label):
                return statement, exits[label]
            case ir.Return() | ir.Check(ir.FALSE):
                return statement, NOTHING
            case ir.Launch():
                return statement, live.union(ir.targets_of(statement))
            case ir.If(condition, body, orelse):
                (body, one), (orelse, other) = (
                    self.body(arm, live, exits) for arm in (body, orelse)
                )
                return (ir.If(condition, body, orelse) if body or orelse else None), one | other
            case ir.Block(body, label):
                body, live = self.body(body, live, {**exits, label: live} if label else exits)
                return replace(statement, body=body), live
            case ir.For(counter):
                totals = (reduction.total for reduction in statement.reductions)
                body, live = self._loop(statement, live.union(totals), exits)
                return (replace(statement, body=body) if body else None), live - {counter}
            case ir.Loop():
                body, live = self._loop(statement, NOTHING, exits)
                return replace(statement, body=body), live
        return statement, live.difference(ir.targets_of(statement))

    def _loop(
        self, loop: ir.For | ir.Loop, after: Live, exits: Exits
    ) -> tuple[list[ir.Stmt], Live]:
        head = after | self.needs.get(loop, NOTHING)
        while True:
            body, entering = self.body(loop.body, head, {**exits, loop.label: head})
            if entering <= head:
                self.needs[loop] = head
                return body, head
            head |= entering


def _is_pure(function: ir.Function) -> bool:
    return not ir.reports_of(function) and not ir.written_pointers(function)

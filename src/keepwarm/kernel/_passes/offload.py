"""Splits a function between the host and an OpenCL device.

The host is left with a plan: it launches the parallel loops, and does the integer arithmetic and
the control flow between them. Each stretch of other statements becomes a call of a function that
one work-item runs.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._logic import integer, test
from keepwarm.kernel._passes.dead_code import NOTHING, Exits, Live, live_before
from keepwarm.kernel._passes.tidy import tidy
from keepwarm.kernel._types import INT

CanEvaluate = Callable[[ir.Expr], bool]


def plan_for_host(function: ir.Function, can_evaluate: CanEvaluate) -> list[ir.Stmt]:
    if not ir.contains(function.body, ir.Launch):
        call = ir.Call(function.results, function, function.parameters)
        return [call, ir.Return(function.results)]
    return _Splitter(function.name, can_evaluate).body(function.body, NOTHING, {})


def plan_for_launch(function: ir.Function) -> list[ir.Stmt]:
    """For an explicit kernel: the host has only its local memory to size."""
    local: dict[ir.Var, ir.Expr] = {}

    def lift(statement: ir.Stmt) -> list[ir.Stmt]:
        match statement:
            case ir.Assign(target, ir.Op("local_memory") as memory):
                local[target] = memory
                return []
        return [statement]

    body = ir.transform(function.body, lift)
    kernel = ir.Function(function.name, (*function.parameters, *local), (), body)
    return [ir.Call((), kernel, (*function.parameters, *local.values()))]


class _Splitter:
    def __init__(self, name: str, can_evaluate: CanEvaluate) -> None:
        self.name = name
        self.can_evaluate = can_evaluate

    def body(self, body: list[ir.Stmt], live: Live, exits: Exits) -> list[ir.Stmt]:
        lives = [live]
        for statement in reversed(body):
            lives.insert(0, live_before([statement], lives[0], exits))
        plan: list[ir.Stmt] = []
        stretch: list[ir.Stmt] = []
        for statement, before, after in zip(body, lives, lives[1:], strict=False):
            if self._must_stay(statement, after, exits):
                spills: list[ir.Assign] = []
                statement = self._evaluable(statement, spills)
                wanted = before.union(spill.target for spill in spills)
                plan += self._on_device([*stretch, *spills], wanted, exits)
                plan.append(self._inside(statement, before, after, exits))
                stretch = []
            elif not stretch and self._may_stay(statement):
                plan.append(statement)
            else:
                stretch.append(statement)
        return plan + self._on_device(stretch, live, exits)

    def _must_stay(self, statement: ir.Stmt, after: Live, exits: Exits) -> bool:
        """A pointer means nothing outside the kernel that made it."""
        needed = after.union(*exits.values()) & ir.assigned_in([statement])
        makes_pointer = any(isinstance(each.type, ir.Pointer) for each in needed)
        return makes_pointer or ir.contains([statement], ir.Launch)

    def _may_stay(self, statement: ir.Stmt) -> bool:
        return all(
            isinstance(each, ir.Assign | ir.Check | ir.If | ir.Block | ir.Exit | ir.Return)
            and all(map(self.can_evaluate, ir.expressions_of(each)))
            and (not isinstance(each, ir.Check) or all(v.type == INT for v in each.values))
            for each in ir.walk([statement])
        )

    def _evaluable(self, statement: ir.Stmt, spills: list[ir.Assign]) -> ir.Stmt:
        """The statement, with what the host cannot work out left to `spills`."""

        def spill(value: ir.Expr) -> ir.Expr:
            if self.can_evaluate(value):
                return value
            if isinstance(value, ir.Op) and isinstance(value.type, ir.Pointer):
                return replace(value, operands=tuple(map(spill, value.operands)))
            spills.append(ir.Assign(ir.Var("value", value.type), value))
            return spills[-1].target

        return ir.with_whole_expressions(statement, spill)

    def _inside(self, statement: ir.Stmt, before: Live, after: Live, exits: Exits) -> ir.Stmt:
        if isinstance(statement, ir.For | ir.Loop):
            after |= before
        label = getattr(statement, "label", None)
        inner = {**exits, label: after} if isinstance(label, ir.Label) else exits
        return ir.with_bodies(statement, lambda body: self.body(body, after, inner))

    def _on_device(self, stretch: list[ir.Stmt], live: Live, exits: Exits) -> list[ir.Stmt]:
        """A stretch that jumps out tells the host where to, and the host does the jump."""
        if not stretch:
            return []
        end, route, jumps = ir.Label(), ir.Var("route", INT), list[ir.Stmt]()
        needed = {route, *live}

        def redirect(statement: ir.Stmt) -> list[ir.Stmt]:
            saves: list[ir.Assign] = []
            if isinstance(statement, ir.Return):
                saves = [ir.Assign(ir.Var("result", each.type), each) for each in statement.values]
                statement = ir.Return(tuple(save.target for save in saves))
                needed.update(save.target for save in saves)
            elif isinstance(statement, ir.Exit) and statement.label in exits:
                needed.update(exits[statement.label])
            else:
                return [statement]
            taken = integer(len(jumps) + 1)
            jumps.append(ir.If(test("eq", route, taken), [statement]))
            return [*saves, ir.Assign(route, taken), ir.Exit(end)]

        body: list[ir.Stmt] = [ir.Block(ir.transform(stretch, redirect), end)]
        body = tidy([ir.Assign(route, ir.ZERO), *body] if jumps else body)
        outputs = tuple(ir.in_order_of_use(needed & ir.assigned_in(body), body))
        body.append(ir.Return(outputs))
        inputs = tuple(ir.in_order_of_use(set(live_before(body)), body))
        results = tuple(ir.Var(f"new_{each.name}", each.type) for each in outputs)
        function = ir.Function(f"{self.name}_step", inputs, results, body)
        return [ir.Call(outputs, function, inputs), *jumps]

"""In a kernel with barriers, a work-item that fails must still come to each of them.

So it notes the failure and goes on, but from then on it neither reads nor writes an array.
"""

from __future__ import annotations

from dataclasses import replace

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._logic import negation, select
from keepwarm.kernel._types import BOOL


def fail_without_leaving(body: list[ir.Stmt]) -> list[ir.Stmt]:
    if not ir.contains(body, ir.Barrier) or not ir.can_fail(ir.Function("", (), (), body)):
        return body
    is_sound = ir.Var("is_sound", BOOL)

    def guard_load(part: ir.Expr) -> ir.Expr:
        return select(is_sound, part, ir.Const(0, part.type)) if isinstance(part, ir.Load) else part

    def change(original: ir.Stmt) -> list[ir.Stmt]:
        statement = ir.with_expressions(original, guard_load)
        match statement:
            case ir.Check(condition, message, values):
                failure: list[ir.Stmt] = [ir.Report(message, values), ir.Assign(is_sound, ir.FALSE)]
                return [ir.If(negation(condition), failure)]
            case ir.Store():
                return [ir.If(is_sound, [original])]
            case ir.Call(function=function) if ir.can_fail(function):
                verdict = ir.Assign(is_sound, ir.Op("nothing_failed", (), BOOL))
                return [replace(statement, stops_on_failure=False), verdict]
            case ir.Loop() if not ir.contains([statement], ir.Barrier):
                # Without its data it might never end.
                end = ir.Label()
                leave = ir.If(negation(is_sound), [ir.Exit(end)])
                return [ir.Block([replace(statement, body=[*statement.body, leave])], end)]
        return [statement]

    return [ir.Assign(is_sound, ir.TRUE), *ir.transform(body, change)]

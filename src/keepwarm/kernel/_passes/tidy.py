"""Removes the scaffolding that the front end leaves: empty blocks, and jumps to the next line."""

from __future__ import annotations

from dataclasses import replace

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._logic import negation


def tidy(body: list[ir.Stmt]) -> list[ir.Stmt]:
    return _reachable(ir.transform(body, _simplified))


def _reachable(body: list[ir.Stmt]) -> list[ir.Stmt]:
    last = next((k for k, statement in enumerate(body) if ir.never_ends(statement)), len(body))
    return body[: last + 1]


def _simplified(statement: ir.Stmt) -> list[ir.Stmt]:
    statement = ir.with_bodies(statement, _reachable)
    match statement:
        case ir.If(ir.Const(taken), body, orelse):
            return body if taken else orelse
        case ir.If(_, [], []):
            return []
        case ir.If(condition, [], orelse):
            return _simplified(ir.If(negation(condition), orelse))
        case ir.If(condition, [ir.Check(ir.FALSE) as failure], orelse):
            return [replace(failure, condition=negation(condition)), *orelse]
        case ir.If(condition, [*_, last] as body, [_, *_] as orelse) if ir.never_ends(last):
            return [ir.If(condition, body), *orelse]
        case ir.Block(body, label):
            body = _without_last_exit(body, label)
            if label and any(each == ir.Exit(label) for each in ir.walk(body)):
                return [ir.Block(body, label)]
            return body
        case ir.Loop() | ir.For():
            return [replace(statement, body=_without_last_exit(statement.body, statement.label))]
    return [statement]


def _without_last_exit(body: list[ir.Stmt], label: ir.Label | None) -> list[ir.Stmt]:
    match body:
        case [*rest, ir.Exit(target)] if target is label:
            return rest
        case [*rest, ir.If() as last]:
            return [*rest, ir.with_bodies(last, lambda arm: _without_last_exit(arm, label))]
    return body

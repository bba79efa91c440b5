"""Lets a prange use threads only where its turns are shown not to depend on each other."""

from __future__ import annotations

import itertools
from dataclasses import replace

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._logic import all_of
from keepwarm.kernel._messages import Message
from keepwarm.kernel._passes.independence import Prover
from keepwarm.kernel._passes.regions import Survey, are_unrelated, without_marks


def serialise_races(body: list[ir.Stmt], name: str, warnings: list[str]) -> list[ir.Stmt]:
    def judge(loop: ir.Stmt) -> list[ir.Stmt]:
        if not isinstance(loop, ir.For) or not loop.is_parallel:
            return [loop]
        if ir.can_print(ir.Function("", (), (), loop.body)):
            return [_serial(loop)]
        is_safe, array = _independence(loop, body)
        if is_safe == ir.TRUE:
            return [loop]
        text = (
            f"a prange loop runs on one thread, since two of its turns may use the same element "
            f"of {array!r} and one of them writes it. Use range, or give each turn elements of "
            "its own."
        )
        if is_safe == ir.FALSE:
            warnings.append(text)
            return [_serial(loop)]
        warning = ir.Report(Message((f"{name}: {text}",), is_warning=True), ())
        has_turns = ir.Op("lt", (loop.start, loop.stop), is_safe.type)
        return [ir.If(is_safe, [loop], [ir.If(has_turns, [warning, _serial(loop)])])]

    if not any(getattr(each, "is_parallel", False) for each in ir.walk(body)):
        return without_marks(body) if _has_marks(body) else body
    return without_marks(ir.transform(body, judge))


def _has_marks(body: list[ir.Stmt]) -> bool:
    parts = ir.parts_of(*(e for each in ir.walk(body) for e in ir.expressions_of(each)))
    return any(isinstance(part, ir.Op) and part.name in ("part", "private") for part in parts)


def _serial(loop: ir.For) -> ir.For:
    return replace(loop, is_parallel=False, reductions=())


def in_order(function: ir.Function) -> ir.Function:
    """The function with `range` for every `prange`."""
    body = ir.transform(function.body, lambda s: [_serial(s) if isinstance(s, ir.For) else s])
    return replace(function, body=body)


def _independence(loop: ir.For, function: list[ir.Stmt]) -> tuple[ir.Expr, str]:
    """When the turns are independent, and the array that is in doubt."""
    survey = Survey(loop, function)
    prover, conditions = Prover(loop, survey), dict[ir.Expr, str]()
    groups = prover.grouped(survey.accesses)
    for (own, writes), (group, others) in itertools.product(groups.items(), repeat=2):
        if (own is group and own.axis) or are_unrelated(own.roots, group.roots):
            continue
        for write, other in itertools.product((w for w in writes if w.is_write), others):
            condition = prover.never_meet(write, other)
            if condition != ir.TRUE:
                named = [ir.root_of(write.part.data)] if write.part else write.roots
                conditions[condition] = min(getattr(each, "name", "") for each in named)
            if condition == ir.FALSE:
                return condition, conditions[condition]
    return all_of(*conditions), next(iter(conditions.values()), "")

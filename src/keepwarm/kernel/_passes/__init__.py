"""From the IR as the front end leaves it to the IR that is emitted. Each pass has its own file."""

from __future__ import annotations

from dataclasses import replace

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._passes.barriers import fail_without_leaving
from keepwarm.kernel._passes.checks import drop_bounds_checks, trust_counters, trust_squares
from keepwarm.kernel._passes.dead_code import remove_dead_code
from keepwarm.kernel._passes.hoist import hoist_checks
from keepwarm.kernel._passes.outline import outline_parallel_loops
from keepwarm.kernel._passes.races import serialise_races
from keepwarm.kernel._passes.split import split_up
from keepwarm.kernel._passes.tidy import tidy


def optimise(
    function: ir.Function, boundscheck: bool, warnings: list[str], splits: bool = False
) -> ir.Function:
    """Run the passes over a function and all that it calls. They may add to `warnings`."""
    done: dict[ir.Function, ir.Function] = {}

    def redirect(statement: ir.Stmt) -> list[ir.Stmt]:
        if isinstance(statement, ir.Call):
            return [replace(statement, function=done[statement.function])]
        return [statement]

    for each in (*ir.callees_of(function), function):
        body = tidy(ir.transform(each.body, redirect))
        if not boundscheck:
            body = drop_bounds_checks(body)
        body = serialise_races(body, each.name, warnings)
        body = trust_counters(body, each.parameters)
        body = trust_squares(body, each.parameters)
        body = hoist_checks(body)
        body = remove_dead_code(tidy(remove_dead_code(body)))
        body = fail_without_leaving(body)
        body = split_up(body) if splits else body
        body = outline_parallel_loops(body, each.name)
        done[each] = replace(each, body=body)
    return done[function]

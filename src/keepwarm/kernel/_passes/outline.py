"""Makes each parallel loop a function of a piece of its range, for threads or work-items."""

from __future__ import annotations

from dataclasses import replace

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._passes.dead_code import live_before
from keepwarm.kernel._types import FLOAT16, INT


def outline_parallel_loops(body: list[ir.Stmt], name: str) -> list[ir.Stmt]:
    def change(statement: ir.Stmt) -> list[ir.Stmt]:
        if isinstance(statement, ir.For) and statement.is_parallel:
            return [_launch(statement, f"{name}_loop")]
        return [statement]

    return ir.transform(body, change)


def _launch(loop: ir.For, name: str) -> ir.Launch:
    first, last = ir.Var("first", INT), ir.Var("last", INT)
    totals = tuple(reduction.total for reduction in loop.reductions)
    piece = replace(
        loop, start=first, stop=last, is_parallel=False, may_reorder=_is_plain_sum(loop)
    )
    body: list[ir.Stmt] = [ir.Assign(each.total, each.identity) for each in loop.reductions]
    body += [piece, ir.Return(totals)]

    # The caller keeps its own arrays alive, and so no two threads count references to one.
    shared_owners = {each for each in live_before(body) if each.type == ir.Owner()}

    def borrow(part: ir.Expr) -> ir.Expr:
        return ir.NO_OWNER if isinstance(part, ir.Var) and part in shared_owners else part

    body = ir.transform(body, lambda statement: [ir.with_expressions(statement, borrow)])
    captured = ir.in_order_of_use(set(live_before(body)) - {first, last}, body)
    parts = tuple(reduction.part for reduction in loop.reductions)
    function = ir.Function(name, (first, last, *captured), parts, body)
    return ir.Launch(function, loop.start, loop.stop, tuple(captured), loop.reductions)


def _is_plain_sum(loop: ir.For) -> bool:
    """A C compiler keeps the order of a sum of floats, unless it is told that it need not."""
    kinds = [ir.scalar_type(reduction.total) for reduction in loop.reductions]
    return (
        bool(kinds)
        and all(kind.kind == "f" and kind != FLOAT16 for kind in kinds)
        and all(reduction.operation == "add" for reduction in loop.reductions)
        and all(isinstance(statement, ir.Assign) for statement in loop.body)
        and not any(each.type == ir.Owner() for each in ir.assigned_in(loop.body))
    )

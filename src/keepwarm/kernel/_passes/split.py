"""Makes functions of the loops in a long kernel: C compilers are slow on one long function."""

from __future__ import annotations

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._messages import Message
from keepwarm.kernel._passes.dead_code import Exits, Live, Sweeper, live_before

_MOST_LOOPS = 16


def split_up(body: list[ir.Stmt]) -> list[ir.Stmt]:
    if sum(isinstance(each, ir.For) for each in ir.walk(body)) <= _MOST_LOOPS:
        return body
    return _Splitter().body(body, frozenset(), {})[0]


def _is_whole_array_work(statement: ir.Stmt) -> bool:
    """Loops that cannot fail or be left, and of which one was written by the compiler."""
    inner = list(ir.walk([statement]))
    return any(isinstance(each, ir.For) and each.may_reorder for each in inner) and all(
        isinstance(each, ir.Assign | ir.Store | ir.If | ir.For | ir.External)
        and not isinstance(getattr(each, "routine", None), Message)
        and not getattr(each, "is_parallel", False)
        and not any(target.type == ir.Owner() for target in ir.targets_of(each))
        for each in inner
    )


class _Splitter(Sweeper):
    def statement(
        self, statement: ir.Stmt, live: Live, exits: Exits
    ) -> tuple[ir.Stmt | None, Live]:
        if not isinstance(statement, ir.For | ir.If) or not _is_whole_array_work(statement):
            return super().statement(statement, live, exits)
        outputs = tuple(ir.in_order_of_use(ir.assigned_in([statement]) & live, [statement]))
        if any(isinstance(each.type, ir.Pointer) for each in outputs):
            return super().statement(statement, live, exits)
        body: list[ir.Stmt] = [statement, ir.Return(outputs)]
        inputs = tuple(ir.in_order_of_use(set(live_before(body)), body))
        results = tuple(ir.Var(f"new_{each.name}", each.type) for each in outputs)
        function = ir.Function("loops", inputs, results, body, is_kept_apart=True)
        return ir.Call(outputs, function, inputs), live.difference(outputs)

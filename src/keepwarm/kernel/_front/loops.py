"""Loops. A body is compiled again until the types at its head have settled."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from dataclasses import replace

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import (
    assignments,
    iteration,
    parallel,
    reductions,
)
from keepwarm.kernel._front.builder import Unreachable
from keepwarm.kernel._front.frame import Binding, Edge, Frame, KindConflictError, LoopBody, Names
from keepwarm.kernel._front.names import assigned_names
from keepwarm.kernel._front.values import Group, Iteration, Number, Range, UnionNumber, Value
from keepwarm.kernel._logic import negation, test
from keepwarm.kernel._types import INT

_MOST_UNROLLED = 16
_MOST_ROUNDS = 32


def run_while(frame: Frame, node: ast.While) -> None:
    ended, ends = ir.Label(), list[Edge]()

    def test_condition() -> None:
        ends.clear()
        stops = negation(frame.condition(node.test))
        if stops != ir.FALSE:
            with frame.builder.into([]) as leaving:
                ends.append(frame.edge())
            frame.builder.emit(ir.If(stops, [*leaving, ir.Exit(ended)]))
        if stops == ir.TRUE:
            raise Unreachable

    turn, body, _ = _settle(frame, node, test_condition)
    _finish(frame, node, turn, [ir.Block([ir.Loop(body, turn.end)], ended)], ends)


def run_for(frame: Frame, node: ast.For) -> None:
    source = frame.evaluate(node.iter)
    if isinstance(source, Group) and (
        len(source.members) <= _MOST_UNROLLED or frame.definition.is_library
    ):
        _unroll(frame, node, frame.builder.snapshot(source, "item"))
        return
    with frame.at(node.iter):
        span, counter, take_item = _plan(frame, node, source)
    count = functools.partial(_counted, frame, node, counter, take_item)
    if span.is_parallel and not frame.builder.is_parallel:
        with frame.builder.into([]) as run:
            turn = parallel.run(frame, node, span, count)
    else:
        if span.is_parallel:
            reductions.find(frame, node)  # What is refused must not depend on who calls.
        names, returns = dict(frame.names), len(frame.returns)
        try:
            with frame.builder.into([]) as run:
                loop, turn, frame.names = count(span)
                frame.builder.emit(loop)
        except KindConflictError:
            if span.is_parallel or frame.unit.is_fused:
                raise
            frame.names = names
            del frame.returns[returns:]
            _run_peeled(frame, node, iteration.series_of(frame, source))
            return
    with frame.builder.into(run):
        ends = [frame.edge()]
    _finish(frame, node, turn, run, ends)


def _run_peeled(frame: Frame, node: ast.For, series: Iteration) -> None:
    """With the first turn apart, as it makes an array of `total = 0`, or a number of None."""
    builder, liveness = frame.builder, frame.definition.liveness
    first, counter, before = (
        LoopBody(ir.Label(), ir.Label()),
        ir.Var("turn", INT),
        dict(frame.names),
    )

    def take(index: ir.Expr) -> None:
        assignments.assign_each(frame, [node.target], series.item(index))

    frame.heads.clear()
    branch = ir.If(test("gt", series.length, ir.ZERO), [], [])
    with builder.into(branch.body):
        with builder.into([]) as body:
            backs = _run_turn(frame, node, first, lambda: take(ir.ZERO))
        builder.emit(ir.Block(body, first.end))
        frame.meet(backs, liveness.at_head[node])
        rest = Range(ir.ONE, series.length, ir.ONE)
        loop, turn, frame.names = _counted(frame, node, counter, lambda: take(counter), rest)
        builder.emit(loop)
        ends = [frame.edge()]
    with builder.into(branch.orelse):
        try:
            frame.joined([ends[0].names, before], liveness.before_else[node])
            ends.append(Edge(before, builder.gap()))
        except KindConflictError:
            name = frame.definition.name
            text = f"a loop in {name} has no turn, and its first is needed to set a variable's type"
            builder.check(ir.FALSE, ValueError, text)
    builder.emit(whole := ir.Block([], first.after))
    with builder.into(whole.body):
        _finish(frame, node, replace(turn, breaks=turn.breaks + first.breaks), [branch], ends)


def _counted(
    frame: Frame, node: ast.For, counter: ir.Var, take_item: Callable[[], None], span: Range
) -> tuple[ir.For, LoopBody, Names]:
    """Emits what comes before the loop, and gives the loop."""
    before = frame.builder.gap()
    turn, body, head = _settle(frame, node, take_item, span.is_parallel)
    start, stop = span.start, span.stop
    with frame.builder.into(before):
        changed = ir.assigned_in(body) | {counter}
        if ir.reads_memory(start) or changed & ir.variables_in(start):
            start = frame.builder.variable(start, "start")
        if ir.reads_memory(stop) or changed & ir.variables_in(stop):
            stop = frame.builder.variable(stop, "stop")
    assert isinstance(span.step, ir.Const)
    return ir.For(counter, start, stop, span.step.value, body, turn.end), turn, head


def _plan(frame: Frame, node: ast.For, source: Value) -> tuple[Range, ir.Var, Callable[[], None]]:
    """What to count over, with what, and how to give the target its value in each turn."""
    is_parallel = isinstance(source, Range) and source.is_parallel
    if is_parallel and frame.unit.is_launched:
        raise Refusal("a launched kernel is parallel already", "Use range, or global_id(0).")
    step = (
        source.step.value if isinstance(source, Range) and isinstance(source.step, ir.Const) else 0
    )
    if isinstance(source, Range) and step and (step == 1 or not is_parallel):
        span, series = source, Iteration(ir.ZERO, lambda index: index)
        if abs(step) > 1:
            span = replace(span, stop=frame.builder.share(span.stop, "stop"))
            text = "a range ends too near the limit of a kernel's int, which has 64 bits"
            frame.builder.check(test("add_fits", span.stop, span.step), OverflowError, text)
        if name := _plain_counter(frame, node):
            counter = ir.Var(name, INT)
            return span, counter, lambda: frame.names.update({name: Binding(counter, node.lineno)})
    else:
        series = iteration.series_of(frame, source)
        span = Range(ir.ZERO, series.length, ir.ONE, is_parallel)
    index = ir.Var("turn", INT)
    return span, index, lambda: assignments.assign_each(frame, [node.target], series.item(index))


def _plain_counter(frame: Frame, node: ast.For) -> str | None:
    """The target's name, if C's counter can stand for it: nothing else sets it or outlives it."""
    if not isinstance(node.target, ast.Name):
        return None
    name, liveness = node.target.id, frame.definition.liveness
    elsewhere = assigned_names(node.body) | liveness.at_head[node] | liveness.after[node]
    is_declared = name in frame.declared and frame.declared[name] != INT
    return None if name in elsewhere or is_declared else name


def _settle(
    frame: Frame, node: ast.While | ast.For, begin: Callable[[], None], is_parallel: bool = False
) -> tuple[LoopBody, list[ir.Stmt], Names]:
    live, assigned = frame.definition.liveness.at_head[node], assigned_names([node])
    entry = frame.edge()
    head = {
        name: binding._replace(known=None) if name in assigned else binding
        for name, binding in entry.names.items()
        if name in live
    }
    # An outer loop compiles this one again, and it need not find the same types again.
    if earlier := frame.heads.get(node):
        seeds = {name: held for name, held in earlier.items() if _is_numeric(head.get(name))}
        head = _widened(frame, entry.names, head, [head | seeds], live)
    returns = len(frame.returns)
    for _ in range(_MOST_ROUNDS):
        turn = LoopBody(ir.Label(), ir.Label(), is_parallel, node)
        frame.names = dict(head)
        del frame.returns[returns:]
        with frame.builder.into([]) as body:
            backs = _run_turn(frame, node, turn, begin)
        settled = _widened(frame, entry.names, head, [edge.names for edge in backs], live)
        if settled == head:
            for edge in (entry, *backs):
                frame.lead(edge, head)
            frame.heads[node] = {
                name: held
                for name, held in head.items()
                if name in assigned and isinstance(held.value, UnionNumber)
            }
            return turn, body, head
        head = settled
    raise Refusal("the types in this loop keep changing", "Give each variable one type.")


def _is_numeric(binding: Binding | None) -> bool:
    return binding is not None and isinstance(binding.value, Number | UnionNumber)


def _widened(
    frame: Frame, entry: Names, head: Names, backs: list[Names], live: frozenset[str]
) -> Names:
    """The names at a loop's head, once these paths lead back to it."""
    settled = frame.joined([entry, head, *backs], live)
    for name, held in settled.items():
        start, value = entry.get(name), held.value
        if start and isinstance(start.known, ir.Const) and isinstance(value, UnionNumber):
            # The int of `s = 0` is taken to stay 0, until a turn is seen to bring another.
            is_new = not isinstance(head[name].value, UnionNumber)
            pairs = zip(value.kinds, value.apart, strict=True)
            apart = (
                start.known if at and is_new and k == start.known.type else at for k, at in pairs
            )
            settled[name] = held._replace(value=replace(value, apart=tuple(apart)))
    return settled


def _run_turn(
    frame: Frame, node: ast.While | ast.For, turn: LoopBody, begin: Callable[[], None]
) -> list[Edge]:
    """Gives the paths that lead to the next turn."""
    frame.turns.append(turn)
    frame.builder.loop_depth += 1
    try:
        begin()
        return frame.run(node.body) + turn.continues
    except Unreachable:
        return []
    finally:
        frame.turns.pop()
        frame.builder.loop_depth -= 1


def _unroll(frame: Frame, node: ast.For, group: Value) -> None:
    """One copy of the body for each member, so that the members need not be alike."""
    assert isinstance(group, Group)
    shared = LoopBody(ir.Label(), ir.Label())
    with frame.builder.into([]) as run:
        ends = [frame.edge()]
        for member in group.members:
            if not ends:
                break
            frame.meet(ends, frame.definition.liveness.at_head[node])
            frame.heads.clear()
            turn = replace(shared, end=ir.Label(), continues=[])

            def take(member: Value = member) -> None:
                assignments.assign(frame, node.target, member)

            with frame.builder.into([]) as body:
                ends = _run_turn(frame, node, turn, take)
            frame.builder.emit(ir.Block(body, turn.end))
    _finish(frame, node, shared, run, ends)


def _finish(
    frame: Frame, node: ast.While | ast.For, turn: LoopBody, run: list[ir.Stmt], ends: list[Edge]
) -> None:
    """Add the else clause to the paths that end the loop, and join them with those that break."""
    liveness = frame.definition.liveness
    frame.builder.emit(ir.Block(run, turn.after))
    with frame.builder.into(run):
        if ends:
            frame.meet(ends, liveness.before_else[node])
            ends = frame.run(node.orelse)
    frame.meet(ends + turn.breaks, liveness.after[node])

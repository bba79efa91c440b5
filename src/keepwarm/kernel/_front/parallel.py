"""A prange: its totals, and the copies of an array that its turns add to."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arrays, elementwise, mixed, reductions
from keepwarm.kernel._front.frame import Frame, LoopBody, Names
from keepwarm.kernel._front.names import read_names
from keepwarm.kernel._front.values import Closure, Range, UnionNumber, Value, View, within
from keepwarm.kernel._logic import all_of, integer, minus, plus, select, test, times
from keepwarm.kernel._messages import Message
from keepwarm.kernel._passes.regions import private
from keepwarm.kernel._passes.tidy import tidy
from keepwarm.kernel._types import INT, Scalar

Count = Callable[[Range], tuple[ir.For, LoopBody, Names]]
"""Compiles the loop over a range, from the frame's names as they are."""

_MOST_COPIES = integer(16)
_MOST_COPIED_ELEMENTS = integer(2**24)


def run(frame: Frame, node: ast.For, span: Range, count: Count) -> LoopBody:
    """Emits the loop, and leaves the frame's names as they are after it."""
    builder, entry = frame.builder, dict(frame.names)
    operations = reductions.find(frame, node)
    for name in operations:
        if entry[name].is_bound != ir.TRUE:
            raise Refusal(f"{name!r} may have no value before this prange", "Set it first.")
    with builder.into([]) as first_try:
        loop, turn, head = _threaded(frame, node, span, count)
    unsettled = {name: head[name].value for name in operations}
    unsettled = {name: each for name, each in unsettled.items() if not isinstance(each, ir.Var)}
    if not unsettled:
        builder.emit(*_with_totals(frame, first_try, loop, operations, head))
        frame.names = head
        return turn
    frame.names = dict(entry)
    if retried := _in_one_type(frame, node, span, count, operations, unsettled):
        return retried
    text = (
        f"{frame.definition.name}: a prange loop runs on one thread, since {min(unsettled)!r} is "
        "not a number of one type. Give its terms one type, or update an array with +=."
    )
    builder.emit(ir.Report(Message((text,), is_warning=True), ()), *first_try)
    frame.names = head
    return turn


def _with_totals(
    frame: Frame,
    body: list[ir.Stmt],
    loop: ir.For,
    operations: dict[str, str],
    head: Names,
    flags: tuple[ir.Var, ...] = (),
) -> list[ir.Stmt]:
    totals = [(head[name].value, operation) for name, operation in operations.items()]
    totals += ((flag, "or") for flag in flags)
    found = (reductions.describe(frame, op, v) for v, op in totals if isinstance(v, ir.Var))
    threaded = replace(loop, is_parallel=True, reductions=tuple(found))
    return [threaded if statement is loop else statement for statement in body]


def _in_one_type(
    frame: Frame,
    node: ast.For,
    span: Range,
    count: Count,
    operations: dict[str, str],
    unsettled: dict[str, Value],
) -> LoopBody | None:
    """Total the terms by themselves, and combine that with the first value after the loop."""
    builder, firsts = frame.builder, dict[str, Value]()
    with builder.into([]) as body:
        span = replace(span, start=_kept(frame, span.start), stop=_kept(frame, span.stop))
        for name, value in unsettled.items():
            if not isinstance(value, UnionNumber):
                frame.totals.clear()
                return None
            held = frame.names[name]
            firsts[name] = builder.snapshot(held.known or held.value, name)
            kind = ir.scalar_type(value.promoted)
            if operations[name] in ("min", "max"):
                new = [each for each in value.kinds if each not in mixed.kinds_of(firsts[name])]
                kind = (new or value.kinds)[-1]
            frame.bind(name, reductions.identity(operations[name], kind), held.line)
            frame.totals[name] = kind, builder.variable(ir.FALSE, f"{name}_is_updated")
        frame.heads.clear()
        loop, turn, head = _threaded(frame, node, span, count)
    flags = {name: flag for name, (_, flag) in frame.totals.items()}
    frame.totals.clear()
    frame.heads.clear()
    if not all(isinstance(head[name].value, ir.Var) for name in operations):
        return None
    steps = tidy(loop.body)
    always = [] if ir.contains(steps, ir.Exit) else [t for s in steps for t in ir.targets_of(s)]
    doubtful = tuple(flag for flag in flags.values() if flag not in always)
    builder.emit(*_with_totals(frame, body, loop, operations, head, doubtful))
    frame.names = head
    for name, first in firsts.items():
        is_updated = flags[name] if flags[name] in doubtful else test("lt", span.start, span.stop)
        with builder.into([]) as steps:
            total = reductions.combined(frame, operations[name], first, head[name].value)
        arms = [mixed.Arm(is_updated, steps, total), mixed.Arm(ir.TRUE, [], first)]
        frame.bind(name, mixed.merged(builder, arms, promotes=False), head[name].line)
    return turn


def _kept(frame: Frame, end: ir.Expr) -> ir.Expr:
    """An end of the range, safe from what is assigned to the totals."""
    is_at_risk = ir.reads_memory(end) or frame.is_read_by(set(frame.names), end)
    return frame.builder.variable(end, "end") if is_at_risk else end


def _threaded(
    frame: Frame, node: ast.For, span: Range, count: Count
) -> tuple[ir.For, LoopBody, Names]:
    """Emits the loop as a serial one, and gives it. Its accesses are marked for the race check."""
    updated = reductions.find_arrays(frame, node) if frame.unit.target == "c" else {}
    if updated:
        return _in_pieces(frame, node, span, count, updated)
    loop, turn, head = _marking(frame, span, count)
    frame.builder.emit(loop)
    return loop, turn, head


def _marking(frame: Frame, span: Range, count: Count) -> tuple[ir.For, LoopBody, Names]:
    frame.builder.is_parallel = True
    try:
        return count(span)
    finally:
        frame.builder.is_parallel = False


def _in_pieces(
    frame: Frame, node: ast.For, span: Range, count: Count, updated: dict[str, str]
) -> tuple[ir.For, LoopBody, Names]:
    """The first piece of the range adds to the array itself, and each other to one of its own."""
    builder, entry = frame.builder, dict(frame.names)
    totals = {name: each for name in updated if isinstance(each := entry[name].value, View)}
    start, stop = _kept(frame, span.start), _kept(frame, span.stop)
    turns = builder.variable(ir.Op("range_length", (start, stop, ir.ONE), INT), "turns")
    pieces = _least(turns, _MOST_COPIES)
    for name, total in totals.items():
        others = _arrays_read(
            frame, (read_names(*node.body) | frame.definition.liveness.captured) - {name}
        )
        is_alone = all_of(total.writable, *(arrays.are_apart(total, other) for other in others))
        room = ir.Op("floordiv", (_MOST_COPIED_ELEMENTS, times(*total.shape)), INT)
        pieces = _least(pieces, select(is_alone, plus(room, integer(2)), ir.ONE))
    pieces = builder.variable(ir.Op("max", (pieces, ir.ONE), INT), "pieces")
    size = ir.Var("size", INT, is_length=True)
    builder.emit(
        ir.Assign(size, plus(ir.Op("floordiv", (minus(turns, ir.ONE), pieces), INT), ir.ONE))
    )
    piece, copies, choices = ir.Var("piece", INT), dict[str, View](), list[ir.Stmt]()
    for name, total in totals.items():
        assert isinstance(total.element, Scalar)
        shape = (minus(pieces, ir.ONE), *total.shape)
        copies[name] = arrays.allocate(builder, shape, total.element, "C", zeroed=False)
        arrays.fill(builder, copies[name], reductions.identity(updated[name], total.element))
        with builder.into(choices):
            other = arrays.view_of_row(copies[name], minus(piece, ir.ONE))
            arms = [mixed.Arm(test("eq", piece, ir.ZERO), [], total), mixed.Arm(ir.TRUE, [], other)]
            own = mixed.merged(builder, arms, promotes=False)
            assert isinstance(own, View)
            data = builder.variable(private(own.data), name)
        own = replace(own, data=data, shape=total.shape, owner=ir.NO_OWNER)
        frame.names[name] = entry[name]._replace(value=own)
    inner, turn, head = _marking(frame, replace(span, start=start, stop=stop), count)
    first = plus(start, times(piece, size))
    inner = replace(inner, start=first, stop=_least(plus(first, size), stop))
    loop = ir.For(piece, ir.ZERO, pieces, 1, [*choices, inner], ir.Label())
    builder.emit(loop)
    for name, total in totals.items():
        with builder.into([]) as body:
            copy = arrays.view_of_row(copies[name], index := ir.Var("copy", INT))
            elementwise.write(frame, total, elementwise.operate(frame, updated[name], total, copy))
        builder.emit(ir.For(index, ir.ZERO, minus(pieces, ir.ONE), 1, body, ir.Label()))
    return loop, turn, head | {name: entry[name] for name in totals}


def _least(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return ir.Op("min", (a, b), INT)


def _arrays_read(frame: Frame, names: frozenset[str]) -> Iterator[View]:
    """All that these names and the kernel's globals may lead to."""
    pending = [held.value for name, held in frame.names.items() if name in names]
    pending += frame.unit.arrays.values()
    seen, outer = {frame}, frame.outer
    scopes = [outer] if outer else []
    while pending or scopes:
        if scopes and (scope := scopes.pop()) not in seen:
            seen.add(scope)
            pending += (held.value for held in scope.names.values())
            scopes += [scope.outer] if scope.outer else []
        for value in within(pending.pop()) if pending else ():
            if isinstance(value, View):
                yield value
            elif isinstance(value, Closure):
                pending += (default for _, default in value.defaults)
                scopes.append(value.frame)

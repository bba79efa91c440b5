"""Whatever a for loop can run over, as a count and a way to get the item at an index."""

from __future__ import annotations

import functools

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arithmetic, arrays, lists, members
from keepwarm.kernel._front.conversions import as_index, nonzero
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.values import (
    CompileTimeObject,
    DynamicList,
    Group,
    Iteration,
    Range,
    Value,
    View,
    describe,
)
from keepwarm.kernel._logic import integer, minus, plus, test, times
from keepwarm.kernel._types import INT

_MOST_KNOWN = 16


def series_of(frame: Frame, source: Value) -> Iteration:
    builder = frame.builder
    match builder.snapshot(source, "items"):
        case Iteration() as series:
            return series
        case View(shape=(length, *_)) as view:
            return Iteration(length, functools.partial(arrays.row, view))
        case Group(items) as group if items:
            return Iteration(
                integer(len(items)), functools.partial(members.member_at, frame, group)
            )
        case DynamicList() as items:
            return Iteration(lists.length(items), functools.partial(lists.element, builder, items))
        case Range(start, stop, step):
            if not isinstance(start, ir.Const) or start.value:
                text = "a range is too long for a kernel's int, which has 64 bits"
                builder.check(test("sub_fits", stop, start), OverflowError, text)
            count = builder.variable(ir.Op("range_length", (start, stop, step), INT), "count")
            return Iteration(count, lambda index: plus(start, times(index, step)))
        case CompileTimeObject(range() as live):
            return series_of(
                frame, Range(integer(live.start), integer(live.stop), integer(live.step))
            )
    raise Refusal(
        f"a loop cannot run over {describe(source)}", "Loop over a range, an array or a tuple."
    )


def known_members(source: Value) -> tuple[Value, ...] | None:
    """Those of a tuple, or of a short range of constants."""
    match source:
        case Group(members):
            return members
        case Range(ir.Const(start), ir.Const(stop), ir.Const(step)) if step:
            steps = range(start, stop, step)
            return None if steps[_MOST_KNOWN:] else tuple(map(integer, steps))
    return None


def as_list(frame: Frame, source: Value) -> DynamicList:
    """A new list of its items."""
    if isinstance(source, Group | DynamicList | View):
        return lists.joined(frame, source)
    return lists.gathered(frame, *series_of(frame, source))


def make_range(frame: Frame, first: Value, *rest: Value, is_parallel: bool = False) -> Range:
    ends = [as_index(frame.builder, each, "an argument of range") for each in (first, *rest)]
    if len(ends) > 3:
        raise Refusal("range takes at most 3 arguments", "Write range(start, stop, step).")
    start, stop = (ir.ZERO, ends[0]) if len(ends) == 1 else ends[:2]
    step = frame.settled(ends[2]) if len(ends) == 3 else ir.ONE
    frame.builder.check(nonzero(step), ValueError, "range() arg 3 must not be zero")
    return Range(start, stop, step, is_parallel)


def enumerated(frame: Frame, iterable: Value, start: Value = ir.ZERO) -> Iteration:
    count, item = series_of(frame, iterable)
    first = frame.builder.snapshot(as_index(frame.builder, start), "first")
    assert isinstance(first, ir.Expr)

    def pair(index: ir.Expr) -> Value:
        position = (
            index if first == ir.ZERO else arithmetic.apply(frame.builder, "add", first, index)
        )
        return Group((position, item(index)))

    return Iteration(count, pair)


def zipped(frame: Frame, first: Value, *rest: Value, strict: Value = ir.FALSE) -> Iteration:
    (count, *others), items = zip(*(series_of(frame, each) for each in (first, *rest)), strict=True)
    if strict not in (ir.TRUE, ir.FALSE):
        raise Refusal("strict= must be True or False", "Write it out.")
    for other in others:
        if strict == ir.TRUE:
            text = "zip() arguments have different lengths"
            frame.builder.check(test("eq", count, other), ValueError, text)
        else:
            count = frame.builder.variable(ir.Op("min", (count, other), INT), "count")
    return Iteration(count, lambda index: Group(tuple(item(index) for item in items)))


def backwards(frame: Frame, sequence: Value, /) -> Value:
    if isinstance(sequence, Group):
        return Group(sequence.members[::-1])
    count, item = series_of(frame, sequence)
    return Iteration(count, lambda index: item(minus(minus(count, ir.ONE), index)))

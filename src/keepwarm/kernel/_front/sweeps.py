"""The loops of array expressions in a kernel: broadcasting, assignment and overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arrays, mixed
from keepwarm.kernel._front.blocks import Blocks, set_apart
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.conversions import cast
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.values import ArrayExpression, Value, View, describe
from keepwarm.kernel._logic import (
    all_of,
    any_of,
    integer,
    minus,
    negation,
    plus,
    select,
    test,
    times,
)
from keepwarm.kernel._passes.uniform import split_uniform
from keepwarm.kernel._types import BOOL, INT, Scalar

Shape = tuple[ir.Expr, ...]
Row = Callable[[ir.Var, ir.Expr, ir.Expr, list[ir.Stmt]], None]
"""Emits the innermost loop, given its counter, start and stop, and the steps of one turn."""

_LONGEST_CHEAP = 12  # The most parts of an element that is worked out again and not kept.


def defer(frame: Frame, function: Callable[..., Value], values: Sequence[Value]) -> ArrayExpression:
    """`function` of the values, for each element. Shapes are checked and numbers read now."""
    builder = frame.builder
    given = [
        deferred(frame, v) if isinstance(v, View | ArrayExpression) else builder.snapshot(v)
        for v in values
    ]
    shapes = [each.shape for each in given if isinstance(each, ArrayExpression)]
    shape = shapes[0]
    for other in shapes[1:]:
        shape = broadcast(builder, shape, other)
    for position, each in enumerate(given):
        if (
            isinstance(each, ArrayExpression)
            and _is_repeated(each.shape, shape)
            and not is_cheap(each)
        ):
            given[position] = deferred(frame, in_new_memory(builder, each))
    parts = [each for each in given if isinstance(each, ArrayExpression)]
    sources = {name: view for part in parts for name, view in part.sources.items()}
    with builder.into([]) as own:
        elements = (v.element if isinstance(v, ArrayExpression) else v for v in given)
        element = set_apart(builder, mixed.as_element(function(*elements)))
    earlier = [step for part in parts for step in part.steps]
    once, each_time = split_uniform(own, {*sources, *ir.assigned_in(earlier)}) if own else ([], [])
    builder.emit(*once)
    gathered = tuple(view for part in parts for view in part.gathered)
    return ArrayExpression(element, earlier + each_time, sources, shape, gathered)


def _is_repeated(own: Shape, whole: Shape) -> bool:
    padded = (ir.ONE,) * (len(whole) - len(own)) + own
    return any(a == ir.ONE != b for a, b in zip(padded, whole, strict=True))


def is_cheap(value: ArrayExpression) -> bool:
    parts = list(zip(range(_LONGEST_CHEAP + 1), ir.parts_of(value.element), strict=False))
    names = {part.name.removeprefix("wrapping_") for _, part in parts if isinstance(part, ir.Op)}
    is_simple = names <= {"add", "sub", "mul", "neg", "cast", "lt", "le", "gt", "ge", "eq", "ne"}
    return is_simple and len(parts) <= _LONGEST_CHEAP and not value.steps and not value.gathered


def deferred(frame: Frame, array: View | ArrayExpression) -> ArrayExpression:
    if isinstance(array, ArrayExpression):
        return array
    require_c(frame)
    if not isinstance(array.element, Scalar):
        raise Refusal(f"{describe(array)} has no arithmetic", "Take one field, as in x['name'].")
    return elements_of(array)


def elements_of(view: View) -> ArrayExpression:
    assert isinstance(view.element, Scalar)
    element = ir.Var(f"{getattr(ir.root_of(view.data), 'name', 'an')}_item", view.element)
    return ArrayExpression(element, [], {element: view}, view.shape)


def require_c(frame: Frame) -> None:
    if frame.unit.target != "c":
        raise Refusal(
            "an OpenCL kernel works on one element at a time",
            "Write a loop over the elements, or use fuse.",
        )


def broadcast(
    builder: Builder, first: Shape, second: Shape, error: type[Exception] = ValueError
) -> Shape:
    rank = max(len(first), len(second))
    padded = ((ir.ONE,) * (rank - len(shape)) + shape for shape in (first, second))
    shown = "shapes ({},) ({},)" if rank == 1 else "lengths {} and {} on one axis"
    lengths = []
    for a, b in zip(*padded, strict=True):
        if b == ir.ONE or builder.spans(a, b):
            lengths.append(a)
        elif a == ir.ONE or builder.spans(b, a):
            lengths.append(b)
        else:
            fits = any_of(test("eq", a, b), _is_one(a), _is_one(b))
            text = f"operands could not be broadcast together with {shown}"
            builder.check(fits, error, text, a, b)
            lengths.append(builder.common_length(a, b))
    return tuple(lengths)


def _is_one(value: ir.Expr) -> ir.Expr:
    return test("eq", value, ir.ONE)


def stretched(builder: Builder, view: View, shape: Shape) -> View:
    """The view, broadcast to a shape that it fits."""
    strides: list[ir.Expr] = []
    own = zip(reversed(view.shape), reversed(view.strides), strict=True)
    for wanted in reversed(shape):
        length, stride = next(own, (wanted, ir.ZERO))
        if length != wanted:
            stride = select(test("eq", length, wanted), stride, ir.ZERO)
            stride = ir.ZERO if length == ir.ONE else builder.share(stride, "stride")
        strides.insert(0, stride)
    return replace(view, shape=shape, strides=tuple(strides))


def place_in(view: View) -> ir.Var:
    """As a source of an array expression, it is the address of each element of the view."""
    return ir.Var("place", view.data.type)


def sweep(
    builder: Builder, value: ArrayExpression, row: Row, axes: Sequence[int] | None = None
) -> None:
    """Emit loops over the value's shape. The innermost has a copy for adjacent elements.

    `axes` go from the outermost loop in. By default they follow the last source's memory.
    """
    shape = list(value.shape or (ir.ONE,))
    names: dict[View, list[ir.Var]] = {}
    for name, view in value.sources.items():
        names.setdefault(view, []).append(name)
    views = [stretched(builder, view, tuple(shape)) for view in names]
    if axes is None or not value.shape:
        axes = range(len(shape))[:: -1 if views and is_fortran(views[-1]) else 1]
    *outer, inner = axes
    _merge_axes(builder, shape, views, axes)
    blocks = Blocks(builder, value.steps)
    counters = {axis: ir.Var("k", INT) for axis in axes}
    paces = [view.strides[inner] for view in views]
    units = [_likely_pace(view, pace) for view, pace in zip(views, paces, strict=True)]

    def innermost(paces: Sequence[ir.Expr]) -> list[ir.Stmt]:
        loads: list[ir.Stmt] = []
        for view, pace, readers in zip(views, paces, names.values(), strict=True):
            offset = times(counters[inner], pace)
            for axis in outer:
                offset = plus(times(counters[axis], view.strides[axis]), offset)
            pointer = arrays.advance(view.data, offset, view.has_byte_strides)
            for name in readers:
                is_number = isinstance(name.type, Scalar)
                loads.append(
                    ir.Assign(
                        name, ir.Load(pointer, None, ir.scalar_type(name)) if is_number else pointer
                    )
                )
        with builder.into([]) as body:
            blocks.run(row, counters[inner], shape[inner], loads + value.steps)
        return body

    doubts = dict.fromkeys(test("eq", a, b) for a, b in zip(paces, units, strict=True) if a != b)
    body = innermost(units)
    if doubts:
        strided = ir.transform(innermost(paces), _as_fallback)
        body = [ir.If(builder.variable(all_of(*doubts), "is_dense"), body, strided)]
    for axis in reversed(outer):
        body = [ir.For(counters[axis], ir.ZERO, shape[axis], 1, body, ir.Label())]
    builder.emit(*body)


def _as_fallback(loop: ir.Stmt) -> list[ir.Stmt]:
    is_plain = (
        isinstance(loop, ir.For) and not loop.reductions and not ir.contains(loop.body, ir.For)
    )
    return [
        replace(loop, may_reorder=False, is_fallback=True)
        if isinstance(loop, ir.For) and is_plain
        else loop
    ]


def _likely_pace(view: View, pace: ir.Expr) -> ir.Expr:
    """What a stride of the innermost loop is, if it is what it seems to be."""
    while isinstance(pace, ir.Op) and pace.name == "select":
        pace = pace.operands[1]
    is_across = any(getattr(part, "is_length", False) for part in ir.parts_of(pace))
    if isinstance(pace, ir.Const) or is_across:
        return pace
    return integer(view.element.size) if view.has_byte_strides else ir.ONE


def _merge_axes(
    builder: Builder, shape: list[ir.Expr], views: list[View], axes: Sequence[int]
) -> None:
    """Where rows follow each other in every array, let the innermost loop run through them."""
    inner = axes[-1]
    is_merged: ir.Expr = ir.TRUE
    for axis in reversed(axes[:-1]):
        pairs = [(view.strides[axis], times(view.strides[inner], shape[inner])) for view in views]
        is_sliced = getattr(shape[inner], "name", "") == "at_least_zero"
        if is_sliced or any((a == ir.ZERO) != (b == ir.ZERO) for a, b in pairs):
            return
        is_merged = all_of(is_merged, *dict.fromkeys(test("eq", a, b) for a, b in pairs if a != b))
        if is_merged == ir.FALSE:
            return
        is_merged = builder.share(is_merged, "is_flat")
        length = select(is_merged, times(shape[axis], shape[inner]), shape[inner])
        shape[inner] = builder.variable(length, "length")
        shape[axis] = builder.share(select(is_merged, ir.ONE, shape[axis]), "rows")


def is_fortran(view: View) -> bool:
    first, last = (_likely_pace(view, view.strides[k]) for k in (0, -1)) if view.shape else (0, 0)
    return first == ir.ONE and last not in (ir.ONE, ir.ZERO)


def each_element(
    builder: Builder,
    value: ArrayExpression,
    body: list[ir.Stmt],
    axes: Sequence[int] | None = None,
    is_independent: bool = False,
) -> None:
    """Run the statements for each element. They may use the value's element and sources."""

    def row(counter: ir.Var, start: ir.Expr, stop: ir.Expr, steps: list[ir.Stmt]) -> None:
        turn = [*steps, *body]
        may_reorder = is_independent and not ir.contains(turn, ir.Check)
        builder.emit(ir.For(counter, start, stop, 1, turn, ir.Label(), may_reorder=may_reorder))

    sweep(builder, value, row, axes)


def store(builder: Builder, target: View, value: ArrayExpression) -> None:
    """For a value that fits the target, and that these stores do not disturb."""
    assert isinstance(target.element, Scalar)
    place = place_in(target)
    whole = replace(value, sources=value.sources | {place: target}, shape=target.shape)
    storing = ir.Store(place, None, cast(value.element, target.element))
    each_element(builder, whole, [storing], is_independent=True)


def new_array(builder: Builder, value: ArrayExpression) -> Value:
    """The value in memory of its own. With no axes it is a number, as in NumPy."""
    fresh = in_new_memory(builder, value)
    kind = ir.scalar_type(value.element).numpy
    return fresh if value.shape else builder.variable(ir.Load(fresh.data, None, kind))


def order_of(value: ArrayExpression) -> str:
    grids = [view for view in value.sources.values() if len(view.shape) > 1]
    return "F" if grids and all(map(is_fortran, grids)) else "C"


def in_new_memory(builder: Builder, value: ArrayExpression, order: str | None = None) -> View:
    kind = ir.scalar_type(value.element).numpy
    fresh = arrays.allocate(builder, value.shape, kind, order or order_of(value), zeroed=False)
    store(builder, fresh, value)
    return fresh


def as_assigned(frame: Frame, given: Value, kind: Scalar, shape: Shape) -> ArrayExpression:
    """The right side of an assignment to an array of this type and shape."""
    builder = frame.builder
    if not isinstance(given, View | ArrayExpression):
        return ArrayExpression(
            builder.variable(arrays.as_stored(builder, given, kind), "filler"), [], {}, ()
        )
    value = deferred(frame, given)
    text = "could not broadcast input array from shape ({},) into shape ({},)"
    if max(len(value.shape), len(shape)) > 1:
        text = "could not broadcast input array from length {} into length {} on one axis"
    room = (ir.ONE,) * len(value.shape) + shape
    for length, wanted in zip(reversed(value.shape), reversed(room), strict=False):
        if length != wanted:
            fits = any_of(test("eq", length, wanted), _is_one(length))
            builder.check(fits, ValueError, text, length, wanted)
    return value


def assign(frame: Frame, target: View, given: Value) -> None:
    """`target[...] = given`, as if all of the right side were worked out first."""
    require_c(frame)
    builder, kind = frame.builder, target.element
    assert isinstance(kind, Scalar)
    builder.check(target.writable, ValueError, "assignment destination is read-only")
    value = as_assigned(frame, given, kind, target.shape)
    is_safe = all_of(
        *(_is_undisturbed(each, target) for each in dict.fromkeys(value.sources.values())),
        *(arrays.are_apart(each, target) for each in value.gathered),
        ir.Const(not ir.contains(value.steps, ir.Check), BOOL),  # It may fail half way.
    )
    if is_safe == ir.TRUE:
        store(builder, target, value)
        return
    # One loop serves both cases, since a long formula is slow to compile.
    is_safe = builder.variable(is_safe, "is_safe")
    with builder.into([]) as allocating:
        order = "F" if is_fortran(target) else "C"
        copy = arrays.allocate(builder, target.shape, kind, order, zeroed=False)
    builder.emit(ir.If(negation(is_safe), allocating))
    spare = arrays.with_byte_strides(copy) if target.has_byte_strides else copy
    data = select(is_safe, target.data, ir.Op("cast", (copy.data,), target.data.type))
    strides = (select(is_safe, *pair) for pair in zip(target.strides, spare.strides, strict=True))
    store(
        builder, replace(target, data=builder.variable(data, "goal"), strides=tuple(strides)), value
    )
    with builder.into([]) as copying:
        store(builder, target, elements_of(copy))
    builder.emit(ir.If(negation(is_safe), copying))


def _is_undisturbed(source: View, target: View) -> ir.Expr:
    """Whether no store to the target can change an element that is still to be read."""
    source, target = arrays.with_byte_strides(source), arrays.with_byte_strides(target)
    if len(source.shape) != len(target.shape) or source.element.size != target.element.size:
        return arrays.are_apart(source, target)
    layouts = ((arrays.address(view), *view.shape, *view.strides) for view in (source, target))
    is_same = all_of(
        *(test("eq", a, b) for a, b in zip(*layouts, strict=True) if a != b),
        *(
            any_of(test("ne", stride, ir.ZERO), test("le", length, ir.ONE))
            for length, stride in zip(target.shape, target.strides, strict=True)
            if not _is_dense(stride)
        ),
    )
    is_between: ir.Expr = ir.FALSE
    if (
        target.shape
        and source.strides == target.strides
        and not any(isinstance(s, ir.Const) for s in target.strides)
    ):
        # As with two columns of one matrix.
        pace = target.strides[0]
        for stride in target.strides[1:]:
            pace = ir.Op("gcd", tuple(ir.Op("abs", (each,), INT) for each in (pace, stride)), INT)
        gap = minus(arrays.address(source), arrays.address(target))
        is_between = test("interleaved", gap, pace, integer(target.element.size))
    return any_of(is_same, arrays.are_apart(source, target), is_between)


def _is_dense(stride: ir.Expr) -> bool:
    """Whether it is made of lengths alone, and so is 0 only in an empty array."""
    parts = (part for part in ir.parts_of(stride) if not isinstance(part, ir.Op))
    return all(getattr(part, "is_length", False) or getattr(part, "value", 0) for part in parts)

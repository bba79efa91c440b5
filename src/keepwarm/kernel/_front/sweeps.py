"""The loops of array expressions in a kernel: broadcasting, assignment and overlap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arrays
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.conversions import cast
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.values import Deferred, Value, View, describe, number
from keepwarm.kernel._logic import all_of, any_of, integer, minus, plus, select, test, times
from keepwarm.kernel._passes.uniform import split_uniform
from keepwarm.kernel._types import INT, Scalar

Shape = tuple[ir.Expr, ...]
Row = Callable[[ir.Var, ir.Expr, list[ir.Stmt], ir.Expr], None]
"""Emits the innermost loop, given its counter and length, a turn's steps, and where it stores."""


def defer(frame: Frame, function: Callable[..., Value], values: Sequence[Value]) -> Deferred:
    """`function` of the values, for each element. Shapes are checked and numbers read now."""
    builder = frame.builder
    given = [_deferred(frame, v) if isinstance(v, View) else builder.snapshot(v) for v in values]
    parts = [each for each in given if isinstance(each, Deferred)]
    shape = parts[0].shape
    for part in parts[1:]:
        shape = _broadcast(builder, shape, part.shape)
    sources = {name: view for part in parts for name, view in part.sources.items()}
    with builder.into([]) as own:
        element = number(function(*(v.element if isinstance(v, Deferred) else v for v in given)))
    earlier = [step for part in parts for step in part.steps]
    once, each_time = split_uniform(own, {*sources, *ir.assigned_in(earlier)})
    builder.emit(*once)
    return Deferred(element, earlier + each_time, sources, shape)


def _deferred(frame: Frame, view: View) -> Deferred:
    _require_c(frame)
    if not isinstance(view.element, Scalar):
        raise Refusal(f"{describe(view)} has no arithmetic", "Take one field, as in x['name'].")
    held = frame.builder.snapshot(view, "view")
    assert isinstance(held, View)
    element = ir.Var(f"{getattr(ir.root_of(view.data), 'name', 'an')}_item", view.element)
    return Deferred(element, [], {element: held}, held.shape)


def _require_c(frame: Frame) -> None:
    if frame.unit.target != "c":
        raise Refusal(
            "an OpenCL kernel works on one element at a time",
            "Write a loop over the elements, or use fuse.",
        )


def _broadcast(builder: Builder, first: Shape, second: Shape) -> Shape:
    rank = max(len(first), len(second))
    padded = ((ir.ONE,) * (rank - len(shape)) + shape for shape in (first, second))
    shown = "shapes ({},) ({},)" if rank == 1 else "lengths {} and {} on one axis"
    lengths = []
    for a, b in zip(*padded, strict=True):
        if a == b or ir.ONE in (a, b):
            lengths.append(b if a == ir.ONE else a)
            continue
        fits = any_of(test("eq", a, b), _is_one(a), _is_one(b))
        text = f"operands could not be broadcast together with {shown}"
        builder.check(fits, ValueError, text, a, b)
        lengths.append(builder.variable(select(_is_one(a), b, a), "length"))
    return tuple(lengths)


def _is_one(value: ir.Expr) -> ir.Expr:
    return test("eq", value, ir.ONE)


def _stretched(builder: Builder, view: View, shape: Shape) -> View:
    """The view, broadcast to a shape that it fits."""
    strides: list[ir.Expr] = []
    own = zip(reversed(view.shape), reversed(view.strides), strict=True)
    for wanted in reversed(shape):
        length, stride = next(own, (wanted, ir.ZERO))
        if length != wanted:
            stride = select(_is_one(length), ir.ZERO, stride)
        strides.insert(0, stride if length == wanted else builder.variable(stride, "stride"))
    return replace(view, shape=shape, strides=tuple(strides))


def sweep(builder: Builder, value: Deferred, target: View | None, row: Row) -> None:
    """Emit loops over the value's shape. The innermost has a copy for adjacent elements."""
    shape = value.shape or (ir.ONE,)
    views = [_stretched(builder, view, shape) for view in value.sources.values()]
    views += [_stretched(builder, target, shape)] if target else []
    axes = list(range(len(shape)))
    *outer, inner = axes[::-1] if _is_fortran(views[-1]) else axes
    counters = {axis: ir.Var("k", INT) for axis in axes}
    units = [integer(view.element.size) if view.has_byte_strides else ir.ONE for view in views]
    paces = [view.strides[inner] for view in views]

    def innermost(paces: Sequence[ir.Expr]) -> list[ir.Stmt]:
        pointers = []
        for view, pace in zip(views, paces, strict=True):
            offset = times(counters[inner], pace)
            for axis in outer:
                offset = plus(times(counters[axis], view.strides[axis]), offset)
            pointers.append(arrays.advance(view.data, offset, view.has_byte_strides))
        loads: list[ir.Stmt] = [
            ir.Assign(name, ir.Load(pointer, None, ir.scalar_type(name)))
            for name, pointer in zip(value.sources, pointers, strict=False)
        ]
        with builder.into([]) as body:
            row(counters[inner], shape[inner], loads + value.steps, pointers[-1])
        return body

    is_dense = all_of(*(test("eq", *pair) for pair in zip(paces, units, strict=True)))
    body: list[ir.Stmt] = [ir.If(is_dense, innermost(units), innermost(paces))]
    for axis in reversed(outer):
        body = [ir.For(counters[axis], ir.ZERO, shape[axis], 1, body, ir.Label())]
    builder.emit(*body)


def _is_fortran(view: View) -> bool:
    return len(view.shape) > 1 and view.strides[0] == ir.ONE and view.strides[-1] != ir.ONE


def _store(builder: Builder, target: View, value: Deferred) -> None:
    assert isinstance(target.element, Scalar)
    element = cast(value.element, target.element)

    def row(counter: ir.Var, length: ir.Expr, steps: list[ir.Stmt], place: ir.Expr) -> None:
        body = [*steps, ir.Store(place, None, element)]
        builder.emit(ir.For(counter, ir.ZERO, length, 1, body, ir.Label()))

    sweep(builder, replace(value, shape=target.shape), target, row)


def new_array(builder: Builder, value: Deferred) -> Value:
    """The value in memory of its own. With no axes it is a number, as in NumPy."""
    fresh = _in_new_memory(builder, value)
    kind = ir.scalar_type(value.element).numpy
    return fresh if value.shape else builder.variable(ir.Load(fresh.data, None, kind))


def _in_new_memory(builder: Builder, value: Deferred) -> View:
    grids = [view for view in value.sources.values() if len(view.shape) > 1]
    order = "F" if grids and all(map(_is_fortran, grids)) else "C"
    kind = ir.scalar_type(value.element).numpy
    fresh = arrays.allocate(builder, value.shape, kind, order, zeroed=False)
    _store(builder, fresh, value)
    return fresh


def assign(frame: Frame, target: View, given: Value) -> None:
    """`target[...] = given`, as if all of the right side were worked out first."""
    _require_c(frame)
    builder, kind = frame.builder, target.element
    assert isinstance(kind, Scalar)
    builder.check(target.writable, ValueError, "assignment destination is read-only")
    value = _deferred(frame, given) if isinstance(given, View) else given
    if not isinstance(value, Deferred):
        filler = builder.variable(arrays.as_stored(builder, number(value), kind), "filler")
        value = Deferred(filler, [], {}, ())
    text = "could not broadcast input array from shape ({},) into shape ({},)"
    if max(len(value.shape), len(target.shape)) > 1:
        text = "could not broadcast input array from length {} into length {} on one axis"
    room = (ir.ONE,) * len(value.shape) + target.shape
    for length, wanted in zip(reversed(value.shape), reversed(room), strict=False):
        if length != wanted:
            fits = any_of(test("eq", length, wanted), _is_one(length))
            builder.check(fits, ValueError, text, length, wanted)
    is_safe = all_of(*(_is_undisturbed(builder, each, target) for each in value.sources.values()))
    with builder.into([]) as direct:
        _store(builder, target, value)
    with builder.into([]) as by_way_of_a_copy:
        _store(builder, target, _deferred(frame, _in_new_memory(builder, value)))
    builder.emit(ir.If(is_safe, direct, by_way_of_a_copy))


def _is_undisturbed(builder: Builder, source: View, target: View) -> ir.Expr:
    """Whether no store to the target can change an element that is still to be read."""
    source, target = arrays.with_byte_strides(source), arrays.with_byte_strides(target)
    (low, high), (first, last) = _extent(builder, source), _extent(builder, target)
    is_same: ir.Expr = ir.FALSE
    if len(source.shape) == len(target.shape) and source.element.size == target.element.size:
        layouts = ((_address(view), *view.shape, *view.strides) for view in (source, target))
        is_same = all_of(
            *(test("eq", a, b) for a, b in zip(*layouts, strict=True) if a != b),
            *(test("ne", stride, ir.ZERO) for stride in target.strides),
        )
    return any_of(is_same, test("le", high, first), test("le", last, low))


def _address(view: View) -> ir.Expr:
    return ir.Op("address", (view.data,), INT)


def _extent(builder: Builder, view: View) -> tuple[ir.Expr, ir.Expr]:
    low = _address(view)
    high = plus(low, integer(view.element.size))
    for length, stride in zip(view.shape, view.strides, strict=True):
        reach = builder.share(times(minus(length, ir.ONE), stride), "reach")
        low = plus(low, ir.Op("min", (reach, ir.ZERO), INT))
        high = plus(high, ir.Op("max", (reach, ir.ZERO), INT))
    return builder.variable(low, "low"), builder.variable(high, "high")

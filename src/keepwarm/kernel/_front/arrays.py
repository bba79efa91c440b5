"""Indexing, slicing, fields and allocation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.conversions import as_index, cast, convert, nonzero, unmixed
from keepwarm.kernel._front.values import (
    NONE,
    CompileTimeObject,
    Number,
    Value,
    View,
    describe,
    is_stable,
)
from keepwarm.kernel._logic import all_of, any_of, integer, minus, plus, select, test, times
from keepwarm.kernel._passes.regions import Axis, Part
from keepwarm.kernel._types import FLOAT, INT, LONGEST_AXIS, Array, Element, Scalar, Struct

NO_ORIGIN = integer(-1)


class Slice(NamedTuple):
    start: ir.Expr | None
    stop: ir.Expr | None
    step: ir.Expr | None


class Place(NamedTuple):
    """One number in an array."""

    pointer: ir.Expr
    member: str | None
    type: Scalar
    writable: ir.Expr
    list_name: str = ""
    """If it is in a list: that list, and the type of its items."""
    list_kind: Scalar | Array | None = None


class Selection(NamedTuple):
    """The elements that masks or arrays of integers pick. indexing.py reads and writes them."""

    view: View
    keys: list[Value | Slice]


def dense_strides(shape: Sequence[ir.Expr], order: str = "C") -> tuple[ir.Expr, ...]:
    axes = range(len(shape))
    return tuple(times(*(shape[k + 1 :] if order == "C" else shape[:k])) for k in axes)


def parameter(name: str, kind: Array, origin: int) -> tuple[View, list[ir.Var]]:
    """An array argument, and the parameters that it arrives in."""
    data = ir.Var(name, ir.Pointer(kind.element, kind.aligned), is_fixed=True)
    axes = range(kind.ndim)
    shape = [ir.Var(f"{name}_shape{k}", INT, is_fixed=True, is_length=True) for k in axes]
    given = [ir.Var(f"{name}_stride{k}", INT, is_fixed=True) for k in axes if kind.order == "any"]
    strides = tuple(given) or dense_strides(shape, kind.order)
    writable = ir.TRUE if kind.writable else ir.FALSE
    view = View(data, tuple(shape), strides, kind.has_byte_strides, writable, integer(origin))
    return view, [data, *shape, *given]


def with_byte_strides(view: View) -> View:
    if view.has_byte_strides:
        return view
    strides = tuple(times(stride, integer(view.element.size)) for stride in view.strides)
    return replace(view, strides=strides, has_byte_strides=True)


def transposed(view: View) -> View:
    return replace(view, shape=view.shape[::-1], strides=view.strides[::-1])


def with_axes(view: View, places: Sequence[int]) -> View:
    """With new axes of length 1, at these places among the result's."""
    shape, strides = list(view.shape), list(view.strides)
    for place in sorted(places):
        shape.insert(place, ir.ONE)
        strides.insert(place, ir.ZERO)
    return replace(view, shape=tuple(shape), strides=tuple(strides))


def advance(pointer: ir.Expr, offset: ir.Expr, in_bytes: bool) -> ir.Expr:
    name = "offset_bytes" if in_bytes else "offset"
    if isinstance(pointer, ir.Op) and pointer.name == name:
        pointer, earlier = pointer.operands
        offset = plus(earlier, offset)
    return pointer if offset == ir.ZERO else ir.Op(name, (pointer, offset), pointer.type)


def position(
    builder: Builder, index: ir.Expr, length: ir.Expr, text: str, *shown: ir.Expr
) -> ir.Expr:
    """An index from the front, after a check that it is in bounds."""
    match index, length:
        case ir.Const(at), ir.Const(count) if -count <= at < count:
            return integer(at % count)
    builder.check(test("in_bounds", index, length), IndexError, text, *shown)
    if isinstance(index, ir.Const):
        if not -LONGEST_AXIS <= index.value < LONGEST_AXIS:
            return ir.ZERO  # The check always fails.
        return index if index.value >= 0 else plus(length, index)
    return ir.Op("wrap", (index, length), INT)


def subscript(builder: Builder, view: View, keys: Sequence[Value | Slice]) -> View | Place:
    if len(keys) == 1 and isinstance(keys[0], CompileTimeObject) and isinstance(keys[0].value, str):
        return field(view, keys[0].value)
    if CompileTimeObject(...) in keys or NONE in keys:
        return _with_new_axes(builder, view, list(keys))
    if len(keys) > len(view.shape):
        raise Refusal(
            f"{describe(view)} is given {len(keys)} {'index' if len(keys) == 1 else 'indices'}",
            "Give one index for each axis, or a record the name of a field.",
        )
    offset: ir.Expr = ir.ZERO
    shape, strides, spans = [], [], []
    for axis, key in enumerate(keys):
        length, stride = view.shape[axis], view.strides[axis]
        if isinstance(key, Slice):
            first, count, step = slice_indices(builder, key, length)
            shape.append(count)
            # The stride of one element is never taken, and 0 shows loops that it is broadcast.
            strides.append(ir.ZERO if _takes_one_at_most(key) else times(stride, step))
            spans.append(_span(key, length))
        else:
            if isinstance(key, Number) and ir.scalar_type(key).kind == "b":
                raise Refusal("NumPy takes a bool index as a mask", "Convert it with int().")
            index = builder.share(as_index(builder, key), "index")
            text = f"index {{}} is out of bounds for axis {axis} with size {{}}"
            first = position(builder, index, length, text, index, length)
            spans.append((_from_the_front(index, length),) * 2)
        offset = plus(offset, times(first, stride))
    data = advance(view.data, offset, view.has_byte_strides)
    return _settle(
        replace(
            view,
            data=_marked(builder, view, spans, data),
            shape=(*shape, *view.shape[len(keys) :]),
            strides=(*strides, *view.strides[len(keys) :]),
        )
    )


def _takes_one_at_most(key: Slice) -> bool:
    """As `k : k + 1` does."""
    start = key.start or ir.ZERO
    return key.step is None and key.stop == plus(start, ir.ONE)


def _from_the_front(index: ir.Expr, length: ir.Expr) -> ir.Expr:
    return plus(length, index) if isinstance(index, ir.Const) and index.value < 0 else index


def _span(key: Slice, length: ir.Expr) -> tuple[ir.Expr, ...]:
    """The least and the greatest index that a slice may take, unless one of them is negative."""
    if key.step and not (isinstance(key.step, ir.Const) and key.step.value > 0):
        key = Slice(None, None, None)
    start, stop = (
        _from_the_front(end, length) for end in (key.start or ir.ZERO, key.stop or length)
    )
    return start, minus(stop, ir.ONE)


def _marked(
    builder: Builder, view: View, spans: Sequence[tuple[ir.Expr, ...]], pointer: ir.Expr
) -> ir.Expr:
    """Within a prange, a pointer says which part of its array it leads to."""
    if not builder.is_parallel:
        return pointer
    whole = [(ir.ZERO, minus(length, ir.ONE)) for length in view.shape[len(spans) :]]
    rows = zip(view.shape, with_byte_strides(view).strides, [*spans, *whole], strict=True)
    axes = tuple(Axis(length, stride, *span) for length, stride, span in rows)
    # Of a view of a part, only the first mark's addresses are ever used.
    is_nested = any(getattr(each, "name", "") == "part" for each in ir.parts_of(view.data))
    bounds = extent(view) if builder.has_addresses and not is_nested else (ir.ZERO, ir.ONE)
    return Part(view.data, view.origin, *bounds, axes).mark(pointer)


def address(view: View) -> ir.Expr:
    return ir.Op("address", (view.data,), INT)


def extent(view: View) -> tuple[ir.Expr, ir.Expr]:
    """The address of its first byte, and the one after its last."""
    low = address(view)
    high = plus(low, integer(view.element.size))
    for length, stride in zip(view.shape, with_byte_strides(view).strides, strict=True):
        reach = times(minus(length, ir.ONE), stride)
        if not _is_forward(stride):
            low = plus(low, ir.Op("min", (reach, ir.ZERO), INT))
        high = plus(high, ir.Op("max", (reach, ir.ZERO), INT))
    return low, high


def _is_forward(stride: ir.Expr) -> bool:
    if isinstance(stride, ir.Op):
        return stride.name == "mul" and all(map(_is_forward, stride.operands))
    return (
        stride.value >= 0 if isinstance(stride, ir.Const) else getattr(stride, "is_length", False)
    )


def are_apart(first: View, second: View) -> ir.Expr:
    (low, high), (start, end) = extent(first), extent(second)
    return any_of(test("le", high, start), test("le", end, low))


def _with_new_axes(builder: Builder, view: View, keys: list[Value | Slice]) -> View | Place:
    """For keys among which are `...` or None."""
    whole = Slice(None, None, None)
    if CompileTimeObject(...) in keys:
        at, given = keys.index(CompileTimeObject(...)), len(keys) - 1 - keys.count(NONE)
        keys[at : at + 1] = [whole] * (len(view.shape) - given)
    if CompileTimeObject(...) in keys:
        raise Refusal("an index can have only one ...", "Write a colon for each other axis.")
    for axis, key in enumerate(keys):
        if key == NONE:
            view, keys[axis] = with_axes(view, [axis]), whole
    return subscript(builder, view, keys)


def _settle(view: View) -> View | Place:
    if view.shape or isinstance(view.element, Struct):
        return view
    return Place(view.data, None, view.element, view.writable)


def _margins(key: Slice) -> tuple[int, int] | None:
    """How many elements it leaves out at each end, if those are small constants."""
    start, stop = key.start or ir.ZERO, key.stop or ir.ZERO
    if key.step not in (None, ir.ONE) or key.stop == ir.ZERO:
        return None
    if not isinstance(start, ir.Const) or not isinstance(stop, ir.Const):
        return None
    return (
        (start.value, -stop.value)
        if 0 <= start.value < 2**8 and -(2**8) < stop.value <= 0
        else None
    )


def _shortened(length: ir.Expr, by: int) -> ir.Expr:
    match length:
        case _ if not by:
            return length
        case ir.Const(count):
            return integer(max(count - by, 0))
        case ir.Op("at_least_zero", (ir.Op("sub", (whole, ir.Const(less))),)):
            length, by = whole, by + less
    return ir.Op("at_least_zero", (minus(length, integer(by)),), INT)


def slice_indices(
    builder: Builder, key: Slice, length: ir.Expr
) -> tuple[ir.Expr, ir.Expr, ir.Expr]:
    """The first index, the count and the step."""
    if key == (None, None, None):
        return ir.ZERO, length, ir.ONE
    if margins := _margins(key):
        # Written out, so that a[2:] and a[:-2] are seen to have one length.
        first, last_ones = margins
        return integer(first), _shortened(length, first + last_ones), ir.ONE
    step = builder.share(key.step or ir.ONE, "step")
    builder.check(nonzero(step), ValueError, "slice step cannot be zero")
    is_forward, last = test("gt", step, ir.ZERO), minus(length, ir.ONE)
    ends = []
    for given, forward, backward in (key.start, ir.ZERO, last), (key.stop, length, integer(-1)):
        end = select(is_forward, forward, backward)
        ends.append(ir.Op("slice_end", (given, length, step), INT) if given else end)
    start = builder.share(ends[0], "start")
    count = ir.Var("count", INT, is_length=True)
    builder.emit(ir.Assign(count, ir.Op("range_length", (start, ends[1], step), INT)))
    # An empty slice must not point outside, and a huge step must not overflow a stride.
    if not (isinstance(step, ir.Const) and abs(step.value) < 2**8):
        step = select(test("gt", count, ir.ONE), step, ir.ONE)
    return select(test("gt", count, ir.ZERO), start, ir.ZERO), count, step


def field(view: View, name: str) -> View | Place:
    fields = view.element.fields if isinstance(view.element, Struct) else ()
    found = next((each for each in fields if each.name == name), None)
    if found is None:
        names = ", ".join(each.name for each in fields)
        raise Refusal(
            f"{describe(view)} has no field {name!r}",
            f"Its fields are {names}." if names else "Index it with integers.",
        )
    if isinstance(found.element, Scalar) and not found.shape and not view.shape:
        return Place(view.data, name, found.element, view.writable)
    whole, pointer = with_byte_strides(view), ir.pointer_type(view.data)
    aligned = pointer.aligned and isinstance(view.element, Struct) and view.element.is_aligned
    data = ir.Op("cast", (view.data,), ir.Pointer(found.element, aligned, pointer.space))
    inner = [integer(length) for length in found.shape]
    strides = [times(stride, integer(found.element.size)) for stride in dense_strides(inner)]
    return replace(
        whole,
        data=advance(data, integer(found.offset), in_bytes=True),
        shape=(*view.shape, *inner),
        strides=(*whole.strides, *strides),
    )


def row(view: View, index: ir.Expr) -> Value:
    """`view[index]`, for an index that is known to be in bounds."""
    return read(_settle(view_of_row(view, index)))


def view_of_row(view: View, index: ir.Expr) -> View:
    data = advance(view.data, times(index, view.strides[0]), view.has_byte_strides)
    return replace(view, data=data, shape=view.shape[1:], strides=view.strides[1:])


def read(target: Value | Place) -> Value:
    if not isinstance(target, Place):
        return target
    assert not isinstance(target.list_kind, Array)
    return cast(ir.Load(*target[:3]), target.list_kind or target.type)


def write(builder: Builder, target: View | Place, value: Value) -> None:
    if isinstance(target, View):
        raise Refusal(
            f"this assigns to the whole of {describe(target)}",
            "Assign each element in a loop, or each field by its name.",
        )
    builder.check(target.writable, ValueError, "assignment destination is read-only")
    stored = as_stored(builder, value, target.type)
    builder.emit(ir.Store(target.pointer, target.member, stored))


def as_stored(builder: Builder, value: Value, kind: Scalar) -> ir.Expr:
    def stored(each: ir.Expr) -> ir.Expr:
        # NumPy checks its own scalars against signed types only.
        wraps = kind.kind == "u" and not ir.scalar_type(each).python
        return cast(each, kind) if wraps else convert(builder, each, kind)

    return unmixed(builder, value, kind, stored)


def is_small_enough(lengths: Sequence[ir.Expr], size: int) -> ir.Expr:
    """Worked out in floats, which cannot overflow."""
    known = math.prod(max(each.value, 1) for each in lengths if isinstance(each, ir.Const))
    bulk: ir.Expr = ir.Const(float(min(size * known, 2**64)), FLOAT)
    for length in (each for each in lengths if not isinstance(each, ir.Const)):
        bulk = ir.Op("mul", (bulk, cast(ir.Op("max", (length, ir.ONE), INT), FLOAT)), FLOAT)
    return test("le", bulk, ir.Const(float(LONGEST_AXIS), FLOAT))


def allocate(
    builder: Builder, shape: Sequence[ir.Expr], element: Element, order: str, zeroed: bool
) -> View:
    lengths = [n if is_stable(n) else builder.share(n, "length") for n in shape]
    is_sound = all_of(
        *(
            test("ge", length, ir.ZERO)
            for length in lengths
            if not getattr(length, "is_length", False)
        )
    )
    builder.check(is_sound, ValueError, "negative dimensions are not allowed")
    too_big = "cannot allocate memory for an array"
    builder.check(is_small_enough(lengths, element.size), MemoryError, too_big)
    lengths = [builder.as_length(length) for length in lengths]
    data, owner = ir.Var("fresh", ir.Pointer(element)), ir.Var("fresh_owner", ir.Owner())
    builder.emit(ir.Allocate(data, owner, times(*lengths), zeroed))
    builder.check(test("is_held", owner), MemoryError, too_big)
    strides = dense_strides(lengths, order)
    return View(data, tuple(lengths), strides, False, ir.TRUE, NO_ORIGIN, owner)


def fill(builder: Builder, fresh: View, value: Value) -> None:
    index = ir.Var("k", INT)
    flat = replace(fresh, shape=(), strides=(), data=advance(fresh.data, index, in_bytes=False))
    value = builder.snapshot(value)
    with builder.into([]) as body:
        write(builder, _settle(flat), value)
    builder.emit(ir.For(index, ir.ZERO, times(*fresh.shape), 1, body, ir.Label()))

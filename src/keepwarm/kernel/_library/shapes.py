"""Views of an array in another shape or order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arrays, flat, lists, mixed, operands, reshaping, sweeps
from keepwarm.kernel._front.conversions import as_index, cast
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.reshaping import shape_of
from keepwarm.kernel._front.values import (
    NONE,
    CompileTimeObject,
    Group,
    Iteration,
    Number,
    UnionNumber,
    Value,
    View,
)
from keepwarm.kernel._library.intrinsics import axes_of, one_axis, rank_of, refuse
from keepwarm.kernel._logic import all_of, any_of, integer, load, minus, plus, test, times
from keepwarm.kernel._registry import Topic
from keepwarm.kernel._types import INT, PYTHON_SCALARS

SHAPES = Topic("Shapes and views")
_C = CompileTimeObject("C")


def _permuted(view: View, axes: Sequence[int]) -> View:
    shape, strides = (tuple(each[k] for k in axes) for each in (view.shape, view.strides))
    return replace(view, shape=shape, strides=strides)


@SHAPES.primitive(np.shape, is_lazy=True)
def _shape(frame: Frame, a: Value) -> Value:
    return Group(() if isinstance(a, Number | UnionNumber) else operands.as_array(frame, a).shape)


@SHAPES.primitive(np.ndim, is_lazy=True)
def _ndim(frame: Frame, a: Value) -> Value:
    return integer(rank_of(a))


@SHAPES.primitive(np.size, is_lazy=True)
def _size(frame: Frame, a: Value, axis: Value = NONE) -> Value:
    shape = operands.as_array(frame, a).shape
    return times(*(shape[k] for k in axes_of(frame, axis, len(shape))))


@SHAPES.primitive(np.ndarray.item)
def _item(frame: Frame, a: Value, /) -> Value:
    if isinstance(a, View):
        text = "can only convert an array of size 1 to a Python scalar"
        frame.builder.check(test("eq", times(*a.shape), ir.ONE), ValueError, text)
    value = load(a.data) if isinstance(a, View) else mixed.as_element(a)
    kind = PYTHON_SCALARS[type(ir.scalar_type(value).dtype.type(0).item())]
    return as_index(frame.builder, value) if kind == INT else cast(value, kind)


@SHAPES.primitive(np.ndarray.tolist)
def _tolist(frame: Frame, a: Value, /) -> Value:
    if not isinstance(a, View) or not a.shape:
        return _item(frame, a)
    if len(a.shape) > 1:
        raise Refusal("tolist takes a vector in a kernel", "Return the array.")
    return lists.gathered(frame, a.shape[0], lambda k: _item(frame, arrays.row(a, k)))


@SHAPES.primitive(np.ndindex)
def _ndindex(frame: Frame, *shape: Value) -> Value:
    builder, given = frame.builder, shape[0] if len(shape) == 1 else Group(shape)
    lengths = [builder.variable(each, "length") for each in shape_of(frame, given)]
    is_sound = all_of(*(test("ge", each, ir.ZERO) for each in lengths))
    builder.check(is_sound, ValueError, "negative dimensions are not allowed")
    builder.check(arrays.is_small_enough(lengths, 1), ValueError, "iterator is too large")
    return flat.indices(builder, lengths)


@SHAPES.primitive(np.ndenumerate)
def _ndenumerate(frame: Frame, arr: Value) -> Value:
    view = frame.builder.snapshot(operands.as_view(frame, arr), "items")
    assert isinstance(view, View)
    both = flat.indices(frame.builder, view.shape), flat.elements(frame.builder, view)
    return Iteration(both[0].length, lambda k: Group(tuple(each.item(k) for each in both)))


@SHAPES.primitive(np.lib.stride_tricks.sliding_window_view)
def _sliding_window_view(frame: Frame, x: Value, window_shape: Value, axis: Value = NONE) -> Value:
    builder, view = frame.builder, operands.as_view(frame, x)
    widths, axes = shape_of(frame, window_shape), axes_of(frame, axis, len(view.shape))
    if len(widths) != len(axes):
        raise Refusal("the window needs one length for each axis", "Name its axes with axis=.")
    shape, strides = list(view.shape), list(view.strides)
    for k, width in zip(axes, map(builder.share, widths), strict=True):
        fits = all_of(test("ge", width, ir.ZERO), test("le", width, shape[k]))
        builder.check(fits, ValueError, "a window of {} does not fit in {}", width, shape[k])
        shape[k] = builder.as_length(plus(minus(shape[k], width), ir.ONE))
        shape.append(builder.as_length(width))
        strides.append(strides[k])
    return replace(view, shape=tuple(shape), strides=tuple(strides), writable=ir.FALSE)


@SHAPES.written(np.rot90)
def _rot90(m: Any, k: Any = 1) -> Any:
    x = np.asarray(m)
    if k % 2:
        return np.swapaxes(np.flip(x, 1) if k % 4 == 1 else np.flip(x, 0), 0, 1)
    return np.flip(x, (0, 1)) if k % 4 else x


@SHAPES.primitive(np.transpose)
def _transpose(frame: Frame, a: Value, axes: Value = NONE) -> Value:
    view = operands.as_view(frame, a)
    order = axes_of(frame, axes, len(view.shape))
    if len(order) != len(view.shape):
        raise Refusal("the axes do not match the array", "Name each of its axes once.")
    return _permuted(view, order[::-1] if axes == NONE else order)


@SHAPES.primitive(np.ndarray.transpose)
def _transposed(frame: Frame, a: Value, /, *axes: Value) -> Value:
    return _transpose(frame, a, Group(axes) if len(axes) > 1 else (*axes, NONE)[0])


@SHAPES.primitive(np.swapaxes)
def _swapaxes(frame: Frame, a: Value, axis1: Value, axis2: Value) -> Value:
    view = operands.as_view(frame, a)
    order = list(range(len(view.shape)))
    first, second = (one_axis(frame, each, len(order)) for each in (axis1, axis2))
    order[first], order[second] = second, first
    return _permuted(view, order)


@SHAPES.primitive(np.moveaxis)
def _moveaxis(frame: Frame, a: Value, source: Value, destination: Value) -> Value:
    view = operands.as_view(frame, a)
    sources, goals = (axes_of(frame, each, len(view.shape)) for each in (source, destination))
    if len(sources) != len(goals):
        raise Refusal("the source and the destination differ in length", "Give each axis a place.")
    moved, others = (
        dict(zip(goals, sources, strict=True)),
        (k for k in range(len(view.shape)) if k not in sources),
    )
    return _permuted(
        view, [moved[k] if k in moved else next(others) for k in range(len(view.shape))]
    )


@SHAPES.primitive(np.flip)
def _flip(frame: Frame, m: Value, axis: Value = NONE) -> Value:
    view = operands.as_view(frame, m)
    axes = axes_of(frame, axis, len(view.shape))
    keys = [
        arrays.Slice(None, None, integer(-1) if k in axes else None) for k in range(len(view.shape))
    ]
    return arrays.read(arrays.subscript(frame.builder, view, keys))


@SHAPES.written(np.flipud)
def _flipud(m: Any) -> Any:
    return np.flip(m, 0)


@SHAPES.written(np.fliplr)
def _fliplr(m: Any) -> Any:
    return np.flip(m, 1)


@SHAPES.primitive(np.reshape)
def _reshape(frame: Frame, a: Value, /, shape: Value, order: Value = _C) -> Value:
    view, lengths = operands.as_view(frame, a), shape_of(frame, shape)
    if order == CompileTimeObject("F"):
        return arrays.transposed(reshaping.reshape(frame, arrays.transposed(view), lengths[::-1]))
    if order != _C:
        raise Refusal("the order must be 'C' or 'F'", "Leave it out.")
    return reshaping.reshape(frame, view, lengths)


@SHAPES.primitive(np.ndarray.reshape)
def _reshaped(frame: Frame, a: Value, first: Value, /, *rest: Value, order: Value = _C) -> Value:
    return _reshape(frame, a, Group((first, *rest)) if rest else first, order)


@SHAPES.primitive(np.ascontiguousarray)
def _ascontiguousarray(frame: Frame, a: Value, dtype: Value = NONE) -> Value:
    view = operands.as_view(frame, frame.apply(np.asarray, a, dtype))
    return reshaping.contiguous(
        frame, view if view.shape else reshaping.reshape(frame, view, [ir.ONE])
    )


@SHAPES.written(np.asfortranarray)
def _asfortranarray(a: Any, dtype: Any = None) -> Any:
    return np.ascontiguousarray(np.transpose(a), dtype).T


@SHAPES.primitive(np.ravel)
def _ravel(frame: Frame, a: Value, order: Value = _C) -> Value:
    if order not in (_C, CompileTimeObject("F")):
        raise Refusal("the order must be 'C' or 'F'", "Leave it out.")
    view = operands.as_view(frame, a)
    view = reshaping.contiguous(frame, view if order == _C else arrays.transposed(view))
    size = frame.builder.as_length(times(*view.shape))
    unit = integer(view.element.size) if view.has_byte_strides else ir.ONE
    return replace(view, shape=(size,), strides=(unit,))


@SHAPES.written(np.ndarray.flatten)
def _flatten(a: Any, /, order: Any = "C") -> Any:
    return np.ravel(np.array(a, order=order), order)


@SHAPES.primitive(np.expand_dims)
def _expand_dims(frame: Frame, a: Value, axis: Value) -> Value:
    view = operands.as_view(frame, a)
    rank = len(view.shape) + (len(axis.members) if isinstance(axis, Group) else 1)
    return arrays.with_axes(view, axes_of(frame, axis, rank))


@SHAPES.primitive(np.squeeze)
def _squeeze(frame: Frame, a: Value, axis: Value = NONE) -> Value:
    view = operands.as_view(frame, a)
    axes = axes_of(frame, axis, len(view.shape))
    if axis == NONE:
        axes = [k for k in axes if view.shape[k] == ir.ONE]
        if not axes:
            raise Refusal("the rank of this result depends on the lengths", "Give squeeze an axis.")
        others = (test("ne", n, ir.ONE) for k, n in enumerate(view.shape) if k not in axes)
        text = (
            "a kernel's squeeze takes out only axes that always have a length of 1: give it an axis"
        )
        frame.builder.check(all_of(*others), ValueError, text)
    text = "cannot select an axis to squeeze out which has size not equal to one"
    frame.builder.check(
        all_of(*(test("eq", view.shape[k], ir.ONE) for k in axes)), ValueError, text
    )
    return _permuted(view, [k for k in range(len(view.shape)) if k not in axes])


@SHAPES.written(np.atleast_1d)
def _atleast_1d(a: Any, /) -> Any:
    return np.asarray(a) if np.ndim(a) else np.asarray(a)[None]


@SHAPES.written(np.atleast_2d)
def _atleast_2d(a: Any, /) -> Any:
    return np.asarray(a) if np.ndim(a) > 1 else np.atleast_1d(a)[None]


@SHAPES.primitive(np.broadcast_to)
def _broadcast_to(frame: Frame, array: Value, shape: Value) -> Value:
    builder, view = frame.builder, operands.as_view(frame, array)
    lengths = [builder.share(each) for each in shape_of(frame, shape)]
    pairs = zip(view.shape[::-1], lengths[::-1], strict=False)
    fits = all_of(
        ir.TRUE if len(lengths) >= len(view.shape) else ir.FALSE,
        *(test("ge", each, ir.ZERO) for each in lengths),
        *(any_of(test("eq", own, ir.ONE), test("eq", own, wanted)) for own, wanted in pairs),
        arrays.is_small_enough(lengths, 1),
    )
    builder.check(fits, ValueError, "the array cannot be broadcast to this shape")
    wide = sweeps.stretched(builder, view, tuple(map(builder.as_length, lengths)))
    return replace(wide, writable=ir.FALSE)


@SHAPES.primitive(np.diagonal)
def _diagonal(
    frame: Frame, a: Value, offset: Value = ir.ZERO, axis1: Value = ir.ZERO, axis2: Value = ir.ONE
) -> Value:
    builder = frame.builder
    view = _moveaxis(frame, a, Group((axis1, axis2)), Group((integer(-2), integer(-1))))
    assert isinstance(view, View)
    (*batch, rows, columns), (*paces, down, across) = view.shape, view.strides
    shift = builder.share(as_index(builder, offset, "an offset"))
    shift = (
        shift
        if shift == ir.ZERO
        else ir.Op("max", (ir.Op("min", (shift, columns), INT), minus(ir.ZERO, rows)), INT)
    )
    left, top = (
        ir.ZERO
        if each == ir.ZERO
        else builder.variable(ir.Op("max", (each, ir.ZERO), INT), "skipped")
        for each in (shift, minus(ir.ZERO, shift))
    )
    length = builder.as_length(ir.Op("min", (minus(rows, top), minus(columns, left)), INT))
    data = arrays.advance(
        view.data, plus(times(top, down), times(left, across)), view.has_byte_strides
    )
    return replace(
        view,
        data=data,
        shape=(*batch, length),
        strides=(*paces, plus(down, across)),
        writable=ir.FALSE,
    )


@SHAPES.written(np.fill_diagonal, changes_first=True)
def _fill_diagonal(a: Any, val: Any) -> Any:
    if a.ndim != 2 or np.ndim(val):
        refuse("fill_diagonal takes a matrix and a number")
    for k in range(min(a.shape)):
        a[k, k] = val

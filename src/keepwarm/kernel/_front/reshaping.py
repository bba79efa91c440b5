"""An array in another shape: a view wherever NumPy's is one, and otherwise a copy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._front import arrays, mixed, sweeps
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.conversions import as_index
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.values import (
    Group,
    Value,
    View,
)
from keepwarm.kernel._logic import all_of, any_of, integer, negation, select, test, times
from keepwarm.kernel._types import INT


def _dense(view: View, shape: Sequence[ir.Expr]) -> View:
    """For a view that is contiguous."""
    unit = integer(view.element.size) if view.has_byte_strides else ir.ONE
    strides = tuple(times(each, unit) for each in arrays.dense_strides(shape))
    return replace(view, shape=tuple(shape), strides=strides)


def _is_contiguous(view: View) -> ir.Expr:
    axes = zip(view.shape, view.strides, _dense(view, view.shape).strides, strict=True)
    return all_of(*(any_of(test("le", n, ir.ONE), test("eq", a, b)) for n, a, b in axes if a != b))


def or_a_copy(frame: Frame, is_fit: ir.Expr, view: View, original: View) -> View:
    """`view` if it is fit, and else a copy of `original`, in C order and in the view's shape."""
    if is_fit == ir.TRUE:
        return view
    with frame.builder.into([]) as copying:
        copy = sweeps.in_new_memory(frame.builder, sweeps.deferred(frame, original), "C")
    arms = [mixed.Arm(is_fit, [], view), mixed.Arm(ir.TRUE, copying, _dense(copy, view.shape))]
    result = mixed.merged(frame.builder, arms, promotes=False)
    assert isinstance(result, View)
    return result


def contiguous(frame: Frame, view: View) -> View:
    return or_a_copy(frame, _is_contiguous(view), _dense(view, view.shape), view)


def reshape(frame: Frame, view: View, lengths: Sequence[ir.Expr], in_place: bool = False) -> View:
    shape = _completed(frame.builder, times(*view.shape), lengths)
    if _is_contiguous(view) == ir.TRUE:
        return _dense(view, shape)
    is_possible, strides = _strides_for(frame.builder, view, shape)
    reshaped = replace(view, shape=shape, strides=strides)
    if in_place:
        frame.builder.check(
            is_possible, AttributeError, "Incompatible shape for in-place modification"
        )
        return reshaped
    return or_a_copy(frame, is_possible, reshaped, view)


def _completed(builder: Builder, size: ir.Expr, given: Sequence[ir.Expr]) -> tuple[ir.Expr, ...]:
    """The lengths, with the one that is negative worked out."""
    lengths = [builder.share(each, "length") for each in given]
    is_open = [
        ir.FALSE if getattr(n, "is_length", False) else test("lt", n, ir.ZERO) for n in lengths
    ]
    twice = (all_of(a, b) for k, a in enumerate(is_open) for b in is_open[:k])
    builder.check(negation(any_of(*twice)), ValueError, "can only specify one unknown dimension")
    text = "cannot reshape array of size {} into this shape"
    builder.check(arrays.is_small_enough(lengths, 1), ValueError, text, size)
    known = builder.share(
        times(*(select(o, ir.ONE, n) for o, n in zip(is_open, lengths, strict=True)))
    )
    rest = ir.Op("floordiv", (size, known), INT) if known != ir.ONE else size
    shape = [
        builder.share(select(o, rest, n), "length") for o, n in zip(is_open, lengths, strict=True)
    ]
    is_decided = any_of(negation(any_of(*is_open)), test("gt", known, ir.ZERO))
    is_whole = ir.TRUE if times(*shape) == size else test("eq", times(*shape), size)
    builder.check(all_of(is_decided, is_whole), ValueError, text, size)
    return tuple(map(builder.as_length, shape))


def _strides_for(
    builder: Builder, view: View, shape: Sequence[ir.Expr]
) -> tuple[ir.Expr, tuple[ir.Expr, ...]]:
    """Whether the view can take the shape as it lies, and its strides if so.

    From the last axis back, the old axes fall into runs that are evenly spaced in memory. Each run
    must start where a new axis does, and the new axes within it take their strides from it.
    """
    blocks = [builder.share(each, "block") for each in arrays.dense_strides(shape)]
    strides: list[ir.Expr] = list(_dense(view, shape).strides)
    is_possible: ir.Expr = ir.TRUE
    expected: ir.Expr = ir.ZERO
    for length, stride, block in reversed(
        list(zip(view.shape, view.strides, arrays.dense_strides(view.shape), strict=True))
    ):
        is_first, is_long = test("eq", block, ir.ONE), test("gt", length, ir.ONE)
        starts_run = builder.variable(
            all_of(is_long, any_of(is_first, test("ne", stride, expected))), "starts_run"
        )
        is_aligned = any_of(*(test("eq", block, each) for each in blocks))
        is_possible = builder.variable(
            all_of(is_possible, any_of(negation(starts_run), is_aligned)), "is_view"
        )
        for position, each in enumerate(blocks):
            within = times(stride, ir.Op("floordiv", (each, block), INT))
            is_here = all_of(starts_run, test("ge", each, block))
            strides[position] = builder.variable(
                select(is_here, within, strides[position]), "stride"
            )
        expected = builder.variable(select(is_long, times(stride, length), expected), "expected")
    return any_of(is_possible, test("eq", times(*shape), ir.ZERO)), tuple(strides)


def shape_of(frame: Frame, shape: Value) -> list[ir.Expr]:
    lengths = shape.members if isinstance(shape, Group) else (shape,)
    return [frame.settled(as_index(frame.builder, length, "a length")) for length in lengths]

"""`a.flat`: the elements of an array in C order, whatever its strides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._front import arrays
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.conversions import as_index
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.operands import computed
from keepwarm.kernel._front.values import Group, Iteration, Number, UnionNumber, Value, View
from keepwarm.kernel._logic import plus, times
from keepwarm.kernel._types import INT


def _along(index: ir.Expr, length: ir.Expr, block: ir.Expr) -> ir.Expr:
    return ir.Op("mod", (ir.Op("floordiv", (index, block), INT), length), INT)


def _at(view: View, index: ir.Expr) -> View:
    """The element, as an array with no axes."""
    blocks, offset = arrays.dense_strides(view.shape), index
    if view.has_byte_strides or view.strides != blocks:
        offset = ir.ZERO
        for length, stride, block in zip(view.shape, view.strides, blocks, strict=True):
            offset = plus(offset, times(_along(index, length, block), stride))
    data = arrays.advance(view.data, offset, view.has_byte_strides)
    return replace(view, data=data, shape=(), strides=())


def elements(builder: Builder, array: View) -> Iteration:
    view = builder.snapshot(array, "items")
    assert isinstance(view, View)
    return Iteration(
        times(*view.shape),
        lambda index: arrays.read(arrays.subscript(builder, _at(view, index), [])),
    )


def indices(builder: Builder, shape: Sequence[ir.Expr]) -> Iteration:
    """The tuples that lead to the elements."""
    axes = list(zip(shape, arrays.dense_strides(shape), strict=True))
    return Iteration(
        times(*shape),
        lambda index: Group(tuple(builder.variable(_along(index, *axis)) for axis in axes)),
    )


def subscript(
    frame: Frame, view: View, key: Value | arrays.Slice
) -> View | arrays.Place | arrays.Selection:
    builder, size = frame.builder, times(*view.shape)
    if isinstance(key, Number | UnionNumber):
        index = builder.share(as_index(builder, key), "index")
        if not view.has_byte_strides and view.strides == arrays.dense_strides(view.shape):
            line = replace(view, shape=(size,), strides=(ir.ONE,))
            return arrays.subscript(builder, line, [index])
        text = "index {} is out of bounds for size {}"
        place = builder.share(arrays.position(builder, index, size, text, index, size), "index")
        return arrays.subscript(builder, _at(view, place), [])
    if isinstance(key, arrays.Slice):
        first, count, step = arrays.slice_indices(builder, key, size)
        steps = frame.combine("mul", frame.apply(np.arange, count), step)
        key = frame.combine("add", steps, first)
    keys = frame.apply(np.flatiter, Group(view.shape), computed(builder, key))
    assert isinstance(keys, Group)
    return arrays.Selection(view, list(keys.members))

"""Shapes and orders of axes, as NumPy would have them, for arrays on the host or on a device."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided

Axes = tuple[int, ...]
_NOTHING = np.empty(1, np.uint8)


class Layout(NamedTuple):
    shape: Axes
    order: Axes
    """The axes, from the one whose elements lie farthest apart."""

    def strides(self, itemsize: int) -> Axes:
        strides = [0] * len(self.shape)
        for axis in reversed(self.order):
            strides[axis], itemsize = itemsize, itemsize * max(self.shape[axis], 1)
        return tuple(strides)

    def maker(self, dtype: np.dtype[Any]) -> Callable[[], np.ndarray[Any, Any]]:
        """Of empty arrays."""
        if self.order == tuple(range(len(self.shape))) or 0 in self.shape:
            return functools.partial(np.empty, self.shape, dtype)
        strides = self.strides(dtype.itemsize)
        return lambda: np.ndarray(self.shape, dtype, strides=strides)


def layout_of(arrays: Sequence[Any]) -> Layout:
    """That of the result of a ufunc. Raises NumPy's error if the shapes do not broadcast."""
    shape = arrays[0].shape if arrays else ()
    if all(each.shape == shape and each.flags.c_contiguous for each in arrays):
        return Layout(shape, tuple(range(len(shape))))
    # The iterator is asked about arrays of the same form, and never reads them.
    ghosts: list[Any] = [
        each if isinstance(each, np.ndarray) else as_strided(_NOTHING, each.shape, each.strides)
        for each in arrays
    ]
    np.nditer(ghosts, ["zerosize_ok"])  # For its error.
    axes = itertools.zip_longest(*(each.shape[::-1] for each in ghosts), fillvalue=1)
    shape = tuple(min(lengths) and max(lengths) for lengths in axes)[::-1]
    corners: Any = [each[(*[slice(2)] * each.ndim, ...)] for each in ghosts]
    types: Any = [None] * len(corners) + [np.uint8]
    strides = np.nditer([*corners, None], ["zerosize_ok"], op_dtypes=types).operands[-1].strides
    return Layout(shape, tuple(sorted(range(len(shape)), key=lambda axis: -strides[axis])))


def check_shape(output: Axes, shape: Axes) -> None:
    if output != shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {output} "
            f"doesn't match the broadcast shape {shape}"
        )


class Folding(NamedTuple):
    """In `order`, the elements form a C array of the shape `lengths`, to be reduced on axis 1."""

    order: Axes
    lengths: tuple[int, int, int]
    result: Layout


def folding_of(layout: Layout, axis: Any, keepdims: bool) -> Folding:
    shape, order = layout
    is_all = axis is None or (not shape and axis in (0, -1))
    reduced = order if is_all else normalize_axis_tuple(axis, len(shape))
    kept = [each for each in order if each not in reduced]
    last = max((order.index(each) for each in reduced if shape[each] != 1), default=-1)
    outer = [each for each in kept if order.index(each) < last]
    groups = outer, [each for each in order if each in reduced], kept[len(outer) :]
    first, rows, width = (math.prod(shape[each] for each in group) for group in groups)
    if keepdims:
        result = Layout(tuple(1 if k in reduced else n for k, n in enumerate(shape)), order)
    else:
        left = sorted(kept)
        result = Layout(tuple(shape[each] for each in left), tuple(map(left.index, kept)))
    return Folding(tuple(each for group in groups for each in group), (first, rows, width), result)

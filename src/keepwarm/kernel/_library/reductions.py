"""Reductions, over all of an array or over some of its axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._front import arrays, elementwise, folds, operands
from keepwarm.kernel._front.conversions import cast, named_type
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.values import NONE, DynamicList, Fold, FusedArray, Group, Value
from keepwarm.kernel._library.intrinsics import axes_of, axis_of, constant_int
from keepwarm.kernel._registry import Topic
from keepwarm.kernel._types import scalar_of

REDUCTIONS = Topic("Reductions")

_BLOCK = 2048
_COUNTS_IN_INTS = not hasattr(np.count_nonzero(()), "dtype")  # Older releases of NumPy do.


def _reduction(name: str) -> Callable[..., Value]:
    def plain(frame: Frame, a: Value, axis: Value = NONE, *, keepdims: Value = ir.FALSE) -> Value:
        return typed(frame, a, axis, keepdims=keepdims)

    def typed(
        frame: Frame,
        a: Value,
        axis: Value = NONE,
        dtype: Value = NONE,
        *,
        keepdims: Value = ir.FALSE,
    ) -> Value:
        elementwise.element_of(a)
        array = operands.as_array(frame, a) if isinstance(a, Group | DynamicList) else a
        kind = None if dtype == NONE else scalar_of(named_type(dtype).dtype)
        terms, result = folds.terms_of(frame, name, array, kind)
        if isinstance(terms, FusedArray) and frame.unit.is_fused:
            return FusedArray(terms.element, terms.arrays, Fold(name, result, axis, keepdims))
        if isinstance(terms, FusedArray):
            axes_of(frame, axis, 0)
            return cast(terms.element, result)
        axes = axes_of(frame, axis, len(terms.shape))
        keeps_axes = constant_int(frame, keepdims, "keepdims")
        total = folds.reduce(frame.builder, name, terms, axes, result)
        return arrays.with_axes(operands.as_view(frame, total), axes) if keeps_axes else total

    return typed if name in ("sum", "prod", "mean") else plain


for _name in "sum", "prod", "mean", "min", "max", "any", "all", "amin", "amax":
    _handler = _reduction(_name[1:] if _name in ("amin", "amax") else _name)
    REDUCTIONS.enter(getattr(np, _name), handler=_handler, is_lazy=True, is_fusable=True)


@REDUCTIONS.primitive(np.count_nonzero, is_lazy=True, is_fusable=True)
def _count_nonzero(
    frame: Frame, a: Value, axis: Value = NONE, *, keepdims: Value = ir.FALSE
) -> Value:
    is_set = frame.apply(np.not_equal, a, ir.ZERO)
    count = frame.apply(np.sum, is_set, axis, keepdims=keepdims)
    is_int = _COUNTS_IN_INTS and axis == NONE and keepdims == ir.FALSE
    return frame.apply(int, count) if is_int and not frame.unit.is_fused else count


@REDUCTIONS.written(np.ptp)
def _ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@REDUCTIONS.written(np.var)
def _var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    x = np.asarray(a)
    mean = np.mean(x, axis, keepdims=True)
    freedom = float(max(x.size // max(mean.size, 1) - ddof, 0))
    if x.dtype.kind == "c":
        return np.sum(((x - mean) * np.conj(x - mean)).real, axis, keepdims=keepdims) / freedom
    return np.sum(np.square(x - mean), axis, keepdims=keepdims) / freedom


@REDUCTIONS.written(np.std)
def _std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


def _around(a: Any, axis: Any) -> Any:
    """The array with three axes: all before this one, this one, and all after it."""
    return a.reshape(math.prod(a.shape[:axis]), a.shape[axis], math.prod(a.shape[axis + 1 :]))


def _first_best(is_as_good: Any, x: Any) -> Any:
    """The place in a vector of its first NaN, or else of its first best element."""
    best, at = x[0], 0
    for k in range(len(x)):
        if not is_as_good(best, x[k]):
            if best != best:
                break
            best, at = x[k], k
    return np.intp(at)


def _first_best_of_many(is_as_good: Any, x: Any) -> Any:
    """Vector code finds the block that holds it, and only that block is searched."""
    extreme = np.min if is_as_good is np.less_equal else np.max
    best, start = x[0], 0
    for first in range(0, len(x) if len(x) > _BLOCK else 0, _BLOCK):
        found = extreme(x[first : first + _BLOCK])
        if best == best and not is_as_good(best, found):
            best, start = found, first
    return _first_best(is_as_good, x[start : start + _BLOCK]) + start


def _place_of(is_as_good: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    x = np.asarray(a)
    if axis is None:
        if not x.size:
            raise ValueError("attempt to get argmin or argmax of an empty sequence")
        at = _first_best_of_many(is_as_good, x.reshape(-1))
        return np.full((1,) * x.ndim, at) if keepdims else at
    along = axis_of(axis, x.ndim)
    if x.ndim == 1:
        return _place_of(is_as_good, x, None, keepdims)
    if not x.shape[along]:
        raise ValueError("attempt to get argmin or argmax of an empty sequence")
    rows = _around(x, along)
    places = np.empty((rows.shape[0], rows.shape[2]), np.intp)
    for i in range(rows.shape[0]):
        for j in range(rows.shape[2]):
            places[i, j] = _first_best(is_as_good, rows[i, :, j])
    return places.reshape(x.shape[:along] + (1,) * keepdims + x.shape[along + 1 :])


@REDUCTIONS.written(np.argmin)
def _argmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _place_of(np.less_equal, a, axis, keepdims)


@REDUCTIONS.written(np.argmax)
def _argmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _place_of(np.greater_equal, a, axis, keepdims)


def _running(combine: Any, a: Any, axis: Any, dtype: Any) -> Any:
    x = np.reshape(a, -1) if axis is None else np.asarray(a)
    along = 0 if axis is None else axis_of(axis, x.ndim)
    result = np.empty(x.shape, np.sum(x.dtype.type(0), None, dtype).dtype)
    given, totals = _around(x, along), _around(result, along)
    kind = result.dtype.type
    for i in range(len(given) if x.size else 0):
        if along == x.ndim - 1:
            totals[i, 0, 0] = total = kind(given[i, 0, 0])
            for k in range(1, given.shape[1]):
                totals[i, k, 0] = total = combine(total, kind(given[i, k, 0]))
        else:
            totals[i, 0] = given[i, 0]
            for k in range(1, given.shape[1]):
                for j in range(given.shape[2]):
                    totals[i, k, j] = combine(totals[i, k - 1, j], kind(given[i, k, j]))
    return result


@REDUCTIONS.written(np.cumsum)
def _cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _running(np.add, a, axis, dtype)


@REDUCTIONS.written(np.cumprod)
def _cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _running(np.multiply, a, axis, dtype)


@REDUCTIONS.written(np.trace)
def _trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1)


@REDUCTIONS.written(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


@REDUCTIONS.written(np.array_equal)
def _array_equal(a1: Any, a2: Any) -> Any:
    return np.shape(a1) == np.shape(a2) and bool(np.all(np.equal(a1, a2)))

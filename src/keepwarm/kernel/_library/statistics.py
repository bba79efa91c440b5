"""Differences, counts in bins, and searches."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from keepwarm.kernel._library.intrinsics import by_numpy, refuse
from keepwarm.kernel._registry import Topic

STATISTICS = Topic("Statistics")

_LONGEST_INSERTION = 48  # A longer vector is worth the way through Python to NumPy's sort.


@STATISTICS.written(np.diff)
def _diff(a: Any, *, axis: Any = -1) -> Any:
    x = np.swapaxes(a, 0, axis)
    later, earlier = np.swapaxes(x[1:], 0, axis), np.swapaxes(x[:-1], 0, axis)
    return later != earlier if x.dtype.kind == "b" else later - earlier


@STATISTICS.written(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    keys = np.asarray(x)
    if keys.ndim != 1 or np.result_type(keys, np.intp) != np.intp:
        refuse("bincount takes a vector of integers")
    low, high = 0, -1
    for key in keys:
        low, high = min(low, int(key)), max(high, int(key))
    if low < 0 or minlength < 0:
        raise ValueError("bincount takes no negative element or length")
    counts = np.zeros(max(high + 1, int(minlength)), np.intp if weights is None else np.float64)
    if weights is not None and len(weights) != len(keys):
        raise ValueError("The weights and list don't have the same length.")
    for k in range(len(keys)):
        counts[int(keys[k])] += 1 if weights is None else weights[k]
    return counts


def _extent(x: Any, given: Any) -> Any:
    if given is not None:
        low, high = float(given[0]), float(given[1])
    else:
        low, high = (float(x.min()), float(x.max())) if len(x) else (0.0, 1.0)
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise ValueError(f"the range [{low}, {high}] of a histogram must be finite and rising")
    return (low - 0.5, high + 0.5) if low == high else (low, high)


def _counted(x: Any, weights: Any, edges: Any) -> Any:
    last = len(edges) - 2
    counts = np.zeros(last + 1, np.intp if weights is None else np.float64)
    low, high = edges[0], edges[-1]
    scale = (last + 1) / (high - low)
    for k in range(len(x)):
        value = x[k]
        if low <= value <= high:
            # Rounding may put the guess one bin off. The edges decide.
            guess = (value - low) * scale
            at = int(np.int64(guess)) if guess < last else last
            while value < edges[at]:
                at -= 1
            while at < last and value >= edges[at + 1]:
                at += 1
            counts[at] += 1 if weights is None else weights[k]
    return counts


@STATISTICS.written(np.histogram)
def _histogram(a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    x = np.reshape(a, -1)
    if np.ndim(bins) or x.dtype != np.float64 or np.result_type(bins * 1).kind not in ("i", "u"):
        refuse("histogram takes float64 values and a number of bins")
    if weights is not None and np.asarray(weights).dtype != np.float64:
        refuse("histogram takes float64 weights")
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights should have the same shape as a.")
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    low, high = _extent(x, range)
    edges = np.linspace(low, high, int(bins) + 1)
    if not np.all(edges[:-1] < edges[1:]):
        raise ValueError("Too many bins for data range.")
    return _counted(x, None if weights is None else np.reshape(weights, -1), edges), edges


def _place_in(a: Any, value: Any, is_left: Any) -> Any:
    low, count = 0, len(a)
    while count:
        half = count // 2
        before, after = (a[low + half], value) if is_left else (value, a[low + half])
        is_less = before < after or (after != after and before == before)  # NaN sorts last.
        is_beyond = bool(is_less) == is_left
        low, count = (
            (low + half + 1 if is_beyond else low),
            (count - half - 1 if is_beyond else half),
        )
    return np.intp(low)


@Topic("Sorting and searching").written(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    if np.ndim(a) != 1 or side not in ("left", "right"):
        refuse("searchsorted takes a vector, and the side 'left' or 'right'")
    kind = np.result_type(np.asarray(a), np.asarray(v))
    known = np.asarray(a, kind)
    if not np.ndim(v):
        return _place_in(known, kind.type(v), side == "left")
    wanted = np.asarray(v, kind).reshape(-1)
    places = np.empty(len(wanted), np.intp)
    for k in range(len(wanted)):
        places[k] = _place_in(known, wanted[k], side == "left")
    return places.reshape(np.shape(v))


@Topic("Sorting and searching").written(np.sort)
def _sort(a: Any) -> Any:
    x = np.asarray(a)
    if x.ndim != 1 or x.dtype.kind == "c":
        refuse("sort takes a vector of real numbers")
    if len(x) > _LONGEST_INSERTION:
        return by_numpy("sort", x)
    result = np.empty(len(x), x.dtype)
    for count in range(len(x)):
        value, at = x[count], count
        while at and value == value and not result[at - 1] <= value:  # NaN sorts last.
            result[at] = result[at - 1]
            at -= 1
        result[at] = value
    return result

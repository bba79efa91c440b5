"""Arrays that are put together from others, or from some of their elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from keepwarm.kernel._library.intrinsics import axis_of, is_tuple, refuse
from keepwarm.kernel._registry import Topic

JOINING = Topic("Joining and repeating")


def _each(arrays: Any) -> Any:
    if not len(arrays):
        raise ValueError("need at least one array to concatenate")
    if is_tuple(arrays) or np.ndim(arrays) < 2 or not isinstance(arrays, list):
        return [np.asarray(each) for each in arrays]
    return arrays


@JOINING.written(np.concatenate)
def _concatenate(arrays: Any, /, axis: Any = 0) -> Any:
    if axis is None:
        return np.concatenate([each.reshape(-1) for each in _each(arrays)])
    parts = _each(arrays)
    shape = parts[0].shape
    along = axis_of(axis, len(shape))
    before, after = shape[:along], shape[along + 1 :]
    length = sum([part.shape[along] for part in parts])
    kind = np.result_type(*parts) if is_tuple(parts) else parts[0].dtype
    result = np.empty((*before, length, *after), kind)
    goal, start = np.swapaxes(result, 0, along), 0
    for part in parts:
        if part.ndim != len(shape):
            refuse("the arrays must have the same number of axes")
        if part.shape[:along] != before or part.shape[along + 1 :] != after:
            raise ValueError("all dimensions except for the concatenation axis must match")
        np.swapaxes(goal[start : start + part.shape[along]], 0, along)[...] = part
        start += part.shape[along]
    return result


@JOINING.written(np.stack)
def _stack(arrays: Any, axis: Any = 0) -> Any:
    return np.concatenate([np.expand_dims(each, axis) for each in _each(arrays)], axis)


@JOINING.written(np.vstack)
def _vstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_2d(each) for each in _each(tup)])


@JOINING.written(np.hstack)
def _hstack(tup: Any) -> Any:
    parts = [np.atleast_1d(each) for each in _each(tup)]
    return np.concatenate(parts, 0 if parts[0].ndim == 1 else 1)


@JOINING.written(np.column_stack)
def _column_stack(tup: Any) -> Any:
    return np.concatenate([v if v.ndim > 1 else np.atleast_2d(v).T for v in _each(tup)], 1)


@Topic("").written(type(np.r_))
def _along_rows(parts: Any) -> Any:
    kind = np.result_type(*parts)
    return np.concatenate([np.atleast_1d(np.asarray(each, kind)) for each in parts])


@Topic("").written(type(np.c_))
def _along_columns(parts: Any) -> Any:
    kind = np.result_type(*parts)
    columns = [np.asarray(each, kind) for each in parts]
    return np.concatenate([v if v.ndim > 1 else np.atleast_2d(v).T for v in columns], -1)


@Topic("").written(np.flatiter)
def _flat_keys(shape: Any, key: Any) -> Any:
    """For `a.flat[key]`, the indices along each axis."""
    if np.asarray(key).dtype.kind not in ("i", "u") or isinstance(key, tuple):
        refuse(".flat takes an int, a slice or an array of integers")
    places, size = np.asarray(key, np.intp), math.prod(shape)
    if np.any((places < -size) | (places >= size)):
        raise IndexError(f"an index is out of bounds for size {size}")
    return tuple([places // math.prod(shape[k + 1 :]) % shape[k] for k in tuple(range(len(shape)))])


@JOINING.written(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((arr, values), axis)


@JOINING.written(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if np.ndim(repeats):
        refuse("the count of repeats must be one number")
    x = np.reshape(a, -1) if axis is None else np.asarray(a)
    along = 0 if axis is None else axis_of(axis, x.ndim)
    before, after = x.shape[:along], x.shape[along + 1 :]
    result = np.empty((*before, x.shape[along], repeats, *after), x.dtype)
    result[...] = np.expand_dims(x, along + 1)
    return result.reshape((*before, x.shape[along] * int(repeats), *after))


@JOINING.written(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    x = np.asarray(a)
    if np.ndim(shift) or is_tuple(axis):
        refuse("roll takes one shift and one axis")
    if axis is None:
        return np.roll(x.reshape(-1), shift, 0).reshape(x.shape)
    result = np.empty_like(x)
    length = x.shape[axis_of(axis, x.ndim)]
    cut = int(shift) % max(length, 1)
    given, goal = np.swapaxes(x, 0, axis), np.swapaxes(result, 0, axis)
    np.swapaxes(goal[cut:], 0, axis)[...] = np.swapaxes(given[: length - cut], 0, axis)
    np.swapaxes(goal[:cut], 0, axis)[...] = np.swapaxes(given[length - cut :], 0, axis)
    return result


@JOINING.written(np.take)
def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    if np.asarray(indices).dtype.kind == "b" or (
        axis is not None and (axis or not np.ndim(indices))
    ):
        refuse("take works on the first axis, with an array of integers")
    return np.reshape(a, -1)[indices] if axis is None else np.asarray(a)[np.asarray(indices)]


@Topic("Sorting and searching").written(np.flatnonzero)
def _flatnonzero(a: Any) -> Any:
    x = np.reshape(a, -1)
    places, count = np.empty(np.count_nonzero(x) + 1, np.intp), 0
    for k in range(len(x)):
        places[count] = k  # A branch here would be guessed wrong half of the time.
        count += bool(x[k])
    return places[:count]


@Topic("Sorting and searching").written(np.nonzero)
def _nonzero(a: Any) -> Any:
    shape = np.shape(a)
    if not shape:
        refuse("nonzero needs an array with an axis")
    if len(shape) == 1:
        return (np.flatnonzero(a),)
    flat = np.flatnonzero(a)
    return tuple([flat // math.prod(shape[k + 1 :]) % shape[k] for k in tuple(range(len(shape)))])

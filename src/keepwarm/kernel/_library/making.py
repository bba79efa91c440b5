"""New arrays that follow a pattern."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from keepwarm.kernel._library.intrinsics import refuse
from keepwarm.kernel._registry import Topic

NEW = Topic("New arrays")


@NEW.written(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        return np.arange(0, start, step, dtype=dtype)
    given = np.result_type(np.array(start), np.array(stop), np.array(step), np.intp)
    kind = np.dtype(given if dtype is None else dtype).type
    if not step:
        raise ZeroDivisionError("division by zero")
    if given.kind == "i":
        count = len(range(start, stop, step))
    else:
        span = float((stop - start) / step)
        if not span < 2.0**62:
            raise ValueError("arange: cannot compute length")
        count = math.ceil(max(span, 0.0))
    result = np.empty(count, kind)
    if count:
        result[0] = start
    if count > 1:
        result[1] = start + step
        first, pace = result[0], result[1] - result[0]
        for k in range(2, count):
            result[k] = first + kind(np.intp(k)) * pace
    return result


@NEW.written(np.linspace)
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, *, dtype: Any = None
) -> Any:
    if np.ndim(start) or np.ndim(stop):
        refuse("the ends of a linspace must be numbers")
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    kind = np.result_type(start * 1.0, stop * 1.0).type
    first, span = kind(start), kind(stop) - kind(start)
    gaps = max(int(num) - 1 if endpoint else int(num), 1)
    step = span / gaps
    result = np.empty(num, kind)
    for k in range(num):
        result[k] = (kind(k) * step if step else kind(k) / gaps * span) + first
    if endpoint and num > 1:
        result[-1] = stop
    if dtype is None:
        return result
    if np.dtype(dtype).kind in ("i", "u"):
        return np.floor(result).astype(dtype)
    return result.astype(dtype, copy=False)


@NEW.written(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    result = np.zeros((N, N if M is None else M), dtype)
    for row in range(max(-int(k), 0), min(len(result), result.shape[1] - int(k))):
        result[row, row + int(k)] = 1
    return result


@NEW.written(np.identity)
def _identity(n: Any, dtype: Any = None) -> Any:
    return np.eye(n, dtype=dtype)


@NEW.written(np.diag)
def _diag(v: Any, k: Any = 0) -> Any:
    x = np.asarray(v)
    if x.ndim == 2:
        return np.diagonal(x, k)
    if x.ndim != 1:
        refuse("diag takes a vector or a matrix")
    shift = int(k)
    result = np.zeros((len(x) + abs(shift), len(x) + abs(shift)), x.dtype)
    for at in range(len(x)):
        result[at + max(-shift, 0), at + max(shift, 0)] = x[at]
    return result


def _triangle(keeps: Any, m: Any, k: Any) -> Any:
    x = np.asarray(m)
    rows = np.arange(x.shape[-2] if x.ndim > 1 else len(x))[:, None] + k
    return np.where(keeps(np.arange(x.shape[-1]), rows), x, x.dtype.type(0))


@NEW.written(np.triu)
def _triu(m: Any, k: Any = 0) -> Any:
    return _triangle(np.greater_equal, m, k)


@NEW.written(np.tril)
def _tril(m: Any, k: Any = 0) -> Any:
    return _triangle(np.less_equal, m, k)


@Topic("").written(type(np.mgrid))
def _grid_axis(start: Any, stop: Any, step: Any, dtype: Any, is_alone: Any) -> Any:
    """The values along one axis of `np.mgrid` or `np.ogrid`."""
    if np.result_type(step).kind == "c":
        count = int(abs(step))
        return (
            np.arange(count, dtype=dtype) * ((stop - start) / (count - 1) if count != 1 else 1.0)
            + start
        )
    if is_alone:
        return np.arange(start, stop, step)
    count = math.ceil((stop - start) / step)
    if count < 0:
        raise ValueError("negative dimensions are not allowed")
    return np.arange(count, dtype=dtype) * step + start

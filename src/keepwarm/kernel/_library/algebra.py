"""Linear algebra. Small, well-behaved matrices are worked on here, and the rest by LAPACK."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from keepwarm.kernel._library.intrinsics import by_numpy, is_tuple, refuse
from keepwarm.kernel._registry import Topic

ALGEBRA = Topic("Linear algebra")

_LARGEST = 16  # Beyond this, LAPACK's speed makes up for the way through Python.
_LEAST_PIVOT = 1e-6  # Of the largest element. Below it, whether to raise is for LAPACK to say.


def _eliminate(a: Any, x: Any) -> Any:
    """Solve in place, with the largest pivot of each column. False if one is near zero."""
    n, scale = len(a), 0.0
    for i in range(n):
        for j in range(n):
            scale = max(scale, float(abs(a[i, j])))
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            best = i if abs(a[i, k]) > abs(a[best, k]) else best
        if not abs(a[best, k]) > _LEAST_PIVOT * scale:
            return False
        for j in range(k, n):
            a[k, j], a[best, j] = a[best, j], a[k, j]
        for j in range(x.shape[1]):
            x[k, j], x[best, j] = x[best, j], x[k, j]
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= factor * a[k, j]
            for j in range(x.shape[1]):
                x[i, j] -= factor * x[k, j]
    for j in range(x.shape[1]):
        for k in range(n - 1, -1, -1):
            rest = x[k, j]
            for i in range(k + 1, n):
                rest -= a[k, i] * x[i, j]
            x[k, j] = rest / a[k, k]
            if not math.isfinite(x[k, j]):
                return False
    return True


def _require_matrix(a: Any) -> None:
    if np.ndim(a) != 2 or np.asarray(a).dtype != np.float64:
        refuse("this takes a matrix of float64")


@ALGEBRA.written(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    _require_matrix(a)
    if np.ndim(b) not in (1, 2) or np.asarray(b).dtype != np.float64:
        refuse("solve takes a vector or a matrix of float64")
    if np.shape(a) == (len(b), len(b)) and len(b) <= _LARGEST and np.size(b) <= _LARGEST**2:
        x = np.array(b, order="C")
        if _eliminate(np.array(a, order="C"), x if x.ndim == 2 else x[:, None]):
            return x
    return by_numpy("linalg.solve", a, b)


@ALGEBRA.written(np.linalg.inv)
def _inv(a: Any) -> Any:
    _require_matrix(a)
    if np.shape(a) == (len(a), len(a)) and len(a) <= _LARGEST:
        x = np.eye(len(a))
        if _eliminate(np.array(a, order="C"), x):
            return x
    return by_numpy("linalg.inv", a)


def _factorise(a: Any, lower: Any) -> Any:
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if j == i and not rest > _LEAST_PIVOT * abs(a[i, i]):
                return False
            lower[i, j] = np.sqrt(rest) if j == i else rest / lower[j, j]
    return True


@ALGEBRA.written(np.linalg.cholesky)
def _cholesky(a: Any, /) -> Any:
    _require_matrix(a)
    if np.shape(a) == (len(a), len(a)) and len(a) <= _LARGEST:
        lower = np.zeros((len(a), len(a)))
        if _factorise(np.asarray(a), lower):
            return lower
    return by_numpy("linalg.cholesky", a)


@ALGEBRA.written(np.linalg.norm)
def _norm(x: Any, *, axis: Any = None, keepdims: Any = False) -> Any:
    a = np.asarray(x)
    if is_tuple(axis):
        refuse("norm takes one axis")
    if a.dtype.kind == "c":
        return np.sqrt(np.sum(a.real * a.real + a.imag * a.imag, axis, keepdims=keepdims))
    if a.dtype.kind == "f":
        return np.sqrt(np.sum(a * a, axis, keepdims=keepdims))
    return np.sqrt(np.sum(np.square(a.astype(np.float64)), axis, keepdims=keepdims))

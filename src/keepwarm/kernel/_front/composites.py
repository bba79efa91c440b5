"""Functions of NumPy that are written with others. They are compiled in as a user's would be."""

from __future__ import annotations

from typing import Any

import numpy as np


def _divmod(x1: Any, x2: Any, /) -> Any:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(a != 0, axis=axis, keepdims=keepdims)


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    y = b * 1.0
    is_near = (np.abs(a - y) <= atol + rtol * abs(y)) & np.isfinite(y)
    return is_near | (a == y) | (np.isnan(a) & np.isnan(y) & equal_nan)


def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind in ("b", "i", "u"):
        return x | np.False_
    high = np.finfo(x.dtype).max if posinf is None else posinf
    low = np.finfo(x.dtype).min if neginf is None else neginf
    kind = x.dtype.type
    finite = np.where(x > 0, kind(high), np.where(x < 0, kind(low), kind(nan)))
    return np.where(np.isfinite(x), x, finite)


_STAND_INS = {np.divmod: _divmod, np.count_nonzero: _count_nonzero}
_STAND_INS |= {np.isclose: _isclose, np.nan_to_num: _nan_to_num}  # type: ignore[dict-item]
STAND_INS = {id(function): stand_in for function, stand_in in _STAND_INS.items()}

"""Arrays that are cut into views."""

from __future__ import annotations

from typing import Any

import numpy as np

from keepwarm.kernel._library.intrinsics import axis_of, refuse
from keepwarm.kernel._registry import Topic

SHAPES = Topic("Shapes and views")


def _between(ary: Any, start: Any, stop: Any, axis: Any) -> Any:
    return np.swapaxes(np.swapaxes(ary, 0, axis)[start:stop], 0, axis)


@SHAPES.written(np.array_split)
def _array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    x, cuts = np.asarray(ary), indices_or_sections
    along = axis_of(axis, x.ndim)
    length = x.shape[along]
    if not np.ndim(cuts):
        if cuts <= 0:
            raise ValueError("number sections must be larger than 0.")
        least, longer = divmod(length, int(cuts))
        return [
            _between(x, k * least + min(k, longer), (k + 1) * least + min(k + 1, longer), along)
            for k in range(cuts)
        ]
    ends = np.concatenate(([0], np.asarray(cuts, np.intp), [length]))
    return [_between(x, ends[k], ends[k + 1], along) for k in range(len(cuts) + 1)]


@SHAPES.written(np.split)
def _split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if not np.ndim(indices_or_sections) and np.size(ary, axis) % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return np.array_split(ary, indices_or_sections, axis)


@SHAPES.written(np.hsplit)
def _hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@SHAPES.written(np.vsplit)
def _vsplit(ary: Any, indices_or_sections: Any) -> Any:
    if np.ndim(ary) < 2:
        refuse("vsplit only works on arrays of 2 or more dimensions")
    return np.split(ary, indices_or_sections, 0)

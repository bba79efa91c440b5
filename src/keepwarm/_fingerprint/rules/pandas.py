"""Rules for pandas: labels, types and values, whatever the blocks and caches behind them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from keepwarm._fingerprint.base_walk import BaseWalk, Rule
from keepwarm._fingerprint.rules import Constant
from keepwarm._fingerprint.rules.attributes import with_added
from keepwarm._fingerprint.rules.standard import by_reduction

_INTERNAL = frozenset({"_attrs", "_cache", "_cacher", "_flags", "_is_copy", "_item_cache", "_name"})


def _values(holder: Any) -> object:
    return holder.to_numpy() if isinstance(holder.dtype, np.dtype) else holder.array


def _is_users_attribute(obj: Any, name: str) -> bool:
    is_pandas_own = name in obj._internal_names_set or name in _INTERNAL
    is_declared = name.startswith("_") and name in obj._metadata
    return not (is_pandas_own or is_declared or hasattr(type(obj), name))


def _common(obj: Any) -> object:
    # `_metadata` is how a subclass declares attributes of its own.
    added = [getattr(obj, name, None) for name in obj._metadata]
    # People also just set them, as in `frame.unit = "m"`.
    added += [item for item in vars(obj).items() if _is_users_attribute(obj, item[0])]
    return type(obj), obj.index, obj.attrs, obj.flags.allows_duplicate_labels, added


def _frame(frame: Any, walk: BaseWalk) -> object:
    return _common(frame), frame.columns, [_values(column) for _, column in frame.items()]


def _series(series: Any, walk: BaseWalk) -> object:
    return _common(series), series.name, _values(series)


def _index(index: Any, walk: BaseWalk) -> object:
    stand_in = type(index), index.name, getattr(index, "freq", None), _values(index)
    return with_added(stand_in, index, walk)


def _masked(array: Any, walk: BaseWalk) -> object:
    # What lies under the mask is left over from earlier steps.
    return array.dtype, array.isna(), array.to_numpy(array.dtype.numpy_dtype, na_value=0)


def _attributes(*names: str) -> Rule:
    return lambda obj, walk: (type(obj), *(getattr(obj, name) for name in names))


def _dtype(dtype: Any, walk: BaseWalk) -> object:
    return type(dtype), [getattr(dtype, name) for name in dtype._metadata]


def _grouping(obj: Any, walk: BaseWalk) -> object:
    # What is cached already counts: it may be from before an edit to the frame.
    cache = vars(obj).setdefault("_cache", {})
    kept = {"_cache": walk.pinned(obj, dict(cache))}
    stand_in: Any = by_reduction(obj, walk)
    place = 1 if type(stand_in) is Constant else 3
    changed = (*stand_in[:place], stand_in[place] | kept, *stand_in[place + 1 :])
    walk.guards.sizes.append((cache, len(cache)))
    return type(stand_in)(changed)


RULES: dict[type | str, Rule] = {
    pd.DataFrame: _frame,
    pd.Series: _series,
    pd.Index: _index,
    pd.RangeIndex: _attributes("name", "start", "stop", "step"),
    pd.MultiIndex: lambda index, walk: (
        type(index),
        list(index.names),
        list(index.levels),
        list(index.codes),
    ),
    pd.api.extensions.ExtensionDtype: _dtype,
    pd.Categorical: _attributes("dtype", "codes"),
    pd.arrays.ArrowExtensionArray: lambda array, walk: (array.dtype, array.__arrow_array__()),
    pd.arrays.BooleanArray: _masked,
    pd.arrays.DatetimeArray: _attributes("dtype", "asi8"),
    pd.arrays.FloatingArray: _masked,
    pd.arrays.IntegerArray: _masked,
    pd.arrays.IntervalArray: _attributes("dtype", "left", "right"),
    pd.arrays.NumpyExtensionArray: lambda array, walk: (array.dtype, np.asarray(array)),
    pd.arrays.PeriodArray: _attributes("dtype", "asi8"),
    pd.arrays.SparseArray: _attributes("dtype", "sp_index", "sp_values"),
    pd.arrays.TimedeltaArray: _attributes("dtype", "asi8"),
    "pandas.core.base.SelectionMixin": _grouping,  # Of groupby, resample and the windows.
    "pandas.core.groupby.grouper.Grouping": _grouping,
    "pandas.core.groupby.ops.BaseGrouper": _grouping,
}

"""Rules for xarray, whose opened data sets read their variables when they are first used."""

from __future__ import annotations

import copy
import os
from typing import Any

import xarray as xr
from xarray.backends import CachingFileManager
from xarray.core.indexing import MemoryCachedArray

from keepwarm._fingerprint.base_walk import BaseWalk, Rule
from keepwarm._fingerprint.rules.standard import by_reduction, inert

# A larger variable that is still on disk counts by its file, and is not read for the key.
_LARGEST_READ = 4 << 20


def _container(obj: Any, walk: BaseWalk) -> object:
    stand_in: Any = by_reduction(obj, walk)
    if type(stand_in[3]) is not tuple:
        return stand_in
    slots = {name: value for name, value in stand_in[3][1].items() if name != "_cache"}
    if slots.get("_close"):
        slots["_close"] = "open"
    # Reading `attrs` or `encoding` turns None into an empty dict.
    lazy = {name: slots[name] for name in ("_attrs", "_encoding") if not slots.get(name, True)}
    data: Any = slots.get("_data")
    if type(data) is MemoryCachedArray:
        if obj.nbytes <= _LARGEST_READ:
            slots["_data"] = data.array.get_duck_array()
        elif not obj._in_memory:
            lazy["_data"] = data.array
    before = walk.pinned(obj, {name: copy.copy(value) for name, value in lazy.items()})
    slots |= {name: was for name, was in before.items() if name == "_data" or not slots[name]}
    return *stand_in[:3], (stand_in[3][0], slots), *stand_in[4:]


def _file(manager: Any, walk: BaseWalk) -> object:
    opener, arguments, mode, options = manager.__getstate__()[:4]
    source = arguments[0]
    if not isinstance(source, str | os.PathLike):
        return opener, arguments, mode, options
    status = os.stat(source)
    return opener, arguments, mode, options, status.st_size, status.st_mtime_ns, status.st_ctime_ns


RULES: dict[type | str, Rule] = {
    xr.DataArray: _container,
    xr.Dataset: _container,
    xr.Variable: _container,
    CachingFileManager: _file,
    "xarray.backends.locks.CombinedLock": inert,
    "xarray.backends.locks.SerializableLock": inert,
}

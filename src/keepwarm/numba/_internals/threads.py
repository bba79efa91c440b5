"""Starts the threading layer that Numba would choose, with or without Numba."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from typing import Any

from keepwarm._engine import UnusableEntryError
from keepwarm._hooks import when_imported
from keepwarm.numba._internals.symbols import THREADING, extension
from keepwarm.numba._target import cpu_count

_POOLS = {"omp": "np.ufunc.omppool", "workqueue": "np.ufunc.workqueue"}


def launch() -> dict[str, int]:
    """Gives the addresses of the layer's functions, by their symbols."""
    if "numba" not in sys.modules:
        return _launch_without_numba()
    from llvmlite import binding
    from numba.np.ufunc.parallel import _launch_threads

    _launch_threads()
    return {symbol: at for symbol in THREADING if (at := binding.address_of_symbol(symbol))}


@functools.cache
def _launch_without_numba() -> dict[str, int]:
    count = os.environ.get("NUMBA_NUM_THREADS", str(cpu_count()))
    if not count.isdecimal() or not int(count):
        raise UnusableEntryError("NUMBA_NUM_THREADS is for Numba to judge")
    pool = _pool()
    for function in (pool.launch_threads, pool.set_num_threads):
        ctypes.CFUNCTYPE(None, ctypes.c_int)(function)(int(count))
    # Settle Numba on the same layer before the program can ask it for another.
    when_imported("numba", launch)
    return {each: getattr(pool, name) for each, name in THREADING.items() if hasattr(pool, name)}


def _pool() -> Any:
    layer = os.environ.get("NUMBA_THREADING_LAYER", "default").lower()
    if layer == "default" and "NUMBA_THREADING_LAYER_PRIORITY" not in os.environ and not _has_tbb():
        choices = list(_POOLS)
    else:
        choices = [layer] if layer in _POOLS else []
    for choice in choices:
        try:
            return extension(_POOLS[choice])
        except ImportError:
            continue
    raise UnusableEntryError("only Numba can start this threading layer")


def _has_tbb() -> bool:
    try:
        ctypes.CDLL("tbb12.dll" if sys.platform == "win32" else "libtbb.so.12")
    except OSError:
        return False
    return True

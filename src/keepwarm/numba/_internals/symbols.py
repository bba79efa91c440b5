"""Where the symbols that Numba's machine code needs can be had without Numba."""

from __future__ import annotations

import _imp
import builtins
import ctypes
import functools
import os
import sys
from collections.abc import Iterable
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from typing import Any

from keepwarm.numba._entry import CYCLE_PREFIX
from keepwarm.numba._versions import numba_folder

THREADING = {
    "numba_parallel_for": "parallel_for",
    **{
        name: name
        for name in (
            *("allocate_sched", "deallocate_sched", "do_scheduling_signed"),
            *("do_scheduling_unsigned", "get_num_threads", "get_parallel_chunksize"),
            *("get_sched_size", "get_thread_id", "set_num_threads", "set_parallel_chunksize"),
        )
    },
}
READER = "numba_unpickle"
RUNTIME = "core.runtime._nrt_python"
_HELPERS = ("_helperlib", "_dynfunc", RUNTIME)
# On Windows, the process's handle finds only Python's own symbols.
_LIBRARIES = ("process", "ucrtbase", "msvcrt") if sys.platform == "win32" else ("process",)
# Offsets into CPython's _Py_HashSecret.
_SECRETS = {"siphash_k0": 0, "siphash_k1": 8, "djbx33a_suffix": 16}
_SECRET_PREFIX = "_numba_hashsecret_"


@functools.cache
def extension(name: str) -> Any:
    """One of Numba's C extensions, without running numba/__init__.py."""
    full_name = f"numba.{name}"
    if full_name in sys.modules:
        return sys.modules[full_name]
    path = os.path.join(numba_folder(), *name.split(".")) + EXTENSION_SUFFIXES[0]
    module = _imp.create_dynamic(ModuleSpec(full_name, None, origin=path))
    _imp.exec_dynamic(module)
    # A later import of Numba must bind it in its package, which it does only for a new module.
    sys.modules.pop(full_name, None)
    if name == RUNTIME:
        module.memsys_use_cpython_allocator()
    return module


@functools.cache
def address_of(table: str, key: str) -> int:
    """Follow a recipe, apart from those that the loader has to fill in itself."""
    if table == "builtins":
        return id(getattr(builtins, key))  # Numba links the object, and not a pointer to it.
    if table == "secret":
        return (
            ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_Py_HashSecret"))
            + _SECRETS[key]
        )
    if table in _LIBRARIES:
        library = ctypes.pythonapi if table == "process" else getattr(ctypes.cdll, table)
        return ctypes.cast(getattr(library, key, 0), ctypes.c_void_p).value or 0
    return int(extension(table).c_helpers[key])


def _implied_recipes() -> dict[str, tuple[str, str]]:
    """For calls that LLVM adds by itself. Windows has several C libraries that could answer."""
    if sys.platform != "win32":
        return {}
    from numba.core.intrinsics import INTR_MATH

    return {name: ("_helperlib", name) for name in sorted(INTR_MATH)}


def recipes_for(symbols: Iterable[str]) -> dict[str, tuple[str, str]] | None:
    """A recipe for each symbol that gives what Numba has linked here. None if one has none."""
    from llvmlite import binding

    recipes = _implied_recipes()
    for symbol in symbols:
        if symbol in THREADING or symbol.startswith(CYCLE_PREFIX):
            continue
        if symbol.removeprefix(_SECRET_PREFIX) in _SECRETS:
            recipes[symbol] = ("secret", symbol.removeprefix(_SECRET_PREFIX))
            continue
        keys = (symbol, symbol.removeprefix("numba_"), symbol.removeprefix("NRT_"))
        candidates = [(t, key) for t in _HELPERS for key in keys if key in extension(t).c_helpers]
        if symbol.startswith("PyExc_") and hasattr(builtins, symbol[6:]):
            candidates.append(("builtins", symbol[6:]))
        candidates += [(library, symbol) for library in _LIBRARIES]
        linked = binding.address_of_symbol(symbol)
        found = (each for each in candidates if address_of(*each) == linked)
        if (recipe := next(found, None)) is None:
            return None
        recipes[symbol] = recipe
    return recipes

"""Loads Numba's object code without Numba, and as a rule without LLVM."""

from __future__ import annotations

import ctypes
import functools
import pickle
import sys
from _thread import RLock
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from keepwarm._engine import UnusableEntryError
from keepwarm._hooks import when_imported
from keepwarm._native import image
from keepwarm._native.dispatch import constant_reader
from keepwarm.numba import _entry
from keepwarm.numba._entry import CYCLE_PREFIX, Header
from keepwarm.numba._internals import symbols, threads

_SHA1_SIZE = 20

_lock = RLock()
_constants: dict[bytes, object] = {}
_live_classes: dict[str, type] = {}
# Arrays, generators and threads may outlive their function, and still call into its code.
kept_alive: list[object] = []


def _read_constant(data: bytes, sha1_address: int) -> object:
    sha1 = ctypes.string_at(sha1_address, _SHA1_SIZE)
    return _constants[sha1] if sha1 in _constants else pickle.loads(data)


@functools.cache
def _reader() -> int:
    symbols.extension(symbols.RUNTIME)
    return constant_reader(_read_constant)


def claim_classes(header: Header, objects: Mapping[str, Any]) -> None:
    """Make the code's by-value classes mean the live ones, so that `except` catches them."""
    for tracked_as, name in header.classes.items():
        if _live_classes.setdefault(tracked_as, objects[name]) is not objects[name]:
            raise UnusableEntryError(f"{name} was defined again in this process")
    if header.classes:
        when_imported("numba", _tell_numba_of_classes)


def _tell_numba_of_classes() -> None:
    from numba.cloudpickle import cloudpickle

    cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.update(_live_classes)


def open_cycles(header: Header) -> dict[str, ctypes.c_void_p]:
    """Make the variables through which mutually recursive functions call each other."""
    cells = {name: ctypes.c_void_p() for name in header.symbols if name.startswith(CYCLE_PREFIX)}
    kept_alive.append(cells)
    return cells


def address_of(target: tuple[str, str], objects: Mapping[str, Any]) -> int:
    what, name = target
    if what == "nothing":
        return id(None)
    if what == "symbol":
        return threads.launch()[name]
    from keepwarm.numba._internals import pointers

    if what == "library export":
        return pointers.library_export(name)
    if what == "cython export":
        return pointers.cython_export(name)
    if what == "installed class":
        return pointers.installed_class(name)
    kept_alive.append(objects[name])
    if what == "function":
        return pointers.function_address(objects[name]) or 0
    if what == "box":
        return id(pointers.box_class(objects[name], make=True))
    return int(objects[name].ctypes.data) if what == "data" else id(objects[name])


def point(find: Callable[[str], int | None], variable: str, address: int) -> None:
    location = find(variable)
    if not location:
        raise UnusableEntryError(f"its code has no variable {variable}")
    ctypes.c_void_p.from_address(location).value = address


def _link(header: Header, code: bytes, pool: dict[str, int]) -> Callable[[str], int | None]:
    """Gives what finds the address of a symbol in the code."""
    provided = {
        symbol: symbols.address_of(*recipe) for symbol, recipe in (header.recipes or {}).items()
    }
    if missing := [symbol for symbol, address in provided.items() if not address]:
        # LLVM would end the process.
        raise UnusableEntryError(f"only Numba can supply {missing[0]}")
    cycles = open_cycles(header)
    provided |= pool | {symbol: ctypes.addressof(cell) for symbol, cell in cycles.items()}
    provided[symbols.READER] = _reader()
    find: Callable[[str], int | None]
    if addresses := header.layout and image.load(code, header.layout, provided):
        find = addresses.get
    else:
        from keepwarm.numba._internals import llvm_linker

        find = llvm_linker.link(code, provided)
    for symbol, cell in cycles.items():
        cell.value = find(symbol.removeprefix(CYCLE_PREFIX))
    return find


def load_function(
    header: Header, code: bytes, function: FunctionType, objects: Mapping[str, Any]
) -> Callable[..., Any]:
    """The wrapper that Python calls. It does not check its arguments' types."""
    claim_classes(header, objects)
    for sha1, data in header.constants.items():
        _constants[sha1] = _entry.loads(data, objects)
    constants = {name: _entry.loads(data, objects) for name, data in header.environments.items()}
    pool = {} if symbols.THREADING.keys().isdisjoint(header.symbols) else threads.launch()
    with _lock:  # Numba's extensions start once, and LLVM has one table of symbols.
        find, dynfunc = _link(header, code, pool), symbols.extension("_dynfunc")
    environments = {name: dynfunc.Environment(function.__globals__) for name in constants}
    for name, environment in environments.items():
        environment.consts[:] = constants[name]
        point(find, name, id(environment))
    for variable, target in header.addresses.items():
        point(find, variable, address_of(target, objects))
    kept_alive.append(environments)
    if not (wrapper := find(header.wrapper)):
        raise UnusableEntryError("its code has no entry for Python")
    module = sys.modules.get(function.__module__, dynfunc)
    entry: Callable[..., Any] = dynfunc.make_function(
        module, function.__name__, "", wrapper, environments[header.environment], None
    )
    return entry

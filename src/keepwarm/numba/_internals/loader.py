"""Loads Numba's object code through llvmlite alone."""

from __future__ import annotations

import ctypes
import functools
import pickle
import sys
import threading
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from llvmlite import binding

from keepwarm._engine import UnusableEntryError
from keepwarm._hooks import when_imported
from keepwarm._native.dispatch import constant_reader
from keepwarm.numba import _entry
from keepwarm.numba._entry import CYCLE_PREFIX, Header
from keepwarm.numba._internals import pointers, symbols

_SHA1_SIZE = 20
_READER = "numba_unpickle"

_lock = threading.RLock()
_constants: dict[bytes, object] = {}
_live_classes: dict[str, type] = {}
# Arrays, generators and threads may outlive their function, and still call into its code.
kept_alive: list[object] = []


def _read_constant(data: bytes, sha1_address: int) -> object:
    sha1 = ctypes.string_at(sha1_address, _SHA1_SIZE)
    return _constants[sha1] if sha1 in _constants else pickle.loads(data)


@functools.cache
def _start() -> int:
    if binding.llvm_version_info[0] < 20:
        binding.initialize()
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    symbols.extension(symbols.RUNTIME)
    return constant_reader(_read_constant)


def _new_engine() -> Any:
    """An engine for one entry, so that its symbols cannot meet another's."""
    reader = _start()
    module = binding.parse_assembly(f"declare void @{_READER}()")
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        jit=True
    )
    engine = binding.create_mcjit_compiler(module, machine)
    # Numba's own reader would import Numba. Mapped here, ours is hidden from Numba's engine.
    engine.add_global_mapping(module.get_function(_READER), reader)
    engine.remove_module(module)  # Or it would be compiled.
    kept_alive.append(module)
    return engine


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
    cells = {}
    for symbol in header.symbols:
        if symbol.startswith(CYCLE_PREFIX):
            cell = cells[symbol.removeprefix(CYCLE_PREFIX)] = ctypes.c_void_p()
            binding.add_symbol(symbol, ctypes.addressof(cell))
    kept_alive.append(cells)
    return cells


def address_of(target: tuple[str, str], objects: Mapping[str, Any]) -> int:
    what, name = target
    if what == "nothing":
        return id(None)
    if what == "symbol":
        return int(binding.address_of_symbol(name))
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


def point(engine: Any, variable: str, address: int) -> None:
    location = engine.get_global_value_address(variable)
    if not location:
        raise UnusableEntryError(f"its code has no variable {variable}")
    ctypes.c_void_p.from_address(location).value = address


def load_function(
    header: Header, code: bytes, function: FunctionType, objects: Mapping[str, Any]
) -> Callable[..., Any]:
    """The wrapper that Python calls. It does not check its arguments' types."""
    claim_classes(header, objects)
    for sha1, data in header.constants.items():
        _constants[sha1] = _entry.loads(data, objects)
    constants = {name: _entry.loads(data, objects) for name, data in header.environments.items()}
    if not symbols.THREADING.keys().isdisjoint(header.symbols):
        from keepwarm.numba._internals import threads

        threads.launch()
    with _lock:
        engine = _new_engine()
        for symbol, recipe in (header.recipes or {}).items():
            # LLVM ends the process on a symbol that it cannot find.
            if not (address := symbols.address_of(*recipe)):
                raise UnusableEntryError(f"only Numba can supply {symbol}")
            binding.add_symbol(symbol, address)
        cycles = open_cycles(header)
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        for name, cell in cycles.items():
            cell.value = engine.get_function_address(name)
        dynfunc = symbols.extension("_dynfunc")
        environments = {name: dynfunc.Environment(function.__globals__) for name in constants}
        for name, environment in environments.items():
            environment.consts[:] = constants[name]
            point(engine, name, id(environment))
        for variable, target in header.addresses.items():
            point(engine, variable, address_of(target, objects))
        kept_alive.append((engine, environments))
        entry: Callable[..., Any] = dynfunc.make_function(
            sys.modules.get(function.__module__, dynfunc),
            function.__name__,
            "",
            engine.get_function_address(header.wrapper),
            environments[header.environment],
            engine,
        )
    return entry

"""Stores and loads one of Numba's code libraries, with all that its code points at."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from llvmlite import binding
from numba.cloudpickle import cloudpickle
from numba.core import serialize, types
from numba.core.environment import Environment, lookup_environment
from numba.core.registry import cpu_target
from numba.core.types import abstract

from keepwarm._engine import UnusableEntryError
from keepwarm._errors import UncacheableError
from keepwarm._native import elf
from keepwarm._native.image import Layout
from keepwarm.numba import _entry
from keepwarm.numba._entry import BITCODE, CYCLE_PREFIX, JITCLASS_INSTANCE, OBJECT_CODE, Header
from keepwarm.numba._internals import levels, loader, object_mode, pointers, symbols, threads
from keepwarm.numba._versions import may_load_directly

_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"
_ADDRESS_PREFIX = "numba.dynamic.globals."
_PICKLE_PREFIX = ".const.pickledata."
_JITCLASS_MARK = b"ClassType"
_PASS_FUNCTIONS_TO_PYTHON = (b"_get_wrapper_address", b"_get_jit_address", object_mode.MARK)

# What the address variables of loaded code hold, by their stored names and by their new ones.
_loaded_with: dict[str, int] = {}
_pointing_at: dict[str, int] = {}


def dump(result: Any, library: Any, objects: Mapping[str, Any]) -> tuple[Header, bytes, bytes]:
    """The header, object code and bitcode of a compile result's library, or of a loop around it."""
    levels.finish(library)
    name, _, (code, bitcode) = library.serialize_using_object_code()
    module = library._final_module
    functions = [(function.name, function.is_declaration) for function in module.functions]
    variables = {variable.name: variable for variable in module.global_variables}
    needed = [name for name, declared in functions if declared and not name.startswith("llvm.")]
    needed += [name for name, variable in variables.items() if variable.is_declaration]
    defined = {name for name, declared in functions if not declared}
    defined |= {name for name in variables if name.startswith(_ENVIRONMENT_PREFIX)}
    for symbol in needed:
        if symbol.startswith(CYCLE_PREFIX) and symbol.removeprefix(CYCLE_PREFIX) not in defined:
            raise UncacheableError("it is called back by the function that it was compiled for")
    environments = {
        name: _entry.dumps(environment.consts, objects, serialize.NumbaPickler)
        for name in variables
        if name.startswith(_ENVIRONMENT_PREFIX) and (environment := lookup_environment(name))
    }
    addresses = {
        name: target_of(name, objects, result, code)
        for name in variables
        if name.startswith(_ADDRESS_PREFIX)
    }
    needed += [symbol for what, symbol in addresses.values() if what == "symbol"]
    names = {id(obj): name for name, obj in objects.items()}
    classes = {
        tracked_as: names[id(cls)]
        for tracked_as, cls in list(cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.items())
        if id(cls) in names and tracked_as.encode() in code
    }
    constants = _constants_with_classes(variables, classes, objects)
    blocks = tuple(_blocks_in(variables, code, objects))
    needs_numba = blocks or any(what == "box" for what, _ in addresses.values())
    recipes = symbols.recipes_for(needed) if may_load_directly() and not needs_numba else None
    layout = None if recipes is None else _layout_of(code, recipes)
    header = Header(
        name, needed, sorted(defined), recipes, environments, addresses, classes, constants
    )
    return header._replace(blocks=blocks, layout=layout), code, bitcode


def _layout_of(code: bytes, recipes: dict[str, tuple[str, str]]) -> Layout | None:
    """Adds recipes for the calls that the code generator has put in, such as to memcpy."""
    try:
        _, _, references, _ = layout = elf.layout_of(code)
    except elf.UnsupportedObjectError:
        return None
    for symbol in references.keys() - recipes.keys() - {""}:
        recipes.update(symbols.recipes_for([symbol]) or {})  # Without one, LLVM looks for it.
    return layout


def _number_in(variable: str) -> str:
    return variable.removeprefix(_ADDRESS_PREFIX).partition(".")[0]


def _address_in(variable: str) -> int:
    return _pointing_at.get(variable) or int(_number_in(variable), 16)


def target_of(
    variable: str, objects: Mapping[str, Any], result: Any, code: bytes
) -> tuple[str, str]:
    address = _address_in(variable)
    for name, obj in objects.items():
        if id(obj) == address:
            return "object", name
        if isinstance(obj, np.ndarray) and obj.ctypes.data == address:
            return "data", name
        if pointers.function_address(obj) == address:
            return "function", name
        if name.startswith(JITCLASS_INSTANCE) and id(pointers.box_class(obj, False)) == address:
            return "box", name
    for symbol in symbols.THREADING:  # get_num_threads() calls one through ctypes.
        if binding.address_of_symbol(symbol) == address:
            return "symbol", symbol
    if export := pointers.find_export(address):
        return export
    # An overload may make a dispatcher, and so does Numba of an inner function that is passed on.
    # Its type says all, so the address is used only if the function is handed to Python.
    known_types = (reference() for reference in list(abstract._typecache))
    dispatchers = (ty._wr() for ty in known_types if isinstance(ty, types.Dispatcher))
    is_function = address == id(None) or any(id(each) == address for each in dispatchers)
    is_handed_over = "Dispatcher" in str(result.signature.return_type) or any(
        mark in code for mark in _PASS_FUNCTIONS_TO_PYTHON
    )
    if is_function and not is_handed_over:
        return "nothing", ""
    raise UncacheableError(
        "its code holds an address that is good only in this process, "
        "such as that of a callback which an overload makes"
    )


def _pickles_in(variables: dict[str, Any]) -> Iterator[tuple[bytes, bytes]]:
    """Each with its SHA-1."""
    for name, variable in variables.items():
        if name.startswith(_PICKLE_PREFIX) and ".sha1" not in name:
            text = str(variable).partition(' c"')[2].partition('"')[0].encode()
            data = re.sub(rb"\\(\\|..)", _unescaped, text)
            yield hashlib.sha1(data).digest(), data


def _constants_with_classes(
    variables: dict[str, Any], classes: dict[str, str], objects: Mapping[str, Any]
) -> dict[bytes, bytes]:
    return {
        sha1: _entry.dumps(serialize.loads(data), objects, serialize.NumbaPickler)
        for sha1, data in (_pickles_in(variables) if classes else ())
        if object_mode.MARK not in data and any(each.encode() in data for each in classes)
    }


def _blocks_in(
    variables: dict[str, Any], code: bytes, objects: Mapping[str, Any]
) -> Iterator[tuple[bytes, bytes]]:
    if object_mode.MARK not in code and _JITCLASS_MARK not in code:
        return
    for sha1, data in _pickles_in(variables):
        if _JITCLASS_MARK in data:
            raise UncacheableError("its code holds a copy of a jitclass, as in a typed container")
        if object_mode.MARK in data:
            yield sha1, object_mode.dump(sha1, data, objects)


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return b"\\" if escape[1] == b"\\" else bytes.fromhex(escape[1].decode())


def load(header: Header, segments: list[memoryview], objects: Mapping[str, Any]) -> Any:
    """The library, linked into Numba's engine and with its environments in place."""
    loader.claim_classes(header, objects)
    for sha1, block in header.blocks:
        object_mode.load(sha1, block, objects)
    context = cpu_target.target_context
    codegen = context.codegen()
    _resolve(header, context)
    cycles = loader.open_cycles(header)
    for symbol, cell in cycles.items():
        binding.add_symbol(symbol, ctypes.addressof(cell))
    addresses = {v: loader.address_of(target, objects) for v, target in header.addresses.items()}
    for variable, address in addresses.items():
        # Two copies of one entry share their functions, and so cannot point at different things.
        earlier = _address_in(variable) if codegen._engine.is_symbol_defined(variable) else address
        if _loaded_with.setdefault(variable, earlier) != address:
            raise UnusableEntryError("it is loaded already, pointing at another object")
    rename = _renaming(addresses)
    addresses = {rename(variable.encode()).decode(): at for variable, at in addresses.items()}
    _pointing_at.update(addresses)
    library = codegen.create_library(header.name)
    library.enable_object_caching()
    library._set_compiled_object(rename(bytes(segments[OBJECT_CODE])))
    library._finalize_final_module()
    codegen._engine._defined_symbols.update(header.defined)
    # Numba would parse the bitcode at once, though only a caller that is compiled needs it.
    library._get_module_for_linking = functools.cache(
        lambda: binding.parse_bitcode(rename(bytes(segments[BITCODE])))
    )
    library.get_llvm_str = lambda: str(library._get_module_for_linking())
    library._keepwarm_loaded = True
    for symbol, cell in cycles.items():
        name = symbol.removeprefix(CYCLE_PREFIX)
        cell.value = codegen._engine.get_function_address(name)
        codegen._rtlinker._defined.add(name)
    for name, constants in header.environments.items():
        if (environment := lookup_environment(name)) is None:
            # Numba would import the module of each for its globals, which only object mode reads.
            environment = Environment._memo[name] = Environment({"__name__": "builtins"})
            environment.consts[:] = _entry.loads(constants, objects)
            environment.env_name = name
        loader.point(codegen._engine.get_global_value_address, name, id(environment))
        loader.kept_alive.append(environment)
    for variable, address in addresses.items():
        loader.point(codegen._engine.get_global_value_address, variable, address)
    return library


def _renaming(variables: Iterable[str]) -> Callable[[bytes], bytes]:
    """Numba names a variable for its address, where this process may have something else."""
    names = {}
    for variable in variables:
        number = _number_in(variable)
        letters = "".join(chr(ord("g") + byte % 20) for byte in os.urandom(len(number)))
        names[(_ADDRESS_PREFIX + number).encode()] = (_ADDRESS_PREFIX + letters).encode()
    pattern = re.compile(b"|".join(map(re.escape, sorted(names, key=len, reverse=True))))
    return lambda code: pattern.sub(lambda match: names[match[0]], code) if names else code


def _resolve(header: Header, context: Any) -> None:
    """Supply the code's symbols, if possible without the second that `refresh()` takes."""
    if not symbols.THREADING.keys().isdisjoint(header.symbols):
        threads.launch()
    for key, address in symbols.extension(symbols.RUNTIME).c_helpers.items():
        binding.add_symbol(key if key.startswith("_") else f"NRT_{key}", address)
    for symbol in header.symbols:
        if not symbol.startswith(CYCLE_PREFIX) and not binding.address_of_symbol(symbol):
            context.refresh()
            if not binding.address_of_symbol(symbol):
                raise UnusableEntryError(f"nothing in this process defines {symbol}")


def same_code(bitcode: bytes, library: Any) -> bool:
    """Whether two compilations hold the same instructions and data, whatever they are named."""
    return _lines(binding.parse_bitcode(bitcode)) == _lines(library._get_module_for_linking())


def _lines(module: Any) -> Counter[str]:
    varying = re.compile(r'[%@!#]("[^"]*"|[\w.$-]+)|\[\d+ x i8\]| at 0x[0-9a-f]+|;.*')
    naming = ("const.pickle", "missing Environment", _ADDRESS_PREFIX)
    return Counter(
        varying.sub("", line)
        for line in str(module).splitlines()
        if line.startswith("  ") or (line.startswith("@") and not any(n in line for n in naming))
    )

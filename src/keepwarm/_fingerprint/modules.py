"""What code reads from modules: one global, a path of attributes, or a whole module.

Each reader adds parts to the walk and gives their names, for the reading function's digest.
"""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from types import FunctionType, ModuleType
from typing import Any

from keepwarm._fingerprint.base_walk import BaseWalk
from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._fingerprint.imports import Import
from keepwarm._fingerprint.names import module_name
from keepwarm._fingerprint.packages import Package, package_of, package_to_import
from keepwarm._fingerprint.parts import digest_of_buffer
from keepwarm._introspection import Unbound, home_namespace

_BOOKKEEPING = {
    "__annotate__",
    "__annotations__",
    "__builtins__",
    "__cached__",
    "__conditional_annotations__",
    "__doc__",
    "__file__",
    "__loader__",
    "__name__",
    "__package__",
    "__path__",
    "__spec__",
    "__warningregistry__",
}
_IPYTHON = r"_{1,3}|_i{1,3}|_i?\d+|_[dio]h|In|Out|exit|quit|get_ipython|open|__builtin__"
# A process never loads an extension again, so the first digest is the one that stays true.
_binaries: dict[str, bytes] = {}


def _is_module(value: object) -> bool:
    return issubclass(type(value), ModuleType)


def is_plain_data(value: Any) -> bool:
    if type(value) in (tuple, list):
        return ATOMS.issuperset(map(type, value))
    if type(value) is dict:
        return ATOMS.issuperset(map(type, [*value, *value.values()]))
    return type(value) in ATOMS


def _is_patch(value: Any) -> bool:
    """Whether something found in an installed module was put there by the user or by a test."""
    if type(value) is FunctionType:
        return package_of(value.__globals__) is None
    home = getattr(value if isinstance(value, type) else type(value), "__module__", None)
    if home == "unittest.mock":
        return True
    return home in sys.modules and package_of(vars(sys.modules[home])) is None


def _bind(walk: BaseWalk, namespace: dict[str, Any], name: str, value: object) -> str:
    slot = (id(namespace), name)
    if slot not in walk.bindings:
        part = f"global {module_name(namespace.get('__name__'))}.{name}"
        value = module_name(value) if name == "__name__" else value
        walk.bindings[slot] = walk.bind(part, walk.slot_value(namespace, name, value))
    return walk.bindings[slot]


def _watch(walk: BaseWalk, namespace: dict[str, Any], name: str) -> Any:
    value = namespace.get(name, Unbound)
    walk.guards.items.append((namespace, name, value))
    return value


def read_global(walk: BaseWalk, function: FunctionType, use: Sequence[str]) -> list[str]:
    namespace, name = function.__globals__, use[0]
    if len(use) > 1 and isinstance(cls := namespace.get(name), type) and walk.home_of(cls):
        walk.reads_library(f"{cls.__module__}:{cls.__qualname__}", cls, use[1:])
    if (part := walk.bindings.get((id(namespace), name))) and not _is_module(namespace.get(name)):
        return [part]  # It is guarded already.
    value = _watch(walk, namespace, name)
    if value is Unbound:
        built_in = function.__builtins__  # type: ignore[attr-defined, unused-ignore]
        value = _watch(walk, built_in, name)
        # The language's own, and those that a shell or `site` adds for people to type.
        if name in vars(builtins) and callable(value) and not _is_patch(value):
            return []
    if _is_module(value) and walk.slot_value(namespace, name, value) is value:
        return read_attributes(walk, value, use[1:])
    return [_bind(walk, namespace, name, value)]


def read_attributes(walk: BaseWalk, module: Any, path: Sequence[str]) -> list[str]:
    """Read `module.a.b`, as far as the path leads through modules."""
    reads = [module_name(module.__name__)]
    for index, name in enumerate(path):
        namespace = vars(module)
        package = walk.opaque_package(namespace)
        value = _watch(walk, namespace, name)
        if package:
            walk.depend_on(package)
        if package and not walk.reads_installed_data:
            lazy = "__getattr__" in namespace  # What it holds depends on what was used so far.
            if _is_module(value) and not lazy:
                module = value
                continue
            if _is_patch(value) or (is_plain_data(value) and not lazy):
                reads.append(_bind(walk, namespace, name, value))
            else:
                walk.reads_library(f"{module.__name__}:", module, path[index:])
            return reads
        if value is Unbound:
            value = _computed_attribute(walk, module, name)
        if not _is_module(value):
            if not package:
                _read_binary(walk, namespace)
            return [*reads, _bind(walk, namespace, name, value)]
        module = value
        reads.append(module_name(module.__name__))
    return [*reads, walk.node(module)]


def _computed_attribute(walk: BaseWalk, module: ModuleType, name: str) -> object:
    """Ask a module that has `__getattr__`, or a class of its own."""
    value = getattr(module, name, Unbound)
    if value is not Unbound and name not in vars(module):
        walk.guards.contents.append(lambda: getattr(module, name, Unbound) is value)
    return vars(module) if name == "__dict__" else value


def read_namespace(walk: BaseWalk, namespace: dict[str, Any]) -> list[str]:
    """All of a module's globals."""
    walk.guards.sizes.append((namespace, len(namespace)))
    names = sorted(name for name in list(namespace) if name not in _BOOKKEEPING)
    if "get_ipython" in namespace:  # The shell's history changes with every cell.
        names = [name for name in names if not re.fullmatch(_IPYTHON, name)]
    return [_bind(walk, namespace, name, _watch(walk, namespace, name)) for name in names]


def read_import(walk: BaseWalk, namespace: dict[str, Any], statement: Import) -> list[str]:
    package: Package | None = None
    if not statement.level:
        top = statement.module.partition(".")[0]
        package = None if top in walk.own else package_to_import(top)
    if package and not walk.follows(package):
        walk.depend_on(package)
        start = statement.module if statement.members else top
        for path in statement.paths:
            walk.reads_library(f"{start}:", _watch(walk, sys.modules, start), path)
        return []
    loaded = len(sys.modules)
    try:
        module = __import__(statement.module, namespace, None, statement.members, statement.level)
    except Exception as failure:
        # The function meets the same failure, and may well handle it.
        walk.guards.items.append((sys.modules, statement.module, Unbound))
        return [type(failure).__name__]
    finally:
        walk.has_imported |= len(sys.modules) != loaded
    walk.guards.items.append((sys.modules, module.__name__, module))
    return [read for path in statement.paths for read in read_attributes(walk, module, path)]


def visit_module(walk: BaseWalk, name: str, module: ModuleType) -> None:
    """A module that is used as a value: any of it may be read."""
    namespace = vars(module)
    if package := walk.package_of(namespace):
        walk.depend_on(package)
    if package and name.partition(".")[0] not in walk.own:
        if walk.follows(package):
            for key in sorted(namespace):
                if not key.startswith("_") and is_plain_data(namespace[key]):
                    _bind(walk, namespace, key, _watch(walk, namespace, key))
        return
    _read_binary(walk, namespace)
    walk.bind(f"module {name}", tuple(read_namespace(walk, namespace)))


def read_extension_of(walk: BaseWalk, obj: object) -> None:
    """For a function or class written in C: depend on the package or the file that holds it."""
    namespace = home_namespace(obj)
    if package := walk.package_of(namespace):
        walk.depend_on(package)
    else:
        _read_binary(walk, namespace)


def _read_binary(walk: BaseWalk, namespace: dict[str, Any]) -> None:
    file = namespace.get("__file__")
    if isinstance(file, str) and file.endswith(tuple(EXTENSION_SUFFIXES)):
        if file not in _binaries:
            with open(file, "rb") as binary:
                _binaries[file] = digest_of_buffer(binary.read())
        walk.parts.digests[f"code {namespace['__name__']}"] = _binaries[file]

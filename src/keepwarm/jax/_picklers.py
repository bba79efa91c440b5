"""Pickles the Python around an executable, so that it attaches to a later process's objects.

An output's tree and a host callback may hold anything. What the fingerprint met is stored as a
reference and found again, live, under the same key. What the trace itself made is copied.
"""

from __future__ import annotations

import importlib
import io
import marshal
import pickle
import sys
from enum import Enum
from functools import partial
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import dotted_name
from keepwarm._fingerprint.packages import package_of
from keepwarm._introspection import Unbound, cell_value
from keepwarm.jax import _internals
from keepwarm.jax._references import (
    CONTAINERS,
    WITHOUT_IDENTITY,
    LibraryReferences,
    Reference,
    References,
    top_package,
)

# What these put around a callback describes the call, and nobody else holds it.
_COPIED_FROM = frozenset(
    {"builtins", "equinox", "functools", "jax", "jaxlib", "ml_dtypes", "numpy"}
)


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, references: LibraryReferences) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.references = references

    def persistent_id(self, obj: Any) -> Reference | None:
        if type(obj) in WITHOUT_IDENTITY:
            return None
        if isinstance(obj, jax.Device):
            return "device", obj.platform, obj.id
        return self.reference_to(obj)

    def reference_to(self, obj: Any) -> Reference | None:
        return self.references.name_of(obj)

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is FunctionType and obj is not _function_named:
            if _is_importable(obj):
                return _function_named, (obj.__module__, obj.__qualname__)
            return self._copy_of_function(obj)
        if kind is CellType:
            # Filled later, as a function may hold itself.
            content = cell_value(obj)
            return _new_cell, (), None if content is Unbound else (content,), None, None, _fill_cell
        if isinstance(obj, np.dtype) and obj.isbuiltin:
            # Pickle would make a copy, and JAX tells the types of arrays apart by identity.
            return np.dtype, (obj.type,)
        if kind is MethodType:  # Pickle would look its name up again, and may find another.
            return _new_method, (obj.__func__, obj.__self__)
        if isinstance(obj, ModuleType):
            return importlib.import_module, (obj.__name__,)
        if kind is object:
            raise UncacheableError("it holds a bare object() that cannot be found again")
        return NotImplemented

    def _copy_of_function(self, function: FunctionType) -> Any:
        namespace: object = function.__globals__
        if self.reference_to(namespace) is None:
            namespace = sys.modules.get(function.__globals__.get("__name__", ""))
            if namespace is None or vars(namespace) is not function.__globals__:
                raise UncacheableError(f"the module of {dotted_name(function)} cannot be imported")
        code = marshal.dumps(function.__code__)
        attributes = {name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES}
        arguments = (code, namespace, function.__closure__)
        return _new_function, arguments, attributes, None, None, _set_attributes


class _FramePickler(_Pickler):
    """JAX's own description of an executable, which holds nothing of the user's."""

    def reference_to(self, obj: Any) -> Reference | None:
        if isinstance(obj, _internals.compiling.Client):
            return "client", obj.platform  # type: ignore[attr-defined]
        return self.references.singleton(obj)


class _CallbackPickler(_Pickler):
    """A callback that wrote to a copy of the user's state would lose what it wrote."""

    references: References

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is FunctionType:
            if not _is_importable(obj) and not package_of(obj.__globals__):
                cells = [cell for cell in obj.__closure__ or () if not self.reference_to(cell)]
                self._refuse_copies(*map(cell_value, cells), *(obj.__defaults__ or ()))
                self._refuse_copies(*(obj.__kwdefaults__ or {}).values())
        elif kind is BuiltinFunctionType:
            self._refuse_copies(obj.__self__)
        elif kind is partial:
            if not self.references.walk.home_of(obj.func):
                self._refuse_copies(*obj.args, *obj.keywords.values())
        elif isinstance(obj, np.ndarray) and self._is_view_of_live_array(obj):
            raise UncacheableError("a host callback holds a view of an array that may change")
        elif top_package(kind) not in _COPIED_FROM and not _is_value(obj):
            raise _shared_state(obj)
        return super().reducer_override(obj)

    def _is_view_of_live_array(self, array: Any) -> bool:
        """NumPy leads each view straight to the owner, which the walk may know by another view."""
        owner = array.base
        if owner is None or (isinstance(owner, np.ndarray) and not owner.flags.writeable):
            return False
        met = self.references.walk.met.values()
        return any(isinstance(a, np.ndarray) and (a is owner or a.base is owner) for a in met)

    def _refuse_copies(self, *held: object) -> None:
        for obj in held:
            if isinstance(obj, tuple):
                self._refuse_copies(*obj)
            elif type(obj) in CONTAINERS and not self.reference_to(obj):
                raise _shared_state(obj)


def _is_value(obj: object) -> bool:
    named = isinstance(obj, type | tuple | Enum | ModuleType)
    return named or top_package(type(obj)) in ("logging", "pathlib")


def _shared_state(obj: object) -> UncacheableError:
    return UncacheableError(
        f"a host callback holds a {dotted_name(type(obj))} that cannot be found again"
    )


def _is_importable(function: FunctionType) -> bool:
    module = function.__module__
    return module in sys.modules and _look_up(module, function.__qualname__) is function


def _look_up(module: str, qualified_name: str) -> object:
    """Unlike pickle, it finds the function inside a class method."""
    found: object = importlib.import_module(module)
    for name in qualified_name.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return getattr(found, "__func__", found)


def _function_named(module: str, qualified_name: str) -> object:
    if (function := _look_up(module, qualified_name)) is None:
        raise pickle.UnpicklingError(f"there is no function {module}.{qualified_name}")
    return function


_FUNCTION_ATTRIBUTES = (
    "__defaults__",
    "__dict__",
    "__kwdefaults__",
    "__module__",
    "__name__",
    "__qualname__",
)


def _new_function(code: bytes, home: Any, closure: tuple[CellType, ...] | None) -> FunctionType:
    namespace = vars(home) if isinstance(home, ModuleType) else home
    return FunctionType(marshal.loads(code), namespace, closure=closure)


def _set_attributes(function: FunctionType, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(function, name, value)


def _new_method(function: Any, owner: object) -> MethodType:
    return MethodType(function, owner)


def _new_cell() -> CellType:
    return CellType()


def _fill_cell(cell: CellType, content: tuple[object]) -> None:
    (cell.cell_contents,) = content


def _dump(pickler: type[_Pickler], obj: object, references: LibraryReferences) -> bytes:
    with io.BytesIO() as file, jax.transfer_guard("allow"):
        pickler(file, references).dump(obj)
        return file.getvalue()


dump_values = partial(_dump, _Pickler)
dump_frame = partial(_dump, _FramePickler)
dump_callbacks = partial(_dump, _CallbackPickler)


def restore(data: bytes | memoryview, references: LibraryReferences) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Reference) -> object:
            return references.find(reference)

    with jax.transfer_guard("allow"):
        return Unpickler(io.BytesIO(data)).load()

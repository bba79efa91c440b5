"""Addresses of C functions and of jitclasses' boxes, which are found again in each process."""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from keepwarm._engine import UnusableEntryError
from keepwarm._fingerprint.packages import package_of
from keepwarm._introspection import instance_dict

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def function_address(obj: Any) -> int | None:
    """Where a ctypes, cffi or `cfunc` function points. None for any other object."""
    if isinstance(obj, ctypes._CFuncPtr):  # type: ignore[attr-defined, unused-ignore]
        return ctypes.cast(obj, ctypes.c_void_p).value
    if type(obj).__module__ == "_cffi_backend":
        from numba.core.typing import cffi_utils

        return int(cffi_utils.get_pointer(obj)) if cffi_utils.is_cffi_func(obj) else None
    if type(obj).__name__ == "CFunc":
        return int(obj.address)
    return None


class _SymbolInfo(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("symbol", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


def find_export(address: int) -> tuple[str, str] | None:
    """How to find a C function or a class again that an extension fetched as it was compiled."""
    if export := next((text for at, text in _cython_exports() if at == address), None):
        return "cython export", export
    if cls := next((text for at, text in _installed_classes() if at == address), None):
        return "installed class", cls
    if sys.platform != "linux":
        return None
    info = _SymbolInfo()
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), ctypes.byref(info))
    if info.address != address or not info.symbol:
        return None
    return "library export", os.fsdecode(info.symbol + b" " + info.path)


def library_export(text: str) -> int:
    symbol, _, path = text.partition(" ")
    try:
        # Only a library that the program has loaded, and never another copy of it.
        return function_address(ctypes.CDLL(path, os.RTLD_NOLOAD)[symbol]) or 0
    except (AttributeError, OSError) as cause:
        raise UnusableEntryError(f"{path} is not loaded, or has no {symbol}") from cause


def _cython_exports() -> Iterator[tuple[int, str]]:
    """Each C function that SciPy's loaded modules offer, with a text that names it."""
    for name, module in list(sys.modules.items()):
        if name.startswith("scipy."):
            for function, capsule in (
                getattr(module, "__dict__", {}).get("__pyx_capi__", {}).items()
            ):
                signature = _capsule_name(capsule)
                yield (
                    _capsule_pointer(capsule, signature),
                    f"{name} {function} {signature.decode()}",
                )


def cython_export(text: str) -> int:
    module, function, signature = text.split(" ", 2)
    try:
        capsule = importlib.import_module(module).__pyx_capi__[function]
        return int(_capsule_pointer(capsule, signature.encode()))
    except (AttributeError, ImportError, KeyError, ValueError) as cause:
        raise UnusableEntryError(f"{module} has no {function} of that type any more") from cause


def _installed_classes() -> Iterator[tuple[int, str]]:
    """Each that a loaded module defines, with a text that names it."""
    for name, module in list(sys.modules.items()):
        members = instance_dict(module) or {}
        for key, value in list(members.items()):
            is_its_class = issubclass(type(value), type) and vars(value).get("__module__") == name
            if is_its_class and value.__qualname__ == key and package_of(members):
                yield id(value), f"{name} {key}"


@functools.cache
def _kept_alive(cls: type) -> int:
    return id(cls)


def installed_class(text: str) -> int:
    module, name = text.split(" ")
    try:
        return _kept_alive(getattr(importlib.import_module(module), name))
    except (AttributeError, ImportError) as cause:
        raise UnusableEntryError(f"{module} has no class {name} any more") from cause


def box_class(instance_type: Any, make: bool) -> type | None:
    """The class whose instances stand for those of a jitclass in Python."""
    from numba.experimental.jitclass import boxing

    found: type | None = (boxing._specialize_box if make else boxing._cache_specialized_box.get)(
        instance_type
    )
    return found

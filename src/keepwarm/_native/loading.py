"""Loads an extension module from its bytes, leaving sys.path and sys.modules alone."""

from __future__ import annotations

import itertools
import os
import sys
from contextlib import suppress
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType

_loads = itertools.count()
_CLOSE_ON_EXEC = 1


def load_extension(name: str, binary: bytes | memoryview) -> ModuleType:
    """A new instance of the module whose entry point is `PyInit_<name>`.

    Each call maps a file of its own, so no two modules share static variables. Python adds a
    module with single-phase initialisation to sys.modules, so use the multi-phase kind.
    """
    # A private copy: the store's file could change between its check and the loader's read.
    try:
        module = _from_a_file(name, binary)
    except (OSError, ImportError):  # The temporary folder may be full, or mounted noexec.
        if sys.platform != "linux":
            raise
        module = _from_memory(name, binary)
    ExtensionFileLoader(name, "").exec_module(module)
    return module


def _created(name: str, path: str) -> ModuleType:
    loader = ExtensionFileLoader(name, path)
    return loader.create_module(ModuleSpec(name, loader, origin=path))


def _from_a_file(name: str, binary: bytes | memoryview) -> ModuleType:
    """The first choice, as a debugger cannot follow the path of a file in memory."""
    folder = os.path.join(_temporary_folder(), f"keepwarm-{os.urandom(12).hex()}")
    path = os.path.join(folder, f"{name}.so")
    os.mkdir(folder, 0o700)
    try:
        with open(path, "xb") as file:
            file.write(binary)
        return _created(name, path)
    finally:
        with suppress(OSError):  # Windows deletes no library that is loaded.
            os.unlink(path)
        with suppress(OSError):
            os.rmdir(folder)


def _from_memory(name: str, binary: bytes | memoryview) -> ModuleType:
    import ctypes  # conda's Python has no os.memfd_create.

    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"keepwarm", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with open(descriptor, "wb") as file:
        file.write(binary)
        file.flush()
        # dlopen gives the earlier library for a path that it has seen, and descriptors are used
        # again. So each load spells the folder in a way of its own.
        padding = f"{next(_loads):b}".replace("0", "/").replace("1", "./")
        return _created(name, f"/proc/self/fd/{padding}{file.fileno()}")


def _temporary_folder() -> str:
    usual = os.environ.get("TMPDIR") or "/tmp"
    if os.access(usual, os.W_OK | os.X_OK):
        return os.path.abspath(usual)
    import tempfile  # It takes several milliseconds to import.

    return tempfile.gettempdir()

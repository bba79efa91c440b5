"""Loads an extension module from its bytes, leaving sys.path and sys.modules alone."""

from __future__ import annotations

import os
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType


def load_extension(name: str, binary: bytes | memoryview) -> ModuleType:
    """A new instance of the module whose entry point is `PyInit_<name>`.

    Each call maps a file of its own, so no two modules share static variables. Python adds a
    module with single-phase initialisation to sys.modules, so use the multi-phase kind.
    """
    # A private copy: the store's file could change between its check and the loader's read.
    folder = os.path.join(_temporary_folder(), f"keepwarm-{os.urandom(12).hex()}")
    path = os.path.join(folder, f"{name}.so")
    os.mkdir(folder, 0o700)
    try:
        with open(path, "xb") as file:
            file.write(binary)
        loader = ExtensionFileLoader(name, path)
        module = loader.create_module(ModuleSpec(name, loader, origin=path))
        loader.exec_module(module)
        return module
    finally:
        if os.path.exists(path):
            os.unlink(path)
        os.rmdir(folder)


def _temporary_folder() -> str:
    usual = os.environ.get("TMPDIR") or "/tmp"
    if os.access(usual, os.W_OK | os.X_OK):
        return os.path.abspath(usual)
    import tempfile  # It takes several milliseconds to import.

    return tempfile.gettempdir()

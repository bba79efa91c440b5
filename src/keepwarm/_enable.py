"""Caching for code that does not import keepwarm."""

from __future__ import annotations

import functools
import importlib
import os
from contextlib import suppress

from keepwarm._events import printable
from keepwarm._hooks import when_imported

# For each library, the module whose install() takes over its compilations.
_BACK_ENDS = {
    "jax": "keepwarm.jax._adopt",
    "numba": "keepwarm.numba._adopt",
}
LOG_FILE_VARIABLE = "_KEEPWARM_SUMMARY_LOG"
"""Names the file in which `keepwarm run --summary` collects the log of each process."""
_SITE_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_site")


def enable() -> None:
    """Cache every Numba and `jax.jit` function, in this process and in its Python children."""
    enable_in_children()
    _enable_here()


def enable_in_children() -> None:
    """Put a `sitecustomize` that calls `enable()` on the path of each Python started from here."""
    path = os.environ.get("PYTHONPATH")
    folders = path.split(os.pathsep) if path else []
    others = [folder for folder in folders if folder != _SITE_FOLDER]
    os.environ["PYTHONPATH"] = os.pathsep.join([_SITE_FOLDER, *others])


@functools.cache
def _enable_here() -> None:
    if path := os.environ.get(LOG_FILE_VARIABLE):
        _copy_log_to(path)
    for library, module in _BACK_ENDS.items():
        when_imported(library, functools.partial(_install, module))


def _copy_log_to(path: str) -> None:
    import logging

    try:
        file = os.open(path, os.O_WRONLY | os.O_APPEND)
    except OSError:  # The run has ended, and this process outlives it.
        return
    logger, everything = logging.getLogger("keepwarm"), 1

    def copy(record: logging.LogRecord) -> bool:
        with suppress(OSError):
            os.write(file, f"{printable(record.getMessage())}\n".encode())
        # The program's own handlers get what they would have got.
        return logger.level != everything or record.levelno >= logging.root.level

    logger.setLevel(everything)
    logger.addFilter(copy)


def _install(module: str) -> None:
    importlib.import_module(module).install()

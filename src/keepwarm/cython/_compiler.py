"""Runs Cython and then the C compiler. Only a miss imports this."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import Cython
from Cython.Compiler import Errors, Main, Options

from keepwarm._native.errors import BuildError
from keepwarm._native.toolchain import build_extension, tuning_flags
from keepwarm._process import lock_that_delays_forks

if TYPE_CHECKING:
    from keepwarm.cython._translate import Translation

VERSION: str = Cython.__version__

_FLAGS = (
    *("-w", "-DNDEBUG", "-fwrapv", "-fno-math-errno"),
    # A fused multiply-add rounds once where Python rounds twice.
    "-ffp-contract=off",
    # Two arrays may be views of the same memory under different types.
    "-fno-strict-aliasing",
    # Cython's own complex numbers multiply as Python's do.
    "-DCYTHON_CCOMPLEX=0",
)
# Reading a variable that has no value is an error when it happens, as in Python.
_SETTINGS = {"error_on_uninitialized": False, "docstrings": True, "fast_fail": False}

# Cython keeps its settings and its caches in globals.
_turn = lock_that_delays_forks()


@contextmanager
def _private_folder() -> Iterator[Path]:
    with _turn, tempfile.TemporaryDirectory(prefix="keepwarm-") as folder:
        before = {name: getattr(Options, name) for name in _SETTINGS}
        vars(Options).update(_SETTINGS)
        try:
            yield Path(folder)
        finally:
            vars(Options).update(before)


def build_module(translation: Translation, name: str, utilities: str | None) -> bytes:
    with _private_folder() as folder:
        source = _cythonize(
            translation, folder / f"{name}.pyx", shared_utility_qualified_name=utilities
        )
        text = source.with_suffix(".c").read_text(encoding="utf-8").replace(str(folder), "")
    # Cython has no hook for this. In a string of the user's, the quote would be escaped.
    text = text.replace('__Pyx_AddTraceback("', 'kw_add_traceback("')
    headers = Path(__file__).with_name("_translate")
    return build_extension(text, ["-O3", *_FLAGS, *tuning_flags(), f"-I{headers}"], ["m"])


def build_utilities(name: str) -> bytes:
    from Cython.Build.SharedModule import generate_shared_module

    with _private_folder() as folder:
        path = folder / f"{name}.c"
        options = Options.CompilationOptions(shared_c_file_path=str(path), language_level=3)
        fault, _ = generate_shared_module(options)
        if fault:
            raise BuildError("Cython could not write its shared utility module", str(fault))
        text = path.read_text(encoding="utf-8").replace(str(folder), "")
    # No loop runs in it, and -O3 takes twice as long.
    return build_extension(text, ["-O1", *_FLAGS], ["m"])


def report_on(translation: Translation) -> str:
    with _private_folder() as folder:
        source = _cythonize(translation, folder / "jitted.pyx", annotate=True)
        return source.with_suffix(".html").read_text(encoding="utf-8")


def _cythonize(translation: Translation, source: Path, **chosen: object) -> Path:
    source.write_text(translation.text, encoding="utf-8")
    options = Options.CompilationOptions(use_listing_file=True, errors_to_stderr=False, **chosen)
    try:
        has_failed = Main.compile_single(str(source), options, source.stem).num_errors
    except (RecursionError, Errors.InternalError) as fault:
        raise translation.error(0, f"Cython cannot compile this: {fault}") from fault
    if has_failed:
        listing = source.with_suffix(".lis").read_text(encoding="utf-8", errors="replace")
        first = re.search(r"^(?!warning|performance)[^\n]*\.pyx:(\d+):\d+: (.*)", listing, re.M)
        line, problem = (int(first[1]), first[2]) if first else (0, listing)
        raise translation.error(line, f"Cython cannot compile this: {problem}")
    return source

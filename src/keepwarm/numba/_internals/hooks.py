"""Replacements for Numba's own functions, and when they are in place.

Under `enable()` they always are. Otherwise they are only while Numba compiles a watched function,
which is one of keepwarm's or a callee of one, so that all other code meets Numba as it is.
"""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from numba.core.bytecode import FunctionIdentity
from numba.core.compiler_lock import global_compiler_lock

from keepwarm._process import after_fork

INSPECTION_METHODS = (
    *("get_annotation_info", "get_metadata", "inspect_asm", "inspect_cfg", "inspect_disasm_cfg"),
    *("inspect_llvm", "inspect_types", "parallel_diagnostics"),
)
# The methods through which a dispatcher or a ufunc starts the compiler.
_ENTRY_METHODS = (
    *("_compile_for_argtys", "add", "build_ufunc", "compile", "disable_compile", "recompile"),
    *INSPECTION_METHODS,
)

_replacements: list[tuple[Any, str, Callable[..., Any]]] = []
_in_place = False
"""Guarded by Numba's compiler lock."""
_for_good = False


def replace(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Declare a replacement. It is given the original before its arguments."""
    _replacements.append((owner, name, replacement))


def install_for_good() -> None:
    global _for_good
    with global_compiler_lock:
        if not _for_good:
            _for_good = True
            if not _in_place:
                _install(ExitStack())
            after_fork(lambda: setattr(FunctionIdentity, "_unique_ids", _random_serials()))


@contextmanager
def installed() -> Iterator[None]:
    with global_compiler_lock, ExitStack() as undo:
        if not _in_place:
            _install(undo)
        yield


def watch(holder: Any) -> None:
    """Have the replacements in place whenever this one dispatcher or ufunc compiles."""
    if _for_good or not hasattr(holder, "__dict__"):
        return
    for name in _ENTRY_METHODS:
        if name not in vars(holder) and (method := getattr(type(holder), name, None)):
            entry = functools.partial(_call_with_hooks, holder, name)
            vars(holder)[name] = functools.update_wrapper(entry, method.__get__(holder))


def _call_with_hooks(holder: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    with installed():
        return getattr(type(holder), name)(holder, *args, **kwargs)


def _random_serials() -> Iterator[int]:
    # Symbols hold a counter. Were it to start at 1 in each process, two closures stored by two
    # processes could bear one name, and a third would link the one in place of the other.
    return itertools.count(2**56 + int.from_bytes(os.urandom(7)))


def _install(undo: ExitStack) -> None:
    global _in_place
    _in_place = True
    undo.callback(_note_removal)
    _assign(FunctionIdentity, "_unique_ids", _random_serials(), undo)
    for owner, name, replacement in _replacements:
        _assign(owner, name, _in_front_of(getattr(owner, name), replacement), undo)


def _note_removal() -> None:
    global _in_place
    _in_place = _for_good


def _in_front_of(original: Any, replacement: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    return patched


def _assign(owner: Any, name: str, value: object, undo: ExitStack) -> None:
    earlier = vars(owner).get(name)

    def restore() -> None:
        if _for_good or vars(owner).get(name) is not value:  # Or a plugin has patched it since.
            return
        if earlier is None:  # It was inherited.
            delattr(owner, name)
        else:
            setattr(owner, name, earlier)

    undo.callback(restore)
    setattr(owner, name, value)

"""Puts an object file's code into this process, by a layout that `elf.py` has worked out."""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
from collections.abc import Mapping
from typing import Any

from keepwarm._native.processor import is_x86_64

Layout = tuple[
    # Where the code, the constants and the variables end. Each has pages of its own.
    tuple[int, int, int],
    # What to copy: to where in the image, from where in the file, and how much.
    list[tuple[int, int, int]],
    # For each symbol, where its address goes and what is added to it. "" is the image's start.
    dict[str, list[tuple[int, int]]],
    # Where the global symbols lie.
    dict[str, int],
]

PAGE = 4096
_READ_ONLY, _READ_WRITE, _READ_EXECUTE, _PRIVATE_ANONYMOUS = 1, 3, 5, 0x22
_write_address = struct.Struct("<q").pack_into


@functools.cache
def _libc() -> Any:
    # Python's mmap would unmap the code at exit, while threads and arrays' destructors need it.
    libc, pointer, size, number = ctypes.CDLL(None), ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    libc.mmap.argtypes = pointer, size, number, number, number, ctypes.c_long
    libc.mmap.restype = ctypes.c_ssize_t
    libc.mprotect.argtypes, libc.munmap.argtypes = (pointer, size, number), (pointer, size)
    return libc


def load(code: bytes, layout: Layout, provided: Mapping[str, int]) -> dict[str, int] | None:
    """The address of each global symbol, for good.

    None, with nothing loaded, if a symbol is not provided or this system will not have it.
    """
    (code_end, constants_end, size), copies, references, exports = layout
    if sys.platform != "linux" or not is_x86_64():
        return None
    if not all(provided.get(symbol) for symbol in references if symbol):
        return None
    libc, image = _libc(), bytearray(size)
    if (base := libc.mmap(None, size, _READ_WRITE, _PRIVATE_ANONYMOUS, -1, 0)) == -1:
        return None
    for start, source, length in copies:
        image[start : start + length] = code[source : source + length]
    for symbol, places in references.items():
        address = provided[symbol] if symbol else base
        for place, addend in places:
            _write_address(image, place, address + addend)
    ctypes.memmove(base, bytes(image), size)
    # No page is ever both writable and executable.
    is_refused = libc.mprotect(base, code_end, _READ_EXECUTE)
    if is_refused or libc.mprotect(base + code_end, constants_end - code_end, _READ_ONLY):
        libc.munmap(base, size)
        return None
    return {symbol: base + offset for symbol, offset in exports.items()}

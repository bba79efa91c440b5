"""Works out, when code is stored, how to load its object file without LLVM.

It knows what LLVM's JIT emits on Linux x86-64: code and data in the large code model, where each
reference is a whole address. It refuses everything else.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from keepwarm._native.image import PAGE, Layout

# 64 bits, little-endian, version 1, System V or GNU; relocatable, for x86-64.
_IDENTITIES = tuple(b"\x7fELF\2\1\1%c\0\0\0\0\0\0\0\0\1\0\x3e\0" % abi for abi in (0, 3))
_SECTION_TABLE = struct.Struct("<40xQ10xHHH")
_SECTION, _SYMBOL, _RELOCATION = map(struct.Struct, ("<IIQ8xQQIIQ8x", "<IBxHQQ", "<QIIq"))

_NULL, _PROGBITS, _SYMTAB, _STRTAB, _RELA, _NOBITS = 0, 1, 2, 3, 4, 8
_WRITE, _ALLOC, _EXECUTE, _MERGE, _STRINGS, _LARGE = 1, 2, 4, 0x10, 0x20, 0x10000000
_KNOWN_FLAGS = _WRITE | _ALLOC | _EXECUTE | _MERGE | _STRINGS | _LARGE
_CONTENT = (".text", ".rodata", ".data", ".bss", ".ltext", ".lrodata", ".ldata", ".lbss")
# Numba's code returns its errors, so nothing unwinds through it.
_UNUSED = (".eh_frame", ".rela.eh_frame", ".note.GNU-stack", ".comment")
_UNDEFINED, _COMMON = 0, 0xFFF2
_LOCAL, _WEAK = 0, 2
_LAST_PLAIN_TYPE = 4  # No type, object, function, section and file.
_R_X86_64_64, _ADDRESS_SIZE = 1, 8
_LARGEST_IMAGE = 1 << 30


class UnsupportedObjectError(Exception):
    """It takes a full linker."""


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int


class _Symbol(NamedTuple):
    name: str
    info: int
    section: int
    value: int
    size: int


class _Object:
    """A file, laid out as an image: code, then constants, then variables, each on its own pages."""

    def __init__(self, code: bytes) -> None:
        if not code.startswith(_IDENTITIES):
            raise UnsupportedObjectError("it is no relocatable ELF file for x86-64")
        self._code, self._size = code, 0
        self._starts: dict[int, int] = {}
        start, width, count, names = _SECTION_TABLE.unpack_from(code)
        if width != _SECTION.size:
            raise UnsupportedObjectError("its sections are described in another way")
        rows = _SECTION.iter_unpack(self._slice(start, width * count))
        self._sections = list(map(_Section._make, rows))
        self._names = self._content(self._sections[names])
        self._used = {at: each for at, each in enumerate(self._sections) if self._is_used(each)}
        (table,) = (each for each in self._used.values() if each.type == _SYMTAB)
        texts = self._content(self._sections[table.link])
        rows = _SYMBOL.iter_unpack(self._content(table))
        self._symbols = [_Symbol(_text_at(texts, name), *rest) for name, *rest in rows]

    def _slice(self, start: int, size: int) -> bytes:
        if start + size > len(self._code):
            raise UnsupportedObjectError("it is cut short")
        return self._code[start : start + size]

    def _content(self, section: _Section) -> bytes:
        return self._slice(section.offset, section.size)

    def _is_used(self, section: _Section) -> bool:
        name = _text_at(self._names, section.name)
        if section.type in (_NULL, _STRTAB) or name in _UNUSED:
            return False
        is_content = (
            section.type in (_PROGBITS, _NOBITS)
            and "." + name[1:].partition(".")[0] in _CONTENT
            and section.flags & (_ALLOC | ~_KNOWN_FLAGS) == _ALLOC
            and section.flags & (_WRITE | _EXECUTE) != _WRITE | _EXECUTE
        )
        if not is_content and section.type not in (_SYMTAB, _RELA):
            raise UnsupportedObjectError(f"it has the section {name}")
        return True

    def layout(self) -> Layout:
        copies, bounds = [], []
        for kind in (_EXECUTE, 0, _WRITE):
            bounds.append(self._reserve(0, PAGE))
            for at, section in self._used.items():
                if section.flags & (_ALLOC | _WRITE | _EXECUTE) == _ALLOC | kind:
                    start = self._starts[at] = self._reserve(section.size, section.alignment)
                    if section.type == _PROGBITS:
                        copies.append((start, section.offset, len(self._content(section))))
        offsets = list(map(self._offset_of, self._symbols))
        references: dict[str, list[tuple[int, int]]] = {}
        for place, number, addend in self._relocations():
            symbol, offset = self._symbols[number], offsets[number]
            if offset is not None:
                references.setdefault("", []).append((place, offset + addend))
            elif symbol.section == _UNDEFINED and symbol.name:
                references.setdefault(symbol.name, []).append((place, addend))
            else:
                raise UnsupportedObjectError(f"{symbol.name} lies in no section that is loaded")
        exports = {
            symbol.name: offset
            for symbol, offset in zip(self._symbols, offsets, strict=True)
            if offset is not None and symbol.info >> 4 != _LOCAL
        }
        return (bounds[1], bounds[2], self._size), copies, references, exports

    def _reserve(self, size: int, alignment: int) -> int:
        if PAGE % (alignment or 1) or self._size + size > _LARGEST_IMAGE:
            raise UnsupportedObjectError("a part of it is too large, or too strictly aligned")
        start = self._size + -self._size % (alignment or 1)
        self._size = start + size
        return start

    def _offset_of(self, symbol: _Symbol) -> int | None:
        if symbol.info & 15 > _LAST_PLAIN_TYPE or symbol.info >> 4 > _WEAK:
            raise UnsupportedObjectError(f"{symbol.name} is a special kind of symbol")
        if symbol.section == _COMMON:
            return self._reserve(symbol.size, alignment=symbol.value)
        if symbol.section in self._starts:
            return self._starts[symbol.section] + symbol.value
        return None

    def _relocations(self) -> Iterator[tuple[int, int, int]]:
        """Where in the image an address goes, the number of its symbol, and what is added to it."""
        for table in self._used.values():
            if table.type == _RELA:
                start, room = self._starts[table.info], self._sections[table.info].size
                for offset, kind, symbol, addend in _RELOCATION.iter_unpack(self._content(table)):
                    if kind != _R_X86_64_64 or offset + _ADDRESS_SIZE > room:
                        raise UnsupportedObjectError(f"it has a relocation of type {kind}")
                    yield start + offset, symbol, addend


def _text_at(texts: bytes, start: int) -> str:
    return texts[start : texts.index(0, start)].decode()


def layout_of(code: bytes) -> Layout:
    """Raises UnsupportedObjectError."""
    try:
        return _Object(code).layout()
    except (struct.error, LookupError, ValueError) as cause:
        raise UnsupportedObjectError(f"it is malformed ({cause!r})") from None

"""Takes the builder's folders out of compiled code, which names source files for tracebacks.

A file's path is cut down to the one from its package, which Python's tracebacks look for on
`sys.path`. Every replacement has the length of what it replaces, so no offset moves.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence

from keepwarm._store import Record, Segment

_SOURCE_FILE = re.compile(rb"/[^\x00-\x1f]{1,1000}?\.py(?!\w*/)")
_LIBRARIES = rb"/(?:site|dist)-packages/|/lib/python3\.\d+t?/"
_SHORT_TEXT, _TEXT, _NONE, _BYTE, _POP = b"\x8c", b"X", b"N", b"K\0", b"0"
# Numba pickles (function, file, line) for each `raise`.
_LINE_OF_A_LOCATION = re.compile(rb"\x94?(?:K.|M..|J....)\x87", re.DOTALL)
_BITCODE = b"BC\xc0\xde"


class PathRemover:
    def __init__(self, packages: Sequence[str], folders: Iterable[str]) -> None:
        """`folders` are the builder's. Those that source files turn out to lie in are added."""
        tops = b"|".join(re.escape(os.fsencode(name.partition(".")[0])) for name in packages)
        self._roots = [
            re.compile(rb".*(?:%s)" % _LIBRARIES),
            re.compile(rb".*/(?=(?:%s|keepwarm)(?:/|\.py$))" % tops),
        ]
        self._folders = {os.fsencode(os.path.join(folder, "")) for folder in folders}

    def cleaned(self, record: Record, segments: Sequence[Segment]) -> list[bytes]:
        contents = [bytes(segment) for segment in segments]
        # Code that reads its module's __file__ holds the path as a value, which must not change.
        if any(part.endswith(".__file__") for part in record.parts):
            return contents
        if record.backend == "jax":
            return [self._cleaned(content, self._in_xla) for content in contents]
        return list(map(self._in_numba, contents)) if record.backend == "numba" else contents

    def folder_in(self, contents: Iterable[bytes]) -> str | None:
        """One of the builder's folders that is still named."""
        # "/src/" or "/app/" may well be part of some other text.
        telling = sorted(folder for folder in self._folders if folder.count(b"/") > 2)
        found = (folder for content in contents for folder in telling if folder in content)
        return next(map(os.fsdecode, found), None)

    def _in_numba(self, content: bytes) -> bytes:
        if not content.startswith(_BITCODE):
            return self._cleaned(content, self._in_pickle)
        # LLVM packs its fields, so a string may start at any bit.
        number = int.from_bytes(content, "little")
        for shift in range(8):
            view = (number >> shift).to_bytes(len(content), "little")
            view = self._cleaned(view, self._in_pickle)
            number = int.from_bytes(view, "little") << shift | number & (1 << shift) - 1
        return number.to_bytes(len(content), "little")

    def _cleaned(self, content: bytes, replace: Callable[[bytes, bytes, bytes], bytes]) -> bytes:
        """`replace` is given a path with the bytes around it, which tell whether it is one."""
        cleaned, position = bytearray(content), 0
        while found := _SOURCE_FILE.search(content, position):
            start, end = found.span()
            position = start + 1  # The byte that gives the length may read as a slash.
            if new := replace(content[max(0, start - 5) : start], found[0], content[end : end + 8]):
                cleaned[end - len(new) : end], position = new, end
        return bytes(cleaned)

    def _root_of(self, path: bytes, is_surely_code: bool) -> bytes:
        known = next((found[0] for each in self._roots if (found := each.match(path))), b"")
        if known:
            self._folders.add(known)
        return known or (path[: path.rindex(b"/") + 1] if is_surely_code else b"")

    def _in_pickle(self, before: bytes, path: bytes, after: bytes) -> bytes:
        for opcode, width in ((_SHORT_TEXT, 1), (_TEXT, 4)):
            if before[-width - 1 :] == opcode + len(path).to_bytes(4, "little")[:width]:
                root = self._root_of(path, bool(_LINE_OF_A_LOCATION.match(after)))
                if len(root) > 1:
                    short = path[len(root) :]
                    length = len(short).to_bytes(width, "little")
                    return opcode + length + short + _no_ops(len(root))
        return b""

    def _in_xla(self, before: bytes, path: bytes, after: bytes) -> bytes:
        """A string of a protocol buffer, or the place in JAX's "f at PATH:LINE"."""
        length = len(path)
        prefix = bytes([length] if length < 128 else [length & 127 | 128, length >> 7])
        if not before.endswith((prefix, b" at ")):
            return self._in_pickle(before, path, after)
        root = self._root_of(path, is_surely_code=True)
        return b".".ljust(len(root), b"/") + path[len(root) :] if len(root) > 1 else b""


def _no_ops(length: int) -> bytes:
    """Pickle instructions that leave the stack as it is."""
    odd = (_BYTE + _POP) * (length % 2)
    return odd + (_NONE + _POP) * ((length - len(odd)) // 2)

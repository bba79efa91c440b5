"""A package bundle: compiled code in one file, which is read in place.

    bundle := 'KWSHIP01' XXH3-128(index) length(index) length(blobs) index blobs
    index  := JSON: {group: {key: [record's blob, ...]}}
    record := JSON: [backend, name, parts, notes, conditions, [segment's blob, ...]]
    blob   := JSON: [offset among the blobs, length, XXH3-128 in hex]

Lengths in the head have 8 bytes, little-endian. Equal blobs are written once. There is no time and
no signature in it: it is trusted as far as the package's own code is.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from json import dumps, loads
from typing import Any, BinaryIO

from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from keepwarm._store import Address, DamageError, Entry, Record, Segment

BACK_ENDS = ("numba", "kernel", "cython", "jax")
"""Those that make code. Nothing of another's is written to a bundle, or looked for in one."""

FAMILY = b"KWSHIP"
LARGEST_INDEX = LARGEST_RECORD = 16 << 20
LARGEST_ENTRY = 1 << 30
_MOST_BLOBS = 256
_MAGIC = FAMILY + b"01"
_SIGNED_FAMILY = b"KWBUND"
_HEAD_LENGTH = len(_MAGIC) + 16 + 8 + 8
# What JSON of another shape than ours raises as it is taken apart.
_MALFORMED = (ValueError, TypeError, AttributeError, RecursionError)

Blob = tuple[int, int, str]
Content = tuple[Address, Record, Sequence[Segment]]


def _json(value: object) -> bytes:
    return dumps(value, separators=(",", ":"), sort_keys=True).encode()


def write(file: BinaryIO, scratch: BinaryIO, contents: Iterable[Content]) -> None:
    """The same contents in the same order give the same bytes. `scratch` is an empty file."""
    from shutil import copyfileobj

    offsets: dict[str, int] = {}
    index: dict[str, dict[str, list[Blob]]] = {}

    def add(content: Segment) -> Blob:
        checksum = xxh3_128_hexdigest(content)
        if checksum not in offsets:
            offsets[checksum] = scratch.tell()
            scratch.write(content)
        return offsets[checksum], memoryview(content).nbytes, checksum

    for (group, key), record, segments in contents:
        fields = record.backend, record.name, record.parts, record.notes, record.conditions
        blob = add(_json([*fields, [add(segment) for segment in segments]]))
        index.setdefault(group, {}).setdefault(key, []).append(blob)
    encoded = _json(index)
    if len(encoded) > LARGEST_INDEX:
        raise DamageError(f"its index would have more than {LARGEST_INDEX:,} bytes")
    lengths = len(encoded).to_bytes(8, "little") + scratch.tell().to_bytes(8, "little")
    file.write(_MAGIC + xxh3_128_digest(encoded) + lengths + encoded)
    scratch.seek(0)
    copyfileobj(scratch, file)


class Bundle:
    """Raises OSError or DamageError. Each byte is checked as it is read, and only then."""

    def __init__(self, path: str) -> None:
        self.path = path
        if not stat.S_ISREG((status := os.stat(path)).st_mode):  # Opening a pipe would wait.
            raise DamageError("it is not a file")
        with open(path, "rb") as file:
            head = file.read(_HEAD_LENGTH)
            _check_magic(head)
            length, self._room = (int.from_bytes(n, "little") for n in (head[-16:-8], head[-8:]))
            self._start = _HEAD_LENGTH + length
            if self._start + self._room != status.st_size:
                raise DamageError("it is cut short, or has bytes added")
            if length > LARGEST_INDEX:
                raise DamageError(f"its index has more than {LARGEST_INDEX:,} bytes")
            encoded = file.read(length)
        if xxh3_128_digest(encoded) != head[len(_MAGIC) : -16]:
            raise DamageError("its index fails its checksum")
        try:
            self._index = {group: dict(keys) for group, keys in loads(encoded).items()}
        except _MALFORMED:
            raise DamageError("its index is malformed") from None
        self._segments: dict[str, list[Blob]] = {}

    def addresses(self, group: str | None = None) -> Iterator[Address]:
        for name in self._index if group is None else [group]:
            yield from (Address(name, key) for key in self._index.get(name, ()))

    def entries(self, address: Address) -> list[Entry]:
        try:
            blobs = self._index.get(address.group, {}).get(address.key, ())
            self._check_bounds(blobs, LARGEST_RECORD)
            return [self._entry(address, blob) for blob in blobs]
        except _MALFORMED:
            raise DamageError("a record in it is malformed") from None

    def _entry(self, address: Address, blob: Blob) -> Entry:
        backend, name, parts, notes, conditions, segments = loads(self._read([blob])[0])
        texts = backend, name, *parts.values(), *notes.values()
        if any(type(text) is not str for text in texts) or type(conditions) is not dict:
            raise TypeError
        if backend not in BACK_ENDS:
            raise DamageError("it holds something other than compiled code")
        self._check_bounds(segments, LARGEST_ENTRY)
        self._segments[blob[2]] = segments
        record = Record(backend, name, 0.0, 0.0, parts, notes, conditions)
        return Entry(address, record, blob[2], [length for _, length, _ in segments])

    def read(self, entry: Entry) -> list[memoryview]:
        return [memoryview(content) for content in self._read(self._segments[entry.data])]

    def _check_bounds(self, blobs: Any, limit: int) -> None:
        if len(blobs) > _MOST_BLOBS:  # They may overlap, and so fill memory from a small file.
            raise DamageError(f"an entry in it has more than {_MOST_BLOBS} parts")
        for offset, length, _ in blobs:
            if type(offset + length) is not int or not 0 <= offset <= offset + length <= self._room:
                raise DamageError("it names bytes that are not in it")
        if sum(length for _, length, _ in blobs) > limit:
            raise DamageError(f"an entry in it has more than {limit:,} bytes")

    def _read(self, blobs: Sequence[Blob]) -> list[bytearray]:
        contents = []
        with open(self.path, "rb") as file:
            for offset, length, checksum in blobs:
                file.seek(self._start + offset)
                file.readinto(content := bytearray(length))
                if xxh3_128_hexdigest(content) != checksum:
                    raise DamageError("an entry in it fails its checksum")
                contents.append(content)
        return contents


def _check_magic(head: bytes) -> None:
    if head.startswith(_SIGNED_FAMILY):
        raise DamageError("it is a signed bundle. Write it with `keepwarm export --package`")
    if not head.startswith(FAMILY):
        raise DamageError("it is not a bundle")
    if len(head) < _HEAD_LENGTH:
        raise DamageError("it is cut short")
    if not head.startswith(_MAGIC):
        raise DamageError("it is from a newer keepwarm")

"""The two parts of an entry, as stores, shared stores and bundles of every format hold them.

    record := '{"check":"' XXH3-128(body) '","record":' body '}'
    body   := JSON: Record's fields, with "key", "data" and "sizes"
    data   := each segment, padded with zeros to a multiple of 64 bytes

"data" is the XXH3-128 of the data. Readers pass over unknown fields.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from io import FileIO
from json import dumps, loads  # By name: the user's tests may patch the module.
from typing import Any, NamedTuple

from xxhash import xxh3_128, xxh3_128_hexdigest

Segment = bytes | bytearray | memoryview

NEEDS = "needs"
"""A condition that names another function of the back end, without which the entry is useless."""

LABEL = "label"
"""The note with the text that the user gave an entry."""

ALIGNMENT = 64  # Enough for any array that is used in place.
CHUNK = 1 << 18
_OPENING, _MIDDLE, _CLOSING = b'{"check":"', b'","record":', b"}"
_BODY_START = len(_OPENING) + 32 + len(_MIDDLE)


class DamageError(Exception):
    """Stored bytes are not what was written."""


class GoneError(DamageError):
    """An entry went away between finding it and reading it, as a trim may have it do."""


class Address(NamedTuple):
    """Where entries lie. Both are hex digests; a group is all the keys of one function."""

    group: str
    key: str


class Record(NamedTuple):
    """What is known of an entry without reading its data: names and digests, never values."""

    backend: str
    name: str
    created: float
    seconds: float
    parts: dict[str, str]
    notes: dict[str, str]
    conditions: dict[str, Any]
    """What must hold, beyond the key, for a hit. One key has an entry for each distinct one."""


class Entry(NamedTuple):
    address: Address
    record: Record
    data: str
    sizes: list[int]


def _frame(body: bytes) -> bytes:
    return _OPENING + xxh3_128_hexdigest(body).encode() + _MIDDLE + body + _CLOSING


def encode(entry: Entry) -> bytes:
    fields = {**entry.record._asdict(), "key": entry.address.key}
    fields |= {"data": entry.data, "sizes": entry.sizes}
    return _frame(dumps(fields, separators=(",", ":")).encode())


def decode(content: bytes, address: Address) -> Entry:
    body = content[_BODY_START : -len(_CLOSING)]
    if content != _frame(body):
        raise DamageError("its record fails its checksum")
    try:
        fields = loads(body)
        if fields["key"] != address.key:
            raise DamageError("its record belongs to another key")
        record = Record(*(fields[name] for name in Record._fields))
        return Entry(address, record, fields["data"], fields["sizes"])
    except (ValueError, KeyError, TypeError):
        raise DamageError("its record is malformed") from None


def entry_or_damage(content: bytes, address: Address) -> Entry | DamageError:
    try:
        return decode(content, address)
    except DamageError as damage:
        return damage


def variant_of(record: Record) -> str:
    return xxh3_128_hexdigest(dumps(record.conditions, sort_keys=True).encode())


def padded(segments: Sequence[Segment]) -> Iterator[Segment]:
    for segment in segments:
        yield segment
        yield bytes(-memoryview(segment).nbytes % ALIGNMENT)


def padded_size(entry: Entry) -> int:
    return sum(size + -size % ALIGNMENT for size in entry.sizes)


def size_on_disk(entry: Entry) -> int:
    return padded_size(entry) + len(encode(entry))


def entry_for(address: Address, record: Record, segments: Sequence[Segment]) -> Entry:
    checksum = xxh3_128()
    for piece in padded(segments):
        checksum.update(piece)
    sizes = [memoryview(segment).nbytes for segment in segments]
    return Entry(address, record, checksum.hexdigest(), sizes)


def checked_chunks(file: FileIO, entry: Entry) -> Iterator[bytes]:
    return checked(iter(lambda: file.read(CHUNK), b""), entry)


def checked(chunks: Iterable[bytes], entry: Entry) -> Iterator[bytes]:
    """Pass data on, and raise DamageError at its end if it is not the entry's."""
    checksum = xxh3_128()
    for chunk in chunks:
        checksum.update(chunk)
        yield chunk
    if checksum.hexdigest() != entry.data:
        raise DamageError("its data fails its checksum")


def split(data: memoryview, entry: Entry) -> list[memoryview]:
    if xxh3_128_hexdigest(data) != entry.data:
        raise DamageError("its data fails its checksum")
    segments, start = [], 0
    for size in entry.sizes:
        segments.append(data[start : start + size])
        start += size + -size % ALIGNMENT
    return segments

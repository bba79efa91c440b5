"""The entries of one key, as the files STEM.0.entry, STEM.1.entry and so on.

    file := record ' '* '\\n' data        as in record.py; data starts at a multiple of 64 bytes

The numbers have no gaps, so a reader needs no listing and a key needs no folder. Writers take no
lock. At worst one that races with a deletion loses an entry, which is a miss.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from itertools import count

from keepwarm._store import record as layout
from keepwarm._store.files import BLOCK, unlink
from keepwarm._store.record import Address, DamageError, Entry

SUFFIX = ".entry"
GONE = (errno.ENOENT, errno.ENOTDIR, errno.ESTALE)
"""The last is what NFS says of an open file that another machine has deleted."""


def path_of(stem: str, slot: int) -> str:
    return f"{stem}.{slot}{SUFFIX}"


def head_of(entry: Entry) -> bytes:
    """All that stands before the data."""
    record = layout.encode(entry)
    return record + b" " * (-(len(record) + 1) % layout.ALIGNMENT) + b"\n"


def _line_in(file: FileIO) -> bytes:
    pieces = [file.read(BLOCK)]
    while pieces[-1] and b"\n" not in pieces[-1]:
        pieces.append(file.read(layout.CHUNK))
    return b"".join(pieces).partition(b"\n")[0]


def _entry_in(line: bytes, address: Address) -> Entry | DamageError:
    return layout.entry_or_damage(line.rstrip(b" "), address)


def entries(stem: str, address: Address) -> Iterator[Entry | DamageError]:
    """In the order of their slots."""
    for slot in count():
        try:
            with FileIO(path_of(stem, slot)) as file:
                line = _line_in(file)
        except OSError as fault:
            if fault.errno in GONE:
                return
            raise
        yield _entry_in(line, address)


def open_data(stem: str, entry: Entry) -> FileIO | None:
    """The entry's file, at the start of its data."""
    for slot in count():
        try:
            file = FileIO(path_of(stem, slot))
        except OSError as fault:
            if fault.errno in GONE:
                break
            raise
        try:
            line = _line_in(file)
            if entry.data.encode() in line and _entry_in(line, entry.address) == entry:
                file.seek(len(line) + 1)
                return file
        except BaseException:
            file.close()
            raise
        file.close()
    return None


def add(draft: str, path: str) -> bool:
    """Put a draft in a free slot. False if another writer has just taken that."""
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    except OSError:  # FAT and some mounted buckets have no links.
        os.replace(draft, path)
    return True


def drop(stem: str, unwanted: list[int], taken: int) -> None:
    """Empty some of the `taken` slots, and close each gap with the last entry."""
    for last, slot in zip(range(taken - 1, -1, -1), sorted(unwanted, reverse=True), strict=False):
        if slot == last:
            unlink(path_of(stem, slot))
        else:
            with suppress(FileNotFoundError):
                os.replace(path_of(stem, last), path_of(stem, slot))


def remove(stem: str, taken: int) -> None:
    for slot in reversed(range(taken)):  # A kill must leave no gap.
        unlink(path_of(stem, slot))


def number_taken(stem: str) -> int:
    return next(slot for slot in count() if not os.path.lexists(path_of(stem, slot)))

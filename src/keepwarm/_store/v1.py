"""The keys of a store at format v1. They are read, used and deleted where they lie.

    v1/entries/GROUP/KEY/VARIANT.json    a record
    v1/entries/GROUP/KEY/CHECKSUM.bin    the data that a record names
    v1/entries/GROUP/recent              the group's newest keys

Nothing is moved, so there is no migration to interrupt, and version 0.1 can run alongside.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO

from keepwarm._store import record as layout
from keepwarm._store.files import ours, sweep, unlink
from keepwarm._store.record import Address, DamageError, Entry, GoneError

RECENT = "recent"


def root_beside(root: str) -> str:
    return os.path.join(os.path.dirname(root), "v1")


def _records(folder: str) -> Iterator[tuple[str, bytes]]:
    for path in ours(folder):
        if path.endswith(".json"):
            with suppress(FileNotFoundError):  # Trimmed since the listing.
                with FileIO(path) as file:
                    content = file.readall()
                yield path, content


def entries(folder: str, address: Address) -> Iterator[Entry | DamageError]:
    return (layout.entry_or_damage(content, address) for _, content in _records(folder))


def open_data(folder: str, entry: Entry) -> FileIO:
    try:
        return FileIO(os.path.join(folder, entry.data + ".bin"))
    except (FileNotFoundError, NotADirectoryError):
        if entry in entries(folder, entry.address):
            raise DamageError("its data is missing") from None
        raise GoneError("it was deleted as it was being read") from None


def _unnamed_data(folder: str) -> list[str]:
    data = [path for path in ours(folder) if path.endswith(".bin")]
    for _, record in _records(folder):
        data = [path for path in data if os.path.basename(path)[:-4].encode() not in record]
    return data


def keep_only(folder: str, address: Address, kept: list[Entry]) -> None:
    for path, content in _records(folder):
        if layout.entry_or_damage(content, address) not in kept:
            unlink(path)
    for path in _unnamed_data(folder):
        unlink(path)
    with suppress(OSError):
        os.rmdir(folder)


def remove(folder: str) -> None:
    for _ in range(2):  # A writer may add a record meanwhile, whose data has gone.
        # Records first, so that a reader meets a plain miss.
        for path in sorted(ours(folder), key=lambda path: path.endswith(".bin")):
            unlink(path)
        with suppress(OSError):
            return os.rmdir(folder)
    return None


def sweep_key(folder: str, before: float) -> int:
    """Delete what a writer left that was killed between data and record. Gives its bytes."""
    status = os.stat(folder)
    if freed := sweep(_unnamed_data(folder), before):
        os.utime(folder, ns=(status.st_atime_ns, status.st_mtime_ns))  # That was no use of it.
    if status.st_mtime < before:
        with suppress(OSError):
            os.rmdir(folder)
    return freed

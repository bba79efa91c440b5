"""A store that keeps new entries in memory, and writes them when the process ends."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from keepwarm._events import warn_of_disk_fault
from keepwarm._process import after_fork, is_worker
from keepwarm._store.local import LocalStore
from keepwarm._store.record import Address, DamageError, Entry, Segment, variant_of

# Past this, waiting would cost more memory than it saves time.
_MOST_BYTES = 64 << 20
_BYTES_PER_RECORD = 1024


class _Waiting(NamedTuple):
    entry: Entry
    segments: list[bytes]
    max_size: int


_waiting: dict[tuple[str, Address], dict[str, _Waiting]] = {}
_size = 0


class DeferredStore(LocalStore):
    def entries(self, address: Address) -> Iterator[Entry | DamageError]:
        yield from [each.entry for each in _waiting.get((self.root, address), {}).values()]
        yield from super().entries(address)

    def read(self, entry: Entry) -> list[memoryview]:
        waiting = _waiting.get((self.root, entry.address), {}).get(variant_of(entry.record))
        if waiting is None or waiting.entry != entry:
            return super().read(entry)
        return [memoryview(bytearray(segment)) for segment in waiting.segments]

    def put(self, entry: Entry, segments: Sequence[Segment], max_size: int) -> None:
        global _size
        copies = [bytes(segment) for segment in segments]
        waiting = _Waiting(entry, copies, max_size)
        _waiting.setdefault((self.root, entry.address), {})[variant_of(entry.record)] = waiting
        _size += sum(entry.sizes) + _BYTES_PER_RECORD
        if _size > _MOST_BYTES or is_worker() or not threading.main_thread().is_alive():
            flush()

    def write_note(self, name: str, text: str) -> None:
        return

    def tag(self, address: Address, name: str) -> None:
        return

    def keys(self, group: str) -> set[str]:
        mine = [address for root, address in list(_waiting) if root == self.root]
        return super().keys(group) | {address.key for address in mine if address.group == group}

    def remove(self, address: Address) -> None:
        _waiting.pop((self.root, address), None)
        super().remove(address)


@atexit.register
def flush() -> None:
    global _size
    _size = 0
    for root, address in list(_waiting):
        store = LocalStore(folder := os.path.dirname(root))
        for entry, segments, max_size in list(_waiting.get((root, address), {}).values()):
            try:
                store.put(entry, segments, max_size)
            except OSError as fault:
                warn_of_disk_fault("write to", folder, fault)
        _waiting.pop((root, address), None)


after_fork(_waiting.clear)  # The parent will write them.

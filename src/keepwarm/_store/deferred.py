"""A store that keeps new entries in memory, and writes them when the process ends."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from keepwarm._events import warn_once
from keepwarm._store.local import LocalStore
from keepwarm._store.record import Address, DamageError, Entry, Record, Segment, variant_of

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
        if entry.data:
            return super().read(entry)
        waiting = _waiting.get((self.root, entry.address), {}).get(variant_of(entry.record))
        if waiting is None:  # Written meanwhile.
            written = (each for each in super().entries(entry.address) if isinstance(each, Entry))
            return super().read(next(each for each in written if each.record == entry.record))
        return [memoryview(bytearray(segment)) for segment in waiting.segments]

    def write(
        self, address: Address, record: Record, segments: Sequence[Segment], max_size: int
    ) -> None:
        global _size
        copies = [bytes(segment) for segment in segments]
        sizes = list(map(len, copies))
        waiting = _Waiting(Entry(address, record, "", sizes), copies, max_size)
        _waiting.setdefault((self.root, address), {})[variant_of(record)] = waiting
        _size += sum(sizes) + _BYTES_PER_RECORD
        if _size > _MOST_BYTES or _is_worker():
            flush()

    def write_note(self, name: str, text: str) -> None:
        return

    def keys(self, group: str) -> set[str]:
        mine = [address for root, address in list(_waiting) if root == self.root]
        return super().keys(group) | {address.key for address in mine if address.group == group}

    def clear(self, group: str) -> None:
        for root, address in list(_waiting):
            if root == self.root and address.group == group:
                _waiting.pop((root, address), None)
        super().clear(group)


_importer = os.getpid()


def _is_worker() -> bool:
    """Whether this process may end, or be ended by its pool, without running exit handlers."""
    multiprocessing = sys.modules.get("multiprocessing")
    return os.getpid() != _importer or bool(multiprocessing and multiprocessing.parent_process())


@atexit.register
def flush() -> None:
    global _size
    _size = 0
    for root, address in list(_waiting):
        store = LocalStore(folder := os.path.dirname(root))
        for entry, segments, max_size in list(_waiting.get((root, address), {}).values()):
            try:
                store.write(address, entry.record, segments, max_size)
            except OSError as fault:
                message = f"cannot write to the cache at {folder}: {fault.strerror or fault}"
                warn_once(message, topic=("disk", folder))
        _waiting.pop((root, address), None)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_waiting.clear)  # The parent will write them.

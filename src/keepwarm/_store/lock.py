"""One builder for each key. The lock saves work; no result depends on it."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from keepwarm._store.local import LocalStore
from keepwarm._store.record import Address

_held: set[tuple[int, Address]] = set()


@contextmanager
def building(store: LocalStore, address: Address, *, wait: bool) -> Iterator[bool]:
    """Hold the key's lock if it can be had. The system frees it when its holder dies.

    Gives False if another holds it and `wait` is off.
    """
    holder, is_free = (threading.get_ident(), address), True
    with ExitStack() as cleanup:
        # A build that asks for its own key must not wait for itself.
        if holder not in _held:
            try:
                path = store.lock_path(address)
                lock = FileLock(path, blocking=wait)
                cleanup.enter_context(lock.acquire(poll_interval=0.02))
                cleanup.callback(_unlink, path)
                _held.add(holder)
                cleanup.callback(_held.discard, holder)
            except (OSError, NotImplementedError) as fault:  # Busy, read-only, or without locks.
                is_free = not isinstance(fault, Timeout)
        yield is_free


def _unlink(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)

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


def is_mine(address: Address) -> bool:
    return (threading.get_ident(), address) in _held


@contextmanager
def building(store: LocalStore, address: Address, *, wait: bool) -> Iterator[bool]:
    """Hold the key's lock if it can be had. The system frees it when its holder dies.

    Gives False if another holds it and `wait` is off.
    """
    holder, is_free = (threading.get_ident(), address), True
    with ExitStack() as cleanup:
        try:
            path = store.lock_path(address)
            cleanup.enter_context(FileLock(path, blocking=wait).acquire(poll_interval=0.02))
            cleanup.callback(_unlink, path, os.getpid())
        except (OSError, NotImplementedError) as fault:  # Busy, read-only, or without locks.
            is_free = not isinstance(fault, Timeout)
        if is_free:
            _held.add(holder)
            cleanup.callback(_held.discard, holder)
        yield is_free


def _unlink(path: str, holder: int) -> None:
    if os.getpid() == holder:  # A child that was forked meanwhile does not hold it.
        with suppress(OSError):
            os.unlink(path)

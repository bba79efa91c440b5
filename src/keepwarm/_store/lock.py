"""One builder for each key. The lock saves work; no result depends on it."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from filelock import BaseFileLock, FileLock, Timeout

from keepwarm._store.local import LocalStore
from keepwarm._store.patience import Builder, building_threads
from keepwarm._store.record import Address

_SECONDS_BETWEEN_LOOKS = 0.5


def is_mine(address: Address) -> bool:
    return threading.get_native_id() in building_threads.get(address, ())


def _acquire(lock: BaseFileLock, builder: Builder | None) -> AbstractContextManager[object]:
    while True:
        try:
            return lock.acquire(
                timeout=_SECONDS_BETWEEN_LOOKS if builder else 0, poll_interval=0.02
            )
        except Timeout:
            if builder is None or builder.is_stuck():
                raise


def _end_turn(address: Address, thread: int) -> None:
    if thread in (threads := building_threads.get(address, [])):
        threads.remove(thread)
    if not threads:
        building_threads.pop(address, None)


@contextmanager
def building(store: LocalStore, address: Address, *, wait: bool) -> Iterator[bool]:
    """Hold the key's lock if it can be had. The system frees it when its holder dies.

    Gives False if another holds it and `wait` is off. A wait ends when the holder seems stuck.
    """
    is_free = True
    with ExitStack() as cleanup:
        try:
            path = store.lock_path(address)
            cleanup.enter_context(
                _acquire(FileLock(path), Builder(store, address) if wait else None)
            )
            cleanup.callback(_unlink, path, os.getpid())
        except (OSError, NotImplementedError) as fault:  # Busy, read-only, or without locks.
            is_free = wait or not isinstance(fault, Timeout)
        if is_free:
            threads = building_threads.setdefault(address, [])
            threads.append(threading.get_native_id())
            cleanup.callback(_end_turn, address, threading.get_native_id())
        yield is_free


def _unlink(path: str, holder: int) -> None:
    if os.getpid() == holder:  # A child that was forked meanwhile does not hold it.
        with suppress(OSError):
            os.unlink(path)

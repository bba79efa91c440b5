"""One builder for each key. The lock saves work; no result depends on it."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from keepwarm._store.local import LocalStore
from keepwarm._store.lockfile import LockFile
from keepwarm._store.patience import Builder, building_threads, locks_of
from keepwarm._store.record import Address

_SECONDS_BETWEEN_TRIES = 0.02


def is_mine(address: Address) -> bool:
    return threading.get_native_id() in building_threads.get(address, ())


def is_interrupted() -> bool:
    """Whether a build is ending by Ctrl-C or a cancellation, which says nothing of the next."""
    return not isinstance(sys.exception(), Exception | None)


def _wait_for(locks: LockFile, store: LocalStore, address: Address) -> bool:
    """False if the wait ended without the lock."""
    builder = Builder(store, address)
    while not locks.acquire(address.key):
        if not builder.is_worth_waiting_for():
            return False
        time.sleep(_SECONDS_BETWEEN_TRIES)
    return True


def _end_turn(address: Address, thread: int) -> None:
    if thread in (threads := building_threads.get(address, [])):
        threads.remove(thread)
    if not threads:
        building_threads.pop(address, None)


@contextmanager
def building(
    store: LocalStore, address: Address, *, wait: bool, is_used: Callable[[], bool]
) -> Iterator[bool]:
    """Hold the key's lock if it can be had. If its holder dies, one waiter takes over.

    Gives False if another holds it and `wait` is off. A wait ends when the holder seems stuck, or
    has finished. If it stored nothing, as when it raised, all who waited then build at once.
    `is_used` tells at the end whether the holder made use of its turn.
    """
    is_free, process = True, os.getpid()

    def release() -> None:
        if os.getpid() == process:  # A child that was forked meanwhile does not hold it.
            if is_used() and not is_interrupted():
                locks.note_end_of_turn(address.key)
            locks.release(address.key)

    with ExitStack() as cleanup:
        with suppress(OSError):  # A store that is read-only or full.
            locks = cleanup.enter_context(locks_of(store, address))
            if locks.acquire(address.key) or (wait and _wait_for(locks, store, address)):
                cleanup.callback(release)
            else:
                is_free = wait
        if is_free:
            threads = building_threads.setdefault(address, [])
            threads.append(threading.get_native_id())
            cleanup.callback(_end_turn, address, threading.get_native_id())
        yield is_free

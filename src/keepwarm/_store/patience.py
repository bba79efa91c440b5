"""How long to wait for another builder of a key.

The builder may be waiting too, for something that the waiter holds, such as a lock of the user's.
So a waiter gives up on one that does no work, and computes as it would with no cache.
"""

from __future__ import annotations

import os
import time
from contextlib import AbstractContextManager, suppress

from keepwarm._process import after_fork
from keepwarm._store.local import LocalStore
from keepwarm._store.lockfile import LockFile, lock_file
from keepwarm._store.record import Address

# Seconds. Threads share locks far more often than processes do.
WITH_AN_IDLE_THREAD, WITH_AN_IDLE_PROCESS = 4.0, 30.0
WHEN_BLIND = 3600.0
"""For a builder on another machine, or one that the system does not show."""
_LEAST_WORK = 0.05
_SECONDS_BETWEEN_LOOKS = 0.5

building_threads: dict[Address, list[int]] = {}
"""Those of this process, by their native ids."""
after_fork(building_threads.clear)


def _seconds_in(path: str, fields: int) -> float:
    with open(f"/proc/{path}/stat", "rb") as file:
        ticks = sum(map(int, file.read().rpartition(b")")[2].split()[11 : 11 + fields]))
    return ticks / os.sysconf("SC_CLK_TCK")


def _seconds_of_thread(thread: int) -> float:
    return _seconds_in(f"self/task/{thread}", 2)


def _seconds_of_process(process: str) -> float:
    """With those of its children, who may be doing the work."""
    seconds = _seconds_in(process, 4)
    for thread in os.listdir(f"/proc/{process}/task"):
        with suppress(OSError), open(f"/proc/{process}/task/{thread}/children") as children:
            seconds += sum(map(_seconds_of_process, children.read().split()))
    return seconds


def locks_of(store: LocalStore, address: Address) -> AbstractContextManager[LockFile]:
    return lock_file(os.path.dirname(store.lock_path(address)))


class Builder:
    """Whoever holds a key's lock, as a waiter sees them."""

    def __init__(self, store: LocalStore, address: Address) -> None:
        self._store, self._address = store, address
        self._work, self._since = 0.0, time.monotonic()
        self._looked, self._turn_before = self._since, self._last_turn()

    def _last_turn(self) -> bytes:
        with suppress(OSError), locks_of(self._store, self._address) as locks:
            return locks.last_turn(self._address.key)
        return b""

    def _work_and_patience(self) -> tuple[float, float]:
        if threads := building_threads.get(self._address, [])[:1]:
            with suppress(OSError):
                return _seconds_of_thread(*threads), WITH_AN_IDLE_THREAD
            return 0.0, WITH_AN_IDLE_THREAD
        with suppress(OSError):
            with locks_of(self._store, self._address) as locks:
                process = locks.holder(self._address.key)
            return _seconds_of_process(str(process)), WITH_AN_IDLE_PROCESS
        return 0.0, WHEN_BLIND

    def is_worth_waiting_for(self) -> bool:
        return self._last_turn() in (b"", self._turn_before) and not self._is_stuck()

    def _is_stuck(self) -> bool:
        if time.monotonic() - self._looked < _SECONDS_BETWEEN_LOOKS:
            return False
        self._looked = time.monotonic()
        work, patience = self._work_and_patience()
        if abs(work - self._work) > _LEAST_WORK:
            self._work, self._since = work, time.monotonic()
        return time.monotonic() - self._since > patience

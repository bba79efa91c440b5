"""Forks and worker processes, which inherit state and may end without exit handlers."""

from __future__ import annotations

import os
import sys
import time
from _thread import LockType, allocate_lock  # Without the import of threading.
from collections.abc import Callable

IMPORT_TIME = time.time()
_importer = os.getpid()


def is_worker() -> bool:
    """Whether this process may end, or be ended by its pool, without running exit handlers."""
    multiprocessing = sys.modules.get("multiprocessing")
    return os.getpid() != _importer or bool(multiprocessing and multiprocessing.parent_process())


def after_fork(callback: Callable[[], object]) -> None:
    """Call back in each forked child, which has its parent's state and none of its threads."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=callback)


def lock_that_delays_forks() -> LockType:
    """A fork waits for it, so a child never sees what it guards half done."""
    lock = allocate_lock()
    if sys.platform != "win32":
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock

"""Locks that no forked child finds taken."""

from __future__ import annotations

import os
import sys
import threading


def lock_that_delays_forks() -> threading.Lock:
    """A fork waits for it, so a child never sees what it guards half done."""
    lock = threading.Lock()
    if sys.platform != "win32":
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock

"""Writes to shared stores, in order, in the background. What is left is sent at exit."""

from __future__ import annotations

import atexit
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from keepwarm._process import after_fork, is_worker
from keepwarm._remote.link import Link, Pulse, UnreachableError
from keepwarm._remote.service import Service
from keepwarm._store import DamageError

# Past this, the program waits for the queue: it must not fill the memory or use up descriptors.
_HEAVIEST = 64 << 20


class Task(NamedTuple):
    send: Callable[[Service, Pulse], None]
    weight: int = 0
    """What it holds while it waits, as bytes of memory."""
    finish: Callable[[], object] = lambda: None
    """Called whether or not it was sent."""


class Outbox:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._tasks: deque[Task] = deque()
        self._weight = 0
        self._lock = threading.Lock()
        self._pulse = Pulse()
        self._idle = threading.Event()
        self._idle.set()

    def add(self, task: Task, wait: bool = False) -> None:
        with self._lock:
            self._tasks.append(task)
            self._weight += task.weight
            if self._idle.is_set():
                # A thread for each burst, so that a later fork finds none.
                self._idle.clear()
                try:
                    threading.Thread(
                        target=self._drain, name="keepwarm-upload", daemon=True
                    ).start()
                except RuntimeError as refusal:  # Early 3.12 starts none while Python exits.
                    self._link.rest(str(refusal), writing=True)
                    self._idle.set()
        # An exit handler that is registered from within another never runs.
        is_exiting = not threading.main_thread().is_alive()
        if wait or self._weight > _HEAVIEST or is_exiting or is_worker():
            self.flush()

    def flush(self) -> None:
        if self._link.is_up():
            self._link.wait(self._idle, self._pulse)
        self._link.warn()

    def _drain(self) -> None:
        while task := self._next():
            # Damage is the local copy's, and shows when that is read.
            with suppress(UnreachableError, DamageError), self._link.using(writing=True) as service:
                task.send(service, self._pulse)
            task.finish()
            self._pulse.beat()

    def _next(self) -> Task | None:
        with self._lock:
            if not self._tasks:
                self._idle.set()
                return None
            self._weight -= self._tasks[0].weight
            return self._tasks.popleft()


_outboxes: dict[Link, Outbox] = {}


def outbox_for(link: Link) -> Outbox:
    return _outboxes.get(link) or _outboxes.setdefault(link, Outbox(link))


@atexit.register
def flush() -> None:
    for outbox in list(_outboxes.values()):
        outbox.flush()


after_fork(_outboxes.clear)  # The parent will send them.

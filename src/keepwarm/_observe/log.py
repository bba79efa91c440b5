"""The log of events: the recorder's, or else one that only Python's hooks write to."""

from __future__ import annotations

import importlib
import itertools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from keepwarm._observe import events, files
from keepwarm._observe.events import NO_STAMP, Stamp

_MOST_EVENTS = 2_000_000


class PythonLog:
    """Has the functions of recorder/module.c."""

    def __init__(self) -> None:
        self._thread = threading.local()
        self._events: list[tuple[Any, ...]] = []
        self._positions = itertools.count()
        self._head = self._watchers = self._losses = 0

    def start(self) -> bool:
        self._watchers += 1
        return True

    def stop(self) -> None:
        self._watchers -= 1

    def owner(self) -> int:
        return getattr(self._thread, "owner", 0)

    def set_owner(self, owner: int) -> int:
        previous, self._thread.owner = self.owner(), owner
        return previous

    def mark(self) -> int:
        return self._head

    def note(
        self,
        kind: int,
        text: str,
        detail: str,
        number: int = 0,
        mode: int = 0,
        stamp: Stamp = NO_STAMP,
    ) -> None:
        if not self._watchers or (owner := self.owner()) == events.MUTED:
            return
        if len(self._events) > _MOST_EVENTS:
            self._losses += 1
            return
        is_main = not owner and threading.current_thread() is threading.main_thread()
        flags = events.IN_MAIN_THREAD if is_main else 0
        position = next(self._positions)
        self._events.append((position, kind, text, detail, number, mode, stamp, owner, flags, 0))
        self._head = max(self._head, position + 1)

    def drain(self) -> list[tuple[Any, ...]]:
        taken = self._events[:]
        del self._events[: len(taken)]
        return taken

    def losses(self) -> int:
        return self._losses

    def checksum(self, path: str, is_folder: bool) -> int:
        return hash(files.listing_of(path) if is_folder else files.content_of(path)) | 1

    def stacks(self) -> dict[int, list[Any]]:
        return {}

    def add_audit_hook(self, hook: Callable[[str, Any], None], events: object) -> None:
        sys.addaudithook(hook)

    def is_inherited(self) -> bool:
        return False


def _open() -> Any:
    try:
        recorder = importlib.import_module("keepwarm._observe._recorder")
    except ImportError:
        return PythonLog()
    recorder.stacks()  # From now on it keeps them.
    if not os.path.isdir("/proc/self/fd") or not recorder.start():
        return PythonLog()
    recorder.stop()
    return recorder


log = _open()
HAS_RECORDER = not isinstance(log, PythonLog)

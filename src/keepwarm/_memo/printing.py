"""Records what a call prints, while it goes to the screen as usual."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import groupby
from typing import Any

from keepwarm._fingerprint.rules import Inert
from keepwarm._observe import Observer, current_observers

_STREAMS = ("stdout", "stderr")
_records: dict[Observer, list[tuple[str, Any]]] = {}
_lock = threading.Lock()
_is_paused = ContextVar("is_paused", default=False)


def note(stream: str, content: object) -> None:
    for observer in () if _is_paused.get() else current_observers():
        if (record := _records.get(observer)) is not None:
            record.append((stream, content))


@contextmanager
def unrecorded() -> Iterator[None]:
    token = _is_paused.set(True)
    try:
        yield
    finally:
        _is_paused.reset(token)


class _Copying:
    """Stands in front of a stream. Calls in other threads write through it too."""

    def __init__(self, name: str) -> None:
        self._name, self._stream = name, getattr(sys, name)

    def write(self, text: str) -> Any:
        written = self._stream.write(text)
        note(self._name, text)
        return written

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __keepwarm_rule__(self, walk: object) -> object:
        return Inert


@contextmanager
def recorded(observer: Observer) -> Iterator[list[tuple[str, Any]]]:
    with _lock:
        record = _records[observer] = []
        for name in _STREAMS:
            if type(stream := getattr(sys, name)) is not _Copying and stream is not None:
                setattr(sys, name, _Copying(name))
    try:
        yield record
    finally:
        with _lock:
            del _records[observer]
            for name in () if _records else _STREAMS:
                if type(stream := getattr(sys, name)) is _Copying:
                    setattr(sys, name, stream._stream)
        record[:] = _joined(record)


def _joined(record: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    for stream, pieces in groupby(list(record), key=lambda piece: piece[0]):
        if stream in _STREAMS:
            yield stream, "".join(text for _, text in pieces)
        else:
            yield from pieces

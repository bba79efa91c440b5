"""What keepwarm tells its user: counters, log lines and warnings."""

from __future__ import annotations

import functools
import os
import sys
import threading
import warnings
from collections.abc import Hashable
from typing import TYPE_CHECKING, Literal, NamedTuple

from keepwarm._config import Settings, settings
from keepwarm._errors import KeepwarmWarning

if TYPE_CHECKING:
    from logging import Logger

Reason = Literal["new", "changed", "expired", "damaged", "uncacheable", "refresh", "verify"]

_NOT_THE_USERS = ("keepwarm.", "numba.")
_DEBUG, _INFO = 10, 20


class Miss(NamedTuple):
    """Why work has to be done: the kind of cause, and the cause in words."""

    reason: Reason
    detail: str


class Stats(NamedTuple):
    """What the cache has done for this process."""

    hits: int
    misses: int
    misses_by_reason: dict[str, int]
    seconds_saved: float


class _Counters:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.hits = 0
        self.misses: dict[str, int] = {}
        self.seconds_saved = 0.0


_counters = _Counters()
_warned: set[Hashable] = set()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_counters.reset)


def stats() -> Stats:
    """Count this process's hits, its misses by reason, and the seconds that hits saved."""
    with _counters.lock:
        misses = dict(_counters.misses)
        return Stats(_counters.hits, sum(misses.values()), misses, _counters.seconds_saved)


def report_hit(name: str, seconds_saved: float, current: Settings | None = None) -> None:
    # No lock, which would be a tenth of a hit's time: the GIL is not given up between these.
    _counters.hits += 1
    _counters.seconds_saved += seconds_saved
    to_stderr = (current or settings()).log == "all"
    if to_stderr or ("logging" in sys.modules and _logger().isEnabledFor(_DEBUG)):
        _log(_DEBUG, f"{name}: hit (saved {seconds_saved:.2f} s)", to_stderr)


def report_miss(name: str, miss: Miss, seconds: float) -> None:
    with _counters.lock:
        _counters.misses[miss.reason] = _counters.misses.get(miss.reason, 0) + 1
    _log(_INFO, f"{name}: miss: {miss.detail} (took {seconds:.2f} s)", settings().log != "off")


def printable(text: str) -> str:
    """Escape control characters, so that a name cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _log(level: int, line: str, to_stderr: bool) -> None:
    if to_stderr:
        print("keepwarm:", printable(line), file=sys.stderr)
    # Importing logging costs 18 ms, and until someone does there is no handler to reach.
    if "logging" in sys.modules:
        _logger().log(level, "%s", line)


@functools.cache
def _logger() -> Logger:
    import logging

    return logging.getLogger("keepwarm")


def warn_once(message: str, topic: Hashable = None) -> None:
    """Warn at the user's line, unless this topic (by default the message) has been raised."""
    topic = message if topic is None else topic
    if topic in _warned:
        return
    _warned.add(topic)
    frame, level = sys._getframe(), 1
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(_NOT_THE_USERS):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), KeepwarmWarning, stacklevel=level)

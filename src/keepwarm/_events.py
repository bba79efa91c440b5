"""What keepwarm tells its user: counters, log lines and warnings."""

from __future__ import annotations

import functools
import sys
import time
import warnings
from _thread import allocate_lock
from collections.abc import Hashable
from typing import TYPE_CHECKING, Literal, NamedTuple

from keepwarm._config import Settings
from keepwarm._errors import KeepwarmWarning
from keepwarm._process import after_fork

if TYPE_CHECKING:
    from logging import Logger

Reason = Literal["new", "changed", "expired", "damaged", "uncacheable", "refresh", "verify"]

_NOT_THE_USERS = ("keepwarm.", "numba.", "contextlib")
_DEBUG, _INFO = 10, 20


class Miss(NamedTuple):
    """Why work has to be done: the kind of cause, and the cause in words."""

    reason: Reason
    detail: str


class Subject(NamedTuple):
    """A cached function, and the store that it is cached in."""

    backend: str
    name: str
    folder: str


class Tally:
    """What has happened to one function."""

    __slots__ = ("hits", "last_miss", "misses", "seconds_saved")

    def __init__(self) -> None:
        self.hits = 0
        self.misses: dict[str, int] = {}
        self.seconds_saved = 0.0
        self.last_miss: tuple[float, str, str] | None = None
        """Its time, reason and detail."""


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
        self.lock = allocate_lock()
        self.hits = 0
        self.misses: dict[str, int] = {}
        self.seconds_saved = 0.0
        unrecorded.clear()


unrecorded: dict[Subject, Tally] = {}
"""What the stores' journals have not been told yet."""
_counters = _Counters()
_warned: set[Hashable] = set()
after_fork(_counters.reset)


def stats() -> Stats:
    """Count this process's hits, its misses by reason, and the seconds that hits saved."""
    with _counters.lock:
        misses = dict(_counters.misses)
        return Stats(_counters.hits, sum(misses.values()), misses, _counters.seconds_saved)


def report_hit(subject: Subject, seconds_saved: float, current: Settings) -> None:
    # No lock, which would be a tenth of a hit's time: the GIL is not given up between these.
    _counters.hits += 1
    _counters.seconds_saved += seconds_saved
    if current.mode == "on":
        tally = unrecorded.get(subject) or unrecorded.setdefault(subject, Tally())
        tally.hits += 1
        tally.seconds_saved += seconds_saved
    to_stderr = current.log == "all"
    if to_stderr or ("logging" in sys.modules and _logger().isEnabledFor(_DEBUG)):
        _log(_DEBUG, f"{subject.name}: hit (saved {seconds_saved:.2f} s)", to_stderr)


def report_miss(subject: Subject, miss: Miss, seconds: float, current: Settings) -> None:
    with _counters.lock:
        _counters.misses[miss.reason] = _counters.misses.get(miss.reason, 0) + 1
        if current.writes:
            tally = unrecorded.setdefault(subject, Tally())
            tally.misses[miss.reason] = tally.misses.get(miss.reason, 0) + 1
            tally.last_miss = (time.time(), *miss)
    line = f"{subject.name}: miss: {miss.detail} (took {seconds:.2f} s)"
    _log(_INFO, line, current.log != "off")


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


def warn_of_disk_fault(verb: Literal["read", "write to"], folder: str, fault: OSError) -> None:
    cause = fault.strerror or fault
    warn_once(
        f"cannot {verb} the cache at {folder}, so work is not kept: {cause}", ("disk", folder)
    )

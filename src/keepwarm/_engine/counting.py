"""Counts hits and misses, and passes them on to the stores' journals in batches."""

from __future__ import annotations

import atexit
import time
from contextlib import suppress

from keepwarm._config import Settings
from keepwarm._events import Miss, Subject, Tally, report_hit, report_miss, unrecorded
from keepwarm._process import is_worker
from keepwarm._store import LocalStore, journal

_BATCH_SECONDS = 1.0

_last_recorded = time.monotonic()
_last_misses: dict[Subject, Miss] = {}


def count_hit(subject: Subject, seconds_saved: float, current: Settings) -> None:
    report_hit(subject, seconds_saved, current)
    _record_if_due()


def count_miss(subject: Subject, miss: Miss, seconds: float, current: Settings) -> None:
    report_miss(subject, miss, seconds, current)
    if current.writes and _last_misses.get(subject) != miss:
        # At once, for `keepwarm why` beside a notebook that is still running.
        _last_misses[subject] = miss
        with suppress(OSError):
            LocalStore(subject.folder).create()
        record()
    else:
        _record_if_due()


def _record_if_due() -> None:
    if is_worker() or time.monotonic() > _last_recorded + _BATCH_SECONDS:
        record()


@atexit.register
def record() -> None:
    global _last_recorded
    _last_recorded = time.monotonic()
    batches: dict[str, dict[journal.Function, Tally]] = {}
    for subject in list(unrecorded):
        if tally := unrecorded.pop(subject, None):
            batches.setdefault(subject.folder, {})[subject.backend, subject.name] = tally
    for folder, tallies in batches.items():
        journal.record(LocalStore(folder), tallies)

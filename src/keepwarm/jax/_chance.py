"""Notices a trace that reads the clock, draws random numbers or asks the world outside.

No manifest can say whether such a trace would come out the same again, so it is made each time.
"""

from __future__ import annotations

import datetime
import os
import random
import sys
import threading
import time
from types import FrameType, FunctionType
from typing import Any

import numpy.random

from keepwarm._fingerprint import dotted_name
from keepwarm._observe import Observer
from keepwarm._observe.randomness import global_states
from keepwarm.jax._walk import TraceWalk

_BUILT_INS = {
    os: "getpid system urandom",
    time: "ctime gmtime localtime monotonic monotonic_ns perf_counter perf_counter_ns process_time "
    "strftime time time_ns",
}
_BUILT_IN_IDS = {
    id(getattr(module, name)) for module, names in _BUILT_INS.items() for name in names.split()
}
_MODULES = frozenset({"httpx", "requests", "secrets", "socket", "subprocess", "urllib", "uuid"})
_DATE_METHODS = frozenset({"now", "today", "utcnow"})
_UNSEEDED = "it draws from a random generator that has no seed"
_GLOBAL_DRAW = "it draws from the global random state"

_watching = threading.local()


class Chance:
    """A context to trace in, inside the observer's."""

    def __init__(self, walk: TraceWalk, observer: Observer) -> None:
        self.found: str | None = None
        """What the trace did that it might not do again."""
        self.suspected: str | None = None
        """What it may have done. It did no harm if a second trace gives the same program."""
        self._walk = walk
        self._observer = observer
        self._named = self._draws = False
        self._codes: dict[object, str] = {}
        for namespace, _, value in walk.guards.items:
            self._note(namespace.get("__name__"), value)

    def _note(self, module: object, value: Any) -> None:
        """Go by what the user's code names, which includes code that will not run."""
        if type(value) is FunctionType:
            if str(value.__module__).partition(".")[0] in _MODULES and self._walk.home_of(value):
                self._codes[value.__code__] = dotted_name(value)
        elif value is random.Random:
            self.suspected = _UNSEEDED
        elif value is datetime.date or value is datetime.datetime:
            self._named |= not _DATE_METHODS.isdisjoint(self._walk.names_in_code)
        self._named |= id(value) in _BUILT_IN_IDS
        self._draws |= module in ("random", "numpy.random") or value is numpy.random

    def _on_event(self, frame: FrameType, event: str, called: Any) -> None:
        if event == "call":
            if frame.f_code in self._codes:
                self.found = f"it calls {self._codes[frame.f_code]}"
        elif event == "c_call":
            is_source = id(called) in _BUILT_IN_IDS or called.__name__ in _DATE_METHODS
            if is_source and not self._walk.opaque_package(frame.f_globals):
                self.found = f"it calls {called.__module__ or 'datetime'}.{called.__name__}"

    def __enter__(self) -> None:
        self._before = global_states()
        self._outer = getattr(_watching, "now", None)
        _watching.now = self
        # Watching every call is slow, so it is only for code that names one of these.
        self._profiles = (self._named or bool(self._codes)) and sys.getprofile() is None
        if self._profiles:
            sys.setprofile(self._on_event)
        elif self._named or self._codes:
            self.found = "it may read the clock, and a profiler is in the way of seeing that"

    def __exit__(self, *exception: object) -> None:
        if self._profiles:
            sys.setprofile(None)
        _watching.now = self._outer
        if self._observer.entropy_takers:
            self.found = _UNSEEDED
        if global_states() != self._before:
            if self._draws or threading.active_count() == 1:
                self.found = _GLOBAL_DRAW
            else:  # More likely a thread that loads data.
                self.suspected = _GLOBAL_DRAW
        if self._outer and self.found:
            self._outer.found = self.found

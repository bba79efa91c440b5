"""The processor and the number of cores that Numba compiles for."""

from __future__ import annotations

import os
import sys

from keepwarm._native.processor import BASELINE, chosen_level


def numba_level() -> str | None:
    """The CPU level that Numba compiles for, or None for this very processor."""
    is_generic = os.environ.get("NUMBA_CPU_NAME") == "generic"
    asks_for_baseline = is_generic and not os.environ.get("NUMBA_CPU_FEATURES")
    return chosen_level() or (BASELINE if asks_for_baseline else None)


def cpu_count() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1

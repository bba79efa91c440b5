"""Says what a call would do, without doing it."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any, NamedTuple

from keepwarm._engine.lookup import Lookup
from keepwarm._errors import UncacheableError


class Explanation(NamedTuple):
    """Whether a call would hit, and why not. True exactly on a hit."""

    hit: bool
    reason: str

    def __bool__(self) -> bool:
        return self.hit

    def __str__(self) -> str:
        return "hit" if self.hit else f"miss: {self.reason}"


def explain(cached: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Tell whether `cached(*args, **kwargs)` would hit, without running or compiling it.

    The answer is true for a hit. Otherwise its `reason` says why not.
    """
    if isinstance(cached, MethodType):
        return explain(cached.__func__, cached.__self__, *args, **kwargs)
    job_for = getattr(cached, "__keepwarm_job__", None)
    if job_for is None:
        raise TypeError(f"explain() takes a function that keepwarm caches, not {cached!r}")
    try:
        job = job_for(*args, **kwargs)
        if hasattr(job, "explanation"):  # It has more than one entry to look for.
            return job.explanation()  # type: ignore[no-any-return]
        lookup = Lookup(job)
    except UncacheableError as cause:
        return Explanation(False, str(cause))
    if not lookup.settings.serves:
        return Explanation(False, f"the mode is {lookup.settings.mode}")
    if lookup.find(lambda segments: None):
        return Explanation(True, "")
    return Explanation(False, lookup.why_missed().detail)

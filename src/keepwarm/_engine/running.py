"""The ways to run a job from start to end."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter
from typing import TypeVar

from keepwarm._engine.counting import count_miss
from keepwarm._engine.job import Job
from keepwarm._engine.lookup import Lookup, refuse
from keepwarm._engine.mocked import mocked_function
from keepwarm._errors import UncacheableError
from keepwarm._events import Miss
from keepwarm._observe.context import unobserved
from keepwarm._store import Entry

T = TypeVar("T")


def run(job: Job[T]) -> T:
    """Load the job's result, or build it and keep it, as the mode says."""
    return look_up_or_build(job)[0]


def look_up_or_build(job: Job[T]) -> tuple[T, Entry | None]:
    """`run`, which also gives the entry if there was a hit."""
    lookup, report = try_lookup(job)
    if lookup:
        return lookup.fetch_or_build()
    started = perf_counter()
    value = unobserved(job.build)()
    report(perf_counter() - started)
    return value, None


def try_lookup(job: Job[T]) -> tuple[Lookup[T] | None, Callable[[float], None]]:
    """A lookup. Or else None, and what to call with the seconds that the uncached work took."""
    if job.settings().mode == "off":
        return None, lambda seconds: None
    if name := mocked_function():
        refuse(job.name, UncacheableError(f"{name} is a mock, and keepwarm needs the real one"))
        return None, lambda seconds: None
    try:
        return Lookup(job), lambda seconds: None
    except UncacheableError as cause:
        refuse(job.name, cause)
        miss = Miss("uncacheable", str(cause))
        return None, lambda seconds: count_miss(job.subject(), miss, seconds, job.settings())


@unobserved
def run_step(job: Job[T]) -> tuple[T, bool]:
    """`run` for a step of another job, so it counts nothing. Also tells whether it was built."""
    lookup = Lookup(job)
    with lookup.sole_builder():
        if hit := lookup.fetch_uncounted():
            return hit.value, False
        started = perf_counter()
        value = job.build()
        if lookup.settings.writes:
            lookup.save(value, perf_counter() - started)
        return value, True

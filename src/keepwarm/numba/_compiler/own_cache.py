"""Numba's `cache=True`: off for what keepwarm stores, and left on for all else."""

from __future__ import annotations

from typing import Any

from numba.core.caching import NullCache

from keepwarm._engine import Job, Lookup, Payload
from keepwarm._fingerprint import Parts
from keepwarm.numba._job import FunctionJob


def attribute_of(holder: Any) -> str:
    return "_cache" if hasattr(holder, "_cache") else "cache"


def of(holder: Any) -> Any | None:
    cache = getattr(holder, attribute_of(holder))
    return None if isinstance(cache, NullCache) else cache


def is_keyed_by_a_package(holder: Any) -> bool:
    """A package that generates code may bring a locator, with a key for what it generated."""
    locator = getattr(getattr(of(holder), "_impl", None), "locator", None)
    return locator is not None and not type(locator).__module__.startswith("numba.")


class _Refusal(Job[str]):
    """A note that the code under a key cannot be stored, which shows only once it is compiled."""

    backend = "numba"

    def __init__(self, job: FunctionJob[Any]) -> None:
        self.name = f"{job.name} (left to Numba)"
        self._job = job

    def parts(self) -> Parts:
        return self._job.parts()

    def build(self) -> str:
        raise NotImplementedError("it is saved by whoever meets the cause")

    def dump(self, value: str) -> Payload:
        return Payload([value.encode(errors="replace")])

    def load(self, segments: list[memoryview]) -> str:
        return bytes(segments[0]).decode()


def note_refusal(job: FunctionJob[Any], cause: str) -> None:
    Lookup(_Refusal(job)).save(cause, 0.0)


def earlier_refusal(job: FunctionJob[Any]) -> str | None:
    hit = Lookup(_Refusal(job)).fetch_uncounted()
    return hit.value if hit else None

"""State that calls have filled in this process: a lazy global, a private dict, an lru_cache.

Such state keeps the digest that it had before, so that a warm process and a fresh one agree on
keys. That is true only while the state is as the call left it, and while the code that filled it
would fill it the same way. Otherwise it counts by its content like anything else.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from types import CodeType
from typing import Any

# Forgetting a fill is safe, and lets go of what it holds.
_MOST_PLACES = 1024


class Fill:
    def __init__(self, holder: object, items: Mapping[Any, object]) -> None:
        self.holder = holder
        """Kept, so that its id means nothing else."""
        self.items = items
        """What was put in, by name or by key."""
        self.was: object = None
        """For a variable: what it held before."""
        self.checks: list[Callable[[], bool]] = []
        self.fillers: frozenset[str] = frozenset()
        """The parts for the functions that filled it. A key without them only reads it."""
        self.codes: frozenset[CodeType] = frozenset()
        self.basis: dict[str, bytes] = {}
        """The parts that those functions reached."""
        self.inputs: dict[str, str] = {}
        """What was observed meanwhile."""
        self.watched_until = -1
        """For an lru_cache: how many of its first misses happened inside observed calls."""

    def unchanged(self) -> bool:
        """Whether nobody has changed the values in place."""
        return all(check() for check in self.checks)


revision = {"number": object()}
"""Replaced at each new fill, so that every walk knows all the fills that it leaves out."""
_fills: dict[Hashable, list[Fill]] = {}
at = _fills.get


def add(place: Hashable, fill: Fill) -> None:
    _fills[place] = [*_fills.get(place, ()), fill]
    revision["number"] = object()
    if len(_fills) > _MOST_PLACES:
        _fills.pop(next(iter(_fills)), None)


def merge(place: Hashable) -> None:
    """Join the last two fills if the same code made them, so that many calls leave one."""
    if len(found := _fills.get(place, [])) < 2:
        return
    *earlier, one, other = found
    if (one.fillers, one.basis) == (other.fillers, other.basis):
        other.items = {**one.items, **other.items}
        other.checks += one.checks
        other.inputs |= one.inputs
        _fills[place] = [*earlier, other]


def drop(place: Hashable, fill: Fill) -> None:
    if rest := [each for each in _fills.get(place, ()) if each is not fill]:
        _fills[place] = rest
    else:
        _fills.pop(place, None)

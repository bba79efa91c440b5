"""A walk for code that Python itself runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from keepwarm._fingerprint.walk import Walk


def settled_walk(fill: Callable[[Walk], None], own: Iterable[str] = ()) -> Walk:
    walk = Walk(own)
    fill(walk)
    return walk

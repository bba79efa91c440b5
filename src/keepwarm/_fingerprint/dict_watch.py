"""Tells which of many dicts have changed: in C where that was built, or else by comparing them.

`changed()` gives the one set of their ids, from which the caller removes what it has dealt with.
"""

from __future__ import annotations

from contextlib import suppress
from operator import is_
from typing import TYPE_CHECKING, Any

__all__ = ["changed", "watch"]

_watched: list[tuple[dict[Any, Any], list[object]]] = []
_changed: set[int] = set()


def watch(mapping: dict[Any, Any]) -> None:
    _watched.append((mapping, list(mapping.values())))


def changed() -> set[int]:
    for mapping, then in _watched:
        now = list(mapping.values())
        if len(now) != len(then) or not all(map(is_, now, then)):
            then[:] = now
            _changed.add(id(mapping))
    return _changed


if not TYPE_CHECKING:
    with suppress(ImportError):
        from keepwarm._fingerprint._dict_watch import changed, watch

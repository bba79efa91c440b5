"""Narrows down where in a library a patch may be, and tells when to look again.

The C extension does that in a small part of the library's time to import. Where it was not built,
every member is a suspect, and dicts are compared.
"""

from __future__ import annotations

import gc
from collections.abc import Mapping
from contextlib import suppress
from operator import is_
from typing import TYPE_CHECKING, Any

from keepwarm._introspection import is_written_in_c

__all__ = ["changed", "suspects_in", "watch"]

USERS, FOREIGN, STANDARD, OWN, REQUIRED = range(5)
"""Who wrote a module, as seen from the package that is searched."""
Readers = dict[int, tuple[str, dict[Any, Any]]]
"""By the id of each watched dict: the module that is to be searched again, and the dict."""

_watched: list[tuple[dict[Any, Any], list[object]]] = []
_changed: set[int] = set()


def watch(mapping: dict[Any, Any]) -> None:
    _watched.append((mapping, list(mapping.values())))


def suspects_in(
    module: str,
    members: dict[str, Any],
    authors: Mapping[str, int],
    readers: Readers,
    partial: type,
) -> list[tuple[Any, str, Any]]:
    """What in a module or its classes may be a patch: its owner, its name and itself."""
    found: list[tuple[Any, str, Any]] = []
    pending: list[tuple[Any, dict[str, Any]]] = [(module, members)]
    while pending:
        owner, members = pending.pop()
        if id(members) not in readers:
            readers[id(members)] = (module, members)
            watch(members)
        is_its = owner is module or readers[id(members)][0] == module
        for name, value in list(members.items()) if is_its else ():
            found.append((owner, name, value))
            is_class = owner is module and isinstance(value, type) and not is_written_in_c(value)
            if is_class and authors[str(value.__module__)] == OWN:
                pending.append((value, gc.get_referents(vars(value))[0]))
    return found


def changed() -> set[int]:
    """The one set of the ids of the watched dicts that have changed. The caller empties it."""
    for mapping, then in _watched:
        now = list(mapping.values())
        if len(now) != len(then) or not all(map(is_, now, then)):
            then[:] = now
            _changed.add(id(mapping))
    return _changed


if not TYPE_CHECKING:
    with suppress(ImportError):
        from keepwarm._fingerprint._dict_watch import changed, suspects_in, watch

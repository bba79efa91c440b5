"""Which entries of large caches a stored call used, so that a hit need check only those.

They are among the entry's conditions, by short digests of their keys.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from keepwarm._fingerprint import digest_of_text
from keepwarm._state.lazy.checks import are_as_loaded
from keepwarm._state.lazy_tables import CacheTable, LazyTable, is_immutable
from keepwarm._state.walk import StateWalk

PREFIX = "lazy "
_ALL = "*"
_MOST_NAMED = 256


def _name_of(table: LazyTable, key: Any) -> str:
    """All keys that have no spelling share one name."""
    if isinstance(table, CacheTable):
        key = getattr(table.entries.get(key), "digest", None)
        key = None if type(key) is int else key
    return digest_of_text(repr(key) if is_immutable(key) else "").hex()[:8]


def _names_in(conditions: Iterable[str]) -> set[str]:
    lists = (each.removeprefix(PREFIX) for each in conditions if each.startswith(PREFIX))
    return {name for each in lists for name in each.split(",")}


def condition_for(
    looked_up: Iterable[tuple[Any, LazyTable, set[Any]]], inner: Iterable[str]
) -> dict[str, str]:
    """One condition for the call's own lookups and for those of the cached calls inside it."""
    names = _names_in(inner)
    for _, table, keys in looked_up:
        names.update(_name_of(table, key) for key in islice(keys, _MOST_NAMED + 1))
        names.update([_ALL] if len(keys) > _MOST_NAMED else [])
    if _ALL in names or len(names) > _MOST_NAMED:
        return {PREFIX + _ALL: "used"}
    return {PREFIX + ",".join(sorted(names)): "used"} if names else {}


def _keys_named(table: LazyTable, names: set[str]) -> list[Any]:
    if _ALL in names:
        return list(table.entries)
    # Fills are only ever added at the end, or else the names are cleared.
    for key in islice(reversed(table.entries), max(len(table.entries) - table.named, 0)):
        table.names.setdefault(_name_of(table, key), []).append(key)
    table.named = len(table.entries)
    return [key for name in names for key in table.names.get(name, ())]


def is_contradicted(walk: StateWalk, conditions: Mapping[str, str]) -> bool:
    """Whether lazy state that the stored call used is something else in this process."""
    names = _names_in(conditions)
    for holder, table, keys in walk.all_hidden():
        if table.is_large:
            keys = _keys_named(table, names) if names else []
            if not are_as_loaded(holder, table, keys):
                return True
        for entry in filter(None, map(table.entries.get, keys)):
            if any(conditions.get(fact, then) != then for fact, then in entry.known_inputs.items()):
                return True
    return False

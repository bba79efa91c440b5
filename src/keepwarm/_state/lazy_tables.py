"""What watched calls have loaded lazily in this process.

The record holds ids and digests, and keeps none of the user's objects alive. An id may thus come
to mean another object, which does no harm: a lazy entry applies only where its digests match too.
"""

from __future__ import annotations

import copy
import gc
import weakref
from collections.abc import Collection, Iterable
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any, Protocol

from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._introspection import Unbound, cell_value

if TYPE_CHECKING:
    from keepwarm._state.lazy_sites import Site

MOST_CHECKED_AT_ONCE = 8
"""In a larger cache, a call checks just the entries that it looks up."""
MEMBERS = object()
"""The key of a lazy entry that put members into an empty container."""
# Forgetting a table is safe: what it hid then counts by its content.
_MOST_TABLES = 100_000


class Reads(Protocol):
    """What this package needs of a call's observer."""

    def mark(self) -> int: ...
    def inputs_between(self, start: int, end: int) -> dict[str, str]: ...
    def remember(self, conditions: dict[str, str]) -> None: ...


class Loader:
    """A piece of code that loads, with the objects that it loads from."""

    __slots__ = ("basis", "is_dropped", "loader", "owner", "roots", "site")

    def __init__(
        self, loader: FunctionType, site: Site | None, owner: int | None, roots: tuple[int, ...]
    ) -> None:
        self.loader = weakref.ref(loader)
        self.site = site
        """None for the function of an lru_cache or a cached property, which needs no proof."""
        self.owner, self.roots = owner, roots
        self.basis: dict[int, object] = {}
        """The keys that the loader and the roots had, by their ids."""
        self.is_dropped = False


class LazyEntry:
    __slots__ = ("digest", "identity", "known_inputs", "source", "span", "was")

    def __init__(self, source: Loader, was: object, value: object, digest: object = None) -> None:
        self.source, self.was, self.identity = source, was, id(value)
        self.digest = digest
        """As it was when the load ended. An int for a value that cannot change."""
        self.known_inputs: dict[str, str] = {}
        self.span: tuple[Reads, int, int] | None = None
        """Where its reads are, until the call that loaded it has ended."""

    def inputs(self) -> dict[str, str]:
        span = self.span
        return self.known_inputs | span[0].inputs_between(*span[1:]) if span else self.known_inputs


class LazyTable:
    """The lazy entries of one namespace, cell, class, object, container or lru_cache."""

    def __init__(self) -> None:
        self.entries: dict[Any, LazyEntry] = {}
        self.sources: dict[object, Loader] = {}
        self.is_keyed = False
        self.names: dict[str, list[Any]] = {}
        """Keys by the names that entries know them by. Filled in as hits need it."""
        self.named = 0
        self._others: list[Any] = []

    @property
    def is_large(self) -> bool:
        return self.is_keyed and len(self.entries) > MOST_CHECKED_AT_ONCE

    def forget_dropped(self) -> None:
        for source in self.sources.values():
            source.is_dropped |= source.loader() is None
        if any(source.is_dropped for source in self.sources.values()):
            self.sources = {key: s for key, s in self.sources.items() if not s.is_dropped}
            self.entries = {key: f for key, f in self.entries.items() if not f.source.is_dropped}
            self.names, self.named = {}, 0

    def values_in(self, holder: Any, keys: Iterable[Any]) -> list[object]:
        return [holder if key is MEMBERS else value_at(holder, key) for key in keys]

    def other_items(self, mapping: dict[Any, Any]) -> dict[Any, Any]:
        """What a large cache holds besides lazy entries, in constant time if only those grow."""
        entries, others = self.entries, self._others
        last = next(reversed(mapping), Unbound)
        if not (
            len(mapping) == len(entries) + len(others)
            and (last in entries or last in others)
            and all(map(mapping.__contains__, others))
        ):
            self.entries = {key: entry for key, entry in entries.items() if key in mapping}
            self.names, self.named = {}, 0
            others = self._others = [key for key in list(mapping) if key not in self.entries]
        return {key: mapping[key] for key in others}

    def without_entries(self, content: Any, exposed: Collection[Loader]) -> Any:
        if self.is_large and not exposed and type(content) is dict:
            return self.other_items(content)
        rest = copy.copy(content)
        for key, entry in list(self.entries.items()):
            if entry.source in exposed:
                continue
            if key is MEMBERS:
                rest.clear()
            elif isinstance(rest, dict) and id(rest.get(key, Unbound)) == entry.identity:
                if entry.was is Unbound:
                    del rest[key]
                else:
                    rest[key] = entry.was
        return rest


class CacheTable(LazyTable):
    """For an lru_cache, whose keys are hidden. Entries go by the ids of their values."""

    def __init__(self, cached: Any) -> None:
        super().__init__()
        info = cached.cache_info()
        self.cached = weakref.ref(cached)
        self.is_keyed = True
        self.misses = info.misses
        """How many of its misses are accounted for."""
        self.unwatched = _entries_of(cached) if info.currsize else None
        """What it held before that, which counts by its content."""
        self.stand_in: object = None
        """What takes the cache's place during a call, to see which entries are looked up."""

    def values_in(self, holder: Any, keys: Iterable[Any]) -> list[object]:
        held = values_of_cache(holder)
        by_id = dict(zip(map(id, held), held, strict=True))
        return [by_id.get(key, Unbound) for key in keys]


tables: dict[int, LazyTable] = {}


def table_for(holder: object) -> LazyTable:
    if (table := tables.get(id(holder))) is None or isinstance(table, CacheTable):
        table = _add(holder, LazyTable())
    table.forget_dropped()
    return table


def table_of_cache(cached: Any) -> CacheTable:
    """It starts afresh once the cache has been filled or cleared while nobody watched."""
    table, misses = tables.get(id(cached)), cached.cache_info().misses
    if (
        isinstance(table, CacheTable)
        and table.cached() is cached
        and table.misses == misses
        and not any(source.is_dropped for source in table.sources.values())
    ):
        return table
    _add(cached, table := CacheTable(cached))
    return table


def _add(holder: object, table: LazyTable) -> LazyTable:
    tables[id(holder)] = table
    if len(tables) > _MOST_TABLES:
        tables.pop(next(iter(tables)), None)
    return table


def value_at(holder: Any, key: Any) -> object:
    if isinstance(holder, dict):
        return dict.get(holder, key, Unbound)
    if type(holder) is CellType:
        return cell_value(holder)
    if isinstance(holder, type):
        return vars(holder).get(key, Unbound)
    try:
        return object.__getattribute__(holder, key)
    except (AttributeError, TypeError):
        return Unbound


def is_immutable(value: Any) -> bool:
    kind = type(value)
    return kind in ATOMS or (kind in (tuple, frozenset) and all(map(is_immutable, value)))


def _entries_of(cached: Any) -> list[object]:
    """The keys and values of an lru_cache, which only the collector can tell."""
    machinery = (cached.__wrapped__, vars(cached))
    entries = [
        each
        for each in gc.get_referents(cached)
        if not any(each is part for part in machinery)
        and type(each) is not object
        and each is not type(cached)
        and not (isinstance(each, type) and each.__module__ == "functools")
    ]
    if cached.cache_info().maxsize is not None:  # Its dict holds links, which are opaque.
        return [each for each in entries if not _is_of_links(each)]
    return [dict(each) if type(each) is dict else each for each in entries]


def values_of_cache(cached: Any) -> list[object]:
    """With the keys too, if it has a size limit."""
    entries: list[Any] = _entries_of(cached)
    if cached.cache_info().maxsize is None:
        return [value for each in entries if type(each) is dict for value in each.values()]
    return entries


def _is_of_links(value: object) -> bool:
    return (
        type(value) is dict and type(next(iter(value.values()), None)).__name__ == "_lru_list_elem"
    )

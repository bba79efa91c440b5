"""Notes what one call loads lazily, and which earlier loads it uses."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from types import FunctionType
from typing import TYPE_CHECKING, Any

from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._introspection import Unbound, cells_of, instance_dict
from keepwarm._state.lazy.beside import EmptyBeside, with_more_slots
from keepwarm._state.lazy.checks import ContentWalk, are_as_loaded
from keepwarm._state.lazy_tables import (
    MEMBERS,
    CacheTable,
    LazyEntry,
    LazyTable,
    Loader,
    Reads,
    is_immutable,
    table_for,
    tables,
    value_at,
    values_of_cache,
)
from keepwarm._state.walk import StateWalk

if TYPE_CHECKING:
    from keepwarm._state.lazy_sites import Site

Place = tuple[Any, Any]
"""A holder and a key."""
_CONTAINERS = (dict, list, set)
_CODE = (FunctionType, type, threading.local)


class LoadLog:
    def __init__(
        self, walk: StateWalk, reads: Reads, aside: Callable[[], AbstractContextManager[object]]
    ) -> None:
        """`aside` gives a context for keepwarm's own work in the middle of the call."""
        self.walk, self.reads, self.aside = walk, reads, aside
        self.made: list[LazyEntry] = []
        self.looked_up: dict[int, tuple[Any, LazyTable, set[Any]]] = {}
        """The entries of caches that were made or used, by the id of the cache."""
        self.used: list[LazyEntry] = []
        """Earlier entries that the call used, as far as anything was read for them."""
        self.cache_hits: dict[int, int] = {}
        self.has_loaded = False
        self.is_tainted = False
        """Whether it used an entry that another object had loaded, or a probe has failed."""
        self._loaded: set[int] = set()
        self._wholesale: list[tuple[Any, LazyTable, Loader, int, set[Any]]] = []

    def containing_faults(self) -> LoadLog:
        """A context for a probe's work, whose failure must not surface in the user's code."""
        return self

    def __enter__(self) -> None:
        return

    def __exit__(self, kind: object, error: object, traceback: object) -> bool:
        self.is_tainted |= error is not None
        return isinstance(error, Exception)

    def can_reach(self, obj: object) -> bool:
        """Whether an object was there before the call, or is in what the call has loaded."""
        return id(obj) in self._loaded or self.walk.object_at(id(obj)) is not Unbound

    def note_use(self, holder: Any, table: LazyTable, key: Any) -> None:
        if table.is_keyed:
            self.looked_up.setdefault(id(holder), (holder, table, set()))[2].add(key)
        if (entry := table.entries.get(key)) and (entry.span or entry.known_inputs):
            self.used.append(entry)

    def add_entry(
        self, table: LazyTable, key: object, entry: LazyEntry, value: Any, start: tuple[int, int]
    ) -> None:
        """`start` holds the observer's mark and the length of `used` from before the load."""
        if (end := self.reads.mark()) != start[0]:
            entry.span = (self.reads, start[0], end)
        # Another thread may have loaded it meanwhile, and two keys may share a value.
        same = [
            each for each in [table.entries.get(key)] if each and each.identity == entry.identity
        ]
        for used in dict.fromkeys((*same, *self.used[start[1] :])):
            entry.known_inputs = used.inputs() | entry.known_inputs
        table.entries[key] = entry  # First, as the value may refer to its holder.
        if key is not MEMBERS and is_immutable(value):
            entry.digest = hash(value)
        else:
            with self.aside():
                holdings = ContentWalk.of_entry(value, key)
            entry.digest = holdings.parts.key()
            self._loaded.update(holdings.drop_temporaries())
            holdings.release()
        self.made.append(entry)
        self.has_loaded = True

    def take_the_rest_wholesale(self, holder: Any, table: LazyTable, source: Loader) -> None:
        """For a cache of small values that is too busy to probe: one entry for all that follow."""
        present = set(holder) if isinstance(holder, dict) else set()
        self._wholesale.append((holder, table, source, self.reads.mark(), present))

    def end(self) -> None:
        for wholesale in self._wholesale:
            self._adopt(*wholesale)
        for entry in self.made:
            entry.known_inputs, entry.span = entry.inputs(), None

    def _adopt(
        self, holder: Any, table: LazyTable, source: Loader, start: int, present: set[Any]
    ) -> None:
        inputs = self.reads.inputs_between(start, self.reads.mark())
        for entry in table.entries.values():
            inputs |= entry.inputs()
        self.looked_up.setdefault(id(holder), (holder, table, set()))[2].update(table.entries)
        self.used += (entry for entry in table.entries.values() if entry.known_inputs)
        if isinstance(table, CacheTable):
            if not inputs and all(map(is_immutable, values_of_cache(holder))):
                table.misses = holder.cache_info().misses
            return
        for key, value in list(holder.items()):
            if key not in present and is_immutable(value):
                entry = table.entries[key] = LazyEntry(source, Unbound, value, hash(value))
                entry.known_inputs = inputs

    def are_lookups_sound(self) -> bool:
        entries = list(self.looked_up.values())
        verdicts = [are_as_loaded(*each) for each in entries]  # Each drops what has changed.
        return all(verdicts) and not self.is_tainted


class Load:
    """The `with` block around one run of a lazy load."""

    __slots__ = (
        "_before",
        "_empty",
        "_holder",
        "_loader",
        "_logs",
        "_owner",
        "_places",
        "_site",
        "_start",
    )

    def __init__(
        self,
        logs: Sequence[LoadLog],
        loader: FunctionType,
        site: Site | None,
        places: list[Place],
        owner: object,
        holder: object = None,
    ) -> None:
        self._logs, self._loader, self._site = logs, loader, site
        self._places, self._owner, self._holder = places, owner, holder

    def __enter__(self) -> None:
        self._before = [_state_at(*place) for place in self._places]
        self._start = self._logs[0].reads.mark(), len(self._logs[0].used)
        may_fill_more = self._site and self._site.fills_more and _is_empty(self._before[0])
        self._empty = EmptyBeside(self._namespace()) if may_fill_more else None

    def _namespace(self) -> Any:
        assert self._site
        is_attribute = self._site.slots[0].kind == "attribute"
        return self._places[0][0] if is_attribute else self._loader.__globals__

    def _add_what_else_was_filled(self) -> None:
        assert self._site and self._empty
        known = {each.name for each in self._site.slots} | {key for _, key in self._places}
        names = []
        for name, (holder, key), was in self._empty.filled():
            entry = (table := tables.get(id(holder))) and table.entries.get(key)
            if name not in known and not (entry and entry.identity == id(self._empty.now(name))):
                names.append((name, key is MEMBERS))
                self._places.append((holder, key))
                self._before.append(was)
        self._site = with_more_slots(self._site, tuple(names))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if kind is None:
            with self._logs[0].containing_faults():
                if self._empty and _state_at(*self._places[0]) is not self._before[0]:
                    self._add_what_else_was_filled()
                self.end([_state_at(*place) for place in self._places])

    def end(self, values: list[Any]) -> None:
        site, source = self._site, None
        is_keyed = site is not None and site.slots[0].kind == "item"
        if site and _sets_a_default(self._loader, site, self._holder, values):
            return
        for (holder, key), was, value in zip(self._places, self._before, values, strict=True):
            table = tables.get(id(holder))
            if value is was or (key is MEMBERS and (was or not value)):
                if table:
                    self._use(holder, table, key)
                continue
            if table and (earlier := table.entries.get(key)) and earlier.identity == id(was):
                was = earlier.was  # It is loaded again at each call, as it is false.
            if not _is_empty(was):
                continue
            table = table_for(holder)
            table.is_keyed = is_keyed
            source = source or source_for(
                table, self._logs, self._loader, site, self._owner, [key] * is_keyed
            )
            table.sources[id(self._loader), id(site), source.roots] = source
            value = holder if key is MEMBERS else value
            self._logs[0].add_entry(table, key, LazyEntry(source, was, value), value, self._start)
            for log in self._logs:
                log.note_use(holder, table, key)

    def _use(self, holder: Any, table: LazyTable, key: Any) -> None:
        entry = table.entries.get(key)
        if entry and entry.source.owner not in (None, id(self._owner)):
            entry.source.is_dropped = True
        for log in self._logs:
            log.is_tainted |= bool(entry and entry.source.is_dropped)
            log.note_use(holder, table, key)


def _sets_a_default(loader: FunctionType, site: Site, holder: object, values: list[Any]) -> bool:
    """As `if cfg.rate is None: cfg.rate = 0.1` does, where `repr` and `vars` show the field."""
    slot = site.slots[0]
    if slot.kind != "attribute" or slot.name.startswith("_") or isinstance(holder, _CODE):
        return False
    owner = loader.__qualname__.rpartition(".")[0]
    is_its_own = any(base.__qualname__ == owner for base in type(holder).__mro__)
    if slot.owner and not is_its_own:
        return True
    is_a_field = not is_its_own or slot.name in getattr(holder, "__dataclass_fields__", ())
    return is_a_field and all(is_immutable(each) or hasattr(each, "__fspath__") for each in values)


def source_for(
    table: LazyTable,
    logs: Sequence[LoadLog],
    loader: FunctionType,
    site: Site | None,
    owner: object,
    keys: Iterable[Any],
) -> Loader:
    """A key that is an object is looked up by its identity, but loaded from its state."""
    parts = (part for key in keys for part in (key if type(key) is tuple else [key]))
    objects = [
        each
        for each in parts
        if type(each) not in ATOMS and any(log.can_reach(each) for log in logs)
    ]
    owned = None if owner is None else id(owner)
    roots = tuple(map(id, objects if owner is None else [owner, *objects]))
    place = (id(loader), id(site), roots)
    if (source := table.sources.get(place)) is None or source.loader() is not loader:
        source = table.sources[place] = Loader(loader, site, owned, roots)
    return source


def _state_at(holder: Any, key: Any) -> object:
    return bool(len(holder)) if key is MEMBERS else value_at(holder, key)


def _is_empty(value: Any) -> bool:
    kind = type(value)
    return (
        value is Unbound or kind in ATOMS or kind is object or (kind in _CONTAINERS and not value)
    )


def holder_of_attributes(obj: object) -> object:
    attributes = vars(obj) if isinstance(obj, threading.local) else instance_dict(obj)
    return obj if attributes is None else attributes


def places_of(
    loader: FunctionType, site: Site, names: list[str], holder: Any, keys: tuple[Any, ...]
) -> list[Place]:
    """`names` are the slots' as the compiler spells them. Empty if it cannot be watched."""
    places: list[Place] = []
    for slot, name, key in zip(site.slots, names, keys, strict=True):
        if slot.kind == "variable":
            places.append((cells_of(loader).get(name, loader.__globals__), name))
        elif slot.kind == "attribute":
            places.append((holder_of_attributes(holder), name))
        elif slot.kind == "members" and type(holder) in _CONTAINERS:
            places.append((holder, MEMBERS))
        elif slot.kind == "item" and isinstance(holder, dict) and _is_hashable(key):
            places.append((holder, key))
        else:
            return []
    return places


def _is_hashable(key: object) -> bool:
    try:
        hash(key)
    except TypeError:
        return False
    return True

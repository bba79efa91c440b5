"""Watches what one call does to the program's own state."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint.calls import libraries, reflection
from keepwarm._state.changes import Change, Snapshot
from keepwarm._state.figures import open_drawings
from keepwarm._state.lazy import lookups
from keepwarm._state.lazy.loads import LoadLog
from keepwarm._state.lazy.watching import Probes
from keepwarm._state.lazy_tables import CacheTable, Reads, tables
from keepwarm._state.tallies import CounterWatch
from keepwarm._state.walk import PinnedState, StateWalk

Rewalk = Callable[[dict[int, PinnedState]], StateWalk]
"""Makes a call's walk again, with the state that the first had pinned."""


class StateWatch:
    """Make it before the call, run the call inside `probes`, and then `conclude`."""

    def __init__(
        self,
        walk: StateWalk,
        again: Rewalk,
        reads: Reads,
        aside: Callable[[], AbstractContextManager[object]],
    ) -> None:
        self.walk, self._again = walk, again
        self.snapshot = Snapshot(walk)
        self.log = LoadLog(walk, reads, aside)
        self.probes = Probes(walk)
        self._tallies = CounterWatch(walk)
        self._drawings = open_drawings()
        self.conditions: dict[str, str] = {}
        self._hits = [
            (c, c.cache_info().hits) for each in walk.lineage() for c in each.caches.values()
        ]
        cursors = (pin for pin in walk.all_pins().values() if pin.cursor)
        self._positions = [(pin, position_of(pin)) for pin in cursors]

    def moves(self) -> list[tuple[object, object]]:
        """The streams and generators that the call has moved on, each with where it is now."""
        moved = (pin for pin, then in self._positions if position_of(pin) != then)
        return [(pin.obj, pin.cursor.tell(pin.obj)) for pin in moved if pin.cursor]

    def conclude(self) -> list[Change]:
        """What the call has changed. Also tells the observer what was read for its lazy state."""
        log, after = self.log, self.walk
        log.end()
        self._note_unseen_lookups()
        changes = [] if log.are_lookups_sound() else [self._change_to_a_cache()]
        try:
            if log.has_loaded or changes or not all(each.guards.hold() for each in after.lineage()):
                after = self._again(self.walk.all_pins())
                changes = self.snapshot.changes(after) or changes or self._left_for_others(after)
            sources = {entry.source for entry in log.made}
            sources.update(*(each.sources() for each in self.walk.all_hidden()))
            changes += [each for each in self._tallies.changes(sources) if each not in changes]
            if not changes:
                self._remember_inputs(after)
            self.conditions = libraries.conditions_of(after) | reflection.conditions_of(self.walk)
        except UncacheableError as cause:
            changes = [Change("", f"what it can reach ({str(cause).partition('. Give')[0]})")]
        finally:
            if after is not self.walk:
                after.release()
        for entry in log.made if changes else ():
            entry.source.is_dropped = True
        return changes

    def _change_to_a_cache(self) -> Change:
        tables = (table for _, table, _ in self.log.looked_up.values())
        dropped = (each for table in tables for each in table.sources.values() if each.is_dropped)
        for loader in filter(None, (each.loader() for each in dropped)):
            place = (
                f"{os.path.basename(loader.__code__.co_filename)}:{loader.__code__.co_firstlineno}"
            )
            return Change("", f"an entry of the cache of {loader.__qualname__}", "", place)
        return Change("", "an entry of a cache")

    def has_drawn(self, has_written_files: bool) -> bool:
        """A new figure that the call has saved or shown is only output."""
        before, now = self._drawings, open_drawings()
        if any(now.get(number, axes) != axes for number, axes in before.items()):
            return True
        return not (
            now.keys() <= before.keys()
            or has_written_files
            or any("show" in summary.names for _, summary in self.walk.all_functions())
        )

    def lookups_with(self, inner: dict[str, str]) -> dict[str, str]:
        return lookups.condition_for(self.log.looked_up.values(), inner)

    def _note_unseen_lookups(self) -> None:
        """An lru_cache only counts its hits. Any entry may be the one that was found."""
        log = self.log
        for cached, before in self._hits:
            table = tables.get(id(cached))
            unseen = cached.cache_info().hits - before - log.cache_hits.get(id(cached), 0)
            if unseen and isinstance(table, CacheTable):
                start = len(log.used)
                for key in list(table.entries):
                    log.note_use(cached, table, key)
                inputs = {
                    fact: state
                    for entry in log.used[start:]
                    for fact, state in entry.inputs().items()
                }
                for entry in log.made if inputs else ():
                    entry.known_inputs = inputs | entry.known_inputs

    def _remember_inputs(self, after: StateWalk) -> None:
        entries = set(self.log.used)
        for _, table, keys in (*self.walk.all_hidden(), *after.all_hidden()):
            entries.update(() if table.is_keyed else filter(None, map(table.entries.get, keys)))
        for entry in entries.difference(self.log.made):
            self.log.reads.remember(entry.inputs())

    def _left_for_others(self, after: StateWalk) -> list[Change]:
        """What it loaded that code around it goes on to read, which a hit would leave empty."""
        sources = {entry.source for entry in (*self.log.made, *self.log.used)}
        if not any(source.site for source in sources):
            return []
        from keepwarm._state.lazy.uses import later_reader, other_name

        reached = [function for function, _ in after.all_functions()]
        loaders: dict[int, Any] = {id(each.site): each for each in sources if each.site}
        names = (
            later_reader(each.loader(), each.site, after.entry, reached)
            for each in loaders.values()
        )
        caches = {id(holder) for holder, table, _ in self.log.looked_up.values()}
        known = {slot.name for each in loaders.values() for slot in each.site.slots}
        return [Change("", name) for name in (*names, other_name(caches, known)) if name]


def position_of(pin: PinnedState) -> object:
    """In a form that can be compared, which a dict of arrays or a tensor cannot."""
    assert pin.cursor
    try:
        position: Any = pin.cursor.tell(pin.obj)
    except ValueError:  # The call has closed it.
        return None
    return pickle.dumps(position.tolist() if hasattr(position, "tolist") else position)

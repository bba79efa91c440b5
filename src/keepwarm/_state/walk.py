"""The walk for a call that may count, load lazily, and move streams and generators on."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, Self, TypeVar

from keepwarm._fingerprint import Walk
from keepwarm._fingerprint.base_walk import Cursor
from keepwarm._fingerprint.bytecode import CodeSummary
from keepwarm._fingerprint.calls import CallWalk
from keepwarm._fingerprint.functions import visit_captures
from keepwarm._fingerprint.packages import Package, package_of
from keepwarm._fingerprint.values import Hashed
from keepwarm._introspection import Unbound, code_of, is_importable
from keepwarm._state.lazy_tables import (
    MOST_CHECKED_AT_ONCE,
    LazyTable,
    Loader,
    table_of_cache,
    tables,
)

T = TypeVar("T")

# With one of these, code can read an attribute whose name it does not spell.
_READ_ANY_ATTRIBUTE = frozenset(
    {"__dict__", "__getattribute__", "attrgetter", "dir", "eval", "getattr", "getmembers", "vars"}
)
# The table's own reference, and that of getrefcount's argument.
_REFERENCES_OF_A_TEMPORARY = 2


class PinnedState(NamedTuple):
    obj: object
    state: Any
    cursor: Cursor | None


class HiddenEntries(NamedTuple):
    """Lazy entries that a key leaves out."""

    holder: Any
    table: LazyTable
    keys: list[Any]
    """Empty for a large cache."""

    def sources(self) -> set[Loader]:
        entries = self.table.entries
        named = {entries[key].source for key in self.keys if key in entries}
        return set(self.table.sources.values()) if self.table.is_keyed else named


class Assumptions:
    """What a walk can know only when it has ended. It is then made again."""

    def __init__(self) -> None:
        self.counter_attributes: set[str] = set()
        self.exposed: set[Loader] = set()
        self.may_outdate_parent = False
        """Whether it ran an import or dropped a lazy entry that the walks above may rely on."""


class StateWalk(CallWalk):
    """Leaves out call counters, and sees lazily loaded state as it was before."""

    runs_compiled_code = True
    """Whether Python would run what Numba and JAX have kept, and no compiler look at it afresh."""

    def __init__(self, own: Iterable[str] = (), parent: Walk | None = None) -> None:
        super().__init__(own, parent)
        self.assumptions = Assumptions()
        self.entry: object = None
        """The function that is called."""
        self.hidden: dict[tuple[int, object], HiddenEntries] = {}
        self.caches: dict[int, Any] = {}
        self.compiled: dict[int, tuple[object, object, Callable[[], object]]] = {}
        self.pins: dict[int, PinnedState] = {}
        self.earlier_pins: dict[int, PinnedState] = {}
        """For a walk after the call: those of the walk before it."""
        self.is_as_new = True
        """Whether none of those made a difference, so that later calls may use this walk."""
        self.omitted: dict[int, set[object]] = {}
        """By the id of a dict: the keys that the user ignores."""
        self.roots: dict[str, object] = {}
        """The value of each part that has one."""
        self.hashed: dict[int, Hashed] = {}
        self.inside_entries: dict[int, Hashed] = {}
        self.keys_of_code: dict[int, str] = {}
        self.empty_names: set[str] | None = None
        self.members: dict[int, Any] | None = None
        self.proofs: dict[object, bool] = {}
        self.borrowed: list[Walk] = []
        """Other walks, whose guards are among this one's."""
        self._int_members: dict[str, list[object]] = {}
        if isinstance(parent, StateWalk):
            self.entry, self.earlier_pins = parent.entry, parent.earlier_pins
            self.omitted = {place: set(keys) for place, keys in parent.omitted.items()}

    def probe(self) -> Self:
        probe = self.fork()
        probe.assumptions, probe.earlier_pins = self.assumptions, {}
        return probe

    def has_met_more(self) -> bool:
        assert isinstance(self.parent, StateWalk)
        known = self.parent.hidden
        is_new = (known.get(place, [None])[1:] != each[1:] for place, each in self.hidden.items())
        return super().has_met_more() or any(is_new)

    def release(self) -> None:
        for walk in vars(self).get("borrowed", ()):
            walk.release()
        super().release()

    def bind(self, name: str, value: object) -> str:
        name = super().bind(name, value)
        self.roots[name] = value
        return name

    def note_hashed(self, hashed: dict[int, Hashed]) -> None:
        self.hashed = hashed | self.hashed if self.hashed else hashed

    def drop_temporaries(self) -> dict[int, Hashed]:
        """`hashed`, less what only rules had made, much of which is copies."""
        hashed = self.hashed
        for place in reversed(list(hashed)):
            if sys.getrefcount(hashed[place][2]) <= _REFERENCES_OF_A_TEMPORARY:
                del hashed[place]
        return hashed

    def classes_left_to_visit(self) -> list[type]:
        """Empty unless all that it has met are arguments and their classes."""
        classes = [obj for _, obj in self._queue]
        is_plain = all(name.startswith(("argument ", "package ")) for name in self.parts.digests)
        are_all = len(classes) == len(self.objects) and all(isinstance(c, type) for c in classes)
        return classes if is_plain and are_all else []

    def take_classes_from(self, layer: StateWalk) -> None:
        """Make a walk that has visited `classes_left_to_visit` the parent of this one."""
        self.parent, self._repeats = layer, dict(layer._repeats)
        self._queue.clear()
        self.objects.clear()
        self.assumptions.may_outdate_parent |= layer.assumptions.may_outdate_parent

    def uses_that_count(
        self, function: FunctionType, summary: CodeSummary
    ) -> tuple[list[list[str]], Collection[str]]:
        if not summary.sets_beyond_locals:
            return summary.global_uses, ()
        from keepwarm._state.counters import count_of, writes_in

        writes = writes_in(code_of(function))
        global_uses, free_uses = list(summary.global_uses), list(summary.free_uses)
        for counting in writes.countings:
            if count_of(function, counting) is not None:
                uses = global_uses if counting.is_global else free_uses
                for use in (each for each in counting.uses if each in uses):
                    uses.remove(use)
        # Setting a global to what it is already changes nothing, but only while it is that.
        for target in writes.other_targets:
            if len(target) == 1:
                is_needed = all(use[0] != target[0] for use in global_uses)
            else:  # The user's own objects count whole already.
                is_needed = self._is_installed(function.__globals__.get(target[0]))
            global_uses += [target] * is_needed
        unread = {use[0] for use in summary.free_uses} - {use[0] for use in free_uses}
        return global_uses, unread

    def _is_installed(self, value: object) -> bool:
        if isinstance(value, ModuleType):
            return self.opaque_package(vars(value)) is not None
        return isinstance(value, type) and self.home_of(value) is not None

    def counts_member(self, name: str, value: object) -> bool:
        if type(value) is int:
            self._int_members.setdefault(name, []).append(value)
        return type(value) is not int or name not in self.assumptions.counter_attributes

    def _hide(self, holder: object, table: LazyTable, name: object, keys: list[Any]) -> None:
        self.hidden[id(holder), name] = HiddenEntries(holder, table, keys)

    def slot_value(self, holder: object, name: str, value: object) -> object:
        if table := tables.get(id(holder)):
            table.forget_dropped()
            if (entry := table.entries.get(name)) and entry.source not in self.assumptions.exposed:
                self._hide(holder, table, name, [name])
                return entry.was if id(value) == entry.identity else value
        return value

    def as_before(self, holder: Any, content: Any) -> Any:
        if id(holder) in tables:
            content = self._without_entries(holder, content, tables[id(holder)])
        if not self.omitted or (omitted := self.omitted.get(id(holder))) is None:
            return content
        self.guards.members += ((each, tuple(each)) for each in (holder, holder.values()))
        return {key: value for key, value in content.items() if key not in omitted}

    def _without_entries(self, holder: Any, content: Any, table: LazyTable) -> Any:
        table.forget_dropped()
        exposed = self.assumptions.exposed.intersection(table.sources.values())
        if not table.entries or type(table) is not LazyTable:
            return content
        rest: Any = table.without_entries(content, exposed)
        if table.is_large and not exposed and type(holder) is dict:
            self._hide(holder, table, None, [])
            self.guards.contents.append(functools.partial(_holds_the_same, table, holder, rest))
            return rest
        shown = [key for key, entry in table.entries.items() if entry.source not in exposed]
        self._hide(holder, table, None, shown)
        if isinstance(holder, dict | list | set):
            members = holder.values() if isinstance(holder, dict) else ()
            self.guards.members += ((each, tuple(each)) for each in (holder, members))
        return rest

    def pinned(self, obj: object, state: T, cursor: Cursor | None = None) -> T:
        pin = self.earlier_pins.get(id(obj)) or PinnedState(obj, state, cursor)
        self.is_as_new &= pin.state is state
        return self.pins.setdefault(id(obj), pin).state  # type: ignore[no-any-return]

    def cache_content(self, cached: Any) -> object:
        function = cached.__wrapped__
        is_installed = type(function) is FunctionType and package_of(function.__globals__)
        if (
            is_installed
            and not is_importable(function)
            and function.__module__.partition(".")[0] not in self.own
        ):
            return None  # The library made the cache, and keeps it right.
        self.caches[id(cached)] = cached
        table = table_of_cache(cached)
        size = min(len(table.entries), MOST_CHECKED_AT_ONCE + 1)
        self._hide(cached, table, None, [] if table.is_large else list(table.entries))
        self.guards.contents.append(
            lambda: (
                table_of_cache(cached) is table
                and min(len(table.entries), MOST_CHECKED_AT_ONCE + 1) == size
            )
        )
        return self.pinned(cached, table.unwatched)

    def runs_compiled(self, holder: object, function: object, code: Callable[[], object]) -> None:
        if self.runs_compiled_code:
            self.compiled[id(holder)] = (holder, function, code)

    def revise_counters(self) -> bool:
        """Check the assumptions about counters and imports. True if the walk must be made again."""
        counters = self._counter_attributes() - self.assumptions.counter_attributes
        self.assumptions.counter_attributes |= counters
        self.assumptions.may_outdate_parent |= self.has_imported
        if counters or self.has_imported:
            return True
        for above in self.lineage()[:-1]:  # Code that only an argument brings may read them.
            counted = above.assumptions.counter_attributes
            for name in sorted(counted - self._unread_among(counted)) if self.functions else ():
                self.add(f"attribute {name}", above._int_members[name])
        return False

    def _counter_attributes(self) -> set[str]:
        """Ints on classes and functions, to which code adds and which it cannot read."""
        names = self._int_members.keys()
        setters = [
            function
            for function, summary in (self.all_functions() if names else ())
            if summary.sets_beyond_locals and not names.isdisjoint(summary.names)
        ]
        if not setters:
            return set()
        from keepwarm._state.counters import writes_in

        counted = {name for each in setters for name in writes_in(code_of(each)).counted_attributes}
        return self._unread_among(counted & names)

    def _unread_among(self, names: set[str]) -> set[str]:
        if not names:
            return names
        from keepwarm._state.counters import writes_in

        unread = set(names)
        for function, summary in self.all_functions():
            if not _READ_ANY_ATTRIBUTE.isdisjoint(summary.names):
                return set()
            if not names.isdisjoint(summary.names):
                unread -= writes_in(code_of(function)).read_attributes
        # A text may be a format, such as "{0.step}".
        return {name for name in unread if not any(f".{name}" in text for text in self.texts())}

    def object_at(self, place: int) -> object:
        """What this walk or one above it has met, by its id."""
        for walk in self.lineage():
            if found := walk.hashed.get(place) or walk.inside_entries.get(place):
                return found[2]
            if name := walk._names.get(place):
                return walk.objects[name]
        return Unbound

    def key_of_code(self, node: object) -> str:
        """The key of a function or class alone, worked out once for as long as its walk holds."""
        owner = next((walk for walk in self.lineage() if id(node) in walk._names), self)
        if id(node) not in owner.keys_of_code:
            walk = StateWalk(self.own)
            walk.tolerant, walk.ignored, walk.runs_compiled_code = True, self.ignored, False
            walk.ignored_in = {k: v for w in self.lineage() for k, v in w.ignored_in.items()}
            walk.assumptions.counter_attributes = self.all_counter_attributes()
            # Registered code comes and goes with the packages that are loaded.
            walk.extensions["patches"] = lambda: None
            walk.add("value", node)
            owner.keys_of_code[id(node)] = walk.parts.key()
            walk.release()
        return owner.keys_of_code[id(node)]

    def all_counter_attributes(self) -> set[str]:
        return set().union(*(walk.assumptions.counter_attributes for walk in self.lineage()))

    def all_pins(self) -> dict[int, PinnedState]:
        return {place: pin for walk in self.lineage() for place, pin in walk.pins.items()}

    def all_hidden(self) -> Iterator[HiddenEntries]:
        for walk in self.lineage():
            yield from walk.hidden.values()


def _holds_the_same(table: LazyTable, cache: dict[Any, Any], others: dict[Any, Any]) -> bool:
    now = table.other_items(cache)
    is_same = (mine is theirs for mine, theirs in zip(now.values(), others.values(), strict=False))
    return table.is_large and list(now) == list(others) and all(is_same)


class VersionedWalk(StateWalk):
    """For `version=`: code and packages count by name, and only what functions hold by value."""

    runs_compiled_code = False

    def __init__(self, own: Iterable[str] = (), parent: Walk | None = None) -> None:
        super().__init__(own, parent)
        self.extensions.clear()

    def depend_on(self, package: Package) -> None:
        return

    def _visit(self, name: str, obj: Any) -> None:
        self._visiting = name
        if type(obj) is FunctionType:
            visit_captures(self, name, obj)

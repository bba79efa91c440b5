"""The walk for a memoized call."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from operator import is_
from types import FunctionType
from typing import Any, NamedTuple, Self, TypeVar

from keepwarm._fingerprint.bytecode import CodeSummary
from keepwarm._fingerprint.calls import fills
from keepwarm._fingerprint.calls.fills import Fill
from keepwarm._fingerprint.calls.implicit import read_implicitly
from keepwarm._fingerprint.calls.lru_caches import entries_of, holds_one_object, takes_input
from keepwarm._fingerprint.calls.reflection import reflect
from keepwarm._fingerprint.functions import visit_captures
from keepwarm._fingerprint.names import module_name
from keepwarm._fingerprint.packages import Package
from keepwarm._fingerprint.walk import Walk
from keepwarm._introspection import Unbound, cell_value, cells_of

_MOST_LAYERS = 16
_MOST_FIELDS = 100
_UNCHANGING = (str, bytes, bool, tuple, FunctionType, type, type(None))


class Slot(NamedTuple):
    """A variable that is None or unbound, and that a call may fill."""

    holder: Any
    name: str
    was: object
    is_field: bool = False
    """Whether it is an item or attribute of an object, and so has other uses than lazy loading."""


class Assumptions:
    """What a walk can know only when it has ended. It is then made again."""

    def __init__(self) -> None:
        self.tally_attributes: set[str] = set()
        self.exposed: set[Fill] = set()


class CallWalk(Walk):
    """Leaves out tallies and ignored names, and sees lazily filled state as it was before."""

    runs_jitted_functions = True

    def __init__(self, own: Iterable[str] = (), parent: Walk | None = None) -> None:
        super().__init__(own, parent)
        self.held = []
        self.functions: dict[str, tuple[FunctionType, CodeSummary]] = {}
        self.ignored: Collection[str] = ()
        self.ignored_in: dict[int, Collection[str]] = {}
        """More names, by the id of the one function in which they are ignored."""
        self.assumptions = Assumptions()
        self.sees_fills = True
        self.hidden: dict[Fill, None] = {}
        """The fills that this key leaves out."""
        self.empty_slots: list[Slot] = []
        self.dicts: dict[int, tuple[dict[Any, Any], int, str]] = {}
        """The dicts that code holds, each with its length and the name that leads to it."""
        self.caches: dict[int, Any] = {}
        self.cache_stand_ins: dict[int, object] = {}
        self.uncomputed: dict[int, list[str]] = {}
        """By the id of an instance's dict: cached properties that had no value yet."""
        self.leaves_out: Mapping[int, list[str]] = {}
        self.attributes_read: set[str] = set()
        self.extensions["reflection"] = functools.partial(reflect, self, set())
        self.querying: list[FunctionType] = []
        """Functions that may hand a text such as "a > @LIMIT" to pandas."""
        self.extensions["implicit reads"] = functools.partial(read_implicitly, self)
        self._instance_dicts: set[int] = set()
        self._members: dict[str, list[object]] = {}
        if isinstance(parent, CallWalk):
            self.ignored, self.sees_fills = parent.ignored, parent.sees_fills
            self.tolerant, self.leaves_out = parent.tolerant, parent.leaves_out
            self.cache_stand_ins = dict(parent.cache_stand_ins)
        else:
            self.guards.items.append((fills.revision, "number", fills.revision["number"]))

    def fork(self) -> Self:
        return type(self)(self.own, self)

    def probe(self) -> Self:
        probe = self.fork()
        probe.assumptions = self.assumptions
        probe._instance_dicts = set(self._instance_dicts)
        return probe

    def lineage(self) -> list[CallWalk]:
        return [*self.parent.lineage(), self] if isinstance(self.parent, CallWalk) else [self]

    def finish_from(self, layers: dict[tuple[int, ...], CallWalk]) -> None:
        """`finish`, for a fork whose values need only classes visited, which calls can share.

        The classes get a walk of their own, kept in `layers`, between the parent and this one.
        """
        parent, classes = self.parent, [obj for _, obj in self._queue]
        is_plain = all(name.startswith(("argument ", "package ")) for name in self.parts.digests)
        if not (
            isinstance(parent, CallWalk)
            and is_plain
            and len(classes) == len(self.objects) > 0
            and all(isinstance(each, type) for each in classes)
        ):
            self.finish()
            return

        def visit_classes(walk: CallWalk) -> None:
            for each in classes:
                walk.node(each)
            walk.finish()

        layer = layers.get(place := tuple(map(id, classes)))
        if layer is None or layer.parent is not parent or not layer.guards.hold():
            if len(layers) >= _MOST_LAYERS:
                layers.clear()
            layer = layers[place] = settle(parent.fork, visit_classes)
        self.parent = layer
        self._queue.clear()
        self.objects.clear()
        self._values.forget()
        if layer.querying or parent.querying:  # An argument's text may name a global.
            self._repeats = dict(layer._repeats)
            self.finish()

    def named(self, name: str) -> object:
        return next(walk.objects[name] for walk in self.lineage() if name in walk.objects)

    def uses_in(
        self, name: str, function: FunctionType, summary: CodeSummary
    ) -> tuple[list[list[str]], Collection[str]]:
        self.functions[f"code {name}"] = (function, summary)
        self.attributes_read.update(summary.names_read)
        code, namespace = function.__code__, function.__globals__
        cells = cells_of(function)
        global_uses, free_uses = summary.global_uses, summary.free_uses
        if (cells or any(use[0] in namespace for use in global_uses)) and summary.may_add:
            from keepwarm._fingerprint.calls.tallies import findings_in, is_tally

            global_uses, free_uses = list(global_uses), list(free_uses)
            for is_global, use, (variable, *path) in findings_in(code).additions:
                if is_global:
                    uses, value = global_uses, namespace.get(variable, Unbound)
                else:
                    uses = free_uses
                    value = cell_value(cells[variable]) if variable in cells else Unbound
                if use in uses and is_tally(value, path):
                    uses.remove(use)
        unread = {use[0] for use in summary.free_uses} - {use[0] for use in free_uses}
        if ignored := self.ignored_by(function):
            module = module_name(namespace.get("__name__"))
            global_uses = [use for use in global_uses if not _is_named(ignored, module, use)]
            unread.update(ignored)
        return global_uses, unread

    def ignored_by(self, function: FunctionType) -> Collection[str]:
        extra = self.ignored_in.get(id(function))
        return {*self.ignored, *extra} if extra else self.ignored

    def counts_member(self, name: str, value: object) -> bool:
        if not isinstance(value, _UNCHANGING) and not callable(value):
            self._members.setdefault(name, []).append(value)
        return name not in self.assumptions.tally_attributes

    def slot_value(self, holder: object, name: str, value: object) -> object:
        if value is None or value is Unbound:
            self.empty_slots.append(Slot(holder, name, value))
        for fill in fills.at((id(holder), name), ()) if self.sees_fills else ():
            if self._hides((id(holder), name), fill, {name: value}):
                return fill.was
        return value

    def dict_content(self, mapping: dict[Any, Any]) -> dict[Any, Any]:
        place = id(mapping)
        if place in self._instance_dicts:
            unwanted: list[Any] = self.leaves_out.get(place, [])
        else:
            if self._visiting:  # Otherwise it is an argument.
                self.dicts.setdefault(place, (mapping, len(mapping), self.place))
            found = fills.at(place, ()) if self.sees_fills else ()
            unwanted = [key for f in found if self._hides(place, f, mapping) for key in f.items]
        emptied = self._filled_fields(mapping) if len(mapping) <= _MOST_FIELDS else ()
        if not unwanted and not emptied:
            return mapping
        rest = copy.copy(mapping)
        for key in emptied:
            rest[key] = None
        for key in unwanted:
            rest.pop(key, None)
        return rest

    def _filled_fields(self, mapping: dict[Any, Any]) -> list[str]:
        filled = []
        for name, value in list(dict.items(mapping)):
            if type(name) is not str:
                continue
            if value is None:
                if self._visiting:
                    self.empty_slots.append(Slot(mapping, name, None, is_field=True))
            elif fills.at((id(mapping), name)) and self.slot_value(mapping, name, value) is None:
                filled.append(name)
        return filled

    def instance_dict(self, obj: object, attributes: dict[str, Any], filled_by: type) -> None:
        self._instance_dicts.add(id(attributes))
        kind: Any = type(obj)
        if lazy := [name for name in _properties(kind, filled_by) if name not in attributes]:
            self.uncomputed[id(attributes)] = lazy

    def cache_content(self, cached: Any) -> object:
        if not self.sees_fills:
            return None
        self.caches[id(cached)] = cached
        if id(cached) not in self.cache_stand_ins:
            self.cache_stand_ins[id(cached)] = self._cache_stand_in(cached)
        return self.cache_stand_ins[id(cached)]

    def _cache_stand_in(self, cached: Any) -> object:
        info = cached.cache_info()
        for fill in fills.at(id(cached), ()):
            if not info.currsize or not fill.unchanged():
                fills.drop(id(cached), fill)
            elif fill in self.assumptions.exposed:
                self.guards.contents.append(lambda: cached.cache_info().misses == info.misses)
                return entries_of(cached)
            else:
                self.hidden[fill] = None
                if fill.checks:
                    self.guards.contents.append(fill.unchanged)
        if not holds_one_object(cached) and not takes_input(cached.__wrapped__, self.own):
            return None
        self.guards.contents.append(lambda: cached.cache_info().misses == info.misses)
        watched = sum(fill.watched_until for fill in fills.at(id(cached), ()))
        # What was read while nobody watched is known only by what it gave.
        return entries_of(cached) if info.currsize and watched != info.misses else None

    def _hides(self, place: Hashable, fill: Fill, mapping: Mapping[Any, object]) -> bool:
        if fill in self.assumptions.exposed:
            return False
        if fill not in self.hidden:
            now = [mapping.get(key, Unbound) for key in fill.items]
            if not (all(map(is_, now, fill.items.values())) and fill.unchanged()):
                fills.drop(place, fill)
                return False
            self.hidden[fill] = None
            self.guards.contents.append(fill.unchanged)
        return True

    def revise(self) -> bool:
        """Check the assumptions against what was found. True if the walk must be made again."""
        digests: dict[str, bytes] = {}
        for walk in self.lineage() if self.hidden else ():
            digests |= walk.parts.digests
        wrong = {
            fill
            for fill in self.hidden
            if (fill.fillers and fill.fillers.isdisjoint(digests))
            or any(digests.get(name, then) != then for name, then in fill.basis.items())
        }
        tallies = self._tally_attributes() - self.assumptions.tally_attributes
        self.assumptions.exposed |= wrong
        self.assumptions.tally_attributes |= tallies
        if isinstance(self.parent, CallWalk):  # Code that only an argument brings may read them.
            for name in sorted(self.parent.assumptions.tally_attributes & self.names_in_code):
                self.add(f"attribute {name}", self.parent._members[name])
        return bool(wrong or tallies)

    def _tally_attributes(self) -> set[str]:
        if not self._members:
            return set()
        users = [
            (function, summary)
            for walk in self.lineage()
            for function, summary in walk.functions.values()
            if not self._members.keys().isdisjoint(summary.names + tuple(summary.texts))
        ]
        if not any(summary.may_add for _, summary in users):
            return set()
        from keepwarm._fingerprint.calls.tallies import findings_in, is_tally

        found = [findings_in(function.__code__) for function, _ in users]
        added = {name for each in found for name in each.added_attributes}
        added.difference_update(*(each.read_attributes for each in found))
        return {
            name
            for name in added & self._members.keys()
            if all(is_tally(value, []) for value in self._members[name])
        }


class VersionedWalk(CallWalk):
    """For `version=`: code and packages count by name, and only what functions hold by value."""

    def __init__(self, own: Iterable[str] = (), parent: Walk | None = None) -> None:
        super().__init__(own, parent)
        self.extensions.clear()

    def depend_on(self, package: Package) -> None:
        return

    def _visit(self, name: str, obj: Any) -> None:
        self._visiting = name
        if type(obj) is FunctionType:
            visit_captures(self, name, obj)


W = TypeVar("W", bound=CallWalk)


def settle(new_walk: Callable[[], W], fill: Callable[[W], None]) -> W:
    """Walk until what the walk assumes is what it finds."""
    assumptions = Assumptions()
    while True:
        walk = new_walk()
        walk.assumptions = assumptions
        fill(walk)
        if not walk.revise():
            return walk


def settled_walk(fill: Callable[[CallWalk], None], own: Iterable[str] = ()) -> CallWalk:
    return settle(lambda: CallWalk(own), fill)


def _is_named(names: Collection[str], module: str, use: Sequence[str]) -> bool:
    """Whether `names` has the variable, bare or with its module, or an attribute read from it."""
    path = ".".join(use[:2])
    return use[0] in names or path in names or f"{module}.{use[0]}" in names


@functools.lru_cache(maxsize=1024)
def _properties(kind: type, descriptor: type) -> list[str]:
    return [
        name
        for base in kind.__mro__
        for name, member in vars(base).items()
        if isinstance(member, descriptor)
    ]

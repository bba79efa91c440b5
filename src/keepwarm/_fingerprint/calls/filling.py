"""Works out which state a call has filled, by comparing it with what the walk before it saw."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from types import CellType, FunctionType
from typing import Any, NamedTuple

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._fingerprint.calls import fills
from keepwarm._fingerprint.calls.fills import Fill
from keepwarm._fingerprint.calls.lru_caches import entries_of, holds_one_object
from keepwarm._fingerprint.calls.walk import CallWalk, settle, settled_walk
from keepwarm._fingerprint.guards import Guards
from keepwarm._introspection import Unbound, cell_value, codes_in, names_in


class Filled(NamedTuple):
    place: Hashable
    fill: Fill
    dict_name: str = ""
    """The part that holds it, if it is a dict."""


def filled_since(walk: CallWalk) -> Iterator[Filled]:
    """Lazy variables and dicts that have gained values since the walk."""
    for holder, name, was, is_field in walk.empty_slots:
        if isinstance(holder, CellType):
            value = cell_value(holder)
        else:
            value = (holder if isinstance(holder, dict) else vars(holder)).get(name)
        if value is None or value is Unbound or _is_noted((id(holder), name), name, value):
            continue
        if fillers := _slot_fillers(walk, name, is_field):
            fill = _fill(walk, holder, {name: value}, fillers)
            fill.was = was
            yield Filled((id(holder), name), fill)
    for place, (mapping, length, part) in walk.dicts.items():
        if len(mapping) > length:
            new = islice(list(mapping.items()), length, None)
            if gained := {key: value for key, value in new if not _is_noted(place, key, value)}:
                yield Filled(place, _fill(walk, mapping, gained, _dict_fillers(walk, part)), part)


def _is_noted(place: Hashable, key: object, value: object) -> bool:
    """Whether another call, inside this one or beside it, has already reported the value."""
    return any(fill.items.get(key, Unbound) is value for fill in fills.at(place, ()))


def cache_fill(walk: CallWalk, cached: Any, before: Any) -> Fill:
    """The one fill of an lru_cache that has gained entries since `before`, its cache_info()."""
    found = fills.at(id(cached), ())
    if found and (before.currsize or found[0] not in walk.lineage()[0].hidden):
        fill = found[0]
    else:
        for old in found:
            fills.drop(id(cached), old)
        function = cached.__wrapped__
        fill = Fill(cached, {})
        fill.codes = frozenset([function.__code__] if type(function) is FunctionType else [])
        fill.basis = _basis(walk, [function])
        fills.add(id(cached), fill)
    if not before.currsize or before.misses <= fill.watched_until:
        fill.watched_until = cached.cache_info().misses
    if holds_one_object(cached):
        fill.checks = [_watch(walk, [entries_of(cached)])]
        fills.revision["number"] = object()
    return fill


def _functions(walk: CallWalk) -> dict[str, FunctionType]:
    return {name: each[0] for w in walk.lineage() for name, each in w.functions.items()}


def _slot_fillers(walk: CallWalk, name: str, is_field: bool) -> dict[str, FunctionType]:
    """The functions that load a variable lazily. Empty if one of them keeps updating it."""
    from keepwarm._fingerprint.calls import stores

    sets = stores.loads_lazily if is_field else stores.sets
    fillers = {
        part: function
        for part, function in _functions(walk).items()
        if any(sets(code, name) for code in codes_in(function.__code__))
    }
    codes = (code for function in fillers.values() for code in codes_in(function.__code__))
    return {} if any(stores.updates(code, name) for code in codes) else fillers


def _dict_fillers(walk: CallWalk, part: str) -> dict[str, FunctionType]:
    from keepwarm._fingerprint.calls.stores import adds_to_a_dict

    everyone = _functions(walk)
    owner, name = "code " + part.partition(" of ")[2], part.rpartition(".")[2]
    naming = {p: f for p, f in everyone.items() if p == owner or name in names_in(f.__code__)}
    adding = {p: f for p, f in naming.items() if any(map(adds_to_a_dict, codes_in(f.__code__)))}
    return adding or naming or everyone


def _fill(
    walk: CallWalk, holder: object, items: Mapping[Any, object], fillers: dict[str, FunctionType]
) -> Fill:
    fill = Fill(holder, items)
    fill.fillers = frozenset(fillers)
    fill.codes = frozenset(function.__code__ for function in fillers.values())
    fill.basis = _basis(walk, list(fillers.values()))
    if values := [value for value in items.values() if type(value) not in ATOMS]:
        fill.checks.append(_watch(walk, values))
    return fill


def _basis(walk: CallWalk, fillers: list[Any]) -> dict[str, bytes]:
    """The digests, from before the call, of the parts that these functions reach."""
    digests = {name: d for each in walk.lineage() for name, d in each.parts.digests.items()}

    def fill(probe: CallWalk) -> None:
        # What is being filled may well have no key, and only names are wanted.
        probe.ignored, probe.tolerant = walk.ignored, True
        probe.add("value", tuple(fillers))

    reached = settled_walk(fill, walk.own).parts.digests
    return {name: digests[name] for name in reached if name in digests and name != "value"}


def _watch(walk: CallWalk, values: list[object]) -> Callable[[], bool]:
    """A check that nobody has changed these values in place, as far as they have keys."""

    def fill(probe: CallWalk) -> None:
        probe.sees_fills, probe.tolerant, probe.ignored = False, True, walk.ignored
        probe.add("value", tuple(values))

    def measure() -> tuple[Guards, str]:
        with suppress(UncacheableError):
            probe = settle(lambda: CallWalk(walk.own), fill)
            return probe.guards, probe.parts.key()
        return Guards(), ""

    guards, key = measure()

    def unchanged() -> bool:
        nonlocal guards
        if guards.hold():
            return True
        fresh, key_now = measure()
        if key_now == key:
            guards = fresh
        return key_now == key

    return unchanged

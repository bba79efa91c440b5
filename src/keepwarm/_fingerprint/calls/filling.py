"""Works out which state a call has filled, by comparing it with what the walk before it saw."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from itertools import islice, pairwise
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._fingerprint.calls import fills
from keepwarm._fingerprint.calls.fills import Fill
from keepwarm._fingerprint.calls.walk import CallWalk, holds_one_object, settle, settled_walk
from keepwarm._fingerprint.guards import Guards, Unbound, cell_value

_SLOT_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
_SLOT_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")
_TESTS = ("COPY", "POP_TOP", "TO_BOOL", "UNARY_NOT")
_FILLER = ("EXTENDED_ARG", "NOP", "NOT_TAKEN")
_NO_NEXT_STEP = ("JUMP_BACKWARD", "JUMP_FORWARD", "RAISE_", "RERAISE", "RETURN_")
_DICT_STORES = ("STORE_SUBSCR", "STORE_ATTR", "setdefault", "update")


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
        stores = _loads_lazily if is_field else _stores
        fillers = {
            part: function
            for part, function in _functions(walk).items()
            if any(stores(code, name) for code in _nested(function.__code__))
        }
        codes = (code for function in fillers.values() for code in _nested(function.__code__))
        if fillers and not any(_updates(code, name) for code in codes):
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
        fill.checks = [_watch(walk, [walk.entries_of(cached)])]
        fills.revision["number"] = object()
    return fill


def _functions(walk: CallWalk) -> dict[str, FunctionType]:
    return {name: each[0] for w in walk.lineage() for name, each in w.functions.items()}


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _stores(code: CodeType, name: str) -> bool:
    import dis

    return name in code.co_names + code.co_freevars and any(
        step.opname in _SLOT_STORES and step.argval == name for step in dis.get_instructions(code)
    )


def _updates(code: CodeType, name: str) -> bool:
    """Whether it uses a variable's value and then replaces it, as with a running best or a last.

    A lazy load only tests the variable before it sets it, or else returns what it holds.
    """
    import dis

    steps = [step for step in dis.get_instructions(code) if step.opname not in _FILLER]
    after_use: set[int] = set()  # The offsets that control reaches once the value was used.
    for step, after in pairwise(steps):
        is_it = step.argval == name
        if is_it and step.opname in _SLOT_STORES:
            return step.offset in after_use
        uses = False
        if is_it and step.opname in _SLOT_LOADS:
            is_test = "JUMP" in after.opname or after.opname in _TESTS or after.argrepr == "None"
            uses = not is_test and not after.opname.startswith("STORE_FAST")
        if uses or step.offset in after_use:
            if not step.opname.startswith(_NO_NEXT_STEP):
                after_use.add(after.offset)
            if step.opcode in dis.hasjrel:
                after_use.add(step.argval)
    return False


def _loads_lazily(code: CodeType, name: str) -> bool:
    """Whether the code both tests a field for None, or for truth, and sets it."""
    import dis

    if name not in code.co_names + code.co_consts:
        return False
    tests = sets = False
    steps = list(dis.get_instructions(code))
    for index, step in enumerate(steps):
        if step.argval == name:
            after = [each for each in steps[index + 1 : index + 3] if each.argrepr != "[]"]
            following = [each.opname for each in after if each.opname != "BINARY_SUBSCR"][:1]
            sets |= step.opname == "STORE_ATTR" or following == ["STORE_SUBSCR"]
            tests |= step.opname != "STORE_ATTR" and any(
                "JUMP" in each or each == "TO_BOOL" for each in following
            )
    return tests and sets


def _dict_fillers(walk: CallWalk, part: str) -> dict[str, FunctionType]:
    import dis

    def names_in(function: FunctionType) -> set[str]:
        return {n for code in _nested(function.__code__) for n in code.co_names + code.co_freevars}

    def stores(function: FunctionType) -> bool:
        steps = (s for code in _nested(function.__code__) for s in dis.get_instructions(code))
        return any(s.opname in _DICT_STORES or s.argrepr in _DICT_STORES for s in steps) or (
            not names_in(function).isdisjoint(_DICT_STORES)
        )

    everyone = _functions(walk)
    owner, name = "code " + part.partition(" of ")[2], part.rpartition(".")[2]
    naming = {p: f for p, f in everyone.items() if p == owner or name in names_in(f)}
    return {p: f for p, f in naming.items() if stores(f)} or naming or everyone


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

"""Says what a call has changed, down to the attribute, and where its code does that."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._fingerprint.calls.libraries import label_of
from keepwarm._introspection import Unbound, code_of, codes_in, instance_dict
from keepwarm._state.lazy_tables import LazyTable, tables
from keepwarm._state.walk import StateWalk

_DEEPEST = 8
_MOST_PATHS = 1000
# By the first word of a part's name.
_KINDS = {name: name for name in ("argument", "global", "closure", "class")}
_KINDS |= {"attributes": "function", "defaults": "a default of"}
_MAY_APPEAR = ("global ", "attributes of ")
_FOLLOW_FROM_OTHERS = ("code ", "module ", "package ")


class Change(NamedTuple):
    kind: str
    """Such as "argument" or "global"."""
    subject: str
    """With its module, if it has one."""
    inside: str = ""
    """The attributes and items below that, as in ".layers[0].training"."""
    place: str = ""

    def short_name(self) -> str:
        return self.subject.rpartition(".")[2] + self.inside

    def is_among(self, names: Collection[str]) -> bool:
        """Whether it, or something that holds it, is named, with or without its module."""
        paths = (self.short_name() + ".", self.subject + self.inside + ".")
        return any(path.startswith((f"{name}.", f"{name}[")) for name in names for path in paths)

    def __str__(self) -> str:
        return f"{self.kind} {self.subject}{self.inside}".strip()


def _members_of(obj: object) -> Any:
    """A copy of a list, or of the items or attributes that a key sees."""
    if type(obj) is list:
        return obj.copy()
    holder = obj if isinstance(obj, dict | type) else instance_dict(obj)
    if holder is None:
        return None
    members = dict(vars(holder)) if isinstance(holder, type) else holder
    table = tables.get(id(holder))
    return dict(table.without_entries(members, ()) if type(table) is LazyTable else members)


def _merged(walk: StateWalk, *attributes: str) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for each in walk.lineage():
        for name in attributes:
            found |= getattr(each, name)
    return found


class Snapshot:
    """Shallow copies of what a walk has met, taken before the call."""

    def __init__(self, walk: StateWalk) -> None:
        self.walk = walk
        self._copies: list[dict[int, Any]] = []
        for each in walk.lineage():
            if each.members is None:
                met = [obj for _, _, obj in each.drop_temporaries().values()]
                classes = (node for node in each.objects.values() if isinstance(node, type))
                met += (cls for cls in classes if not each.home_of(cls))
                each.members = {id(obj): _members_of(obj) for obj in met}
            self._copies.append(each.members)

    def copies(self) -> Iterator[tuple[Any, Any]]:
        """Each object, with the members that it had."""
        for members in self._copies:
            yield from ((self.walk.object_at(place), then) for place, then in members.items())

    def members_before(self, obj: object) -> Any:
        return next((each[id(obj)] for each in self._copies if id(obj) in each), None)

    def changes(self, after: StateWalk) -> list[Change]:
        then, now = self.walk.all_parts().digests, after.all_parts().digests
        parts = [name for name in then if now.get(name, then[name]) != then[name]]
        parts = (
            [name for name in parts if not name.startswith(_FOLLOW_FROM_OTHERS)]
            or [name for name in now if name not in then and name.startswith(_MAY_APPEAR)]
            or [name for name in parts if not name.startswith("package ")]
        )
        found = list(_Comparison(self, after).changes_in(parts)) if parts else []
        reads = _merged(self.walk, "library_reads")
        for name, state in _merged(after, "library_reads").items():
            if reads.get(name, state) != state:
                found.append(Change("", label_of(name)))
        return found


class _Comparison:
    def __init__(self, snapshot: Snapshot, after: StateWalk) -> None:
        self._snapshot = snapshot
        walks = (snapshot.walk, after)
        self._values = [_merged(each, "roots", "objects") for each in walks]
        self._hashed = [_merged(each, "hashed") for each in walks]
        self._seen: set[int] = set()

    def changes_in(self, parts: list[str]) -> Iterator[Change]:
        for part in parts:
            word, _, subject = part.partition(" ")
            subject = subject.removeprefix("of ").partition(" #")[0]
            old, new = (each.get(part, each.get(subject, Unbound)) for each in self._values)
            if word == "attributes":
                old, new = (dict(each if type(each) is tuple else ()) for each in (old, new))
                paths = self._paths_among(old, new, False, _DEEPEST)
            else:
                paths = self._paths(old, new, _DEEPEST)
            if word not in _KINDS:
                subject = "the object that it is bound to" if "function" in part else part
            found = list(paths)
            for path in found if 0 < len(found) <= _MOST_PATHS else [""]:
                yield Change(_KINDS.get(word, ""), subject, path)

    def _token(self, when: int, obj: object) -> bytes | None:
        return self._hashed[when].get(id(obj), [None])[0]  # type: ignore[no-any-return]

    def _paths(self, old: Any, new: Any, depth: int) -> Iterator[str]:
        token = self._token(0, old)
        if token and token == self._token(1, new):
            return
        if old is not new:
            if type(old) not in ATOMS or type(old) is not type(new) or old != new:
                yield ""
        elif id(old) not in self._seen and (token or depth == _DEEPEST):
            self._seen.add(id(old))
            then, now = self._snapshot.members_before(old), _members_of(new)
            if type(then) is list and len(then) == len(now):
                then, now = dict(enumerate(then)), dict(enumerate(now))
            can_descend, has_items = depth and type(then) is dict, isinstance(old, dict | list)
            found = list(self._paths_among(then, now, has_items, depth)) if can_descend else []
            yield from found or [""]

    def _paths_among(self, then: Any, now: Any, are_items: bool, depth: int) -> Iterator[str]:
        for name in then | now:
            old, new = then.get(name, Unbound), now.get(name, Unbound)
            is_known = self._token(0, old) or self._token(1, new) or ATOMS & {type(old), type(new)}
            if are_items:
                step = f"[{name!r}]" if type(name) in ATOMS else "[...]"
            elif is_known or not str(name).startswith("_"):
                step = f".{name}"
            else:  # A library's object, such as a frame, keeps its content in parts of its own.
                continue
            yield from (step + path for path in self._paths(old, new, depth - 1))


def place_of(change: Change, walk: StateWalk) -> str:
    """The line that sets it, or else the first that mentions it."""
    import dis

    root = change.subject.rpartition(".")[2]
    last = change.short_name().partition("[")[0].rpartition(".")[2]
    best = (0, "")
    for code in (each for pair in walk.all_functions() for each in codes_in(code_of(pair[0]))):
        if {root, last}.isdisjoint((*code.co_names, *code.co_varnames, *code.co_freevars)):
            continue
        for step in dis.get_instructions(code):
            names = step.argval if type(step.argval) is tuple else (step.argval,)
            line = step.opcode not in dis.hasconst and step.positions and step.positions.lineno
            is_store = step.opname.startswith(("STORE_", "DELETE_")) and "FAST" not in step.opname
            if line and (rank := 2 if is_store and last in names else root in names) > best[0]:
                best = rank, f"{os.path.basename(code.co_filename)}:{line}"
    return best[1]

"""Whether the lazy entries that a key leaves out are still what a fresh process would load."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint.base_walk import Cursor
from keepwarm._introspection import Unbound
from keepwarm._state.lazy_tables import MEMBERS, CacheTable, LazyTable, Loader, is_immutable
from keepwarm._state.walk import HiddenEntries, StateWalk, VersionedWalk

T = TypeVar("T")


class ContentWalk(VersionedWalk):
    """Hashes what a value holds, as far as that has a key, to see later whether it has changed."""

    tolerant = True

    def pinned(self, obj: object, state: T, cursor: Cursor | None = None) -> T:
        is_housekeeping = cursor is None and type(state) is dict
        return dict.fromkeys(state) if is_housekeeping else state  # type: ignore[call-overload]

    @classmethod
    def around(cls, value: object) -> ContentWalk:
        walk = cls()
        with suppress(UncacheableError):
            walk.add("value", value)
        return walk

    @classmethod
    def of_entry(cls, value: Any, key: object) -> ContentWalk:
        # A walk sees a filled container as empty, and so it may a copy that gets a dead one's id.
        if key is MEMBERS:
            value = tuple(value.items() if type(value) is dict else value)
        return cls.around(value)


def digest_of(value: Any, key: object, owner: StateWalk | None = None) -> object:
    """`owner` takes over the guards of the digest, and the lazy entries that were found inside."""
    if key is not MEMBERS and is_immutable(value):
        return hash(value)
    holdings = ContentWalk.of_entry(value, key)
    digest = holdings.parts.key()
    if owner is None:
        holdings.release()
    else:
        owner.guards.contents.append(holdings.guards.hold)
        owner.inside_entries |= holdings.drop_temporaries()
        owner.hidden |= holdings.hidden
        owner.borrowed.append(holdings)
    return digest


def are_as_loaded(
    holder: Any, table: LazyTable, keys: Iterable[Any], owner: StateWalk | None = None
) -> bool:
    """Check these entries. Where one has been changed, its source is dropped."""
    entries = {
        key: entry for key in keys if (entry := table.entries.get(key)) and entry.digest is not None
    }
    if isinstance(table, CacheTable):  # Nothing can replace a value there.
        entries = {key: entry for key, entry in entries.items() if type(entry.digest) is not int}
    are_sound = True
    values = table.values_in(holder, entries) if entries else []
    for (key, entry), value in zip(entries.items(), values, strict=True):
        if value is Unbound and table.is_keyed:
            table.entries.pop(key, None)  # It was evicted.
            table.named = max(table.named - 1, 0)
        elif id(value) != entry.identity or digest_of(value, key, owner) != entry.digest:
            entry.source.is_dropped, are_sound = True, False
    return are_sound


def _key_of_root(root: object, walk: StateWalk) -> object:
    holdings = ContentWalk.around(root)
    nodes = (each for each in holdings.objects.values() if type(each) is not object)
    key = holdings.parts.key(), *map(walk.key_of_code, nodes)
    holdings.release()
    return key


def _has_its_basis(source: Loader, walk: StateWalk, roots: dict[int, object]) -> bool:
    """Whether its code, and the objects that it loaded from, are as they were back then."""
    if (loader := source.loader()) is None:
        return False
    now: dict[int, object] = {id(loader): walk.key_of_code(loader)}
    for place in source.roots:
        if (root := walk.object_at(place)) is not Unbound:
            if place not in roots:
                roots[place] = _key_of_root(root, walk)
            now[place] = roots[place]
    return all(source.basis.setdefault(place, key) == key for place, key in now.items())


def _is_proved(source: Loader, walk: StateWalk) -> bool:
    if source.site is None:
        return True
    from keepwarm._state.lazy.uses import is_proved

    functions = tuple(function for function, _ in walk.all_functions())
    nodes = (node for each in walk.lineage() for node in each.objects.values())
    classes = tuple(each for each in nodes if isinstance(each, type))
    owner = next((each for each in reversed(walk.lineage()) if each.functions), walk)
    place = (source.loader(), id(source.site), len(classes))
    if place not in owner.proofs:
        loader: Any = source.loader()
        entry = walk.entry or next(iter(functions), None)
        owner.proofs[place] = is_proved(loader, source.site, entry, [*functions], [*classes])
    return owner.proofs[place]


def _has_an_alias(hidden: HiddenEntries, source: Loader, walk: StateWalk) -> bool:
    """Whether code reaches a cache by another name too, whose uses no proof has looked at."""
    if source.site is None or not hidden.table.is_keyed:
        return False
    name = source.site.slots[0].name
    items = (item for each in walk.lineage() for item in each.guards.items)
    roots = (item for item in walk.roots.items() if item[0].startswith("argument "))
    return any(
        value is hidden.holder and not other.endswith(name) for _, other, value in items
    ) or any(value is hidden.holder for _, value in roots)


def _may_hide(
    hidden: HiddenEntries, source: Loader, walk: StateWalk, roots: dict[int, object]
) -> bool:
    if isinstance(walk, VersionedWalk):  # The user vouches for the code.
        return True
    if not _has_its_basis(source, walk, roots):
        source.is_dropped = walk.assumptions.may_outdate_parent = True
        return False
    is_its_own = source.owner is None or walk.object_at(source.owner) is not Unbound
    return is_its_own and _is_proved(source, walk) and not _has_an_alias(hidden, source, walk)


def _stand(sources: set[Loader], tables: list[tuple[LazyTable, int]]) -> bool:
    is_same = all(len(table.sources) == count for table, count in tables)
    return is_same and not any(source.is_dropped for source in sources)


def has_outdated_entries(walk: StateWalk) -> bool:
    """True if the walk has hidden something that it must not, and has to be made again."""
    checked: set[object] = set()
    while pending := [place for place in walk.hidden if place not in checked]:
        checked.update(pending)  # Checking a value finds the lazy entries inside it.
        if not all(are_as_loaded(*walk.hidden[place], walk) for place in pending):
            return True
    roots: dict[int, object] = {}
    own = [(hidden, source) for hidden in walk.hidden.values() for source in hidden.sources()]
    wrong = {each for hidden, each in own if not _may_hide(hidden, each, walk, roots)}
    if wrong - walk.assumptions.exposed:
        walk.assumptions.exposed |= wrong
        return True
    if walk.hidden:
        keyed = [
            (each.table, len(each.table.sources))
            for each in walk.hidden.values()
            if each.table.is_keyed
        ]
        walk.guards.contents.append(functools.partial(_stand, {each for _, each in own}, keyed))
    # Arguments may bring code that reads a lazy entry, or an object that it was loaded from.
    for above in walk.lineage()[:-1] if walk.functions or walk.hashed else ():
        for hidden in above.hidden.values():
            if not all(_may_hide(hidden, each, walk, roots) for each in hidden.sources()):
                keys = hidden.keys or list(hidden.table.entries)
                walk.add("lazily loaded state", hidden.table.values_in(hidden.holder, keys))
    return False

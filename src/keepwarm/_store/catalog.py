"""Goes through a local store, for the commands that list, check, clear and export it."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from typing import NamedTuple

from keepwarm._store.local import LocalStore
from keepwarm._store.record import LABEL, Address, DamageError, Entry
from keepwarm._store.usage import Group, Usage, groups_in, usages_in


class Choice(NamedTuple):
    """Which keys are meant. Each field that is given narrows it."""

    functions: tuple[str, ...] = ()
    """Dotted names, the ends of such names, or patterns with `*`."""
    backend: str | None = None
    unused_for: float | None = None
    used_within: float | None = None
    key_prefix: str = ""
    label: str = ""
    """A part of one, in any case, or a pattern."""

    def takes_label(self, key: Key) -> bool:
        wanted = self.label.strip().casefold()
        labels = (each.record.notes.get(LABEL, "").casefold() for each in key.entries)
        return not wanted or any(wanted in each or fnmatchcase(each, wanted) for each in labels)

    def takes_function(self, backend: str, name: str) -> bool:
        named = (
            name == each or name.endswith("." + each) or fnmatchcase(name, each)
            for each in self.functions
        )
        return self.backend in (None, backend) and (not self.functions or any(named))

    def takes_age(self, last_used: float) -> bool:
        age = time.time() - last_used
        is_old = self.unused_for is None or age >= self.unused_for
        return is_old and (self.used_within is None or age <= self.used_within)


class Key(NamedTuple):
    address: Address
    usage: Usage
    entries: list[Entry]
    """Newest first."""
    damage: list[DamageError]
    """What is wrong with its other records."""

    def remove(self) -> None:
        self.usage.remove()


def usages(store: LocalStore, choice: Choice) -> Iterator[Usage]:
    """The keys that are meant. Only a choice by label reads more than a record of each function.

    A function with no sound record has no name, so a choice by name or back end passes it over.
    """
    by_name = choice.functions or choice.backend
    by_age = choice.unused_for is not None or choice.used_within is not None
    for group in groups_in(store.root):
        if by_name:
            function = _function_of(store, group)
            if not function or not choice.takes_function(*function):
                continue
        found = usages_in(group, choice.key_prefix)
        if by_age:
            found = [usage for usage in found if choice.takes_age(usage.last_used)]
        if choice.label:
            yield from (usage for usage in found if choice.takes_label(read_key(store, usage)))
        else:
            yield from found


def keys(store: LocalStore, choice: Choice) -> Iterator[Key]:
    return read_keys(store, choice, usages(store, choice))


def read_keys(store: LocalStore, choice: Choice, chosen: Iterable[Usage]) -> Iterator[Key]:
    """A key with no sound record has no name either."""
    for usage in chosen:
        key = read_key(store, usage)
        if key.entries or not (choice.functions or choice.backend):
            yield key


def read_key(store: LocalStore, usage: Usage) -> Key:
    address = Address(usage.group.name, usage.key)
    # Where all its entries are known, no further file need be looked for.
    found = list(islice(store.entries(address), usage.slots if usage.v1_files is None else None))
    entries = [each for each in found if isinstance(each, Entry)]
    entries.sort(key=lambda entry: -entry.record.created)
    return Key(address, usage, entries, [each for each in found if isinstance(each, DamageError)])


def functions(store: LocalStore) -> Iterator[tuple[str, str]]:
    """The back end and name of each function that has an entry."""
    return (function for function, _ in groups(store))


def groups(store: LocalStore) -> Iterator[tuple[tuple[str, str], Group]]:
    """Each function that has an entry, and its group. One record of each is read."""
    for group in groups_in(store.root):
        if function := _function_of(store, group):
            yield function, group


def _function_of(store: LocalStore, group: Group) -> tuple[str, str] | None:
    for candidates in store.recent, store.keys:  # The first needs no listing.
        for key in candidates(group.name):
            for entry in store.entries(Address(group.name, key)):
                if isinstance(entry, Entry):
                    return entry.record[:2]
    return None

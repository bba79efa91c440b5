"""Goes through a local store, for the commands that list, check, clear and export it."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from keepwarm._store import trim
from keepwarm._store.local import LocalStore
from keepwarm._store.record import LABEL, Address, DamageError, Entry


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
    usage: trim.Usage
    entries: list[Entry]
    """Newest first."""
    damage: list[DamageError]
    """What is wrong with its other records."""

    def remove(self) -> None:
        trim.remove(self.usage.folder)


def keys(store: LocalStore, choice: Choice) -> Iterator[Key]:
    """A key with no sound record has no name, so a choice by name or back end passes it over."""
    by_name = choice.functions or choice.backend
    for group in trim.groups_in(store.root):
        for key in _keys_in(store, group, choice.key_prefix):
            if key.entries and not choice.takes_function(*key.entries[0].record[:2]):
                break  # The whole group is one function's.
            is_meant = choice.takes_age(key.usage.last_used) and choice.takes_label(key)
            if (key.entries or not by_name) and is_meant:
                yield key


def functions(store: LocalStore) -> Iterator[tuple[str, str]]:
    """The back end and name of each function that has an entry."""
    return (function for function, _ in groups(store))


def groups(store: LocalStore) -> Iterator[tuple[tuple[str, str], str]]:
    """Each function that has an entry, and its folder. One record of each is read."""
    for group in trim.groups_in(store.root):
        if entry := next((e for key in _keys_in(store, group, "") for e in key.entries), None):
            yield entry.record[:2], group


def _keys_in(store: LocalStore, group: str, prefix: str) -> Iterator[Key]:
    name = os.path.basename(group)
    for folder in trim.ours(group):
        address = Address(name, folder[len(group) + 1 :])
        if address.key.startswith(prefix):
            with suppress(FileNotFoundError):  # Trimmed meanwhile.
                found = list(store.entries(address))
                entries = [each for each in found if isinstance(each, Entry)]
                entries.sort(key=lambda entry: -entry.record.created)
                damage = [each for each in found if isinstance(each, DamageError)]
                yield Key(address, trim.usage_of(folder), entries, damage)

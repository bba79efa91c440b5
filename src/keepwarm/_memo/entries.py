"""Which of the stored keys under a name are one function's."""

from __future__ import annotations

from contextlib import suppress

from keepwarm._engine.lookup import group_of
from keepwarm._errors import UncacheableError
from keepwarm._memo.call import BACKEND, HOME
from keepwarm._memo.keys import KeyBuilder
from keepwarm._store import Address, Entry, LocalStore, Record


def addresses_of(keys: KeyBuilder, store: LocalStore) -> list[Address]:
    """Any script may have a `__main__.load`, and one must not count or clear another's results."""
    group, home = group_of(BACKEND, keys.options.name), keys.options.home
    addresses = [Address(group, key) for key in store.keys(group)]
    if home is None:
        return addresses
    parts = {}
    with suppress(UncacheableError):
        parts = keys.function_walk().parts.abridged()

    def is_anothers(record: Record) -> bool:
        could_hit = bool(parts) and parts.items() <= record.parts.items()
        return record.notes.get(HOME, home) != home and not could_hit

    return [
        address
        for address in addresses
        if not any(isinstance(e, Entry) and is_anothers(e.record) for e in store.entries(address))
    ]

"""What goes into a package bundle: from a store, or from other bundles."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

from keepwarm._shipping.bundle import BACK_ENDS, LARGEST_ENTRY, Bundle, Content
from keepwarm._shipping.paths import PathRemover
from keepwarm._store import DamageError, Entry, LocalStore, Record

# A store rebuilds when one of these changes. Shipped code serves whichever the user has.
_BUILD_TOOLS = ("compiler", "cython")


def _shipped(record: Record) -> Record:
    conditions = {name: on for name, on in record.conditions.items() if name not in _BUILD_TOOLS}
    return record._replace(conditions=conditions)


def _identity(entry: Entry) -> tuple[str, str, str]:
    return *entry.address, json.dumps(_shipped(entry.record).conditions, sort_keys=True)


def from_store(
    store: LocalStore,
    entries: Iterable[Entry],
    packages: Sequence[str],
    leave_out: Callable[[Entry, str], object],
) -> Iterator[Content]:
    """In an order that does not depend on when they were built."""
    oldest_first = sorted(entries, key=lambda entry: entry.record.created)
    newest = {_identity(each): each for each in oldest_first if each.record.backend in BACK_ENDS}
    paths = PathRemover(packages, [os.getcwd(), os.path.expanduser("~"), sys.prefix])
    for _, entry in sorted(newest.items()):
        if sum(entry.sizes) > LARGEST_ENTRY:
            leave_out(entry, f"it has more than {LARGEST_ENTRY:,} bytes")
            continue
        try:
            segments = paths.cleaned(entry.record, store.read(entry))
        except DamageError as damage:
            leave_out(entry, str(damage))
            continue
        record = _shipped(entry.record)
        if folder := paths.folder_in([json.dumps(record, ensure_ascii=False).encode(), *segments]):
            leave_out(entry, f"it holds or reads a path in {folder}, which other machines lack")
        else:
            yield entry.address, record, segments


def from_bundles(bundles: Iterable[Bundle]) -> Iterator[Content]:
    """Where two hold the same entry, the later one's is taken."""
    found: dict[tuple[str, str, str], tuple[Bundle, Entry]] = {}
    try:
        for bundle in bundles:
            for address in bundle.addresses():
                found |= {_identity(entry): (bundle, entry) for entry in bundle.entries(address)}
        for identity in sorted(found):
            bundle, entry = found[identity]
            yield entry.address, entry.record, bundle.read(entry)
    except DamageError as damage:
        raise DamageError(f"{bundle.path}: {damage}") from None

"""Loads a stored result by its key, with no call."""

from __future__ import annotations

import importlib
import re
from collections.abc import Sequence
from functools import reduce
from itertools import islice
from typing import Any

from keepwarm import _codecs
from keepwarm._config import settings
from keepwarm._errors import CacheMissError, KeepwarmError
from keepwarm._memo.call import BACKEND
from keepwarm._memo.effects import Effects
from keepwarm._store import DamageError, Entry, LocalStore, catalog


def result(key: str) -> Any:
    """Load a stored result by the key that `keepwarm list` shows. The key's start is enough.

    It is given as it was stored, whatever has changed since. A generator's items come as a list,
    and so do the results of a batch. Raises CacheMissError if there is no such result.
    """
    if not isinstance(key, str) or not re.fullmatch("[0-9a-f]{4,64}", key := key.strip().lower()):
        raise ValueError(f"result() takes 4 to 64 hex digits of a key, not {key!r}")
    store = LocalStore(folder := settings().dir)
    keys = catalog.keys(store, catalog.Choice(backend=BACKEND, key_prefix=key))
    found = {each.address.key: each.entries for each in keys}
    if len(found) != 1:
        problem = (
            f"{len(found)} keys start with {key}. Give more of it"
            if found
            else f"no key starts with {key}"
        )
        raise CacheMissError(f"in the store at {folder}, {problem}.")
    (entries,) = found.values()
    from keepwarm._memo.packs import SLOT, Pack

    if SLOT in entries[0].record.conditions:
        packs = (Pack.load(_read(store, each), _imported) for each in reversed(entries))
        return [item for pack in packs for item in pack.results_at(list(pack.places.values()))]
    return value_of(store, entries[0])


def _read(store: LocalStore, entry: Entry) -> list[memoryview]:
    try:
        return store.read(entry)
    except DamageError as damage:
        raise CacheMissError(f"the entry of {entry.record.name} is damaged: {damage}") from None


def value_of(store: LocalStore, entry: Entry) -> Any:
    segments = _read(store, entry)
    if (counts := _counts_in(segments)) is None:
        return _decoded(segments, entry)
    rest = iter(segments[1:])
    return [_decoded(list(islice(rest, count)), entry) for count in counts][:-1]


def _counts_in(segments: Sequence[memoryview]) -> list[int] | None:
    """How many segments each item has, if these are a generator's."""
    import pickletools

    if len(segments) == 1 or bytes(segments[0][:1]) != b"\x80":
        return None
    uses_buffers = any(
        op.name == "NEXT_BUFFER" for op, _, _ in pickletools.genops(bytes(segments[0]))
    )
    return None if uses_buffers else _codecs.load(segments[:1], _imported)


def _decoded(segments: Sequence[memoryview], entry: Entry) -> Any:
    references: list[object] = []
    value, effects = Effects.split(_codecs.load(segments, _imported, references.append))
    if len(references) > len(effects.moves):
        raise KeepwarmError(
            f"this result of {entry.record.name} holds one of the call's arguments or globals, "
            "so only the call itself can load it"
        )
    return value


def _imported(name: str) -> object:
    """A function or class by the name that a key gave it."""
    words = name.split(".")
    for length in range(len(words) - 1, 0, -1):
        try:
            return reduce(
                getattr, words[length:], importlib.import_module(".".join(words[:length]))
            )
        except (ImportError, AttributeError):
            continue
    raise KeepwarmError(f"the result needs {name}. Define or import that first.")

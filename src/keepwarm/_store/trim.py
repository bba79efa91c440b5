"""Keeps a local store within its size, and sweeps up what killed writers left."""

from __future__ import annotations

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import NamedTuple

from keepwarm._store import index, slots, v1
from keepwarm._store.files import BLOCK, listing, ours, size_of, start_of, sweep, unlink
from keepwarm._store.usage import Group, Usage, groups_in, notes_in, roots_of, usages_in

# A living writer never leaves its file alone for this long.
_ABANDONED_SECONDS = 600
_KEPT_FOR_SECONDS = {"tmp": _ABANDONED_SECONDS, "locks": 24 * 3600}
_NOTES_KEPT_FOR_SECONDS = 30 * 24 * 3600
# An index with more than this for each key is mostly about keys that are gone.
_INDEX_BYTES_PER_KEY = 320
_KEY = re.compile(rb"[0-9a-f]{64}")


class Note(NamedTuple):
    last_used: float
    size: int
    path: str

    def remove(self) -> None:
        unlink(self.path)


Item = Usage | Note
Runner = Callable[[Callable[[Item], bool], Sequence[Item]], Iterable[bool]]
"""Like `map`, in any number of threads."""


class Trimmed(NamedTuple):
    keys: int
    freed: int
    size: int
    """What is left."""


def _remove(item: Item) -> bool:
    item.remove()
    return True


def _try_to_remove(item: Item) -> bool:
    try:
        return _remove(item)
    except OSError:  # As after one run under sudo. The limit must hold all the same.
        return False


def _tidy(root: str, group: Group) -> None:
    """Drop the hints about keys that are gone, and the folders that are then empty."""
    with suppress(OSError):
        names, older = listing(group.folder), ours(group.v1_folder)
        keys = {name.partition(".")[0] for name in names if name.endswith(slots.SUFFIX)}
        keys.update(map(os.path.basename, older))
        if not keys:
            unlink(group.index_path)
            with suppress(OSError):
                os.rmdir(group.folder)
        elif size_of(group.index_path) > BLOCK + _INDEX_BYTES_PER_KEY * len(keys):
            index.prune(root, group.index_path, keys)
        if not older:
            unlink(os.path.join(group.v1_folder, v1.RECENT))
            os.rmdir(group.v1_folder)


def _sweep_leftovers(root: str) -> int:
    return sum(
        sweep(ours(os.path.join(each, folder)), time.time() - seconds)
        for each in roots_of(root)
        for folder, seconds in _KEPT_FOR_SECONDS.items()
    )


def _swept_keys(group: Group) -> tuple[list[Usage], int]:
    """The keys that are left once killed writers' files are gone, and the bytes of those files."""
    try:
        keys = usages_in(group)
    except PermissionError:
        return [], 0
    odd = [
        key for key in keys if key.v1_files is not None and (key.v1_files, key.records) != (2, 1)
    ]
    freed, has_changed = 0, False
    for key in odd:
        with suppress(OSError):
            freed += v1.sweep_key(key.v1_folder, time.time() - _ABANDONED_SECONDS)
            has_changed |= not os.path.exists(key.v1_folder)
    return usages_in(group) if freed or has_changed else keys, freed


def _notes(root: str) -> Iterator[Note]:
    for path in notes_in(root):
        with suppress(OSError):
            yield Note(os.stat(path).st_mtime, BLOCK, path)


class _Hints:
    """What the groups take beside their keys."""

    def __init__(self, root: str, groups: list[Group]) -> None:
        self._root, self.sizes = root, {group: group.size_of_hints() for group in groups}

    def tidy(self, groups: Iterable[Group]) -> int:
        freed = 0
        for group in groups:
            _tidy(self._root, group)
            before, self.sizes[group] = self.sizes[group], group.size_of_hints()
            freed += before - self.sizes[group]
        return freed


def trim(root: str, max_size: int, run: Runner = map) -> Trimmed:
    """Drop the keys and notes used longest ago. Others may read, write and trim meanwhile."""
    groups, freed = groups_in(root), _sweep_leftovers(root)
    hints = _Hints(root, groups)
    items: list[Item] = list(_notes(root))
    shares: Counter[str] = Counter()  # Of an index, which shrinks as its keys go.
    for group in groups:
        keys, swept = _swept_keys(group)
        index_size = size_of(group.index_path)
        if not keys or index_size > BLOCK + _INDEX_BYTES_PER_KEY * len(keys):
            freed += hints.tidy([group])
        shares[group.name] = max(0, size_of(group.index_path) - BLOCK) // max(1, len(keys))
        items += keys
        freed += swept
    size = sum(item.size for item in items) + sum(hints.sizes.values())
    expired, dropped = time.time() - _NOTES_KEPT_FOR_SECONDS, 0

    def must_go(item: Item) -> bool:
        # A key that could never fit goes first, or all the others would go for nothing.
        return item.last_used < expired if type(item) is Note else item.size > max_size

    items.sort(key=attrgetter("last_used"), reverse=True)
    items.sort(key=must_go)
    while items and (size > max_size or must_go(items[-1])):
        chosen, left = [], size
        while items and (left > max_size or must_go(items[-1])):
            chosen.append(item := items.pop())
            left -= item.size + (shares[item.group.name] if isinstance(item, Usage) else 0)
        done = run(_try_to_remove, chosen)
        gone = [item for item, is_gone in zip(chosen, done, strict=True) if is_gone]
        keys = [item for item in gone if isinstance(item, Usage)]
        gained = sum(item.size for item in gone) + hints.tidy({key.group for key in keys})
        size, freed, dropped = size - gained, freed + gained, dropped + len(keys)
    return Trimmed(dropped, freed, size)


def _is_about(keys: set[bytes], note: Note) -> bool:
    named = _KEY.findall(start_of(note.path))
    return bool(named) and keys.issuperset(named)


def clear(root: str, keys: list[Usage], is_all: bool, run: Runner) -> None:
    """Delete keys, and the hints that served only them."""
    notes = list(_notes(root))
    if not is_all:  # Version 0.1 wrote a note for each call.
        names = {usage.key.encode() for usage in keys if usage.v1_files is not None}
        notes = [note for note in notes if names and _is_about(names, note)]
    list(run(_remove, keys))
    list(run(_try_to_remove, notes))
    for group in groups_in(root) if is_all else {usage.group for usage in keys}:
        _tidy(root, group)
    _sweep_leftovers(root)
    for each in roots_of(root):
        with suppress(OSError):  # A folder that once held many names stays large.
            os.rmdir(os.path.join(each, "notes"))

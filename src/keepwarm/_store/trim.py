"""Keeps a local store within its size, and sweeps up what killed writers left."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from operator import call
from typing import NamedTuple

from keepwarm._store.local import BLOCK, in_blocks, listing

# Only names of this shape are keepwarm's to delete.
_OURS = re.compile(r"[0-9a-f]{32}(\.json|\.bin)?|[0-9a-f]{64}")
# A living writer never leaves its file alone for this long.
_ABANDONED_SECONDS = 600
_KEPT_FOR_SECONDS = {"tmp": _ABANDONED_SECONDS, "locks": 24 * 3600}
_NOTES_KEPT_FOR_SECONDS = 30 * 24 * 3600
_KEY = re.compile(r"[0-9a-f]{64}")


Job = Callable[[], int]
"""Deletes something, and gives the bytes that were freed."""
Runner = Callable[[list[Job]], Iterable[int]]
"""Does jobs in any way, and gives their results in order."""


class Usage(NamedTuple):
    """Of one key, with all its entries."""

    last_used: float
    size: int
    """On disk, with its folder."""
    folder: str
    records: int = 0
    data_files: int = 0


class Trimmed(NamedTuple):
    keys: int
    freed: int
    size: int
    """What is left."""


def ours(folder: str) -> list[str]:
    return [f"{folder}{os.sep}{name}" for name in listing(folder) if _OURS.fullmatch(name)]


def _on_disk(status: os.stat_result) -> int:
    # Some file systems count a new file's blocks only later, and Windows never does.
    return max(getattr(status, "st_blocks", 0) * 512, in_blocks(status.st_size))


def _size_of(path: str) -> int:
    try:
        return _on_disk(os.stat(path))
    except OSError:
        return 0


def usage_of(folder: str) -> Usage:
    status, paths = os.stat(folder), ours(folder)
    size = _on_disk(status) + sum(map(_size_of, paths))
    records = sum(path.endswith(".json") for path in paths)
    return Usage(status.st_mtime, size, folder, records, len(paths) - records)


def usages_in(group: str) -> Iterator[Usage]:
    for folder in ours(group):
        with suppress(FileNotFoundError):  # Trimmed meanwhile.
            yield usage_of(folder)


def groups_in(root: str) -> list[str]:
    return ours(os.path.join(root, "entries"))


def notes_in(root: str) -> list[str]:
    return ours(os.path.join(root, "notes"))


def size_of_hints(root: str) -> int:
    """What counts against the limit beside keys. No note is larger than a block."""
    return BLOCK * len(notes_in(root)) + sum(map(_size_of_group, groups_in(root)))


def _size_of_group(group: str) -> int:
    return _size_of(group) + _size_of(os.path.join(group, "recent"))


def _unlink(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        return
    except PermissionError:
        if sys.platform != "win32":
            raise
        os.chmod(path, 0o644)  # Windows deletes no file that is read-only.
        os.unlink(path)


def remove(folder: str) -> None:
    for _ in range(2):  # A writer may add a record meanwhile, whose data has gone.
        # Records first, so that a reader meets a plain miss.
        for path in sorted(ours(folder), key=lambda path: path.endswith(".bin")):
            _unlink(path)
        with suppress(OSError):
            return os.rmdir(folder)
    return None


def _freed_by(delete: Callable[[str], None], path: str, size: int) -> int:
    try:
        delete(path)
    except OSError:  # As after one run under sudo. The limit must hold all the same.
        return 0
    return size


def _remove_empty_groups(root: str) -> int:
    freed = 0
    for group in groups_in(root):
        with suppress(OSError):
            if not any(map(_OURS.fullmatch, os.listdir(group))):
                size = _size_of_group(group)
                _unlink(os.path.join(group, "recent"))
                os.rmdir(group)
                freed += size
    return freed


def _sweep(paths: list[str], before: float) -> int:
    freed = 0
    for path in paths:
        with suppress(OSError):  # Swept meanwhile, or another user's.
            status = os.stat(path)
            if status.st_mtime < before:
                _unlink(path)
                freed += _on_disk(status)
    return freed


def _sweep_leftovers(root: str) -> int:
    return sum(
        _sweep(ours(os.path.join(root, folder)), time.time() - seconds)
        for folder, seconds in _KEPT_FOR_SECONDS.items()
    )


def _unnamed_data(folder: str) -> list[str]:
    """The data files of a key that no record names."""
    paths = ours(folder)
    data = [path for path in paths if path.endswith(".bin")]
    for record in set(paths).difference(data):
        with open(record, encoding="ascii", errors="replace") as file:
            text = file.read()
        data = [path for path in data if os.path.basename(path).removesuffix(".bin") not in text]
    return data


def _swept_keys(root: str) -> tuple[list[Usage], int]:
    """The keys that are left once killed writers' files are gone, and the bytes of those files."""
    keys, freed, abandoned = [], 0, time.time() - _ABANDONED_SECONDS
    for group in groups_in(root):
        with suppress(PermissionError):
            for folder in ours(group):
                with suppress(OSError):
                    usage = usage_of(folder)
                    if (usage.records, usage.data_files) != (1, 1):  # Nearly never.
                        freed += _sweep(_unnamed_data(folder), abandoned)
                        usage = usage_of(folder)._replace(last_used=usage.last_used)
                    if usage.records or usage.data_files or usage.last_used >= abandoned:
                        keys.append(usage)
                    else:
                        remove(folder)
    return keys, freed


def _notes(root: str) -> Iterator[Usage]:
    for path in notes_in(root):
        with suppress(OSError):
            yield Usage(os.stat(path).st_mtime, BLOCK, path)


def trim(root: str, max_size: int, run: Runner = lambda jobs: map(call, jobs)) -> Trimmed:
    """Drop the keys and notes used longest ago. Others may read, write and trim meanwhile."""
    keys, freed = _swept_keys(root)
    freed += _sweep_leftovers(root) + _remove_empty_groups(root)
    items = [(key, remove) for key in keys] + [(note, _unlink) for note in _notes(root)]
    size = sum(usage.size for usage, _ in items) + sum(map(_size_of_group, groups_in(root)))
    expired, dropped = time.time() - _NOTES_KEPT_FOR_SECONDS, 0

    def must_go(usage: Usage, delete: object) -> bool:
        # A key that could never fit goes first, or all the others would go for nothing.
        return usage.last_used < expired if delete is _unlink else usage.size > max_size

    items.sort(key=lambda item: (not must_go(*item), item[0]), reverse=True)
    while items and (size > max_size or must_go(*items[-1])):
        chosen, left = [], size
        while items and (left > max_size or must_go(*items[-1])):
            chosen.append(items.pop())
            left -= chosen[-1][0].size
        jobs: list[Job] = [partial(_freed_by, delete, u.folder, u.size) for u, delete in chosen]
        gains = list(run(jobs))
        dropped += sum(
            gain > 0 and how is remove for gain, (_, how) in zip(gains, chosen, strict=True)
        )
        gained = sum(gains) + _remove_empty_groups(root)
        size, freed = size - gained, freed + gained
    return Trimmed(dropped, freed, size)


def _remove_note_about(keys: set[str], path: str) -> None:
    with open(path, encoding="ascii", errors="replace") as note:
        named = _KEY.findall(note.read(BLOCK))
    if named and keys.issuperset(named):
        _unlink(path)


def clear(root: str, keys: list[Usage], is_all: bool, run: Runner) -> None:
    """Delete keys, and the hints that served only them."""

    def remove_key(usage: Usage) -> int:
        remove(usage.folder)
        return usage.size

    names = {os.path.basename(usage.folder) for usage in keys}
    forget = _unlink if is_all else partial(_remove_note_about, names)
    jobs: list[Job] = [partial(remove_key, usage) for usage in keys]
    if keys or is_all:
        jobs += [partial(_freed_by, forget, path, 0) for path in notes_in(root)]
    list(run(jobs))
    _remove_empty_groups(root)
    _sweep_leftovers(root)

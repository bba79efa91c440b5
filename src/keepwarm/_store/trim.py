"""Keeps a local store within its size, and sweeps up what killed writers left."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from keepwarm._store.local import listing

# Only names of this shape are keepwarm's to delete.
_OURS = re.compile(r"[0-9a-f]{32}(\.json|\.bin)?|[0-9a-f]{64}")
# A living writer never leaves its file alone for this long.
_ABANDONED_SECONDS = 600
_KEPT_FOR_SECONDS = {"tmp": _ABANDONED_SECONDS, "locks": 24 * 3600, "notes": 30 * 24 * 3600}


class Usage(NamedTuple):
    """Of one key, with all its entries."""

    last_used: float
    size: int
    folder: str


class Trimmed(NamedTuple):
    keys: int
    freed: int
    size: int
    """What is left."""


def ours(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in listing(folder) if _OURS.fullmatch(name)]


def usage_of(folder: str) -> Usage:
    return Usage(os.path.getmtime(folder), sum(map(os.path.getsize, ours(folder))), folder)


def remove(folder: str) -> None:
    # Records first, so that a reader meets a plain miss, and last, as a writer may have added one.
    for suffix in (".json", ".bin", ".json"):
        for path in (each for each in ours(folder) if each.endswith(suffix)):
            with suppress(FileNotFoundError):
                os.unlink(path)
    with suppress(OSError):  # A writer may have refilled it.
        os.rmdir(folder)


def _sweep(paths: list[str], before: float) -> int:
    freed = 0
    for path in paths:
        with suppress(OSError):  # Swept meanwhile, or another user's.
            status = os.stat(path)
            if status.st_mtime < before:
                os.unlink(path)
                freed += status.st_size
    return freed


def _unnamed_data(folder: str) -> list[str]:
    """The data files of a key that no record names."""
    paths = ours(folder)
    data = [path for path in paths if path.endswith(".bin")]
    if len(data) == 1 and len(paths) == 2:  # As nearly always, so nothing need be read.
        return []
    for record in set(paths).difference(data):
        with open(record, encoding="ascii", errors="replace") as file:
            text = file.read()
        data = [path for path in data if os.path.basename(path).removesuffix(".bin") not in text]
    return data


def _key_folders(root: str) -> Iterator[str]:
    for group in ours(os.path.join(root, "entries")):
        with suppress(PermissionError):
            yield from ours(group)


def trim(root: str, max_size: int) -> Trimmed:
    """Drop the keys used longest ago. Others may read, write and trim meanwhile."""
    now, freed, dropped = time.time(), 0, 0
    keys = []
    for folder in _key_folders(root):
        with suppress(OSError):
            usage = usage_of(folder)
            swept = _sweep(_unnamed_data(folder), now - _ABANDONED_SECONDS)
            freed += swept
            if usage.size == swept and usage.last_used < now - _ABANDONED_SECONDS:
                remove(folder)
            else:
                keys.append(usage._replace(size=usage.size - swept))
    # A key that could never fit goes first, or all the others would go for nothing.
    keys.sort(key=lambda key: (key.size <= max_size, key), reverse=True)
    size = sum(key.size for key in keys)
    horizons = {folder: now - seconds for folder, seconds in _KEPT_FOR_SECONDS.items()}
    while size > max_size and keys:
        oldest = keys.pop()
        try:
            remove(oldest.folder)
        except OSError:  # As after one run under sudo. The limit must hold all the same.
            continue
        size, freed, dropped = size - oldest.size, freed + oldest.size, dropped + 1
        if oldest.size <= max_size:
            # Each call leaves a note, so notes must not outlast the keys of their time.
            horizons["notes"] = max(horizons["notes"], oldest.last_used)
    for folder, before in horizons.items():
        freed += _sweep(ours(os.path.join(root, folder)), before)
    return Trimmed(dropped, freed, size)

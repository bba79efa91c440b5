"""Keeps a local store within its size, by dropping the keys used longest ago."""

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
_KEPT_FOR_SECONDS = {"tmp": 24 * 3600, "notes": 30 * 24 * 3600}


class _Key(NamedTuple):
    last_used: int
    size: int
    folder: str


def _ours(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in listing(folder) if _OURS.fullmatch(name)]


def _keys(root: str) -> Iterator[_Key]:
    for group in _ours(os.path.join(root, "entries")):
        for folder in _ours(group):
            with suppress(FileNotFoundError):  # Another process trims too.
                size = sum(map(os.path.getsize, _ours(folder)))
                yield _Key(os.stat(folder).st_mtime_ns, size, folder)


def remove(folder: str) -> None:
    # Records first, so that a reader meets a plain miss and not damage.
    for path in sorted(_ours(folder), key=lambda path: not path.endswith(".json")):
        with suppress(FileNotFoundError):
            os.unlink(path)
    with suppress(OSError):  # A writer may have refilled it.
        os.rmdir(folder)


def trim(root: str, max_size: int) -> None:
    for folder, seconds in _KEPT_FOR_SECONDS.items():
        for path in _ours(os.path.join(root, folder)):
            with suppress(FileNotFoundError):
                if time.time() - os.path.getmtime(path) > seconds:
                    os.unlink(path)
    keys = sorted(_keys(root), reverse=True)
    size = sum(key.size for key in keys)
    while size > max_size:
        oldest = keys.pop()
        remove(oldest.folder)
        size -= oldest.size

"""Folders that a call only mentions, and that native code may read.

If the call is seen to pick files out of such a folder, it is a place for many things and not one
data set. Then only the files count that are named like partitions, or that have a suffix which the
call spells out and which Python code did not open.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import islice

from keepwarm._observe import files

# Past this, sizes and times stand for the content.
_MOST_HASHED = 1 << 30
_FOR_PEOPLE = (".ipynb", ".log", ".md", ".py", ".DS_Store")
Suffixes = Sequence[str] | None


def _counts(name: str, suffixes: Suffixes) -> bool:
    if name.endswith(_FOR_PEOPLE):
        return False
    is_partition = "=" in name or os.path.basename(name).startswith("part-")
    return suffixes is None or is_partition or files.suffix_of(name) in suffixes


def _names(folder: str, suffixes: Suffixes) -> list[str]:
    names = islice(files.files_under(folder, hidden=False), files.MOST_IN_A_DATA_SET)
    return [name for name in names if _counts(name, suffixes)]


def state_of(folder: str, suffixes: Suffixes) -> str:
    """A digest, followed by the suffixes if only some files count."""
    names = _names(folder, suffixes)
    paths = [os.path.join(folder, name) for name in names]
    size = sum(int(size) for size in map(files.size_of, paths) if size != files.ABSENT)
    states = list(map(files.content_of if size < _MOST_HASHED else files.times_of, paths))
    digest = files.short_digest((names, states))
    return digest if suffixes is None else "/".join([digest, "only", *suffixes])


def state_now(folder: str, then: str) -> str:
    return state_of(folder, then.split("/")[2:] if "/" in then else None)


class Snapshot:
    """Enough to tell later whether a folder has changed, with next to nothing read."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._checks = {
            name: files.watch(os.path.join(folder, name)) for name in _names(folder, None)
        }

    def suffixes(self) -> set[str]:
        return set(map(files.suffix_of, self._checks))

    def holds(self, suffixes: Suffixes) -> bool:
        names = [name for name in self._checks if _counts(name, suffixes)]
        return names == _names(self._folder, suffixes) and all(self._checks[n]() for n in names)

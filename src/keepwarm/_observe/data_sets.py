"""The state of a folder as version 0.1 recorded it, so that its results go on hitting."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import islice

from keepwarm._observe import files

# Past this, sizes and times stand for the content.
_MOST_HASHED = 1 << 30
_MOST_FILES = 10_000
_FOR_PEOPLE = (".ipynb", ".log", ".md", ".py", ".DS_Store")
Suffixes = Sequence[str] | None


def _counts(name: str, suffixes: Suffixes) -> bool:
    if name.endswith(_FOR_PEOPLE):
        return False
    is_partition = "=" in name or os.path.basename(name).startswith("part-")
    return suffixes is None or is_partition or os.path.splitext(name)[1] in suffixes


def _names(folder: str, suffixes: Suffixes) -> list[str]:
    names = islice(files.files_under(folder, hidden=False), _MOST_FILES)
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

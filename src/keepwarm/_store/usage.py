"""What the keys of a local store take and when they were used, with no record read."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from keepwarm._store import index, slots, v1
from keepwarm._store.files import BLOCK, on_disk, ours, size_of

_ENTRY = re.compile(r"([0-9a-f]{64})\.([0-9]{1,3})" + re.escape(slots.SUFFIX))


class Group(NamedTuple):
    """The keys of one function. Either folder may be missing."""

    name: str
    folder: str
    v1_folder: str

    @property
    def index_path(self) -> str:
        return os.path.join(self.folder, index.NAME)

    def size_of_hints(self) -> int:
        recent = os.path.join(self.v1_folder, v1.RECENT)
        return sum(map(size_of, (self.folder, self.index_path, self.v1_folder, recent)))


class Usage(NamedTuple):
    """Of one key, with all its entries."""

    last_used: float
    size: int
    """On disk."""
    key: str
    group: Group
    records: int
    slots: int
    v1_files: int | None = None
    """None if it has no folder at format v1."""

    @property
    def v1_folder(self) -> str:
        return f"{self.group.v1_folder}{os.sep}{self.key}"

    def plus(self, other: Usage) -> Usage:
        return other._replace(
            last_used=max(self.last_used, other.last_used),
            size=self.size + other.size,
            records=self.records + other.records,
            slots=max(self.slots, other.slots),
        )

    def remove(self) -> None:
        if self.v1_files is not None:
            v1.remove(self.v1_folder)
        slots.remove(f"{self.group.folder}{os.sep}{self.key}", self.slots)


def roots_of(root: str) -> tuple[str, str]:
    return root, v1.root_beside(root)


def groups_in(root: str) -> list[Group]:
    parents = [os.path.join(each, "entries") for each in roots_of(root)]
    names = {os.path.basename(path) for parent in parents for path in ours(parent)}
    return [Group(name, *(os.path.join(each, name) for each in parents)) for name in sorted(names)]


def v1_usage(group: Group, folder: str) -> Usage:
    status, paths = os.stat(folder), ours(folder)
    size = on_disk(status) + sum(map(size_of, paths))
    records = sum(path.endswith(".json") for path in paths)
    return Usage(status.st_mtime, size, os.path.basename(folder), group, records, 0, len(paths))


@contextmanager
def _scanned(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    """Through a descriptor, so that each `stat` looks up one name and not a whole path."""
    with ExitStack() as cleanup:
        place: int | str = folder
        if sys.platform != "win32":  # There the listing itself has each file's size and time.
            place = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            cleanup.callback(os.close, place)
        yield cleanup.enter_context(os.scandir(place))


def usages_in(group: Group, prefix: str = "") -> list[Usage]:
    """Of the keys that start with `prefix`. This loop is most of what a command does."""
    found: dict[str, Usage] = {}
    with suppress(FileNotFoundError, NotADirectoryError), _scanned(group.folder) as files:
        for file in files:
            if (name := _ENTRY.fullmatch(file.name)) and (key := name[1]).startswith(prefix):
                try:
                    status = file.stat()
                except FileNotFoundError:  # Trimmed meanwhile.
                    continue
                usage = Usage(status.st_mtime, on_disk(status), key, group, 1, int(name[2]) + 1)
                found[key] = found[key].plus(usage) if key in found else usage
    for folder in ours(group.v1_folder):
        if (key := os.path.basename(folder)).startswith(prefix):
            with suppress(FileNotFoundError):
                usage = v1_usage(group, folder)
                found[key] = found[key].plus(usage) if key in found else usage
    return list(found.values())


def notes_in(root: str) -> list[str]:
    return [path for each in roots_of(root) for path in ours(os.path.join(each, "notes"))]


def size_of_hints(root: str) -> int:
    """What counts against the limit beside keys. No note is larger than a block."""
    return BLOCK * len(notes_in(root)) + sum(group.size_of_hints() for group in groups_in(root))

"""What every part of a local store does with files. Others may delete any of them at any moment."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from io import FileIO

from keepwarm._store.record import Segment

BLOCK = 4096
"""What most file systems give to a folder, or to the smallest file."""

# Only names of this shape are keepwarm's to delete.
_OURS = r"[0-9a-f]{32}(\.json|\.bin)?|[0-9a-f]{64}"
# Windows can neither replace nor delete a file that is read-only.
_READ_ONLY = 0o644 if sys.platform == "win32" else 0o444


def in_blocks(size: int) -> int:
    return size + -size % BLOCK


def on_disk(status: os.stat_result) -> int:
    # Some file systems count a new file's blocks only later, and Windows never does.
    return max(getattr(status, "st_blocks", 0) * 512, in_blocks(status.st_size))


def size_of(path: str) -> int:
    try:
        return on_disk(os.stat(path))
    except OSError:
        return 0


def listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def ours(folder: str) -> list[str]:
    """The paths in a folder that are named by a digest."""
    names = filter(re.compile(_OURS).fullmatch, listing(folder))
    return [f"{folder}{os.sep}{name}" for name in names]


def unlink(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        return
    except PermissionError:
        if sys.platform != "win32":
            raise
        os.chmod(path, 0o644)  # Windows deletes no file that is read-only.
        os.unlink(path)


def sweep(paths: Iterable[str], before: float) -> int:
    """Delete those that were last written before a time. Gives the bytes that were freed."""
    freed = 0
    for path in paths:
        with suppress(OSError):  # Swept meanwhile, or another user's.
            status = os.stat(path)
            if status.st_mtime < before:
                unlink(path)
                freed += on_disk(status)
    return freed


def start_of(path: str) -> bytes:
    """The first block of a file, or nothing."""
    try:
        with FileIO(path) as file:
            return file.read(BLOCK)
    except OSError:
        return b""


def creating(path: str, flags: int) -> int:
    """An opener for a hint that is changed in place, and made if it is not there."""
    return os.open(path, flags | os.O_CREAT, 0o666)


def _read_only(path: str, flags: int) -> int:
    return os.open(path, flags, _READ_ONLY)


def write_draft(root: str, pieces: Iterable[Segment], *, read_only: bool = False) -> str:
    """A new file in the store's `tmp`. The caller moves it into place, or discards it."""
    # No fsync: a file torn by a power cut fails its checksum, which is a miss.
    draft = f"{root}{os.sep}tmp{os.sep}{os.urandom(16).hex()}"
    try:
        with FileIO(draft, "x", opener=_read_only if read_only else None) as file:
            for piece in pieces:
                rest = memoryview(piece)
                while rest.nbytes:
                    rest = rest.cast("B")[file.write(rest) :]
    except BaseException:
        discard(draft)
        raise
    return draft


def discard(draft: str) -> None:
    with suppress(OSError):  # A trim sweeps it up.
        os.unlink(draft)


def publish(root: str, path: str, pieces: Iterable[Segment]) -> None:
    """Write a file so that readers see all of it or none."""
    draft = write_draft(root, pieces)
    try:
        os.replace(draft, path)
    except BaseException:
        discard(draft)
        raise

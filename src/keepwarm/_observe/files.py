"""The state of a file or folder, as short text that is equal only while nothing has changed."""

from __future__ import annotations

import marshal
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from time import time  # By name: the user's tests may patch the module.
from typing import Any

from blake3 import blake3

from keepwarm._config import settings
from keepwarm._fingerprint.parts import PLAIN_MARSHAL
from keepwarm._store import LocalStore

if sys.platform == "linux":
    import fcntl

ABSENT, FILE, FOLDER, SPECIAL = "absent", "file", "folder", "special"

_DIGEST_LENGTH = 32
_CHUNK = 1 << 20
# Hashing a smaller file is quicker than finding its digest in the store.
_NOTED_FROM = 1 << 18
# A call often reads a sliver of a file this large, so size and times stand for its content.
_HASHED_UP_TO = 4 << 30
_MOST_REMEMBERED = 500_000
# By then the kernel has written a dirty page out, and the next write to it moves the times.
_DIRTY_SECONDS = 120
_SIGURG = 23
_kept_open: dict[tuple[int, ...], int] = {}
_digests: dict[tuple[int, ...], str] = {}


def short_digest(value: Any) -> str:
    return blake3(marshal.dumps(value, PLAIN_MARSHAL)).hexdigest()[:_DIGEST_LENGTH]


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


def _kind(status: os.stat_result | None) -> str:
    if status is None:
        return ABSENT
    mode = status.st_mode
    return FILE if stat.S_ISREG(mode) else FOLDER if stat.S_ISDIR(mode) else SPECIAL


def kind_of(path: str) -> str:
    return _kind(_status(path))


def link_of(path: str) -> str:
    try:
        return short_digest(os.readlink(path))
    except (OSError, ValueError):
        return kind_of(path)


def size_of(path: str) -> str:
    status = _status(path)
    return str(status.st_size) if status else ABSENT


def times_in(status: os.stat_result) -> str:
    return short_digest((status.st_size, status.st_mode, status.st_mtime_ns))


def times_of(path: str) -> str:
    status = _status(path)
    return times_in(status) if status else ABSENT


def mode_in(status: os.stat_result) -> str:
    return short_digest((status.st_mode, status.st_uid, status.st_gid))


def mode_of(path: str) -> str:
    status = _status(path)
    return mode_in(status) if status else ABSENT


def access_of(path: str) -> str:
    rights = (("r", os.R_OK), ("w", os.W_OK), ("x", os.X_OK))
    return "".join(name for name, right in rights if os.access(path, right)) or kind_of(path)


def stamp_of(status: os.stat_result) -> tuple[int, int, int, int, int]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def has_settled(status: os.stat_result) -> bool:
    """Whether another write would move the file's times, which tick more slowly than the clock."""
    return _is_old(status.st_ctime_ns)


def _is_old(nanoseconds: int) -> bool:
    return time() - nanoseconds / 1e9 > (0.05 if nanoseconds % 1_000_000_000 else 2.0)


def content_of(path: str) -> str:
    return content_with(path, _status(path))


def content_if_still(path: str, stamp: tuple[int, ...]) -> str | None:
    """The quick way for a small file that is expected to have this stamp. None if it fails."""
    if stamp[2] >= _NOTED_FROM or stamp in _digests or sys.platform == "win32":
        return None
    try:
        digest, is_still = _hash(path, stamp)
    except OSError:
        return None
    if is_still and len(_digests) < _MOST_REMEMBERED and _is_old(stamp[4]):
        _digests[stamp] = digest
        return digest
    return None


def content_with(path: str, status: os.stat_result | None) -> str:
    if status is None or not stat.S_ISREG(status.st_mode):
        return _kind(status)
    stamp = stamp_of(status)
    if known := _digests.get(stamp):
        return known
    if status.st_size > _HASHED_UP_TO:
        return short_digest(stamp[1:])
    settled = has_settled(status) and sys.platform != "win32"  # There ctime is that of creation.
    store = LocalStore(settings().dir) if status.st_size >= _NOTED_FROM else None
    note = short_digest((_machine(), stamp, "no writer")) if store else ""
    digest = store.note(note) if store else ""
    if len(digest) != _DIGEST_LENGTH:
        try:
            digest, is_still = _hash(path, stamp)
        except OSError as fault:
            return f"unreadable ({fault.errno})"
        if not settled or not is_still:
            return digest
        if store and settings().writes:
            store.write_note(note, digest)
    if len(_digests) > _MOST_REMEMBERED:
        _digests.clear()
    _digests[stamp] = digest
    return digest


def journal_of(path: str) -> str:
    """SQLite's log of writes is there, and empty, for as long as anyone has the database open."""
    return ABSENT if size_of(path) == "0" else content_of(path)


def part_of(path: str, start: int, length: int) -> str:
    """The state of some bytes in a file that may go on growing."""
    hasher, left = blake3(), length
    try:
        with open(path, "rb") as file:
            file.seek(start)
            while left > 0 and (chunk := file.read(min(left, _CHUNK))):
                hasher.update(chunk)
                left -= len(chunk)
    except OSError:
        return ABSENT
    return f"{start} {length} {hasher.hexdigest()[:_DIGEST_LENGTH]}"


def _machine() -> str:
    return os.uname().nodename if hasattr(os, "uname") else ""


def _hash(path: str, stamp: tuple[int, ...]) -> tuple[str, bool]:
    """The digest, and whether any later write will move the file's times."""
    # Read, not mapped: a mapped file that someone truncates kills the process.
    hasher, size, is_database = blake3(), min(stamp[2] + 1, _CHUNK), False
    kept = _kept_open.pop(stamp[:2], None)
    descriptor = kept or os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        is_still = not _may_be_mapped(descriptor, stamp[3] / 1e9)
        if kept:
            os.lseek(descriptor, 0, os.SEEK_SET)
        chunk = os.read(descriptor, size)
        is_database = chunk.startswith(b"SQLite format") or chunk[8:12] == b"DUCK"
        while chunk:
            hasher.update(chunk)
            chunk = os.read(descriptor, size) if len(chunk) != stamp[2] else b""
        is_still = is_still and stamp_of(os.fstat(descriptor)) == stamp
    finally:
        # Closing any descriptor of a file drops all of the process's locks on it.
        if is_database and sum(stamp_of(each)[:2] == stamp[:2] for _, each in _open_files()) > 1:
            _kept_open[stamp[:2]] = descriptor
        else:
            os.close(descriptor)
    return hasher.hexdigest(_DIGEST_LENGTH // 2), is_still


def _open_files() -> Iterator[tuple[int, os.stat_result]]:
    for descriptor in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ()):
        with suppress(OSError):
            if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                yield descriptor, status


def open_files_marked(mark: bytes) -> Iterator[str]:
    """The files that this process has open and that have these bytes near their start."""
    for descriptor, status in _open_files():
        with suppress(OSError):
            is_ours = descriptor in _kept_open.values()
            if status.st_nlink and not is_ours and mark in os.pread(descriptor, 12, 0):
                yield os.readlink(f"/proc/self/fd/{descriptor}")


def _may_be_mapped(descriptor: int, modified: float) -> bool:
    """A write through a memory map to a page that is dirty already moves no time."""
    if sys.platform != "linux":
        return "mmap" in sys.modules and time() - modified < _DIRTY_SECONDS
    try:
        # A lease is refused while anyone has the file open for writing. One that is broken sends
        # a signal, so choose one that does nothing.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, _SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError:  # Or it is another user's, or the file system has no leases.
        return time() - modified < _DIRTY_SECONDS
    return False


def _entries(folder: str) -> list[os.DirEntry[str]]:
    """What a folder holds, less what Python and keepwarm put there unasked."""
    store = settings().dir
    holds_store = os.path.abspath(folder) == os.path.dirname(store)
    unasked = ("__pycache__", os.path.basename(store) if holds_store else "")
    with os.scandir(folder) as entries:
        return sorted((each for each in entries if each.name not in unasked), key=lambda e: e.name)


def listing_of(folder: str) -> str:
    try:
        return short_digest([(each.name, each.is_dir()) for each in _entries(folder)])
    except (OSError, ValueError):
        return kind_of(folder)


def files_under(folder: str, hidden: bool) -> Iterator[str]:
    pending, seen = [""], set()
    while pending:
        below = pending.pop()
        try:
            status = os.stat(path := os.path.join(folder, below))
            entries = [] if (status.st_dev, status.st_ino) in seen else _entries(path)
        except OSError:
            continue
        seen.add((status.st_dev, status.st_ino))  # Links may lead in a circle.
        for entry in entries:
            if not entry.is_dir():
                yield os.path.join(below, entry.name)
            elif hidden or not entry.name.startswith("."):
                pending.append(os.path.join(below, entry.name))


def tree_of(path: str) -> str:
    """Everything in a folder, or the file of that name."""
    if kind_of(path) != FOLDER:
        return content_of(path)
    names = files_under(path, hidden=True)
    return short_digest([(name, content_of(os.path.join(path, name))) for name in names])


def matches_of(pattern: str) -> str:
    import glob

    paths = sorted(glob.iglob(pattern, recursive=True))
    return short_digest([(path, content_of(path)) for path in paths]) if paths else ABSENT


def declared_state(text: str) -> str:
    """For a `depends_on` text, which may name a file, a folder, a pattern or nothing."""
    path = os.path.expanduser(text)
    is_pattern = kind_of(path) == ABSENT and ("*" in path or "?" in path or "[" in path)
    return matches_of(path) if is_pattern and "\0" not in path else tree_of(path)

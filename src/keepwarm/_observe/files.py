"""The state of a file or folder, as short text that is equal only while nothing has changed."""

from __future__ import annotations

import marshal
import os
import stat
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from blake3 import blake3

from keepwarm._config import settings
from keepwarm._fingerprint.parts import PLAIN_MARSHAL
from keepwarm._store import LocalStore

ABSENT, FILE, FOLDER, SPECIAL = "absent", "file", "folder", "special"
MOST_IN_A_DATA_SET = 10_000

_DIGEST_LENGTH = 32
_CHUNK = 1 << 20
# Hashing a smaller file is quicker than finding its digest in the store.
_NOTED_FROM = 1 << 18
# A call often reads a sliver of a file this large, so size and times stand for its content.
_HASHED_UP_TO = 4 << 30
_MOST_REMEMBERED = 50_000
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


def times_of(path: str) -> str:
    status = _status(path)
    return short_digest((status.st_size, status.st_mode, status.st_mtime_ns)) if status else ABSENT


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _has_settled(status: os.stat_result) -> bool:
    """Whether another write would move the file's times, which tick more slowly than the clock."""
    tick = 0.05 if status.st_ctime_ns % 1_000_000_000 else 2.0
    return time.time() - status.st_ctime > tick


def content_of(path: str) -> str:
    status = _status(path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return _kind(status)
    stamp = _stamp(status)
    if known := _digests.get(stamp):
        return known
    if status.st_size > _HASHED_UP_TO:
        return short_digest(stamp[1:])
    settled = _has_settled(status)
    store = LocalStore(settings().dir) if status.st_size >= _NOTED_FROM else None
    note = short_digest((_machine(), stamp))
    digest = store.note(note) if store else ""
    if len(digest) != _DIGEST_LENGTH:
        try:
            digest = _hash(path, status.st_size)
        except OSError as fault:
            return f"unreadable ({fault.errno})"
        after = _status(path)
        if not settled or after is None or _stamp(after) != stamp:
            return digest
        if store and settings().writes:
            store.write_note(note, digest)
    if len(_digests) > _MOST_REMEMBERED:
        _digests.clear()
    _digests[stamp] = digest
    return digest


def watch(path: str) -> Callable[[], bool]:
    """A check that the file is as it is now. It is read only if its times cannot tell."""
    status = _status(path)
    if status is None or not _has_settled(status):
        content = content_of(path)
        return lambda: content_of(path) == content
    return lambda: (now := _status(path)) is not None and _stamp(now) == _stamp(status)


def _machine() -> str:
    return os.uname().nodename if hasattr(os, "uname") else ""


def _hash(path: str, size: int) -> str:
    # Read, not mapped: a mapped file that someone truncates kills the process.
    hasher, chunk = blake3(), memoryview(bytearray(min(size + 1, _CHUNK)))
    with open(path, "rb", buffering=0) as file:
        while length := file.readinto(chunk):
            hasher.update(chunk[:length])
    return hasher.hexdigest()[:_DIGEST_LENGTH]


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

    paths = sorted(islice(glob.iglob(pattern, recursive=True), MOST_IN_A_DATA_SET))
    return short_digest([(path, content_of(path)) for path in paths]) if paths else ABSENT


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1]

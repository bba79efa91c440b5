"""The hits and misses of every process that has used a store. No result depends on them.

    journal := ('\\n' XXH3-64(line) line)*
    line    := JSON: [backend, name, hits, misses by reason, seconds saved, last miss or null]

Processes only append. Readers add the lines up, and pass over those that are torn.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from json import dumps, loads

from xxhash import xxh3_64_hexdigest

from keepwarm._events import Tally
from keepwarm._store import v1
from keepwarm._store.local import LocalStore

Function = tuple[str, str]
"""A back end and a dotted name."""

_FOLDED_FROM = 1 << 20
_LONGEST_DETAIL = 1000


def _paths(store: LocalStore) -> list[str]:
    """That of format v1, and the one that is added to."""
    return [os.path.join(root, "journal") for root in (v1.root_beside(store.root), store.root)]


def _line(function: Function, tally: Tally) -> bytes:
    last = tally.last_miss and (*tally.last_miss[:2], tally.last_miss[2][:_LONGEST_DETAIL])
    line = dumps([*function, tally.hits, tally.misses, tally.seconds_saved, last]).encode()
    return b"\n" + xxh3_64_hexdigest(line).encode() + line


def _append(path: str, lines: list[bytes]) -> int:
    with open(path, "ab", 0) as file:
        file.write(b"".join(lines))
        return file.tell()


def record(store: LocalStore, tallies: Mapping[Function, Tally]) -> None:
    with suppress(OSError):  # A store that is read-only, full or gone loses only figures.
        older, path = _paths(store)
        if os.path.isdir(os.path.dirname(older)):  # A run that only hits has not made it yet.
            store.create()
        if _append(path, [_line(*each) for each in tallies.items()]) > _FOLDED_FROM:
            _fold(path, lambda *function: False)


def fold(store: LocalStore, forgets: Callable[[str, str], bool] = lambda *function: False) -> None:
    """Rewrite the journal with one line for each function."""
    for path in _paths(store):
        _fold(path, forgets)


def _fold(path: str, forgets: Callable[[str, str], bool]) -> None:
    taken = os.path.join(os.path.dirname(path), "tmp", os.urandom(16).hex())
    with suppress(FileNotFoundError):
        if not os.path.exists(path):
            return
        os.makedirs(os.path.dirname(taken), exist_ok=True)
        os.rename(path, taken)  # So that no line is folded twice.
        lines = [_line(*each) for each in _read(taken).items() if not forgets(*each[0])]
        size = sum(map(len, lines))
        while size > _FOLDED_FROM // 2:
            size -= len(lines.pop(0))
        _append(path, lines)
        os.unlink(taken)


def read(store: LocalStore) -> dict[Function, Tally]:
    return _read(*_paths(store))


def _read(*paths: str) -> dict[Function, Tally]:
    """In the order of last use."""
    lines = []
    for path in paths:
        with suppress(FileNotFoundError), open(path, "rb") as file:
            lines += file.read().split(b"\n")
    totals: dict[Function, Tally] = {}
    for line in lines:
        if line[:16] == xxh3_64_hexdigest(line[16:]).encode():
            backend, name, hits, misses, seconds_saved, last_miss, *_ = loads(line[16:])
            total = totals[backend, name] = totals.pop((backend, name), Tally())
            total.hits += hits
            total.seconds_saved += seconds_saved
            for reason, count in misses.items():
                total.misses[reason] = total.misses.get(reason, 0) + count
            if last_miss and (not total.last_miss or last_miss[0] >= total.last_miss[0]):
                total.last_miss = tuple(last_miss)
    return totals

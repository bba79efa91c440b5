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
from keepwarm._store.local import LocalStore

Function = tuple[str, str]
"""A back end and a dotted name."""

_FOLDED_FROM = 1 << 20
_LONGEST_DETAIL = 1000


def _path(store: LocalStore) -> str:
    return os.path.join(store.root, "journal")


def _line(function: Function, tally: Tally) -> bytes:
    last = tally.last_miss and (*tally.last_miss[:2], tally.last_miss[2][:_LONGEST_DETAIL])
    line = dumps([*function, tally.hits, tally.misses, tally.seconds_saved, last]).encode()
    return b"\n" + xxh3_64_hexdigest(line).encode() + line


def _append(store: LocalStore, lines: list[bytes]) -> int:
    with open(_path(store), "ab", 0) as file:
        file.write(b"".join(lines))
        return file.tell()


def record(store: LocalStore, tallies: Mapping[Function, Tally]) -> None:
    with suppress(OSError):  # A store that is read-only, full or gone loses only figures.
        if _append(store, [_line(*each) for each in tallies.items()]) > _FOLDED_FROM:
            fold(store)


def fold(store: LocalStore, forgets: Callable[[str, str], bool] = lambda *function: False) -> None:
    """Rewrite the journal with one line for each function."""
    taken = os.path.join(store.root, "tmp", os.urandom(16).hex())
    with suppress(FileNotFoundError):
        os.rename(_path(store), taken)  # So that no line is folded twice.
        lines = [_line(*each) for each in _read(taken).items() if not forgets(*each[0])]
        size = sum(map(len, lines))
        while size > _FOLDED_FROM // 2:
            size -= len(lines.pop(0))
        _append(store, lines)
        os.unlink(taken)


def read(store: LocalStore) -> dict[Function, Tally]:
    try:
        return _read(_path(store))
    except FileNotFoundError:
        return {}


def _read(path: str) -> dict[Function, Tally]:
    """In the order of last use."""
    with open(path, "rb") as file:
        lines = file.read().split(b"\n")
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

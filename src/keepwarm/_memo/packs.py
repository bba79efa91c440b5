"""The results of many items in one entry, as a file for each would be too slow.

A pack's first segment is the digests of its items. The others are the codec's, for a list with the
bytes of each item's result, or for one container that has them as rows.
"""

from __future__ import annotations

import functools
import marshal
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from blake3 import blake3

from keepwarm import _codecs
from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._fingerprint.parts import PLAIN_MARSHAL
from keepwarm._memo import containers
from keepwarm._state import StateWalk

SLOT = "pack ."
"""The condition that keeps a key's packs apart."""
_DIGEST = 16


class Pack(NamedTuple):
    places: dict[bytes, int]
    rows: Any
    kind: type | None
    """`list` or `tuple`, if the rows are the bytes of results that came in one."""
    is_numbered: bool
    """For pandas: whether the function numbers its rows afresh."""
    has_items_labels: bool
    """Or whether it gives them the labels that the items have."""
    decode: Callable[[Sequence[Any]], Any]

    def results_at(self, places: Sequence[int]) -> Any:
        rows = containers.rows_at(self.rows, places)
        return self.kind(map(self.decode, rows)) if self.kind else rows

    def only(self, digests: Sequence[bytes]) -> Pack:
        rows = containers.rows_at(self.rows, [self.places[each] for each in digests])
        return self._replace(places=_places_of(digests), rows=rows)

    def with_more(self, others: Sequence[Pack]) -> Pack:
        """Its own results win. Raises ValueError if the others' do not fit them."""
        digests, parts = dict(self.places), [self.rows]
        for other in others:
            if other[2:5] != self[2:5]:
                raise ValueError("their kinds differ")
            new = other.only([each for each in other.places if each not in digests])
            digests |= new.places
            parts.append(new.rows)
        return self._replace(places=_places_of(list(digests)), rows=containers.joined(parts))

    def dump(self, encode: Callable[[object], list[memoryview]]) -> list[memoryview]:
        return [memoryview(b"".join(self.places)), *encode(self[1:5])]

    @classmethod
    def load(cls, segments: list[memoryview], named: Callable[[str], object]) -> Pack:
        whole = bytes(segments[0])
        digests = [whole[start : start + _DIGEST] for start in range(0, len(whole), _DIGEST)]
        decode = functools.partial(_decoded, named=named)
        return cls(_places_of(digests), *_codecs.load(segments[1:], named), decode)  # type: ignore[call-arg]

    @classmethod
    def of(
        cls,
        digests: Sequence[bytes],
        items: Any,
        results: Any,
        encode: Callable[[object], list[memoryview]],
        named: Callable[[str], object],
    ) -> Pack:
        kind = type(results) if type(results) in (list, tuple) else None
        rows = [tuple(map(bytes, encode(each))) for each in results] if kind else results
        index = results.index if hasattr(results, "iloc") else None
        has_labels = index is not None and hasattr(items, "iloc") and index.equals(items.index)
        is_numbered = index is not None and not has_labels and list(index) == [*range(len(index))]
        decode = functools.partial(_decoded, named=named)
        return cls(_places_of(digests), rows, kind, is_numbered, has_labels, decode)


def _decoded(segments: Sequence[bytes], named: Callable[[str], object]) -> Any:
    """Its arrays are the caller's to change."""
    buffers = [memoryview(bytearray(each)) for each in segments[1:]]
    return _codecs.load([segments[0], *buffers], named)


def _places_of(digests: Sequence[bytes]) -> dict[bytes, int]:
    return dict(zip(digests, range(len(digests)), strict=True))


def digests_of(items: Any, walk: StateWalk) -> list[bytes]:
    """`walk` is a fork for the code that the items can reach, which is part of each digest."""
    library = containers.library_of(items)
    if library == "numpy" and items.dtype.kind in "biufcmM":
        start = f"{type(items)} {items.dtype.str} {items.shape[1:]}".encode()
        if type(items).__name__ in ("ndarray", "memmap"):
            return [blake3(start + row.tobytes()).digest(_DIGEST) for row in items]
    if library == "pandas" and hasattr(items, "columns"):
        layout = tuple(items.columns), str(items.dtypes.tolist())
        rows: Any = [(layout, *row) for row in items.itertuples(index=False, name=None)]
    elif library in ("numpy", "pandas") and items.ndim == 1 and items.dtype.kind in "OUT":
        rows = items.tolist()
    elif library in ("builtins", "torch", "numpy", "pandas"):
        rows = items
    else:
        rows = [containers.rows_at(items, [place]) for place in range(containers.length_of(items))]
    if ATOMS.issuperset(map(type, rows)):
        return [blake3(marshal.dumps(each, PLAIN_MARSHAL)).digest(_DIGEST) for each in rows]
    tokens = [walk.token(each, "an item") for each in rows]
    walk.finish()
    code = walk.parts.key().encode()
    return [blake3(code + token).digest(_DIGEST) for token in tokens]

"""Compressed segments: a mark that no pickle starts with, and then a zstd frame for each."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

_MARK = b"zstd"


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def compressed(segments: list[memoryview], level: int) -> list[memoryview]:
    """Level 0 leaves them as they are."""
    if not level:
        return segments
    return [memoryview(_MARK), *(memoryview(_zstd().compress(each, level)) for each in segments)]


def expanded(segments: Sequence[Any]) -> Sequence[Any]:
    if len(segments[0]) != len(_MARK) or bytes(segments[0]) != _MARK:
        return segments
    return [memoryview(bytearray(_zstd().decompress(each))) for each in segments[1:]]

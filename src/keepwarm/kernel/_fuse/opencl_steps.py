"""What a fused function's OpenCL kernels and their launcher agree on."""

from __future__ import annotations

import enum

COUNTS = ("kernel", "items", "rank", "rows", "width", "chunks")


TERMS_AT_ONCE = 16


class Step(enum.IntEnum):
    """The kernels of a pass."""

    DENSE = 0
    STRIDED = 1
    FINISH = 2

    def of(self, number: int) -> int:
        return number * len(Step) + self.value

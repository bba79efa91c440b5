"""The mark of a parallel loop."""

from typing import SupportsIndex


def prange(*args: SupportsIndex) -> range:
    """`range` for a kernel's loop that runs on threads, if its iterations are independent."""
    return range(*args)

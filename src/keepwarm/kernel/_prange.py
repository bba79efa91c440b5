"""The mark of a parallel loop."""

from typing import SupportsIndex


def prange(*args: SupportsIndex) -> range:
    """`range`, with the promise that the turns of the loop do not depend on each other."""
    return range(*args)

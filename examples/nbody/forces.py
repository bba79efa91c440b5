"""The physics: what one body does to another."""

import math

from keepwarm.numba import njit

SOFTENING = 0.05


@njit
def pull(distance_squared):
    """The acceleration towards a unit mass, for each unit of distance."""
    softened = distance_squared + SOFTENING**2
    return 1.0 / (softened * math.sqrt(softened))

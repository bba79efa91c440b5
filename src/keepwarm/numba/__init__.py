"""Numba's decorators, with a cache that starts warm and is never stale."""

from keepwarm.numba._decorators import cfunc, guvectorize, jit, njit, vectorize
from keepwarm.numba._prange import prange

__all__ = ["cfunc", "guvectorize", "jit", "njit", "prange", "vectorize"]

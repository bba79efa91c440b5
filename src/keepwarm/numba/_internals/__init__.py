"""Helpers over Numba's private API. Nothing here is imported unless `_versions` vouches for it.

`loader`, `symbols` and `threads` work without importing Numba; the others import it.
"""

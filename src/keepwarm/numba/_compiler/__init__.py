"""Puts the cache in front of Numba's compiler. Like `_internals`, it uses Numba's private API."""

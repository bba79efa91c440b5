"""Keys for code that Python itself runs, which may count, load lazily and keep private caches."""

from keepwarm._fingerprint.calls.walk import CallWalk, VersionedWalk, settle, settled_walk

__all__ = ["CallWalk", "VersionedWalk", "settle", "settled_walk"]

"""Checked bytes under digests. The store knows nothing of what they mean."""

from keepwarm._store.local import LocalStore
from keepwarm._store.record import Address, DamageError, Entry, GoneError, Record, Segment

__all__ = ["Address", "DamageError", "Entry", "GoneError", "LocalStore", "Record", "Segment"]

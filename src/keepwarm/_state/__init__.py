"""State inside the program that a call may change, for memoize and for JAX's traces alike.

A call that changes what it can reach is not stored. Exempt are call counters (`counters`), lazy
state (`lazy`), and streams and random generators, which a hit moves on as the call did.
"""

from keepwarm._state.settling import finish_from, settle, settled_walk
from keepwarm._state.walk import StateWalk, VersionedWalk

__all__ = ["StateWalk", "VersionedWalk", "finish_from", "settle", "settled_walk"]

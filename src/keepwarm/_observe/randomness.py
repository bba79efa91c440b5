"""The global random generators, whose state is in no key."""

from __future__ import annotations

import sys


def global_states() -> dict[str, object]:
    """By library, for those that are loaded. A state changes with every draw."""
    states = {}
    if getstate := getattr(sys.modules.get("random"), "getstate", None):
        states["Python"] = getstate()
    if get_state := getattr(sys.modules.get("numpy.random"), "get_state", None):
        state = get_state(legacy=False)
        numbers = [
            bytes(each) if hasattr(each, "data") else each for each in state["state"].values()
        ]
        states["NumPy"] = (numbers, state["has_gauss"])
    return states

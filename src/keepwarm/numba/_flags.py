"""The options that a callee takes from its caller."""

from __future__ import annotations

from typing import Any

Flags = dict[str, object]

INHERITED: Flags = {"_nrt": True, "error_model": "python", "fastmath": (), "forceinline": False}
"""With their defaults. A callee that sets one keeps its own."""


def own_flags(options: dict[str, Any]) -> Flags:
    """Which of the inheritable options are set, spelled one way."""
    flags = {name: options[name] for name in INHERITED if name in options}
    if "fastmath" in flags:
        fast = getattr(flags["fastmath"], "flags", flags["fastmath"])
        if isinstance(fast, dict):
            fast = {name for name, on in fast.items() if on}
        flags["fastmath"] = tuple(sorted(fast)) if isinstance(fast, set) else ("fast",) * bool(fast)
    return flags

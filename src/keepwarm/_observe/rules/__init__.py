"""What is known of each library: its settings and its global random generator.

A rule file may have:

    settings() -> dict     those that are not at their defaults
    generator_state()      a value for marshal, or None while the generator is not loaded
    is_unseeded() -> bool  of the generator as it stands
    restore(state, was_seeded)
    hooks()                what to wrap while a miss runs

It is loaded only if its library is, so a hit never imports a library to check on it.
"""

from __future__ import annotations

from typing import Any


def differing(now: Any, defaults: Any) -> dict[str, object]:
    return {
        name: value
        for name, value in now.items()
        if name in defaults and value is not defaults[name] and repr(value) != repr(defaults[name])
    }

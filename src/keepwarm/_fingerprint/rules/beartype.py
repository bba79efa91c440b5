"""The rule for beartype's wrappers, whose generated code has addresses in it."""

from __future__ import annotations

from typing import Any

from keepwarm._fingerprint.base_walk import BaseWalk, Rule

_SAMPLER = "__beartype_getrandbits"


def function_stand_in(function: Any, walk: BaseWalk) -> object:
    """A wrapper adds nothing but checks of the annotations."""
    if not function.__code__.co_filename.startswith("<@beartype"):
        return None
    defaults = function.__kwdefaults__ or {}
    if _SAMPLER in defaults:  # As a binding, it is watched while a miss runs.
        walk.guards.items.append((defaults, _SAMPLER, defaults[_SAMPLER]))
    return function.__wrapped__, function.__annotations__


RULES: dict[type | str, Rule] = {}

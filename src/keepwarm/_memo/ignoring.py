"""Leaves one attribute or key of a value out of a key, for `ignore=["cfg.epochs"]`."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from keepwarm._errors import SettingError
from keepwarm._introspection import instance_dict
from keepwarm._state import StateWalk


def without(value: Any, path: Sequence[str], walk: StateWalk, spelled: str) -> Any:
    """What to hash for a value. That is itself, unless it has no dict and has to be copied."""
    name, *rest = path
    holder: Any = value if isinstance(value, dict) else instance_dict(value)
    if value is None or (holder is value and name not in value):
        return value
    if holder is not None and name in holder:
        if not rest:
            walk.omitted.setdefault(id(holder), set()).add(name)
            return value
        inner = without(holder[name], rest, walk, f"{spelled}.{name}")
        if inner is holder[name]:
            return value
    elif hasattr(value, name):
        inner = without(getattr(value, name), rest, walk, f"{spelled}.{name}") if rest else None
    else:
        raise SettingError(
            f"ignore= names {spelled}.{name}, but a {type(value).__name__} has no {name!r}"
        )
    if isinstance(value, tuple):
        return value._replace(**{name: inner})  # type: ignore[attr-defined]
    twin = copy.copy(value)
    if isinstance(twin, dict):
        twin[name] = inner
    else:
        object.__setattr__(twin, name, inner)
    return twin

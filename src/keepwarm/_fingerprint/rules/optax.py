"""The rule for Optax's schedules."""

from __future__ import annotations

from typing import Any

from keepwarm._fingerprint.base_walk import BaseWalk, Rule


def cell_content(function: Any, name: str, value: object, walk: BaseWalk) -> object:
    """The cosine schedule makes its length a float when it is first called."""
    return float(value) if name == "decay_steps" and type(value) is int else value


RULES: dict[type | str, Rule] = {}

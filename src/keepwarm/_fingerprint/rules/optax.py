"""The rule for Optax's schedules."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from keepwarm._fingerprint.rules import Rule

if TYPE_CHECKING:
    from keepwarm._fingerprint.walk import Walk


def cell_content(function: Any, name: str, value: object, walk: Walk) -> object:
    """The cosine schedule makes its length a float when it is first called."""
    return float(value) if name == "decay_steps" and type(value) is int else value


RULES: dict[type | str, Rule] = {}

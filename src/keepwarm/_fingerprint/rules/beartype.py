"""The rule for beartype's wrappers, whose generated code has addresses in it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from keepwarm._fingerprint.rules import Rule

if TYPE_CHECKING:
    from keepwarm._fingerprint.walk import Walk


def function_stand_in(function: Any, walk: Walk) -> object:
    """A wrapper adds nothing but checks of the annotations."""
    is_wrapper = function.__code__.co_filename.startswith("<@beartype")
    return (function.__wrapped__, function.__annotations__) if is_wrapper else None


RULES: dict[type | str, Rule] = {}

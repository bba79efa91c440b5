"""The rule for Jinja's environments, which keep the templates that they have compiled."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jinja2

from keepwarm._fingerprint.rules import Rule

if TYPE_CHECKING:
    from keepwarm._fingerprint.walk import Walk


def _environment(environment: Any, walk: Walk) -> object:
    """With `auto_reload`, each use of a kept template first looks at its source."""
    attributes = dict(vars(environment))
    if environment.auto_reload:
        del attributes["cache"]
    return type(environment), attributes


RULES: dict[type | str, Rule] = {jinja2.Environment: _environment}

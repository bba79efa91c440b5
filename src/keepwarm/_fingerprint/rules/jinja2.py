"""The rule for Jinja's environments, which keep the templates that they have compiled."""

from __future__ import annotations

from typing import Any

import jinja2

from keepwarm._fingerprint.base_walk import BaseWalk, Rule


def _environment(environment: Any, walk: BaseWalk) -> object:
    """With `auto_reload`, each use of a kept template first looks at its source."""
    attributes = dict(vars(environment))
    if environment.auto_reload:
        del attributes["cache"]
    return type(environment), attributes


RULES: dict[type | str, Rule] = {jinja2.Environment: _environment}

"""The options of xarray that change what arithmetic gives."""

from __future__ import annotations

import sys

from keepwarm._observe.rules import differing

_DEFAULTS = {"arithmetic_broadcast": True, "arithmetic_join": "inner", "keep_attrs": "default"}


def settings() -> dict[str, object]:
    return differing(sys.modules["xarray.core.options"].OPTIONS, _DEFAULTS)

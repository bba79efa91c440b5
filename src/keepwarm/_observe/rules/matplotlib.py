"""Matplotlib's rcParams."""

from __future__ import annotations

import sys

from keepwarm._observe.rules import differing

# The first figure settles these.
_WHERE_TO_SHOW = ("backend", "backend_fallback", "interactive")


def settings() -> dict[str, object]:
    matplotlib = sys.modules["matplotlib"]
    # As plain dicts: asking rcParams for its back end would choose one.
    now, at_import = (
        dict(dict.items(each)) for each in (matplotlib.rcParams, matplotlib.rcParamsOrig)
    )
    changed = {name: value for name, value in now.items() if value is not at_import.get(name)}
    return {k: v for k, v in differing(changed, at_import).items() if k not in _WHERE_TO_SHOW}

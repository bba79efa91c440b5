"""The configuration of scikit-learn."""

from __future__ import annotations

import sys

from keepwarm._observe.rules import differing


def settings() -> dict[str, object]:
    # set_config changes a copy for the thread.
    return differing(
        sys.modules["sklearn"].get_config(), sys.modules["sklearn._config"]._global_config
    )

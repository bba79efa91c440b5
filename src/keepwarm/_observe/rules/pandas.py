"""The options of pandas."""

from __future__ import annotations

import sys


def settings() -> dict[str, object]:
    config, found = sys.modules["pandas._config.config"], {}
    for name, option in config._registered_options.items():
        value = config._global_config  # get_option would warn of each that is deprecated.
        for step in name.split("."):
            value = value[step]
        if value is not option.defval and value != option.defval:
            found[name] = value
    return found

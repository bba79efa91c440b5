"""The settings that Numba really has, which may not be those of the environment."""

from __future__ import annotations

import functools
import warnings
from types import FunctionType
from typing import Any

from numba.core import config


def assigned_settings() -> dict[str, object]:
    """Those whose value is not what the environment gives."""
    config.reload_config()  # As the compiler is about to.
    implied = _implied_by(repr(config._env_reloader.old_environ))
    live = vars(config)
    return {name: repr(live[name]) for name, value in implied.items() if live[name] != value}


@functools.lru_cache(maxsize=1)
def _implied_by(environment: str) -> dict[str, Any]:
    # Numba's own reading of the environment, with its results sent to another namespace.
    namespace = {name: value for name, value in vars(config).items() if name != "NUMBA_NUM_THREADS"}
    read = config._EnvReloader.process_environ
    with warnings.catch_warnings(action="ignore"):
        FunctionType(read.__code__, namespace)(None, config._env_reloader.old_environ)
    return {
        name: namespace[name]
        for name in read.__code__.co_varnames + read.__code__.co_cellvars
        if name.isupper() and name in namespace
    }

"""Asks the rule files about the libraries that are loaded."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

WITH_SETTINGS = ("decimal", "jax", "matplotlib", "numpy", "pandas", "sklearn", "torch", "xarray")


WITH_GENERATORS = ("random", "numpy", "torch")


@functools.cache
def rule_for(library: str) -> Any:
    return importlib.import_module(f"{__package__}.rules.{library}")


def is_loaded(module: str) -> bool:
    spec = getattr(sys.modules.get(module), "__spec__", None)
    return spec is not None and not getattr(spec, "_initializing", False)


def settings_of(library: str) -> dict[str, str]:
    found = rule_for(library).settings() if is_loaded(library) else {}
    # A function or an object may print with its address, and is then a miss in every process.
    return {name: repr(value) for name, value in sorted(found.items())}


def generator_state(library: str) -> object:
    return rule_for(library).generator_state() if is_loaded(library) else None

"""What is known of each library: its settings and its global random generator.

A rule file may have:

    settings() -> dict     those that are not at their defaults
    generator_state()      a value for marshal, or None while the generator is not loaded
    is_unseeded() -> bool  of the generator as it stands
    restore(state, was_seeded)
    hooks()                what to wrap while a miss runs

It is loaded only if its library is, so a hit never imports a library to check on it.
"""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

WITH_SETTINGS = ("decimal", "jax", "matplotlib", "numpy", "pandas", "sklearn", "torch", "xarray")
WITH_GENERATORS = ("random", "numpy", "torch")


@functools.cache
def rule_for(library: str) -> Any:
    return importlib.import_module(f"{__name__}.{library}")


def is_loaded(module: str) -> bool:
    spec = getattr(sys.modules.get(module), "__spec__", None)
    return spec is not None and not getattr(spec, "_initializing", False)


def settings_of(library: str) -> dict[str, str]:
    found = rule_for(library).settings() if is_loaded(library) else {}
    # A function or an object may print with its address, and is then a miss in every process.
    return {name: repr(value) for name, value in sorted(found.items())}


def generator_state(library: str) -> object:
    return rule_for(library).generator_state() if is_loaded(library) else None


def differing(now: Any, defaults: Any) -> dict[str, object]:
    return {
        name: value
        for name, value in now.items()
        if name in defaults and value is not defaults[name] and repr(value) != repr(defaults[name])
    }

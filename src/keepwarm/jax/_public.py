"""The route for a JAX whose internals are not known: its own persistent cache, in our folder."""

# Much of JAX has no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import functools
import os

import jax
from jax.experimental.compilation_cache import compilation_cache

from keepwarm._config import settings
from keepwarm._events import warn_of_disk_fault, warn_once


@functools.cache
def use_jaxs_own_cache() -> None:
    """It is as right as our route, but traces and lowers at every start."""
    if settings().mode == "off":
        return
    if settings().mode == "on" and not jax.config.values["jax_compilation_cache_dir"]:
        folder = os.path.join(settings().dir, "jax-own-cache")
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)
        except OSError as fault:
            warn_of_disk_fault("write to", folder, fault)
            return
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_compilation_cache_max_size", settings().max_size)
        compilation_cache.set_cache_dir(folder)
        compilation_cache.reset_cache()
    warn_once(
        f"this keepwarm does not know JAX {jax.__version__}, so it leaves caching to JAX, which "
        "traces at every start. Upgrade keepwarm."
    )

"""The options of JAX that change numbers."""

from __future__ import annotations

import sys

from keepwarm._observe.rules import differing

_DEFAULTS = {
    "jax_debug_nans": False,
    "jax_default_matmul_precision": None,
    "jax_default_prng_impl": "threefry2x32",
    "jax_enable_x64": False,
    "jax_numpy_dtype_promotion": "standard",
    "jax_numpy_rank_promotion": "allow",
    "jax_threefry_partitionable": True,
}


def settings() -> dict[str, object]:
    config = sys.modules["jax"].config
    now = {name: getattr(config, name, default) for name, default in _DEFAULTS.items()}
    return differing({name: getattr(each, "value", each) for name, each in now.items()}, _DEFAULTS)

"""Puts the cache behind `jax.jit`, for `keepwarm.enable()`."""

from __future__ import annotations

import functools
import sys
from types import ModuleType
from typing import Any

import jax

from keepwarm.jax import _internals
from keepwarm.jax._jit import cached

# What the last two jit has no lasting fingerprint: Keras empties its variables during a step, and
# NumPyro's samplers hold ids. To watch such a trace would only cost time.
_SECOND_KEY_ONLY = ("jax", "keras", "numpyro")


def _is_jaxs_own(module: object) -> bool:
    return str(module).partition(".")[0] == "jax"


def install() -> None:
    """Replace the public name. `jax.numpy` reaches jit by another, and has only the second key."""
    original: Any = jax.jit
    if hasattr(original, "__keepwarm_original__"):
        return
    if _internals.KNOWN:
        from keepwarm.jax._eager import machine_code_for

        _internals.compiling.answer_requests(machine_code_for)
        if getattr(jax.__spec__, "_initializing", False):  # So all lowering rules are JAX's own.
            from keepwarm.jax._jaxpr_key import executable_for

            _internals.jaxprs.answer_lowerings(executable_for)

    @functools.wraps(original)
    def jit(*function: Any, **options: Any) -> Any:
        jitted = original(*function, **options)
        caller = str(sys._getframe(1).f_globals.get("__name__"))
        if caller.partition(".")[0] in _SECOND_KEY_ONLY:
            return jitted
        return cached(jitted, adopted=True) if function else functools.partial(jit, **options)

    vars(jit)["__keepwarm_original__"] = original
    # Those who said `from jax import jit` hold the name too.
    for name, module in list(sys.modules.items()):
        holds_it = type(module) is ModuleType and vars(module).get("jit") is original
        if holds_it and (module is jax or not _is_jaxs_own(name)):
            vars(module)["jit"] = jit

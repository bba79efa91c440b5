"""What an executable depends on besides its function: hardware, flags and libraries' settings."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import jax
import jaxlib.version

from keepwarm.jax import _internals

# Options that cannot change a program, or whose effect is in the key already. Any other counts.
_IRRELEVANT = (
    "jax_array_garbage_collection_guard",
    "jax_captured_constants_",
    "jax_compilation_cache_",
    "jax_compiler_detailed_logging",
    "jax_debug_log_modules",
    "jax_enable_compilation_cache",
    "jax_explain_cache_misses",
    "jax_log_",
    "jax_logging_",
    "jax_no_tracing",
    "jax_persistent_cache_",
    "jax_platform",
    "jax_pprint_",
    "jax_raise_persistent_cache_errors",
    "jax_traceback_",
    "jax_tracer_error_",
    "jax_transfer_guard",
)
# Installed code is keyed by its version, so what it reads while it is traced is listed here:
# a package, one of its modules, and attributes of that.
_LIBRARY_STATE = (
    ("equinox", "equinox._config", "EQX_ON_ERROR"),
    ("flax", "flax.configurations", "config._values"),
    ("flax", "flax.core.spmd", "_axis_rules.rules"),
    ("flax", "flax.linen.module", "_global_interceptor_stack._storage"),
    ("flax", "flax.nnx.graphlib", "GRAPH_CONTEXT.graph_mode_stack"),
    ("flax", "flax.nnx.graphlib", "GRAPH_CONTEXT.graph_updates_stack"),
    ("flax", "flax.nnx.variablelib", "VARIABLE_CONTEXT.eager_shard_stack"),
    ("flax", "flax.nnx.variablelib", "VARIABLE_CONTEXT.variable_hijax_stack"),
    ("flax", "flax.nnx.variablelib", "VARIABLE_CONTEXT.variable_ref_stack"),
    ("jaxtyping", "jaxtyping._config", "config.jaxtyping_disable"),
)
_FLAG_VARIABLES = ("XLA_FLAGS", "LIBTPU_INIT_ARGS")


def compiler_flags() -> list[str]:
    flags = [flag for name in _FLAG_VARIABLES for flag in os.environ.get(name, "").split()]
    flags += [argument for argument in sys.argv if argument.startswith("--xla")]
    # Stable, so that of two values for one flag the later stays the later.
    return sorted(flags, key=lambda flag: flag.partition("=")[0])


def target_of(devices: Sequence[Any]) -> dict[str, str]:
    """What must be the same wherever code for these devices runs. XLA checks none of it."""
    client = devices[0].client
    return {
        "JAX": jax.__version__,
        "jaxlib": jaxlib.version.__version__,
        "platform": client.platform,
        "platform version": client.platform_version,
        "device kind": ", ".join(sorted({device.device_kind for device in devices})),
        "hardware": _internals.compiling.hardware(devices) if _internals.KNOWN else "",
    }


def jax_settings() -> Iterator[tuple[str, object]]:
    """Parts of a key, by name."""
    devices = jax.devices()
    yield "the devices", (tuple(devices), tuple(target_of(devices).items()))
    yield "the XLA flags", (tuple(compiler_flags()), _internals.compiling.default_options())
    for name, value in jax.config.values.items():
        if not name.startswith(_IRRELEVANT):
            yield f"option {name}", value
    contexts = _internals.tracing.contexts()
    # The mark of a trace that this call is evaluated inside of is no setting.
    yield (
        "the context",
        tuple(c for c in contexts if not str(type(c[1]).__module__).startswith("keepwarm")),
    )


def library_settings(package: str) -> Iterator[tuple[str, object]]:
    """Parts for an installed package that the function uses."""
    for owner, module, path in _LIBRARY_STATE:
        if owner == package:
            found: Any = sys.modules.get(module)
            # An empty stack is the same as one in a module that has not been imported.
            if value := reduce(lambda at, name: getattr(at, name, None), path.split("."), found):
                yield f"setting {module}.{path}", value
    if package not in ("jax", "python"):
        # Such as KERAS_BACKEND. Read at import, it is gone by the time the trace is observed.
        prefix = package.upper() + "_"
        for name in os.environ:
            if name.startswith(prefix):
                yield f"environment variable {name}", os.environ[name]

"""What JAX consults while it traces, beyond the function and its arguments."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from jax._src import array, config, dtypes, mesh, tree_util
from jax._src.interpreters import partial_eval

# They appear, off, once some trace has imported their module, which a hit does not.
_DEFINED_LATE = ("pallas_dynamic_shapes_export", "pallas_fuser_disable_nested_fuse")
_NARROWED = np.int64, np.uint64, np.float64, np.complex128


def contexts() -> Iterator[tuple[str, object]]:
    """The state of JAX's context managers that `jax.config.values` does not show."""
    yield "mesh", (mesh.get_concrete_mesh(), mesh.thread_resources.env.physical_mesh)
    options = config.config.values
    users = 0
    for name, value in _named_context():
        if name == "user_context":
            name = f"user_context {(users := users + 1)}"
        is_unset = value is None or (value is False and name in _DEFINED_LATE)
        # No axis is bound outside a transformation.
        if name not in options and name != "axis_env_state" and not is_unset:
            yield name, value


def _named_context() -> Iterator[tuple[str, object]]:
    values = config.trace_context()
    if hasattr(config, "trace_context_names"):
        return zip(config.trace_context_names(), values, strict=True)
    return (  # JAX 0.10.0.
        ("axis_env_state" if type(value).__name__ == "AxisEnv" else f"entry {number}", value)
        for number, value in enumerate(values)
    )


def earlier_traces() -> Iterator[tuple[object, tuple[object, ...]]]:
    """Each function of which JAX holds a trace, with the context that it was made in."""
    cache: Any = partial_eval.trace_to_jaxpr
    for reference, context, *_ in cache.cache_keys():
        yield reference(), context


def has_outdated_copy(value: object) -> bool:
    """JAX converts a NumPy array to 32 bits once, and reuses the copy while any trace holds it."""
    if type(value) is not np.ndarray or value.dtype not in _NARROWED:
        return False
    if not weakref.getweakrefcount(value):  # JAX has not seen it.
        return False
    with np.errstate(all="ignore"):
        held = np.asarray(dtypes.canonicalize_value(value))
        if np.may_share_memory(held, value):
            return False
        return held.tobytes() != value.astype(held.dtype).tobytes()


def pytree_functions(cls: type) -> tuple[object, ...] | None:
    """How a class was registered as a pytree."""
    if hasattr(tree_util, "_registry"):
        entry = tree_util._registry.get(cls)
        return entry and tuple(entry)
    # Since JAX 0.12.2 only the collector sees them: after the class, which comes twice.
    held = gc.get_referents(tree_util.default_registry)
    starts = [at for at in range(len(held) - 1) if _starts_entry(held, at)]
    if (start := next((at + 2 for at in starts if held[at] is cls), None)) is None:
        return None
    end = next((at for at in starts if at >= start), len(held))
    found = tuple(held[start:end])
    if found and all(type(each) is str for each in found):
        return (*found, _count_data_fields(cls, found))
    return found


def _starts_entry(held: list[object], at: int) -> bool:
    return isinstance(held[at], type) and held[at + 1] is held[at]


def _count_data_fields(cls: type, fields: tuple[str, ...]) -> int:
    """A dataclass is registered with its data fields, and then the static ones."""
    blank: object = object.__new__(cls)
    for name in fields:
        object.__setattr__(blank, name, None)
    return len(list(tree_util.flatten_one_level(blank)[0]))


def is_concrete_array_type(kind: type) -> bool:
    return issubclass(kind, array.ArrayImpl) or kind.__name__ == "PRNGKeyArray"

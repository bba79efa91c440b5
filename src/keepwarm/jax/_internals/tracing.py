"""What JAX consults while it traces, beyond the function and its arguments."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from jax._src import array, config, mesh, tree_util
from jax._src.interpreters import partial_eval

# They appear, off, once some trace has imported their module, which a hit does not.
_DEFINED_LATE = ("pallas_dynamic_shapes_export", "pallas_fuser_disable_nested_fuse")


def contexts() -> Iterator[tuple[str, object]]:
    """The state of JAX's context managers that `jax.config.values` does not show."""
    yield "mesh", (mesh.get_concrete_mesh(), mesh.thread_resources.env.physical_mesh)
    options = config.config.values
    users = 0
    for name, value in zip(config.trace_context_names(), config.trace_context(), strict=True):
        if name == "user_context":
            name = f"user_context {(users := users + 1)}"
        is_unset = value is None or (value is False and name in _DEFINED_LATE)
        # No axis is bound outside a transformation.
        if name not in options and name != "axis_env_state" and not is_unset:
            yield name, value


def earlier_traces() -> Iterator[tuple[object, tuple[object, ...]]]:
    """Each function of which JAX holds a trace, with the context that it was made in."""
    cache: Any = partial_eval.trace_to_jaxpr
    for reference, context, *_ in cache.cache_keys():
        yield reference(), context


def pytree_functions(cls: type) -> tuple[object, ...] | None:
    """How a class was registered as a pytree."""
    entry = tree_util._registry.get(cls)
    return entry and tuple(entry)


def is_concrete_array_type(kind: type) -> bool:
    return issubclass(kind, array.ArrayImpl) or kind.__name__ == "PRNGKeyArray"

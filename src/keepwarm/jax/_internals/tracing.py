"""What JAX consults while it traces, beyond the function and its arguments."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from jax._src import array, config, mesh, tree_util
from jax._src.interpreters import partial_eval


def contexts() -> Iterator[tuple[str, object]]:
    """The state of JAX's context managers that `jax.config.values` does not show."""
    yield "mesh", (mesh.get_concrete_mesh(), mesh.thread_resources.env.physical_mesh)
    options = config.config.values
    for name, value in zip(config.trace_context_names(), config.trace_context(), strict=True):
        # No axis is bound outside a transformation.
        if name not in options and name != "axis_env_state" and value is not None:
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

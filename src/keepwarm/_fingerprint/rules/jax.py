"""Rules for JAX's arrays, transformed functions, trees and devices, and for libraries built on it.

An attribute that a later JAX lacks raises, which makes the object unkeyable and never stale.
"""

from __future__ import annotations

import gc
import re
import weakref
from functools import WRAPPER_ASSIGNMENTS
from typing import Any

import jax
import numpy as np
from jax._src.interpreters import partial_eval

from keepwarm._fingerprint.base_walk import BaseWalk, Rule
from keepwarm._fingerprint.functions import counted_attributes, is_published
from keepwarm._fingerprint.rules import Constant
from keepwarm._fingerprint.rules.numpy import content_of
from keepwarm._fingerprint.rules.standard import by_reduction, inert, refused, state_of
from keepwarm._introspection import cells_of

# What jax.jit and keepwarm put on a function.
_JIT_ATTRIBUTES = (
    "__keepwarm_job__",
    "__wrapped__",
    "_fun",
    "_jit_info",
    "clear_cache",
    *WRAPPER_ASSIGNMENTS,
)


def _array(array: Any, walk: BaseWalk) -> object:
    # Not Constant: donating an array deletes it.
    return jax.Array, array.dtype, array.shape, array.weak_type, content_of(np.asarray(array))


def _key_array(keys: Any, walk: BaseWalk) -> object:
    return jax.Array, str(keys.dtype), jax.random.key_data(keys)


def _jitted(function: Any, walk: BaseWalk) -> object:
    if is_published(walk, function):
        return by_reduction(function, walk)
    walk.runs_compiled(function, function._fun, lambda: _traces_of(function))
    added = counted_attributes(walk, vars(function), but=_JIT_ATTRIBUTES)
    return Constant((type(function), function._fun, function._jit_info, *added))


def _traces_of(function: Any) -> object:
    """The programs that a jitted function keeps, with the globals that it read back then."""
    if not function._cache_size():
        return None
    if job := vars(function).get("__keepwarm_job__"):
        return sorted(job.__self__.keys)
    # The cache shows its results only to the collector: each comes after its function.
    traces, is_its = [], False
    for held in gc.get_referents(partial_eval.trace_to_jaxpr):
        if type(held) is weakref.ref:
            is_its = held() is function._fun
        elif is_its and type(held) is tuple and held and hasattr(held[0], "eqns"):
            text = re.sub(r"0x[0-9a-f]+| at \S+:\d+", "", str(held[0]))
            traces.append((text, getattr(held[0], "consts", held[-1])))
    if not traces:
        raise TypeError("its traces may hold older globals. Call jax.clear_caches()")
    return sorted(traces, key=lambda trace: trace[0])


def cell_content(function: Any, name: str, value: object, walk: BaseWalk) -> object:
    """JAX's own wrappers fill in these defaults when first called, and would do so again."""
    is_default = name in ("axis_names", "mesh", "spmd_axis_name")
    return walk.pinned(cells_of(function)[name], value) if is_default else value


def _jit_options(info: Any, walk: BaseWalk) -> object:
    # The source line is cosmetic, and the signature is the function's.
    return Constant(info._replace(fun_sourceinfo=None, fun_signature=None))


def _with_custom_rules(function: Any, walk: BaseWalk) -> object:
    if is_published(walk, function):
        return by_reduction(function, walk)
    return type(function), state_of(function)


def _tree(tree: Any, walk: BaseWalk) -> object:
    nodes: list[object] = []
    pending = [tree]
    while pending:
        node = pending.pop()
        children = node.children()
        nodes += (len(children), *(node.node_data() or ()))
        pending += children
    return Constant((type(tree), *nodes))


def _attributes(*names: str) -> Rule:
    return lambda obj, walk: Constant((type(obj), *(getattr(obj, name) for name in names)))


def _mesh(mesh: Any, walk: BaseWalk) -> object:
    devices = tuple(mesh.devices.flat)
    return Constant((type(mesh), mesh.axis_names, mesh.axis_sizes, mesh.axis_types, devices))


def _single_device(sharding: Any, walk: BaseWalk) -> object:
    return Constant((jax.sharding.Sharding, *sharding.device_set, sharding.memory_kind))


RULES: dict[type | str, Rule] = {
    jax.Device: _attributes("platform", "id"),
    jax.core.Tracer: refused("it stands for a value inside a transformation"),
    jax.sharding.Mesh: _mesh,
    jax.tree_util.PyTreeDef: _tree,
    jax.custom_jvp: _with_custom_rules,
    jax.custom_vjp: _with_custom_rules,
    "jax._src.config.Config": lambda config, walk: (type(config), config.values),
    "jax._src.config.State": lambda option, walk: (type(option), option.name, option.value),
    "jax._src.config.UserConfig": lambda option, walk: (type(option), option.value),
    "jax._src.core.Primitive": refused("its rules are in JAX's registries"),
    "jax._src.core.Ref": refused("it is mutable"),
    "jax._src.pjit.PjitInfo": _jit_options,
    "jax._src.prng.PRNGKeyArray": _key_array,
    "jax._src.random.prng.PRNGKeyArray": _key_array,
    "jax.sharding.SingleDeviceSharding": _single_device,
    "jaxlib._jax.ArrayImpl": _array,
    "jaxlib._jax.PjitFunction": _jitted,
    # Serial numbers and marks of the current trace, which differ from run to run.
    "flax.ids.FlaxId": inert,
    "flax.nnx.tracers.TraceState": inert,
}

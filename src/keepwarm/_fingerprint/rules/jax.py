"""Rules for JAX's arrays, transformed functions, trees and devices, and for libraries built on it.

An attribute that a later JAX lacks raises, which makes the object unkeyable and never stale.
"""

from __future__ import annotations

from functools import WRAPPER_ASSIGNMENTS
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import jax
import numpy as np

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint.calls.walk import CallWalk, settle
from keepwarm._fingerprint.functions import counted_attributes, is_published
from keepwarm._fingerprint.names import dotted_name
from keepwarm._fingerprint.rules import Constant, Rule
from keepwarm._fingerprint.rules.numpy import content_of
from keepwarm._fingerprint.rules.standard import by_reduction, inert, state_of

if TYPE_CHECKING:
    from keepwarm._fingerprint.walk import Walk

# What jax.jit and keepwarm put on a function.
_JIT_ATTRIBUTES = (
    "__keepwarm_job__",
    "__wrapped__",
    "_fun",
    "_jit_info",
    "clear_cache",
    *WRAPPER_ASSIGNMENTS,
)
_traced_under: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def _array(array: Any, walk: Walk) -> object:
    # Not Constant: donating an array deletes it.
    return jax.Array, array.dtype, array.shape, array.weak_type, content_of(np.asarray(array))


def _key_array(keys: Any, walk: Walk) -> object:
    return jax.Array, str(keys.dtype), jax.random.key_data(keys)


def _refused(why: str) -> Rule:
    def refuse(obj: object, walk: Walk) -> object:
        raise TypeError(why)

    return refuse


def _jitted(function: Any, walk: Walk) -> object:
    if is_published(walk, function):
        return by_reduction(function, walk)
    if walk.runs_jitted_functions:
        _check_is_not_frozen(function, walk)
    added = counted_attributes(walk, vars(function), but=_JIT_ATTRIBUTES)
    return Constant((type(function), function._fun, function._jit_info, *added))


class _Probe(CallWalk):
    runs_jitted_functions = False
    tolerant = True


def _check_is_not_frozen(function: Any, walk: Walk) -> None:
    """JAX keeps the globals that it traced with, so a result may be older than its key."""
    probe = settle(lambda: _Probe(walk.own), lambda each: each.add("value", function._fun))
    now = probe.parts.key()
    if not function._cache_size():
        _traced_under[function] = now
    elif _traced_under.setdefault(function, now) != now and not walk.tolerant:
        raise UncacheableError(
            f"JAX traced {dotted_name(function)} before something that it reads was changed, and "
            "still runs the old trace. Call jax.clear_caches()."
        )


def _jit_options(info: Any, walk: Walk) -> object:
    # The source line is cosmetic, and the signature is the function's.
    return Constant(info._replace(fun_sourceinfo=None, fun_signature=None))


def _with_custom_rules(function: Any, walk: Walk) -> object:
    if is_published(walk, function):
        return by_reduction(function, walk)
    return type(function), state_of(function)


def _tree(tree: Any, walk: Walk) -> object:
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


def _mesh(mesh: Any, walk: Walk) -> object:
    devices = tuple(mesh.devices.flat)
    return Constant((type(mesh), mesh.axis_names, mesh.axis_sizes, mesh.axis_types, devices))


def _single_device(sharding: Any, walk: Walk) -> object:
    return Constant((jax.sharding.Sharding, *sharding.device_set, sharding.memory_kind))


RULES: dict[type | str, Rule] = {
    jax.Device: _attributes("platform", "id"),
    jax.core.Tracer: _refused("it stands for a value inside a transformation"),
    jax.sharding.Mesh: _mesh,
    jax.tree_util.PyTreeDef: _tree,
    jax.custom_jvp: _with_custom_rules,
    jax.custom_vjp: _with_custom_rules,
    "jax._src.config.Config": lambda config, walk: (type(config), config.values),
    "jax._src.config.State": lambda option, walk: (type(option), option.name, option.value),
    "jax._src.config.UserConfig": lambda option, walk: (type(option), option.value),
    "jax._src.core.Primitive": _refused("its rules are in JAX's registries"),
    "jax._src.core.Ref": _refused("it is mutable"),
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

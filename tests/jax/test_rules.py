"""JAX's objects in `fingerprint` and `memoize`."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import keepwarm
import keepwarm.jax
from keepwarm import fingerprint

OFFSET = 1


def distinct_values():
    line = jax.make_mesh((1,), "x")
    return [
        jnp.zeros(2),
        jnp.zeros(2).at[1].set(-0.0),
        jnp.zeros((2, 1)),
        jnp.zeros(2, "int32"),
        jnp.zeros(2, "uint32"),
        jnp.zeros(2, jnp.bfloat16),
        jnp.zeros(2, jnp.float16),
        np.zeros(2, "float32"),
        jnp.asarray(0.0),
        jnp.float32(0.0),
        jax.random.key(0),
        jax.random.key(1),
        jax.random.key(0, impl="rbg"),
        *map(
            jax.tree.structure, ([1, [2]], [[1], 2], (1, [2]), {"a": 1}, {"b": 1}, [None, 1], [1])
        ),
        jax.P("x"),
        jax.P(None, "x"),
        jax.NamedSharding(line, jax.P("x")),
        jax.NamedSharding(line, jax.P()),
        jnp.zeros(2).sharding,
        jax.ShapeDtypeStruct((2,), "float32"),
        jax.ShapeDtypeStruct((3,), "float32"),
        jax.jit(lambda x: x + 1),
        jax.jit(lambda x: x + 2),
        jax.jit(lambda x: x + 1, static_argnums=0),
        jax.tree_util.Partial(jnp.add, 1),
        jax.tree_util.Partial(jnp.subtract, 1),
        jax.vmap(jnp.sin, in_axes=0),
        jax.vmap(jnp.sin, in_axes=1),
        jax.vmap(jnp.cos, in_axes=1),
        jax.nn.relu,
        jax.nn.gelu,
        jax.nn.silu,
        jax.nn.initializers.normal(1),
        jax.nn.initializers.normal(2),
        jnp.float32,
        jnp.bfloat16,
        jax.enable_x64,
        jax.debug_nans,
    ]


def test_equal_objects_have_equal_keys_and_others_do_not():
    keys = [fingerprint([each]) for each in distinct_values()]
    assert keys == [fingerprint([each]) for each in distinct_values()]
    assert len(set(keys)) == len(keys)


def test_calling_a_jitted_function_leaves_its_key_alone():
    add = jax.jit(lambda x: x + OFFSET)
    before = fingerprint(add)
    add(1)
    assert fingerprint(add) == before


def test_tracer_has_no_key():
    with pytest.raises(keepwarm.UncacheableError, match="transformation"):
        jax.jit(fingerprint)(1)


def test_memoize_takes_and_gives_arrays_and_keys():
    draw = keepwarm.memoize(lambda key, scale: jax.random.normal(key, (2,)) * scale)
    first, second = (draw(jax.random.key(0), jnp.ones(2)) for _ in range(2))
    assert isinstance(second, jax.Array) and first.tolist() == second.tolist()
    assert keepwarm.stats()[:2] == (1, 1)


@pytest.mark.parametrize("jit", [jax.jit, keepwarm.jax.jit])
@pytest.mark.parametrize("is_watched", [True, False])
def test_memoize_does_not_serve_what_an_old_trace_gave(monkeypatch, jit, is_watched):
    add = jit(lambda x: x + OFFSET)
    total = keepwarm.memoize(lambda x: int(add(x)))
    assert (total if is_watched else add)(1) == 2
    monkeypatch.setattr(sys.modules[__name__], "OFFSET", 5)
    assert [total(1), total(1)] == [2, 2]  # As without a cache.
    jax.clear_caches()
    assert total(1) == 6

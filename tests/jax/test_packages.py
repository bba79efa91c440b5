"""JAX as packages use it: eager operations, transformed calls, and several hosts."""

import jax
import pytest

import keepwarm
from keepwarm.jax import compile_lowered, jit
from keepwarm.jax._internals import dispatch

RUN = ("-m", "keepwarm", "run")


def test_what_jax_compiles_by_itself_is_compiled_once(project):
    project.write(
        "main.py",
        """
        import jax, jax.numpy as jnp
        from jax._src import compiler
        from jax.experimental.serialize_executable import deserialize_and_load, serialize
        compiles, real = [], compiler.backend_compile_and_load
        compiler.backend_compile_and_load = lambda *a, **k: compiles.append(1) or real(*a, **k)
        x = jnp.linalg.cholesky(4 * jnp.eye(2))[0]
        total = jax.lax.scan(lambda c, v: (c + v, c), 0.0, x)[0]
        print(total, jax.grad(jax.jit(lambda x: x * x))(total), bool(compiles))
        ahead = jax.jit(lambda x: jnp.sin(x) * 0 + 5).lower(total).compile()
        print(deserialize_and_load(*serialize(ahead))(total))
        """,
    )
    outputs = [project.output(*RUN, "main.py") for _ in range(2)]
    assert outputs == ["2.0 4.0 True\n5.0", "2.0 4.0 False\n5.0"]


def test_a_transformed_call_sees_the_globals_of_the_first_call(project):
    project.write(
        "main.py",
        """
        import sys, jax
        RATE = 2.0
        class Settings: ...
        config = Settings()
        config.power = 1
        f = jax.jit(lambda x: RATE * x**config.power)
        x = jax.numpy.float32(1)
        if "early" in sys.argv:
            f(x)
        RATE, config.power = 3.0, 2
        print(jax.grad(f)(x), jax.vmap(f)(x[None]), RATE, config.power)
        """,
    )
    assert project.output("main.py", "early") == "2.0 [2.] 3.0 2"
    assert [project.output(*RUN, "main.py", "early") for _ in range(2)] == ["2.0 [2.] 3.0 2"] * 2
    assert project.output(*RUN, "main.py") == "6.0 [3.] 3.0 2"


def test_on_several_hosts_it_is_left_to_jax(monkeypatch, cache_dir):
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    with pytest.warns(keepwarm.KeepwarmWarning, match="several hosts"):
        assert jit(lambda x: x * 2)(3) == 6
    with pytest.warns(keepwarm.KeepwarmWarning, match="several hosts"):
        assert compile_lowered(jax.jit(lambda x: x + 1).lower(3))(3) == 4
    assert not list(cache_dir.rglob("*.entry"))


def test_a_private_function_with_a_new_parameter_costs_only_speed(monkeypatch):
    monkeypatch.setattr(dispatch, "_SHORTCUT_PARAMETERS", ("executable", "something_new"))
    f = jit(lambda x: x * 2)
    assert [f(3), f(4)] == [6, 8]

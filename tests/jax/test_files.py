"""`save` and `load`."""

import json
import os
import stat

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable
from xxhash import xxh3_128_digest

from keepwarm import UncacheableError
from keepwarm.jax import LoadError, compile_lowered, load, save
from keepwarm.jax._files import MAGIC

X = np.float32([3, 1, 2])


def ordered(x, *, scale):
    return {"sorted": jnp.sort(x) * scale}


@pytest.fixture
def path(tmp_path):
    save(compile_lowered(jax.jit(ordered).lower(X, scale=2)), tmp_path / "ordered.kw")
    return tmp_path / "ordered.kw"


def test_file_gives_a_compiled_function_that_checks_its_arguments(path):
    loaded = load(path)
    assert isinstance(loaded, jax.stages.Compiled) and "sort" in loaded.as_text()
    assert loaded(X, scale=3)["sorted"].tolist() == [3, 6, 9]
    with pytest.raises(TypeError, match="types differ"):
        loaded(X[:2], scale=3)
    assert os.listdir(path.parent) == [path.name]
    assert path.stat().st_mode & stat.S_IWUSR


def test_what_was_loaded_and_has_run_can_be_saved_again(path):
    for compiled in (load(path), compile_lowered(jax.jit(ordered).lower(X, scale=2))):
        compiled(X, scale=1)["sorted"].block_until_ready()
        save(compiled, path)
        assert load(path)(X, scale=1)["sorted"].tolist() == [1, 2, 3]


def test_jaxs_own_executable_can_be_saved_after_a_sort_has_run(path):
    compiled = jax.jit(ordered).lower(X, scale=2).compile()
    compiled(X, scale=1)["sorted"].block_until_ready()
    save(compiled, path)
    assert load(path)(X, scale=1)["sorted"].tolist() == [1, 2, 3]


def test_executable_that_has_lost_its_kernels_is_refused_and_the_old_file_kept(path):
    whole = serialize_executable.serialize(jax.jit(lambda x: jnp.sin(x) * 2).lower(X).compile())
    before = path.read_bytes()
    with pytest.raises(UncacheableError, match=r"dropped its kernels.*compile_lowered"):
        save(serialize_executable.deserialize_and_load(*whole), path)
    assert path.read_bytes() == before


def test_tree_that_cannot_be_pickled_is_taken_from_the_call(path):
    def state(rate):
        return jax.tree_util.Partial(lambda x: x * rate, X)

    def step(state):
        return jax.tree_util.Partial(state.func, state())

    save(jax.jit(step).lower(state(2)).compile(), path)
    loaded, live = load(path), state(2)
    assert "multiply" in loaded.as_text()
    result = loaded(loaded(live))
    assert result.func is live.func and result.args[0].tolist() == [12, 4, 8]
    with pytest.raises(TypeError, match="structure"):
        loaded([X])


def test_callback_that_prints_is_kept_and_one_with_state_is_refused(path, capsys):
    save(jax.jit(lambda x: jax.debug.print("x is {}", x)).lower(1).compile(), path)
    load(path)(4)
    jax.effects_barrier()
    assert capsys.readouterr().out == "x is 4\n"
    seen = []
    for callback in (seen.append, lambda x: seen.append(x)):
        compiled = jax.jit(lambda x, f=callback: jax.debug.callback(f, x)).lower(1).compile()
        with pytest.raises(UncacheableError, match=r"host callback holds a builtins\.list"):
            save(compiled, path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: b"", "not written by"),
        (lambda content: content[: len(content) // 2], "damaged"),
        (lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:], "damaged"),
    ],
)
def test_damaged_file_is_refused(path, damage, cause):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(LoadError, match=cause):
        load(path)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("JAX", "0.1.0", "JAX version '0.1.0'"),
        ("jaxlib", "0.1.0", "jaxlib version '0.1.0'"),
        ("hardware", "0", "other hardware"),
        ("XLA flags", "--xla_cpu_max_isa=AVX", "XLA flags"),
        ("platform", "tpu", "platform tpu"),
        ("devices", [1, 0], "device layout"),
        ("device count", 4, "device layout"),
    ],
)
def test_file_from_another_machine_is_refused_with_the_cause(path, field, value, cause):
    body = path.read_bytes()[len(MAGIC) + 16 :]
    end = 4 + int.from_bytes(body[:4])
    header = json.loads(body[4:end])
    (header if field in header else header["requires"])[field] = value
    text = json.dumps(header).encode()
    body = len(text).to_bytes(4) + text + body[end:]
    path.write_bytes(MAGIC + xxh3_128_digest(body) + body)
    with pytest.raises(LoadError, match=cause):
        load(path)


def test_save_says_what_it_takes(path):
    with pytest.raises(TypeError, match="compile_lowered"):
        save(jax.jit(ordered), path)

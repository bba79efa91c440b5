"""Each adapter, used as its older project's users write it."""

import ast
import hashlib
import json
import os
import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import keepwarm
from keepwarm import compat
from tests.programs import BUILT, HIT, program, run


def adapted(decorator):
    (name,) = set(re.findall(r"\w+", decorator)) & set(compat.__all__)
    return program("memoize").replace(
        "from keepwarm import memoize as cached",
        f"from keepwarm.compat import {name}\ncached = {decorator}",
    )


@pytest.mark.parametrize(
    "decorator",
    [
        "cached_njit(cache=True, fastmath=True)",
        "memoize('topi.tests.conv')",
        "memoize('topi.tests.conv', save_at_exit=True)",
        "jit_cython(name='total', boundscheck=False, wraparound=False)",
        "lambda f: cjit(__import__('jax').jit(f))",
        "cache_compiles(tag='step')",
    ],
)
def test_a_decorator_hits_and_follows_a_global(project, decorator):
    project.write("main.py", adapted(decorator))
    assert [run(project)[:2], run(project)[:2]] == [BUILT, HIT]
    project.edit("main.py", "FACTOR = 7", "FACTOR = 8")
    # Cython reads a global when it runs, as Python does, so it has nothing to build again.
    assert json.loads(project.output())[:2] == [49, "cython" in decorator]


def test_jit_cython_works_bare_and_can_be_forced(project):
    project.write("main.py", adapted("jit_cython"))
    assert run(project)[:2] == BUILT
    project.edit("main.py", "= jit_cython", "= jit_cython(force_update=True)")
    assert run(project).built


def test_importing_the_adapters_imports_no_back_end(project):
    code = "from keepwarm.compat import cached_njit, hash_obj; import sys; print(*sys.modules)"
    assert not {"jax", "numba", "Cython", "numpy"} & set(project.output("-c", code).split())


def test_tvms_keys_keep_results_apart():
    first, second = (compat.memoize(key)(np.add) for key in "ab")
    assert [first(1, 2), second(1, 2), first(1, 2), keepwarm.stats().misses] == [3, 3, 3, 2]


def test_metas_helpers():
    assert ast.unparse(compat.decompile_func(lambda x, y=2: x + y)) == "lambda x, y=2: x + y"
    assert compat.hash_obj(lambda: 1) == compat.hash_obj(lambda: 1) != compat.hash_obj(lambda: 2)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: compat.cjit(f, static_argnums=(1,)),
        lambda f: compat.cjit(jax.jit(f, static_argnames="n"), static_argnames=["n"]),
        lambda f: compat.cache_compiles("tag", static_argnames=["n"])(f),
    ],
)
def test_each_static_value_gets_its_own_executable(wrap):
    repeat = wrap(lambda x, n: jnp.tile(x, n))
    assert [repeat(jnp.ones(1), 2).size, repeat(x=jnp.ones(1), n=3).size] == [2, 3]
    assert compat.is_jit_wrapped(repeat)
    assert not compat.is_jit_wrapped(jnp.ones)


def test_easydels_variables_apply_to_its_adapters_only(project, cache_dir):
    project.write("main.py", adapted("cjit"))
    project.write("native.py", program("jax").replace("x * FACTOR", "FACTOR * x"))
    assert run(project, ECACHE_COMPILES=0).built
    assert not list(cache_dir.rglob("*.entry"))
    assert [run(project).built, run(project, ECACHE_COMPILES=0).built] == [True, False]
    assert run(project, RECOMPILE_FORCE="true").built
    both = {"ECACHE_COMPILES": 0, "RECOMPILE_FORCE": 1}
    assert [run(project, "native.py", **both).built for _ in range(2)] == [True, False]


def test_smart_compile_goes_by_the_program_the_tag_and_the_variables():
    def misses(tag=None):
        compiled = compat.smart_compile(jax.jit(lambda x: x + 1).lower(1.0), tag)
        assert compiled(1.0) == 2
        return keepwarm.stats().misses

    assert [misses(), misses(), misses("tag")] == [1, 1, 2]
    os.environ["RECOMPILE_FORCE"] = "1"
    assert misses() == 3
    os.environ["RECOMPILE_FORCE"] = "perhaps"
    with pytest.raises(keepwarm.SettingError, match="RECOMPILE_FORCE is 'perhaps'"):
        misses()


def test_compiling_saving_and_loading_by_folder(tmp_path):
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("rows",))
    rows, x = jax.sharding.PartitionSpec("rows"), np.ones(4, np.float32)
    given = (lambda x, n: x * n), (x, 3), {}, mesh, (rows,), rows, (1,)
    lowered = compat.lower_function(*given)
    assert (
        compat.get_hash_of_lowering(lowered)
        == hashlib.sha256(lowered.as_text().encode()).hexdigest()
    )
    compat.save_compiled_fn(tmp_path / "new", compat.compile_function(*given), prefix="triple")
    compat.save_compiled_fn(
        str(tmp_path / "new"), compat.compile_function(lambda x: -x, (), {"x": x})
    )
    assert compat.load_compiled_fn(tmp_path / "new", "triple")(x).tolist() == [3] * 4
    assert compat.load_compiled_fn(tmp_path / "new")(x=x).tolist() == [-1] * 4


def test_a_tag_is_in_the_key_of_a_copy_too():
    first, second = (compat.cache_compiles(tag)(lambda x: x + 1) for tag in "ab")
    first(1.0)
    copies = [pickle.loads(pickle.dumps(each)) for each in (first, second)]
    assert [keepwarm.explain(each, 1.0).hit for each in copies] == [True, False]

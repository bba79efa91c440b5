"""In one process. `restart` makes it forget all but the store."""

import functools
import gc
import importlib.util
import inspect
import pickle
import sys
import threading
import weakref

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import keepwarm
from keepwarm import KeepwarmWarning
from keepwarm.jax import _call, compile_lowered, jit
from tests.project import Project
from tests.warned import keepwarms

X = np.arange(3, dtype="float32")
SCALE = 2


@pytest.fixture
def compilations():
    seen = []

    def listen(event, seconds, **details):
        is_ours = details.get("fun_name") in ("jit(affine)", "jit(double)", "jit(<lambda>)")
        if is_ours and event.endswith("backend_compile_duration"):
            seen.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def rescale(monkeypatch):
    return functools.partial(monkeypatch.setattr, sys.modules[__name__], "SCALE")


def counts():
    return keepwarm.stats()[:2]


@jit
def affine(x, shift=1.0):
    """Scales and shifts."""
    return x * SCALE + shift


def test_it_looks_like_the_function_and_keeps_the_stages():
    assert (affine.__name__, affine.__doc__) == ("affine", "Scales and shifts.")
    assert list(inspect.signature(affine).parameters) == ["x", "shift"]
    assert affine.__wrapped__(1) == 3
    assert affine.eval_shape(X).shape == (3,)
    assert affine.trace(X).jaxpr.eqns
    assert affine.lower(X).compile()(X).tolist() == [1, 3, 5]
    assert jax.export.export(affine)(X).call(X).tolist() == [1, 3, 5]


def test_it_composes_after_a_hit(restart):
    affine(X), restart(), affine(X)
    assert counts() == (1, 1)
    assert jax.grad(lambda x: affine(x).sum())(X).tolist() == [2, 2, 2]
    assert jax.vmap(affine)(X).tolist() == [1, 3, 5]
    assert jax.lax.scan(lambda c, x: (affine(c, x), c), affine(X), X)[0].tolist() == [12, 28, 44]
    assert jax.jit(lambda x: affine(X) + affine(x))(X).tolist() == [2, 6, 10]
    assert jit(lambda x: affine(affine(x)))(X).tolist() == [3, 7, 11]


def test_outputs_of_a_hit_are_the_arrays_that_jax_would_give(restart):
    jit(affine)(X), restart()
    traces = []
    downstream = jax.jit(lambda x: traces.append(1))
    downstream(jnp.asarray(X)), downstream(affine(X)), downstream(affine(X))
    assert counts() == (1, 1) and len(traces) == 1


def test_keywords_share_the_entry_in_any_order(restart):
    assert affine(X, 5.0).tolist() == [5, 7, 9]
    for call in ({"shift": 5.0, "x": X}, {"x": X, "shift": 5.0}):
        restart()
        assert affine(**call).tolist() == affine(**call).tolist() == [5, 7, 9]
    assert counts() == (2, 1)


def test_keywords_that_stay_keywords_reach_the_right_parameter(restart):
    @jit(static_argnames=("power", "name"))
    def mixed(x, *, z, a, power, name="a"):
        return {name: (x - z) * a**power}

    for _ in range(2):
        for _ in range(2):
            assert mixed(X, z=1.0, power=2, a=3.0)["a"].tolist() == [-9, 0, 9]
            assert mixed(X, a=1.0, name="b", z=3.0, power=2)["b"].tolist() == [-3, -2, -1]
        restart()
    assert counts() == (2, 2)


def test_static_values_that_are_equal_but_of_other_types_are_kept_apart(restart):
    convert = jit(lambda x, like: x.astype(type(like)), static_argnums=1)
    for _ in range(2):
        assert [convert(X, like).dtype.kind for like in (1, 1.0, True)] == ["i", "f", "b"]
        restart()


def test_every_context_of_jax_is_heeded_between_calls(restart):
    def function(x):
        return (x + jnp.ones((1, 3)) / 3).sum()

    for _ in range(2):
        cached = jit(function)
        assert cached(X).dtype == "float32"
        with jax.enable_x64(True):
            assert cached(X).dtype == "float64"
        with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank_promotion"):
            cached(X)
        restart()
    assert counts() == (2, 2)


def test_debugging_modes_work_on_a_function_that_is_loaded(restart):
    ran = 0

    @jit
    def divide(x):
        nonlocal ran
        ran += 1
        return x / x

    divide(X), restart(), divide(X)
    with jax.debug_nans(True), pytest.raises(FloatingPointError):
        divide(X)
    with jax.disable_jit():
        ran = 0
        divide(X), divide(X)
    assert ran == 2


def test_globals_freeze_for_each_signature_until_the_cache_is_cleared(restart, rescale):
    assert affine(X)[1] == 3
    rescale(5)
    assert affine(X)[1] == jit(affine.__wrapped__)(X)[1] == 3
    assert affine(X[:2])[1] == 6
    affine.clear_cache()
    assert affine(X)[1] == 6


@pytest.mark.parametrize("wrap", [jax.jit, jit])
def test_code_built_on_a_stale_callee_is_not_stored(wrap, restart, rescale):
    inner = wrap(lambda x: x * SCALE)
    outer = jit(lambda x: inner(x) + 1)
    inner(X)
    rescale(5)
    with pytest.warns(KeepwarmWarning, match="JAX reuses the trace"):
        assert outer(X)[1] == 3  # As under jax.jit.
    restart()
    assert outer(X)[1] == 6


def test_stale_trace_that_goes_unnoticed_is_not_used(restart, rescale):
    class Body:
        def __call__(self, carry, x):
            return carry + x * SCALE, None

    body = Body()
    jax.lax.scan(body, 0.0, X)
    rescale(5)
    assert jit(lambda x: jax.lax.scan(body, 0.0, x)[0])(X) == 15


def test_edit_that_lowers_to_the_same_program_is_not_compiled(compilations, capsys):
    def double(x):
        return x * 2

    jit(double)(X)

    def double(x):
        factor = 1 + 1
        return x * factor

    with keepwarm.configure(log="misses"):
        assert jit(double)(X).tolist() == [0, 2, 4]
    assert compilations == ["jit(double)"]
    assert "double changed; the program is the same" in capsys.readouterr().err


def test_same_program_gets_this_traces_arguments_and_constants(compilations):
    def weigh(table, first):
        return jit(lambda a, b: (a if first else b) * table)

    tables = np.ones((2, 1000), "float32") * [[2], [3]]
    assert weigh(tables[0], True)(5.0, 7.0)[0] == 10
    assert weigh(tables[0], False)(5.0, 7.0)[0] == 14
    assert compilations.count("jit(<lambda>)") == 1
    assert weigh(tables[1], True)(5.0, 7.0)[0] == 15


def test_explain_names_the_cause_and_runs_nothing(restart, rescale, compilations):
    affine(X), restart(), compilations.clear()
    assert keepwarm.explain(affine, x=X)
    assert keepwarm.explain(affine, X[:2]).reason == "new signature x: float32[2]"
    with jax.default_matmul_precision("bfloat16"):
        assert "option jax_default_matmul_precision" in keepwarm.explain(affine, X).reason
    rescale(5)
    assert keepwarm.explain(affine, X).reason.endswith("SCALE changed")
    assert not compilations


@pytest.mark.parametrize("size", [1, 1000])
def test_verify_finds_what_the_key_cannot_see(size, restart, monkeypatch):
    # Installed code counts by its version, and so does what it keeps for itself.
    monkeypatch.setattr(np, "hidden_table", np.ones(size, "float32"), raising=False)
    function = jit(lambda x: x[0] + vars(np)["hidden_table"])
    function(X), restart()
    with keepwarm.configure(mode="verify"):
        function(X), restart()
        np.hidden_table = np.hidden_table * 2
        with pytest.raises(keepwarm.VerificationError):
            function(X)


def test_modes(restart, cache_dir, compilations):
    for mode in ("off", "readonly"):
        with keepwarm.configure(mode=mode):
            affine(X), restart()
    assert not list(cache_dir.iterdir())
    with keepwarm.configure(mode="require"), pytest.raises(keepwarm.CacheMissError):
        affine(X)
    for mode in ("on", "refresh", "require", "readonly"):
        with keepwarm.configure(mode=mode):
            assert affine(X)[1] == 3
            restart()
    assert len(compilations) == 4


def test_strict_raises_for_what_has_no_key():
    numbers = (each for each in [1])
    with keepwarm.configure(strict=True), pytest.raises(keepwarm.UncacheableError, match="numbers"):
        jit(lambda x: x * next(numbers))(X)


@pytest.mark.parametrize(
    "arguments", [("text",), (X, [1, object()]), (2**70,), (jax.ShapeDtypeStruct((), "f"),), ()]
)
def test_bad_arguments_get_the_error_that_jax_gives(arguments):
    with pytest.raises((TypeError, OverflowError)) as theirs:
        jax.jit(affine.__wrapped__)(*arguments)
    with pytest.raises(theirs.type) as ours:
        affine(*arguments)
    assert str(ours.value) == str(theirs.value)


def test_error_in_the_trace_passes_through_once():
    ran = []
    with pytest.raises(jax.errors.TracerBoolConversionError):
        jit(lambda x: ran.append(1) or (1 if x else 2))(1.0)
    assert ran == [1]


def test_closed_over_tracer_is_left_to_jax():
    assert jax.grad(lambda y: jit(lambda x: (x * y).sum())(X))(1.0) == 3
    assert counts() == (0, 0)


@pytest.mark.parametrize("closed_over", [True, False])
def test_ref_is_left_to_jax_with_one_warning(closed_over):
    total = jax.new_ref(jnp.zeros(3))

    def add(ref, x):
        ref[...] += x

    call = jit(lambda x: add(total, x)) if closed_over else functools.partial(jit(add), total)
    with pytest.warns(KeepwarmWarning, match="Ref") as caught:
        call(X), call(X)
    assert len(keepwarms(caught)) == 1 and total[...].tolist() == [0, 2, 4]


def test_executable_that_cannot_be_serialized_runs_with_one_warning(monkeypatch, restart):
    def refuse(machine_code):
        raise jax.errors.JaxRuntimeError("UNIMPLEMENTED")

    monkeypatch.setattr(_call.compiling, "serialize", refuse)
    with pytest.warns(KeepwarmWarning, match="cannot serialize") as caught:
        assert affine(X)[1] == affine(X[:2])[1] == 3
    assert len(keepwarms(caught)) == 1


def test_fault_in_jaxs_private_api_ends_in_one_warning(monkeypatch, restart):
    monkeypatch.setattr(_call.compiling, "cache_key", object())
    with pytest.warns(KeepwarmWarning, match="AttributeError") as caught:
        assert affine(X)[1] == affine(X)[1] == 3
    assert len(keepwarms(caught)) == 1


def test_store_that_cannot_be_written_warns_once(tmp_path, restart):
    (tmp_path / "file").touch()
    with keepwarm.configure(dir=tmp_path / "file"), pytest.warns(KeepwarmWarning) as caught:
        assert affine(X)[1] == 3
    assert len(keepwarms(caught)) == 1


def test_threads_compile_once(compilations):
    function, results = jit(lambda x: jnp.cos(x) * 7), []
    threads = [threading.Thread(target=lambda: results.append(function(X))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(compilations) == 1 and [each[0] for each in results] == [7] * 4


def test_transfer_guard_does_not_see_the_fingerprint(restart):
    table, x = jnp.arange(2000.0), jnp.ones(())
    for _ in range(2):
        with jax.transfer_guard_device_to_host("disallow"):
            result = jit(lambda x: (x * table).sum())(x)
    assert result == 1999000 and counts() == (1, 1)


def test_dropped_function_frees_what_it_closed_over():
    def make():
        table = np.ones(4, "float32")
        jit(lambda x: x * table.sum())(X)
        return weakref.ref(table)

    table = make()
    gc.collect()
    assert table() is None


def test_it_survives_pickle_and_cloudpickle():
    assert pickle.loads(pickle.dumps(affine)) is affine
    power = jit(lambda x, n: x**n, static_argnums=1)
    for dumps in (pickle.dumps, cloudpickle.dumps):
        assert pickle.loads(dumps(power))(X, 2).tolist() == [0, 1, 4]
    assert counts() == (1, 1)


def test_compile_lowered_compiles_once_for_each_tag_and_shares_with_jit(restart, compilations):
    for tag in (None, None, "a", "a"):
        compiled = compile_lowered(jax.jit(affine.__wrapped__).lower(X), tag=tag)
        assert isinstance(compiled, jax.stages.Compiled) and compiled(X)[1] == 3
        restart()
    affine(X)
    assert len(compilations) == 2


def test_compile_lowered_heeds_compiler_options_and_live_callbacks(compilations):
    def lowered(seen, **options):
        return jax.jit(lambda x: jax.debug.callback(seen.append, x), **options).lower(1)

    first, second = [], []
    compile_lowered(lowered(first))(1), compile_lowered(lowered(second))(2)
    jax.effects_barrier()
    assert (first, second, len(compilations)) == ([1], [2], 1)
    compile_lowered(lowered(first, compiler_options={"xla_cpu_enable_fast_math": True}))
    assert len(compilations) == 2


def test_compile_lowered_says_what_it_takes():
    with pytest.raises(TypeError, match="lower"):
        compile_lowered(affine)


SHAPES = {}


def test_dict_that_the_trace_fills_is_filled_at_every_start(restart, compilations):
    def double(x):
        SHAPES[x.shape] = x.size
        return x * 2

    with pytest.warns(KeepwarmWarning, match="tracing it changes global .*SHAPES"):
        for _ in range(2):
            SHAPES.clear(), restart()
            jit(double)(X)
            assert list(SHAPES.values()) == [3]
    assert len(compilations) == 1


@pytest.mark.gpu
@pytest.mark.skipif(not importlib.util.find_spec("jax_plugins"), reason="JAX has no GPU plugin")
def test_gpu_starts_warm(project):
    project.write(
        "main.py",
        """
        import jax, jax.numpy as jnp, keepwarm
        from keepwarm.jax import jit

        if jax.default_backend() == "gpu":
            solve = jit(lambda x: jnp.sort(jnp.linalg.solve(x @ x.T + jnp.eye(3), x)))
            on_cpu = jax.device_put(jnp.ones((3, 3)), jax.devices("cpu")[0])
            print(solve(jnp.ones((3, 3))).tolist(), solve(on_cpu).tolist(), keepwarm.stats().hits)
        """,
    )
    cold = project.output(JAX_PLATFORMS="")
    if not cold:
        pytest.skip("there is no GPU")
    assert project.output(JAX_PLATFORMS="") == cold.removesuffix("0") + "2"


def test_state_inside_a_library_built_on_jax_is_in_the_key(tmp_path, monkeypatch):
    site = Project(tmp_path / "site-packages")
    site.write(
        "handlers.py",
        """
        import threading

        _state = threading.local()

        def substitute(value):
            _state.value = value

        def sample():
            return _state.value
        """,
    )
    site.write("handlers-1.0.dist-info/METADATA", "Name: handlers\nRequires-Dist: jax>=0.4\n")
    site.write("handlers-1.0.dist-info/RECORD", "handlers.py,,\n")
    monkeypatch.syspath_prepend(site.folder)
    import handlers

    for value in (1, 2, 1):
        handlers.substitute(value)
        assert jit(lambda x: x * handlers.sample())(3) == 3 * value
    assert counts() == (1, 2)


def test_patch_to_a_layer_counts_from_when_it_is_made_until_it_is_undone(restart, monkeypatch):
    nn = pytest.importorskip("flax.linen")
    layer = jit(lambda x: nn.Dropout(0.5, deterministic=True).apply({}, x))
    assert layer(X).tolist() == [0, 1, 2]
    for factor in (2, 3):
        with monkeypatch.context() as patch:
            patch.setattr(nn.Dropout, "__call__", lambda self, x, by=factor: x * by)
            restart()
            assert layer(X).tolist() == [0, factor, 2 * factor]
    restart()
    assert layer(X).tolist() == [0, 1, 2]
    assert counts() == (1, 3)

import importlib.util

import pytest

from tests.jax.scenarios import Runs, scenarios_in


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    return Runs("forms", tmp_path_factory.mktemp("forms"))


@pytest.fixture(scope="module")
def meshes(tmp_path_factory):
    return Runs("meshes", tmp_path_factory.mktemp("meshes"), JAX_NUM_CPU_DEVICES=4)


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    for name in ("diffrax", "equinox", "flax", "optax"):
        if importlib.util.find_spec(name) is None:
            pytest.skip(f"{name} is not installed")
    return Runs("libraries", tmp_path_factory.mktemp("libraries"))


@pytest.mark.parametrize("name", scenarios_in("forms"))
def test_second_process_neither_traces_nor_compiles(forms, name):
    forms.check_starts_warm(name)


@pytest.mark.parametrize("name", scenarios_in("forms", "traced"))
def test_what_cannot_skip_tracing_still_skips_compiling(forms, name):
    forms.check_is_only_traced(name)


@pytest.mark.parametrize("name", scenarios_in("forms") + scenarios_in("forms", "traced"))
def test_edit_is_seen(forms, name):
    forms.check_sees_the_edit(name)


@pytest.mark.parametrize("name", scenarios_in("meshes"))
def test_sharded_program_starts_warm_on_the_same_devices(meshes, name):
    meshes.check_starts_warm(name)


@pytest.mark.parametrize("name", scenarios_in("libraries"))
def test_library_starts_warm(libraries, name):
    libraries.check_starts_warm(name)


def test_enable_covers_the_libraries_own_jits_with_the_same_entries(libraries):
    assert libraries.cold
    for name, run in libraries.run(JIT="enable").items():
        assert run.result == libraries.oracle[name].result
        assert run.hits >= libraries.warm[name].hits and not run.warnings, name


def test_edit_to_a_model_or_to_a_librarys_setting_is_seen(libraries):
    assert libraries.cold
    models = ["equinox_filter_jit", "linen_train_state", "nnx_split_and_merge"]
    for name, run in libraries.run(edited=True, only=models).items():
        assert run.misses and run.result != libraries.cold[name].result, name
    silent = libraries.run(only=["equinox_error"], EQX_ON_ERROR="nan")["equinox_error"]
    assert "no error" in str(silent.result)

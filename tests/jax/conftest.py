import importlib.util
import os

import pytest

if importlib.util.find_spec("jax") is None:
    collect_ignore_glob = ["test_*.py"]
else:
    # It is read as JAX is imported, which is while the tests are collected.
    os.environ["JAX_PLATFORMS"] = "cpu"


@pytest.fixture
def restart():
    """Forget what a new process would not know, at a fraction of the cost of starting one."""
    import jax

    jax.clear_caches()
    return jax.clear_caches

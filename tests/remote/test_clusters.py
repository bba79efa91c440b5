"""Functions of `__main__` go to workers that have stores of their own, and keep their keys."""

import json
import os
import tempfile
import textwrap
from pathlib import Path

import pytest

from tests.system import unshared

EXAMPLES = Path(__file__).parents[2] / "examples"

FUNCTIONS = """
    import json, os, tempfile
    import numpy as np
    import keepwarm, keepwarm.cython, keepwarm.jax, keepwarm.kernel, keepwarm.numba

    FACTOR = 7

    def scaled(x):
        return x * FACTOR

    @keepwarm.numba.njit
    def scaled_by_numba(x):
        return x * FACTOR

    @keepwarm.memoize
    def memoized(x):
        return scaled(x) + 1

    @keepwarm.numba.njit
    def by_numba(x):
        return scaled_by_numba(x) + 1

    @keepwarm.jax.jit
    def by_jax(x):
        return scaled(x) + 1

    @keepwarm.cython.jit
    def by_cython(x: int):
        y: int = scaled(x)
        return y + 1

    @keepwarm.kernel.jit
    def by_kernel(x):
        y: int = scaled(x)
        return y + 1

    fused = keepwarm.kernel.fuse(lambda x: scaled(x) + 1)
    FUNCTIONS = [memoized, by_numba, by_jax, by_cython, by_kernel, fused]

    def try_out(functions):
        keys = [keepwarm.fingerprint(function) for function in functions]
        return keys, [int(function(np.int64(6))) for function in functions]

    def on_a_worker(functions):
        keepwarm.configure(dir=tempfile.mkdtemp(dir="."), mode="require")
        return try_out(functions)

    def main(submit):
        here = try_out(FUNCTIONS)
        keepwarm._remote.outbox.flush()
        print(json.dumps([here, submit()]))
"""
CLUSTERS = {
    "spawn": """
        import multiprocessing
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            main(lambda: pool.apply(on_a_worker, [FUNCTIONS]))
    """,
    "distributed": """
        from distributed import Client
        with Client(n_workers=1, host="127.0.0.1", dashboard_address=None) as client:
            main(lambda: client.submit(on_a_worker, FUNCTIONS).result())
    """,
    "ray": """
        import ray
        with ray.init(address="local", num_cpus=1, include_dashboard=False):
            main(lambda: ray.get(ray.remote(on_a_worker).remote(FUNCTIONS)))
    """,
}


@pytest.fixture
def options(cluster):
    """How to run a program that starts this cluster."""
    if cluster != "spawn":
        pytest.importorskip(cluster)
    if cluster != "ray":
        yield {}
        return
    # Ray may look for a cloud's metadata service, so it gets a network of loopback alone.
    within = unshared("--map-root-user", "--net", setup="ip link set lo up")
    with tempfile.TemporaryDirectory() as short_enough_for_sockets:
        quiet = {"RAY_USAGE_STATS_ENABLED": 0, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0}
        yield {"within": within, "RAY_TMPDIR": short_enough_for_sockets, **quiet}


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """One shared store for all the clusters, so that each function is compiled once."""
    return {
        "KEEPWARM_REMOTE": str(tmp_path_factory.mktemp("team")),
        "KEEPWARM_SECRET": "long enough to sign",
    }


@pytest.mark.parametrize("cluster", CLUSTERS)
def test_every_kind_of_function_hits_on_a_worker(project, cluster, options, team):
    os.environ.update(team, KEEPWARM_REMOTE_TIMEOUT="60")
    start = textwrap.indent(textwrap.dedent(CLUSTERS[cluster]), "    ")
    project.write("main.py", f"{textwrap.dedent(FUNCTIONS)}\nif __name__ == '__main__':{start}")
    here, there = json.loads(project.output(**options).splitlines()[-1])
    assert here == there
    assert set(there[1]) == {43}


@pytest.mark.parametrize(("cluster", "name"), [("distributed", "dask"), ("ray", "ray")])
def test_the_example(project, options, name):
    printed = project.output(EXAMPLES / f"{name}_cluster.py", **options)
    assert printed.splitlines()[-2:] == ["worker 0: 49, computed", "worker 1: 49, hit"]

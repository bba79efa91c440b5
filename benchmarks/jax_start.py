"""Time to the first result after imports, beside JAX's own cache. Takes a number of rounds."""

import sys
import tempfile
from pathlib import Path

from timing import Ratio, report, run_python

PROGRAM = Path(__file__).with_name("jax_workloads.py").resolve()
TARGETS = {"transformer": 2, "diffrax": 5}


def first_result(workload, cache, folder, **variables):
    _, output = run_python(PROGRAM, workload, cache, cwd=folder, KEEPWARM_DIR=folder, **variables)
    seconds, result = output.splitlines()
    return float(seconds), result


def measure(workload, rounds):
    times = {name: [] for name in ("plain", "cold", "jax", "warm")}
    with tempfile.TemporaryDirectory() as own_cache:
        with_its_cache = {
            "JAX_COMPILATION_CACHE_DIR": own_cache,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
        }
        _, right = first_result(workload, "jax", own_cache, **with_its_cache)
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as folder:
                runs = {
                    "plain": first_result(workload, "jax", folder),
                    "cold": first_result(workload, "keepwarm", folder),
                    "jax": first_result(workload, "jax", folder, **with_its_cache),
                    "warm": first_result(workload, "keepwarm", folder, KEEPWARM_MODE="require"),
                }
            for name, (seconds, result) in runs.items():
                assert result == right, (name, result, right)
                times[name].append(seconds)
    target = TARGETS[workload]
    report(
        Ratio(f"{workload}, warm: JAX's cache / keepwarm", times["jax"], times["warm"], target),
        Ratio(f"{workload}, cold: keepwarm / jax.jit", times["cold"], times["plain"], at_most=1.15),
    )


if __name__ == "__main__":
    for workload in TARGETS:
        measure(workload, int(sys.argv[1]) if sys.argv[1:] else 5)

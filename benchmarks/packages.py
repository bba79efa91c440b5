"""Unchanged packages under `keepwarm run`, beside `python` with their own caches on.

It compares the CPU time of the second run of each, and checks that the output is equal. JAX's own
cache has its thresholds at zero. Give names to run only those: `python packages.py galois optax`.
A package that is not installed is passed over.
"""

import importlib.util
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import NamedTuple

from package_workloads import JAX, NUMBA
from timing import Ratio, report

MEMORY_CAP = 8 * 2**30
FRAME = """
import hashlib, warnings
import numpy as np
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
{work}
print(hashlib.sha256(np.asarray(result, float).tobytes()).hexdigest())
"""


class Run(NamedTuple):
    seconds: float
    peak_megabytes: int
    output: bytes


def run(folder, *command, **variables):
    environment = os.environ | {
        "KEEPWARM_DIR": f"{folder}/store",
        "KERAS_BACKEND": "jax",
        "KERAS_HOME": f"{folder}/keras",
        "NUMBA_CACHE_DIR": f"{folder}/numba{len(command)}",
        "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor{len(command)},cxx=",
        **variables,
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with subprocess.Popen(
        [sys.executable, *command, "main.py"],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"it ended with status {status}"
    return Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024, output)


def compare(name, work):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.py").write_text(FRAME.format(work=textwrap.dedent(work)))
        own_cache = {
            "JAX_COMPILATION_CACHE_DIR": f"{folder}/jax",
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "0",
        }
        plain = [run(folder, **own_cache) for _ in range(2)]
        ours = [run(folder, "-m", "keepwarm", "run") for _ in range(2)]
    assert len({each.output for each in plain + ours}) == 1, f"the outputs of {name} differ"
    label = f"{name}, second run: python / keepwarm run"
    ratio = Ratio(label, [plain[1].seconds], [ours[1].seconds], at_least=0.95)
    report(ratio)
    print(
        f"    first runs {plain[0].seconds:.1f} s / {ours[0].seconds:.1f} s, "
        f"peaks {plain[1].peak_megabytes} MB / {ours[1].peak_megabytes} MB",
        flush=True,
    )
    return ratio.ratios()[0]


if __name__ == "__main__":
    for library, workloads, target in (("Numba", NUMBA, 3), ("JAX", JAX, 1.25)):
        names = [name for name in sys.argv[1:] or workloads if name in workloads]
        ratios = [compare(n, workloads[n]) for n in names if importlib.util.find_spec(n)]
        if len(ratios) > 1:
            mean = statistics.geometric_mean(ratios)
            verdict = "met" if mean >= target else "MISSED"
            label = f"Geometric mean of {len(ratios)} on {library}"
            print(f"{label}: {mean:.2f}x  at least {target}: {verdict}")

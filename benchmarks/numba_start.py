"""Whole processes that use Numba: cold and warm starts, beside `cache=True` and plain `njit`."""

import tempfile
from pathlib import Path

from timing import Ratio, report, run_python

WARM_ROUNDS, COLD_ROUNDS = 11, 5
DECORATORS = {
    "keepwarm": "from keepwarm.numba import njit, prange\nOPTIONS = {}",
    "cached": "from numba import njit, prange\nOPTIONS = {'cache': True}",
    "plain": "from numba import njit, prange\nOPTIONS = {}",
}
KERNEL = """
@njit(parallel={parallel}, **OPTIONS)
def kernel_{k}(x):
    total = 0.0
    for i in prange(x.size):
        total += np.sqrt(x[i]) * {k}
    return total

print(round(kernel_{k}(np.arange(100.0)), 6))
"""


def compare(label, kernels, parallel, speedup):
    body = "".join(KERNEL.format(k=k + 1, parallel=parallel) for k in range(kernels))
    with tempfile.TemporaryDirectory() as folder:
        for name, imports in DECORATORS.items():
            ending = "print('numba' in sys.modules)"
            Path(folder, f"{name}_main.py").write_text(
                f"import sys, numpy as np\n{imports}\n{body}{ending}"
            )

        def run(name, store="store"):
            # The default store, as finding it is part of a user's start.
            return run_python(
                f"{name}_main.py",
                cwd=folder,
                KEEPWARM_DIR="",
                HOME=folder,
                XDG_CACHE_HOME=Path(folder, store),
            )

        run("keepwarm")
        right = run("cached")[1]
        assert run("keepwarm")[1] == right.replace("True", "False"), (
            "Numba was imported, or results differ"
        )
        warm = [(run("cached")[0], run("keepwarm")[0]) for _ in range(WARM_ROUNDS)]
        cold = [(run("keepwarm", f"cold{n}")[0], run("plain")[0]) for n in range(COLD_ROUNDS)]
    report(
        Ratio(f"{label}, warm: cache=True / keepwarm", *zip(*warm, strict=True), at_least=speedup),
        Ratio(f"{label}, cold: keepwarm / plain njit", *zip(*cold, strict=True), at_most=1.1),
    )


if __name__ == "__main__":
    compare("1 kernel", 1, parallel=False, speedup=4)
    compare("20 kernels", 20, parallel=False, speedup=4)
    compare("parallel", 1, parallel=True, speedup=3)

"""Whole processes that use Numba, beside `cache=True`, plain `njit` and `import numpy`.

`--all` adds one kernel, a parallel kernel and cold starts, and takes some minutes more.
"""

import sys
import tempfile
from pathlib import Path

from timing import Ratio, report, run_python

WARM_ROUNDS, COLD_ROUNDS = 21, 5
ORDER = ("cached", "numpy", "stored", "shipped")
ATTACH = "import os, keepwarm\nkeepwarm.attach(os.path.dirname(__file__) + '/warm.bundle')\n"
IMPORTS = {
    "stored": "from keepwarm.numba import njit, prange\nOPTIONS = {}",
    "shipped": ATTACH + "from keepwarm.numba import njit, prange\nOPTIONS = {}",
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


def compare(label, kernels, parallel, speedup, over_numpy=None, cold=False):
    body = "".join(KERNEL.format(k=k + 1, parallel=parallel) for k in range(kernels))
    with tempfile.TemporaryDirectory() as folder:
        for name, imports in IMPORTS.items():
            Path(folder, f"{name}.py").write_text(
                f"import sys, numpy as np\n{imports}\n{body}print('numba' in sys.modules)"
            )

        def python(*arguments, store="store", **variables):
            # The default store, as finding it is part of a user's start.
            usual = {"KEEPWARM_DIR": "", "HOME": folder, "XDG_CACHE_HOME": Path(folder, store)}
            return run_python(*arguments, cwd=folder, **usual, **variables)

        def load(module, **options):
            return python("-c", f"import {module}", **options)

        load("stored")
        load("shipped", store="author", KEEPWARM_CPU="baseline")
        python("-m", "keepwarm", "export", "--package", "shipped", "warm.bundle", store="author")
        right = load("cached")[1].replace("True", "False")
        for name, store in (("stored", "store"), ("shipped", "empty")):
            assert load(name, store=store)[1] == right, "Numba was imported, or results differ"
        rounds = [
            [load(name, store="empty" if name == "shipped" else "store")[0] for name in ORDER]
            for _ in range(WARM_ROUNDS)
        ]
        assert not Path(folder, "empty").exists(), "the bundle did not serve"
        cached, numpy, stored, shipped = zip(*rounds, strict=True)
        for case, ours in (("warm", stored), ("from a bundle", shipped)):
            start = f"{label}, {case}"
            report(
                Ratio(f"{start}: cache=True / keepwarm", cached, ours, at_least=speedup),
                Ratio(f"{start}: keepwarm / import numpy", ours, numpy, at_most=over_numpy),
            )
        if cold:
            pairs = [
                (load("stored", store=f"cold{n}")[0], load("plain")[0]) for n in range(COLD_ROUNDS)
            ]
            ours, plain = zip(*pairs, strict=True)
            report(Ratio(f"{label}, cold: keepwarm / plain njit", ours, plain, at_most=1.1))


if __name__ == "__main__":
    everything = "--all" in sys.argv
    compare("20 kernels", 20, parallel=False, speedup=5.5, over_numpy=1.4, cold=everything)
    if everything:
        compare("1 kernel", 1, parallel=False, speedup=4, cold=True)
        compare("parallel", 1, parallel=True, speedup=3, cold=True)

"""Run by `.ci/packages` in an environment that has keepwarm and no extra."""

import os
import subprocess
import sys

import keepwarm
from keepwarm.syntax import get_source

NEEDS = {
    "import keepwarm.numba as k; k.njit(lambda: 1)()": "numba",
    "import keepwarm.jax": "jax",
    "import keepwarm.cython as k; k.jit(lambda: 1)()": "cython",
    "import keepwarm.kernel": "kernel",
    "import keepwarm.sql": "sql",
    "from keepwarm.compat import cjit": "jax",
}

double = keepwarm.memoize(lambda x: 2 * x)
assert (double(2), double(2), keepwarm.stats()[:2]) == (4, 4, (1, 1))
assert get_source(eval("lambda x: x + 1")).strip() == "lambda x: x + 1"
for code, extra in NEEDS.items():
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert f'pip install "keepwarm[{extra}]"' in error, (code, error)
for command in "stats", "doctor":
    program = os.path.join(os.path.dirname(sys.executable), "keepwarm")
    subprocess.run([program, command], check=True, stdout=subprocess.DEVNULL)

"""In a user's file, type checkers see each decorated function's own signature."""

import json
import re
import sys

import pytest

DECORATORS = [
    *(f"keepwarm.memoize{each}" for each in ("", "(ttl=3)")),
    "keepwarm.Memory().cache",
    "keepwarm.Memory().cache(ignore=['x'])",
    *(f"keepwarm.numba.{each}" for each in ("njit", "njit(fastmath=True)", "jit('f8(f8, i8)')")),
    *(f"keepwarm.jax.jit{each}" for each in ("", "(static_argnames='n')")),
    *(f"keepwarm.cython.jit{each}" for each in ("", "(boundscheck=False)")),
    *(f"keepwarm.kernel.jit{each}" for each in ("", "(target='opencl')")),
    *(f"keepwarm.compat.{each}" for each in ("cached_njit()", "memoize('key')", "jit_cython")),
    *(f"keepwarm.compat.{each}" for each in ("cjit", "cache_compiles()")),
]
FUNCTION = """
@{decorator}
def f{n}(x: float, n: int = 1) -> str:
    return ""

assert_type(f{n}(1.0, n=2), str)
f{n}("one")  # wrong
f{n}(1.0, m=2)  # wrong
"""
METHOD = """
class C{n}:
    @{decorator}
    def f(self, x: float) -> str:
        return ""

assert_type(C{n}().f(1.0), str)
C{n}().f("one")  # wrong
"""
# A call to one of these takes arrays and `out=`, so the function's own signature is elsewhere.
ELEMENTWISE = """
@{decorator}
def e{n}(x: float) -> str:
    return ""

e{n}([1.0], out=None)
assert_type(e{n}.__wrapped__(1.0), str)
e{n}.__wrapped__("one")  # wrong
"""
USAGE = "".join(
    [
        "from typing import assert_type\n",
        "import keepwarm, keepwarm.compat, keepwarm.cython, keepwarm.jax\n",
        "import keepwarm.kernel, keepwarm.numba\n",
        *(
            FUNCTION.format(decorator=d, n=n)
            for n, d in enumerate([*DECORATORS, "keepwarm.numba.cfunc('f8(f8, i8)')"])
        ),
        *(METHOD.format(decorator=d, n=n) for n, d in enumerate(DECORATORS)),
        *(
            ELEMENTWISE.format(decorator=f"keepwarm.{d}", n=n)
            for n, d in enumerate(
                [
                    "numba.vectorize",
                    "numba.vectorize(['f8(f8)'])",
                    "numba.guvectorize('(n)->()')",
                    "kernel.fuse",
                    "kernel.fuse(exact=True)",
                ]
            )
        ),
    ]
)
WRONG = {number for number, line in enumerate(USAGE.splitlines(), 1) if line.endswith("# wrong")}


def test_mypy(project):
    pytest.importorskip("mypy")
    project.write("usage.py", USAGE)
    found = project.run("-m", "mypy", "--strict", "usage.py", check=False).stdout
    assert set(map(int, re.findall(r"^usage.py:(\d+): error", found, re.MULTILINE))) == WRONG, found


def test_pyright(project):
    pytest.importorskip("pyright")
    project.write("usage.py", USAGE)
    arguments = "-m", "pyright", "--outputjson", "--pythonpath", sys.executable, "usage.py"
    found = project.run(*arguments, check=False, PYRIGHT_PYTHON_IGNORE_WARNINGS=1).stdout
    errors = {
        e["range"]["start"]["line"] + 1: e["message"]
        for e in json.loads(found)["generalDiagnostics"]
    }
    assert set(errors) == WRONG, {line: errors.get(line) for line in set(errors) ^ WRONG}

import pytest

PROGRAM = """
import numpy as np
from {library} import cfunc, guvectorize, njit, vectorize
import settings

@njit
def step(x): return x + settings.K

@vectorize
def lazy(x): return step(x)

@vectorize(["int64(int64, int64)", "float64(float64, float64)"], identity=0, cache=True)
def declared(a, b): return a + b + settings.K

@vectorize(["float64(float64)"], target="parallel")
def threaded(x): return 1 / x + settings.K

@guvectorize(["(float64[:], float64[:])"], "(n)->()", cache=True)
def rows(row, out): out[0] = row.sum() + settings.K

@guvectorize("(n)->(n)")
def lazy_rows(row, out):
    if row[0] < 0: raise ValueError("negative")
    out[:] = row + settings.K

@cfunc("float64(float64)", cache=True)
def callback(x): return step(x)

x, out = np.arange(2.0), np.zeros(2)
lazy_rows(x, out)
with np.errstate(divide="ignore"):
    results = [lazy(x), declared(1, 2), declared.reduce(x), threaded(x), rows(np.ones((2, 3))), out]
print([np.asarray(each).tolist() for each in results], callback.ctypes(1.0))
print(njit(lambda x: declared(x, x) + lazy(x))(x).tolist())
assert njit(lambda f: f(1.0))(callback) == callback.ctypes(1.0)
assert "cfunc." in callback.inspect_llvm()
assert cfunc("int64(int64)")(step).ctypes(0) == settings.K
try:
    lazy_rows(x - 1, out)
except ValueError as error:
    print(error)
"""


def right(k):
    results = [[0.0 + k, 1.0 + k], 3 + k, 1.0 + 2 * k, [float("inf"), 1.0 + k]]
    results += [[3.0 + k] * 2, [0.0 + k, 1.0 + k]]
    return f"{results} {1.0 + k}\n{[2.0 * k, 3.0 + 2 * k]}\nnegative"


@pytest.mark.parametrize(
    ("library", "command"), [("keepwarm.numba", ()), ("numba", ("-m", "keepwarm", "run"))]
)
def test_ufuncs_and_callbacks_are_cached_and_follow_edits(project, library, command):
    project.write("main.py", PROGRAM.format(library=library))
    for k, mode in ((1, "on"), (1, "require"), (2, "on")):
        project.write("settings.py", f"K = {k}")
        done = project.run(*command, "main.py", KEEPWARM_MODE=mode, KEEPWARM_LOG="all")
        assert done.stdout.strip() == right(k)
        if mode == "require":
            for name in (
                "lazy",
                "declared",
                "threaded",
                "rows",
                "lazy_rows",
                "callback",
                "rows (loop)",
            ):
                assert f"__main__.{name}: hit" in done.stderr

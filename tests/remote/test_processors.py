"""Machine code on another processor, which QEMU plays."""

import platform
import shutil

import pytest

from tests.programs import BUILT, HIT, definition, run
from tests.system import missing

# Real work, which a compiler vectorises with whatever instructions it may use.
WORK = """
@cached
def total(x: np.ndarray) -> int:
    i: int
    s: int = 0
    for i in range(x.shape[0]):
        s += x[i] * x[i]
    return s

value = int(total(np.ones(43, np.int64)))
print(json.dumps([value, *keepwarm.stats()[:2]]))
"""
# QEMU answers for the instructions, and leaves this file to the host.
DESCRIBED = """
import builtins, io, sys
if "old" in sys.argv:
    builtins.open = lambda path, *rest, **more: (
        io.StringIO("flags : sse4_2") if path == "/proc/cpuinfo" else io.open(path, *rest, **more)
    )
import json, numpy as np, keepwarm
"""


@pytest.fixture
def old_processor():
    if platform.machine() != "x86_64":
        pytest.skip("the emulated processor is an x86-64")
    qemu = shutil.which("qemu-x86_64") or missing("qemu-user is not installed")
    # A choice of BLAS kernels that was made for the host would crash NumPy's import there.
    return [qemu, "-cpu", "Nehalem", "-U", "OPENBLAS_CORETYPE"]


@pytest.mark.parametrize("backend", ["numba", "cython", "kernel"])
def test_native_code_is_a_miss_elsewhere_and_portable_code_runs(project, old_processor, backend):
    project.write("main.py", DESCRIBED + definition(backend) + WORK)
    there = {"within": old_processor, "KEEPWARM_MODE": "require"}
    assert run(project)[:2] == BUILT
    refused = project.run("main.py", "old", check=False, **there)
    assert (refused.returncode, "processor changed" in refused.stderr) == (1, True)
    assert run(project, KEEPWARM_CPU="portable")[:2] == BUILT
    assert run(project, "main.py", "old", KEEPWARM_CPU="portable", **there)[:2] == HIT


def test_numba_that_has_settled_on_this_processor_is_not_taken_for_portable(project):
    late = "import numba; numba.njit(lambda: 0)(); keepwarm.configure(cpu='portable')\n"
    project.write("late.py", DESCRIBED + definition("numba") + late + WORK)
    project.write("main.py", DESCRIBED + definition("numba") + WORK)
    assert "its code is not portable" in run(project, "late.py").stderr
    assert run(project, "-m", "keepwarm", "run", "main.py", KEEPWARM_CPU="portable")[:2] == BUILT
    assert run(project, KEEPWARM_CPU="portable")[:2] == HIT

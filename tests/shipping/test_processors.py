"""Machine code on other processors, which QEMU plays."""

import platform
import shutil

import pytest

from keepwarm._native.processor import _LEVELS, runnable_levels
from tests.programs import definition
from tests.system import missing

# Real work, which a compiler vectorises with whatever instructions it may use.
WORK = """
import numpy as np

@cached
def total(x: np.ndarray) -> int:
    i: int
    s: int = 0
    for i in range(x.shape[0]):
        s += x[i] * x[i]
    return s
"""
# Tells the level of each entry that is loaded.
MAIN = """
import os, sys
if "early" in sys.argv:  # Numba settles on this processor, and compiles its runtime for it.
    import numba, numpy
    numba.njit(lambda: numpy.ones(3))()
import numpy as np, geo.core
from keepwarm._engine import Lookup
levels, note_use = set(), Lookup.note_use
Lookup.note_use = lambda *both: (levels.add(both[1].record.notes["processor"]), note_use(*both))
value = int(geo.core.total(np.ones(143, np.int64))), *levels
"""


def emulating(model):
    if platform.machine() != "x86_64":
        pytest.skip("the emulated processor is an x86-64")
    qemu = shutil.which("qemu-x86_64") or missing("qemu-user is not installed")
    # A choice of BLAS kernels that was made for the host would crash NumPy's import there.
    return {"within": [qemu, "-cpu", model, "-U", "OPENBLAS_CORETYPE"], "KEEPWARM_MODE": "require"}


def test_each_processor_takes_the_best_code_that_it_can_run(author, tmp_path):
    if "x86-64-v3" not in runnable_levels():
        pytest.skip("this processor cannot run the warm-up")
    old, newer = emulating("Nehalem"), emulating("Haswell")
    author.create(MAIN, core=definition("numba") + WORK)
    author.call()
    assert "only processors like this one" in author.export().stderr
    refused = author.run("main.py", check=False, **old)
    assert (refused.returncode, "processor changed" in refused.stderr) == (1, True)
    for level in {"baseline", "x86-64-v3", runnable_levels()[0]}:
        assert author.call("early", KEEPWARM_CPU=level)[:3] == ([143], 0, 1)
    author.export()
    user = author.installed(tmp_path / "user")
    assert user.call(**old)[0] == [143, "baseline"]
    assert user.call(**newer)[0] == [143, "x86-64-v3"]
    assert user.call()[0] == [143, "native"]


@pytest.mark.parametrize("backend", ["cython", "kernel"])
def test_c_for_the_baseline_serves_an_old_processor_from_the_store(author, backend):
    old = emulating("Nehalem")
    author.create(MAIN, core=definition(backend) + WORK)
    for level in {"baseline", runnable_levels()[0]} if backend == "kernel" else {"baseline"}:
        author.call(KEEPWARM_CPU=level)
    assert author.call(**old)[0] == [143, "baseline"]


def test_a_level_beyond_the_processor_warns_and_takes_its_highest(project):
    ask = "from keepwarm._native.processor import chosen_level; print(chosen_level())"
    done = project.run("-c", ask, KEEPWARM_CPU="X86_64_V4", **emulating("Nehalem"))
    assert (done.stdout, "cannot run code for x86-64-v4" in done.stderr) == ("x86-64-v2\n", True)


@pytest.mark.skipif(platform.machine() != "x86_64" or platform.system() != "Linux", reason="Linux")
def test_the_levels_agree_with_the_flags_that_linux_lists():
    with open("/proc/cpuinfo") as description:
        flags = set(next(line for line in description if line.startswith("flags")).split())
    listed = {level for level, features in _LEVELS.items() if features.keys() <= flags}
    assert set(runnable_levels()) == {"baseline", *listed}

import pytest

from keepwarm.numba._versions import may_load_directly

PROGRAM = """
import multiprocessing, os, sys
import numpy as np
from keepwarm.numba import njit, prange

@njit(parallel=True)
def total(x):
    s = 0.0
    for i in prange(x.size):
        s += x[i]
    return s

def in_child():
    child = multiprocessing.get_context("fork").Process(target=lambda: print(total(np.ones(99))))
    child.start()
    child.join()
    print("exit", child.exitcode)

in_child()
print(total(np.ones(100)), flush=True)
if os.environ["NUMBA_THREADING_LAYER"] == "workqueue":  # OpenMP forbids it, under Numba too.
    in_child()
had_numba = "numba" in sys.modules

import numba

@njit(parallel=True)
def threads_used():
    ids = np.zeros(1000)
    for i in prange(1000):
        ids[i] = numba.get_thread_id()
    return ids.max() + 1, numba.get_num_threads()

print(numba.threading_layer(), threads_used()[1], total(np.ones(100)))
numba.set_num_threads(1)
print(threads_used(), total(np.ones(100)))
print(had_numba)
"""


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_threads_around_a_fork_and_with_numba_imported_later(project, layer):
    project.write("main.py", PROGRAM)
    variables = {"NUMBA_THREADING_LAYER": layer, "PYTHONUNBUFFERED": 1}
    child = ["99.0", "exit 0"]
    start = [*child, "100.0", *child * (layer == "workqueue")]
    for mode, threads in (("on", 2), ("require", 3)):
        lines = project.output(KEEPWARM_MODE=mode, NUMBA_NUM_THREADS=threads, **variables)
        end = [f"{layer} {threads} 100.0", "(1.0, 1) 100.0"]
        assert lines.splitlines()[:-1] == start + end
    assert lines.endswith(str(not may_load_directly()))

"""kernel.jit beside hand-written C, Numba and hand-written OpenCL.

Run it as: python benchmarks/kernel.py [loops] [parallel] [calls] [starts] [opencl]
"""

import ctypes
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import kernel_workloads as workloads
import numpy as np
from timing import Ratio, report, run_python

from keepwarm.kernel import jit, prange

ROUNDS = 11
START = """
import numpy as np
from {} as jit
from kernel_workloads import python
jit(python(range)["{}"])(np.ones((8, 4)), np.ones((8, 8)))
"""


def in_turns(*runs, rounds=ROUNDS):
    """The seconds of each in each round, after one run to warm it."""
    seconds = [[] for _ in runs]
    for _ in range(rounds):
        for run, series in zip(runs, seconds, strict=True):
            time.sleep(0.02)  # Until the last one's threads have stopped spinning.
            run()
            started = time.perf_counter()
            run()
            series.append(time.perf_counter() - started)
    return seconds


def compared(name, *functions):
    """Times each on the workload's arguments, once they are seen to agree."""
    a, out = workloads.arguments(name)
    results = []
    for function in functions:
        out[...] = 0
        function(a, out)
        results.append(out.copy())
        np.testing.assert_allclose(results[-1], results[0], rtol=1e-9)
    return in_turns(*(functools.partial(function, a, out) for function in functions))


def summarise(label, pairs, at_most):
    report(*(Ratio(f"  {name}", *pair) for name, pair in pairs.items()))
    means = (
        [statistics.geometric_mean(r) for r in zip(*side, strict=True)]
        for side in zip(*pairs.values(), strict=True)
    )
    report(Ratio(f"{label}, geometric mean", *means, at_most=at_most))


def loops(folder):
    import numba

    command = ["cc", "-O3", "-march=native", "-ffp-contract=off", "-fno-math-errno", "-shared"]
    command += ["-fPIC", "-x", "c", "-", "-o", folder / "hand.so", "-lm"]
    subprocess.run(command, input=workloads.C.encode(), check=True)
    library, times = ctypes.CDLL(folder / "hand.so"), {}
    for name, function in workloads.python(range).items():

        def by_hand(a, out, name=name):
            sizes = map(ctypes.c_long, (a.shape[0], a.shape[-1]))
            library[name](a.ctypes, *sizes, out.ctypes)

        times[name] = compared(name, jit(function), by_hand, numba.njit(function))
    summarise("checked / unchecked C", {n: (t[0], t[1]) for n, t in times.items()}, 1.1)
    summarise("checked / Numba", {n: (t[0], t[2]) for n, t in times.items()}, 1.0)
    grids = np.random.default_rng(0).random((2, 500, 500))
    runs = (functools.partial(wrap(workloads.diagonal), *grids) for wrap in (jit, numba.njit))
    report(Ratio("a small stencil / Numba", *in_turns(*runs, rounds=51), at_most=1.05))


def parallel(folder):
    import numba

    ours, theirs = workloads.python(prange), workloads.python(numba.prange)
    times = {
        name: compared(name, jit(ours[name]), numba.njit(theirs[name], parallel=True))
        for name in (*workloads.TURNS, "total")
    }
    summarise("prange / Numba's", times, 1.0)


def calls(folder):
    import numba

    def add(a, x, y):
        for i in range(len(x)):
            y[i] += a * x[i]

    def repeat(function, x, y):
        for _ in range(100_000):
            function(2.0, x, y)

    runs = (
        functools.partial(repeat, wrap(add), np.ones(4), np.ones(4)) for wrap in (jit, numba.njit)
    )
    report(Ratio("a call / Numba's", *([t / 1e5 for t in s] for s in in_turns(*runs)), at_most=1.0))


def starts(folder):
    def seconds(code, store="warm"):
        here = Path(__file__).parent
        return run_python("-c", code, cwd=here, KEEPWARM_DIR=folder / store)[0]

    ours = START.format("keepwarm.kernel import jit", "nbody")
    theirs = START.format("numba import njit", "nbody")
    seconds(ours)
    cold = [(seconds(theirs), seconds(ours, f"cold{k}")) for k in range(5)]
    warm = [(seconds(ours), seconds("import numpy")) for _ in range(ROUNDS)]
    report(
        Ratio("a cold process, Numba's / ours", *zip(*cold, strict=True), at_least=3),
        Ratio("a warm process / import numpy", *zip(*warm, strict=True), at_most=1.4),
    )


def opencl(folder):
    import pyopencl as cl
    import pyopencl.array

    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    program, times = cl.Program(queue.context, workloads.OPENCL).build(), {}
    for name in (*workloads.TURNS, "total"):
        a, out = (cl.array.to_device(queue, each) for each in workloads.arguments(name))
        ours, kernel = (
            jit(workloads.python(prange)[name], target="opencl"),
            cl.Kernel(program, name),
        )
        theirs = cl.array.zeros(queue, 256 if name == "total" else out.shape, float)

        def by_hand(a=a, theirs=theirs, kernel=kernel):
            sizes = np.int64(a.shape[0]), np.int64(a.shape[-1])
            kernel(queue, theirs.shape[:1], (1,), a.data, *sizes, theirs.data).wait()

        times[name] = in_turns(lambda f=ours, a=a, out=out: (f(a, out), queue.finish()), by_hand)
        np.testing.assert_allclose(out.get().sum(), theirs.get().sum(), rtol=1e-9, atol=1e-6)
    summarise("OpenCL / by hand", times, 1.15)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KEEPWARM_DIR"] = os.environ["POCL_CACHE_DIR"] = scratch
        for part in (loops, parallel, calls, starts, opencl):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(Path(scratch))

"""kernel.jit on programs of whole arrays, with bounds checked, beside NumPy and Numba.

Run it as: python benchmarks/kernel_arrays.py [the names of some programs]
A program that Numba cannot compile is left out of the figures against Numba.
"""

import os
import statistics
import sys
import tempfile
import time
import warnings

import numpy as np
from array_workloads import PROGRAMS
from timing import Ratio, report

from keepwarm.kernel import jit

ROUNDS = 7


def seconds(function, arguments):
    given = arguments()
    started = time.perf_counter()
    result = function(*given)
    return time.perf_counter() - started, result


def in_turns(runs, arguments):
    # Numba uses SciPy's BLAS and the others NumPy's. The idle threads of each spin for a while.
    time.sleep(0.3)
    rounds = [[seconds(run, arguments)[0] for run in runs] for _ in range(ROUNDS)]
    return list(zip(*rounds, strict=True))


def geometric_mean(pairs):
    sides = zip(*pairs, strict=True)
    return [[statistics.geometric_mean(r) for r in zip(*side, strict=True)] for side in sides]


def main(names):
    import numba

    warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)
    numba.njit(lambda x: x * 2)(np.ones(1))  # Neither is charged for its imports.
    jit(lambda x: x.sum())(np.ones(1))
    with_numpy, with_numba, compiles = {}, {}, {}
    for name in names:
        function, arguments = PROGRAMS[name]
        runs, firsts = [function, jit(function), numba.njit(function)], []
        for run in list(runs):
            try:
                firsts.append(seconds(run, arguments))
            except numba.TypingError:
                runs.remove(run)
        results = (each if isinstance(each, tuple) else (each,) for _, each in firsts[:2])
        for wanted, got in zip(*results, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-9)
        plain, ours = with_numpy[name] = in_turns(runs[:2], arguments)
        report(Ratio(f"  {name}: NumPy / ours", plain, ours, at_least=0.9))
        if runs[2:]:
            with_numba[name] = in_turns(runs[2:], arguments)[0], ours
            compiles[name] = [firsts[2][0]], [firsts[1][0]]
            report(
                Ratio(f"  {name}: Numba / ours", *with_numba[name]),
                Ratio(f"  {name}: first call, Numba / ours", *compiles[name], at_least=1),
            )
    report(
        Ratio("whole arrays, NumPy / ours, geometric mean", *geometric_mean(with_numpy.values())),
        Ratio(
            "whole arrays, Numba / ours, geometric mean",
            *geometric_mean(with_numba.values()),
            at_least=2,
        ),
        Ratio(
            "their first calls, Numba / ours, geometric mean", *geometric_mean(compiles.values())
        ),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KEEPWARM_DIR"] = scratch
        main(sys.argv[1:] or list(PROGRAMS))

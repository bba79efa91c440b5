"""cython.jit beside hand-written Cython, cython.inline and cythonize.

Run it as: python benchmarks/cython_jit.py [loops] [warm] [cold]
"""

import importlib
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import cython_workloads as workloads
import numpy as np
from timing import Ratio, report, run_python

from keepwarm._native.toolchain import tuning_flags
from keepwarm.cython import jit

ROUNDS = 11
HERE = Path(__file__).parent
CYTHONIZE = ("-m", "Cython.Build.Cythonize", "-3", "-q", "-i")
OURS = """
import numpy as np
from keepwarm.cython import jit
import cython_workloads as workloads
jit(workloads.{})
"""
FIRST = OURS.format("total)(np.zeros(1), np.ones(8), 8")
SECOND = OURS.format("distances)(np.zeros((4, 4)), np.ones((4, 3))")
INLINE = """
import numpy as np, cython
code = '''
cdef double[::1] view = x
cdef double s = 0
cdef long long i, count = n
for i in range(count):
    s += view[i]
return s
'''
cython.inline(code, lib_dir={!r}, language_level=3, quiet=True, x=np.ones(8), n=8)
"""


def in_turns(functions, arguments):
    """The seconds of each in each round, once they are seen to agree."""
    results, seconds = [], [[] for _ in functions]
    for function in functions:
        arguments[0][...] = 0
        function(*arguments)
        results.append(arguments[0].copy())
        np.testing.assert_array_equal(results[-1], results[0])
    for _ in range(3 * ROUNDS):
        for function, series in zip(functions, seconds, strict=True):
            started = time.perf_counter()
            function(*arguments)
            series.append(time.perf_counter() - started)
    return seconds


def loops(folder):
    sys.path.insert(0, str(folder))
    flags = " ".join(["-O3", "-w", "-ffp-contract=off", "-fno-math-errno", *tuning_flags()])
    for name, is_on in {"checked": True, "unchecked": False}.items():
        header = f"# cython: boundscheck={is_on}, wraparound={is_on}\n"
        (folder / f"{name}.pyx").write_text(header + "".join(workloads.BY_HAND.values()))
        run_python(*CYTHONIZE, f"{name}.pyx", cwd=folder, CFLAGS=flags)
        importlib.invalidate_caches()
        by_hand = importlib.import_module(name)
        for function, arguments in workloads.arguments().items():
            ours = jit(function, boundscheck=is_on, wraparound=is_on)
            seconds = in_turns([ours, getattr(by_hand, function.__name__)], arguments)
            report(Ratio(f"{function.__name__}, {name} / by hand", *seconds, at_most=1.1))


def _process(code, store):
    return run_python("-c", code, cwd=HERE, KEEPWARM_DIR=store)[0]


def warm(folder):
    programs = FIRST, INLINE.format(str(folder / "inline")), "import numpy"
    rounds = [[_process(each, folder / "warm") for each in programs] for _ in range(ROUNDS + 1)]
    ours, inline, numpy = zip(*rounds[1:], strict=True)
    report(
        Ratio("a warm process, cython.inline's / ours", inline, ours, at_least=5),
        Ratio("a warm process / import numpy", ours, numpy, at_most=1.4),
    )


def cold(folder):
    _process(FIRST, folder / "first")
    rounds = []
    for turn in range(3):
        (place := folder / f"cold{turn}").mkdir()
        (place / "second.pyx").write_text(workloads.BY_HAND["distances"])
        theirs = run_python(*CYTHONIZE, "second.pyx", cwd=place)[0]
        rounds.append(
            (theirs, _process(SECOND, shutil.copytree(folder / "first", place / "store")))
        )
    label = "a second function, cythonize -i / our cold process"
    report(Ratio(label, *zip(*rounds, strict=True), at_least=3))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KEEPWARM_DIR"] = scratch
        for part in (loops, warm, cold):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(Path(scratch))

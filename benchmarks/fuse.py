"""fuse and blitz beside NumPy, numexpr, Numba and JAX, with NumPy arrays in and out.

Run it as: python benchmarks/fuse.py [large] [small] [memory]
"""

import functools
import os
import statistics
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from kernel import in_turns
from timing import Ratio, report, run_python

from keepwarm.kernel import blitz, fuse

SIZE = 10_000_000
EXPRESSIONS = {"2*a + 3*b*c": 1.3, "sin(a)**2 + exp(-b)*c": 5, "sum(2*a + 3*b*c)": 3}
MEMORY = """
import numpy as np
from fuse import SIZE, function_of, fuse

def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024

fused, given = fuse(function_of({!r}, np)), [np.ones(SIZE) for _ in range(3)]
fused(*(each[:9] for each in given))
before = peak()
result = fused(*given)
print(peak() - before - result.nbytes)
"""


def function_of(text, module):
    return eval(f"lambda a, b, c: {text}", {n: getattr(module, n) for n in ("sin", "exp", "sum")})


def peers(text):
    import jax
    import numba
    import numexpr

    jax.config.update("jax_enable_x64", True)
    jitted = jax.jit(function_of(text, jax.numpy))
    return {
        "NumPy": function_of(text, np),
        "numexpr": lambda a, b, c: numexpr.evaluate(text, {"a": a, "b": b, "c": c}),
        "Numba": numba.njit(function_of(text, np)),
        "JAX": lambda *given: np.asarray(jitted(*given)),
        "Numba, parallel=True": numba.njit(function_of(text, np), parallel=True),
    }


def large():
    given = [np.random.default_rng(seed).random(SIZE) for seed in range(3)]
    for text, at_least in EXPRESSIONS.items():
        others = peers(text)
        functions = fuse(function_of(text, np)), *others.values()
        for function in functions[1:]:
            np.testing.assert_allclose(function(*given), functions[0](*given), rtol=1e-10)
        ours, *theirs = in_turns(*(functools.partial(each, *given) for each in functions), rounds=7)
        print(text)
        report(
            *(Ratio(f"  {name} / fuse", t, ours) for name, t in zip(others, theirs, strict=True))
        )
        for label, series in ("as they come", theirs[:-1]), ("with parallel Numba", theirs):
            fastest = min(series, key=statistics.median)
            report(Ratio(f"  the fastest {label} / fuse", fastest, ours, at_least=at_least))


def each_call(*statements, **names):
    timers = [timeit.Timer(statement, globals=names) for statement in statements]
    rounds = in_turns(*(functools.partial(timer.timeit, 5000) for timer in timers))
    return [[seconds / 5000 for seconds in series] for series in rounds]


def small():
    arrays = dict(zip("abc", np.random.default_rng(0).random((3, 100)), strict=True))
    for text in ("a + b", *EXPRESSIONS):
        names = {"f": fuse(function_of(text, np)), "sin": np.sin, "exp": np.exp, "sum": np.sum}
        statements = "f(a, b, c)", f"blitz(lambda: {text})", text
        fused, blitzed, plain = each_call(*statements, blitz=blitz, **names, **arrays)
        report(
            Ratio(f"100 of {text}: fuse / NumPy", fused, plain, at_most=1.0),
            Ratio("  blitz / NumPy", blitzed, plain),
        )


def memory():
    for text in EXPRESSIONS:
        output = run_python("-c", MEMORY.format(text), cwd=Path(__file__).parent)[1]
        print(f"{text}: {int(output) / 2**20:z.1f} MiB beyond the inputs and the output")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KEEPWARM_DIR"] = scratch
        for part in (large, small, memory):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part()

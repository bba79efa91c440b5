"""The cost of a call, and the speed of loaded code, beside Numba's own dispatcher."""

import tempfile
import timeit

import numba
import numpy as np
from timing import Ratio, report

import keepwarm
from keepwarm.numba import njit

ROUNDS = 21


def add(a, b):
    return a + b


def dot_of_firsts(a, b):
    return a[0] * b[0]


def scaled(x, factor=2.0, offset=0.0):
    return x * factor + offset


def zeros(n):
    return np.zeros(n)


def escape_times(size):
    total = 0
    for row in range(size):
        for column in range(size):
            c, z, steps = complex(column / size * 3 - 2, row / size * 2 - 1), 0j, 0
            while steps < 100 and z.real**2 + z.imag**2 < 4:
                z, steps = z * z + c, steps + 1
            total += steps
    return total


CALLS = [
    ("scalars", add, "f(1.0, 2)", 100_000),
    ("arrays", dot_of_firsts, "f(x, x)", 100_000),
    ("keyword and default", scaled, "f(1.0, offset=1.0)", 100_000),
    ("array result", zeros, "f(4)", 50_000),
    ("compiled loop", escape_times, "f(300)", 2),
]


def compare(label, function, statement, number):
    compiled, loaded, plain = njit(function), njit(function), numba.njit(function)
    timers = [
        timeit.Timer(statement, globals={"f": f, "x": np.ones(4)})
        for f in (compiled, loaded, plain)
    ]
    for timer in timers:
        timer.timeit(2)
    rounds = [[timer.timeit(number) / number for timer in timers] for _ in range(ROUNDS)]
    after_miss, after_hit, numbas = zip(*rounds, strict=True)
    report(
        Ratio(f"{label}, after a hit: keepwarm / Numba", after_hit, numbas, at_most=1.1),
        Ratio(f"{label}, after a miss: keepwarm / Numba", after_miss, numbas, at_most=1.1),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, keepwarm.configure(dir=folder):
        for call in CALLS:
            compare(*call)

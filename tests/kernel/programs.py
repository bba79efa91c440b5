"""Functions that cover the language, each with calls to try."""

import cmath
import collections
import math

import numpy as np
import pytest

from keepwarm.kernel import prange

ANYWHERE, ON_C = [], []
V = np.array([3.0, -1.5, 0.0, 8.25, 2.0, -7.0])
M = np.arange(20.0).reshape(4, 5) ** 2 % 7
K = np.array([5, -3, 0, 9, 2, 2], np.int32)
TABLE = np.array([10, 20, 30])
WEIGHTS = (0.25, 0.5, 0.25)
Point = collections.namedtuple("Point", "x y")
PARTICLE = np.dtype([("id", "i1"), ("pos", "f8", 3), ("int", "f4"), ("on", "?")])


def tried(group, *calls):
    def register(function):
        group.append(pytest.param(function, calls, id=function.__name__))
        return function

    return register


@tried(ANYWHERE, (7, 2, 1.5), (-7, 2, -2.5), (7, -3, 0.5), (1, 0, 1.0), (1, 1, 0.0))
def operators(a, b, t):
    whole = a // b, a % b, a**3, 2**-2, a << 3, a >> 1, ~a ^ b, divmod(a, b), round(t), int(t)
    return whole, a / b, a // t, a % t, t**2, a < t <= 9, a or b, a and t, b in (2, 5), not a


@tried(ANYWHERE, (0.5,), (-0.5,), (0.0,), (800.0,), (math.inf,))
def maths(x):
    rounded = math.floor(x), math.gcd(12, 18), math.isqrt(99), math.isnan(x), np.clip(x, 0, 0.25)
    smooth = math.sqrt(x) + math.log(x) + math.exp(x) + math.atan2(x, 2) * math.pi + x**1.5
    return rounded, smooth, np.tanh(x), math.hypot(x, 1), max(x, 1, -3), np.finfo(np.float64).eps


@tried(ANYWHERE, (K, 2), (K, 77), (K[:0], 1))
def control(keys, wanted):
    for i, key in enumerate(keys):
        if key < 0:
            continue
        if key == wanted:
            found = i
            break
    else:
        found = -1
    total = 0
    for dx, dy in [(0, 1), (2, -1), (5, 5)]:
        while dx < 4:
            dx += 1
            if dx == dy + 4:
                break
        else:
            total += 100
        total += dx * dy
    for a, b in zip(reversed(keys), range(10, 0, -3), strict=False):
        total += a * b
    return found, total, i


@tried(ANYWHERE, (M, 0), (M, -4), (M, 4), lambda: (M.copy()[::-1, ::2], 1), (M.T, 2))
def views(m, k):
    total = 0.0
    for row in m:
        total += row[-1] * len(row) + row[1:][0]
    column = m[:, 1]
    for i in range(column.size):
        column[i] += m[k][i % 2] + m.T[0, i]
    m[0, 0], m[1, 1] = m[1, 1], m[0, 0]
    return total, m.shape, m[::-2, 1:].shape, m.ndim


@tried(ANYWHERE, (V, V * 2, 6), (V, V[:3], 6), lambda: ((x := V.copy())[1:], x[:-1], 5))
def partial_writes(x, y, n):
    for i in range(n):
        x[i] += y[i]


@tried(ANYWHERE, lambda: ((x := np.arange(3000.0))[1:], x[:-1]), (V, V))
def overlapping(x, y):
    for i in prange(len(x)):
        x[i] += y[i]


def scaled(value, factor=2.0, *, shift=0):
    return value * factor + shift


def applied(function, values, i):
    if i < 0:
        return 0.0, 0
    return function(values[i]), i


def bumped(values):
    values[0] += 1
    return values[0]


@tried(ANYWHERE, (V, 3), (V, -1), (V, 6))
def helpers(x, i):
    def near(j):
        return x[j] + i

    first, j = applied(scaled, x, i)
    second = applied(lambda v: v * i, x, 0)[0] + scaled(j, shift=1) + scaled(np.float32(0.1), 3)
    weighted = WEIGHTS[i % 3] * TABLE[i % 3] + near(1)
    return first, second, weighted, x[0] + bumped(x) + x[0], Point(1, y=i).y


@tried(ANYWHERE, (np.arange(1000.0) % 17, np.arange(1000) % 5), (V[:0], np.arange(0)))
def reductions(x, k):
    total, count, low, high, product = 0.5, 0, math.inf, -1, 1
    for i in prange(len(x)):
        total += x[i]
        if x[i] > 3:
            count = count + 1
        low = min(low, x[i])
        high = max(k[i], high)
        product *= 1 + (i % 100 == 0)
    return total * 2, count, low, high, product


@tried(ANYWHERE, (M, M * 0, 3, 0.0), (M, M * 0, 9, 6.0), (M[:0], M[:0], 1, 0.0))
def sweeps(a, b, steps, enough):
    for step in range(steps):
        change = 0.0
        for i in prange(1, a.shape[0] - 1):
            for j in prange(1, a.shape[1] - 1):
                b[i, j] = (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1]) / 4
                change = max(change, abs(b[i, j] - a[i, j]))
        a, b = b, a
        if change + a[0, 0] < enough:
            return step
    return -1


@tried(ANYWHERE, (np.ones(3, PARTICLE),), lambda: (np.ones(6, PARTICLE)[::2],))
def records(particles):
    for i in prange(len(particles)):
        p = particles[i]
        p["id"] += i
        p["on"] = i % 2
        for k in range(3):
            p["pos"][k] += p["int"] * k
    particles["int"][1] = 7
    return particles[2]["pos"][2]


@tried(ANYWHERE, (np.array([200, 100], "u1"), np.array([2**63 + 5], "u8"), -1))
def widths(small, large, k):
    best, mixed = -1, 5381
    for value in small:
        best = max(best, value)
    for i in range(40):
        mixed = (mixed * 6364136223846793005 + i) & 0xFFFFFFFFFFFFFFF
    return small[0] + small[1], large[0] > k, large[0] * 3, best, mixed, np.int8(small[0])


@tried(ANYWHERE, (1, 1.0), (-1, 1.0), (2, 1.0), (3, 1.0), (4, math.nan))
def failures(n, t):
    assert n != 2, "two"
    if n < 0:
        raise ValueError(f"{n} is negative")
    if n != 3:
        late = int(t)
    return late


@tried(ANYWHERE, (2, 3.0))
def names(double, α, int64_t=1, NAN=2):
    sqrt = kernel = local = errno = kw_report = _ = 変数 = double
    return math.sqrt(sqrt) + kernel + local + errno + kw_report + _ + 変数 + α + int64_t + NAN


@tried(ON_C, (V, 4), (V, 7), (V, -1))
def scratch(x, n):
    total = 0.0
    kept = np.zeros(1)
    for i in prange(n):
        mine = np.ones(3)
        mine[1] = x[i]
        total += mine[1] + mine[2] + kept[0]
    for i in range(3):
        fresh = np.full(n, kept[0] + i)
        kept = fresh[1:]
    return total + kept[0]


@tried(ON_C, (K, K[::-1].copy()), (K[:0], K))
def table(a, b):
    cost = np.zeros((len(a) + 1, len(b) + 1), dtype=a.dtype)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            same = a[i - 1] == b[j - 1]
            cost[i, j] = cost[i - 1, j - 1] + 1 if same else max(cost[i - 1, j], cost[i, j - 1])
    return cost, cost[-1], b, b[1::2], np.zeros_like(b, np.bool_)


@tried(ON_C, (1 + 2j, np.array([1j, 2 - 1j], "c8")), (0j, np.array([1j, 0], "c8")))
def complexes(z, w):
    w[0] = w[0] * z + w[1].conjugate()
    return abs(z), z**3, (z.real, w[0].imag), cmath.exp(z), complex(1, 2) / z, z == 0, -z

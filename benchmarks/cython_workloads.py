"""Five loops, as annotated Python and as Cython written by hand."""

import math

import numpy as np


def mandelbrot(out: "long long[:, ::1]", limit: int):  # noqa: F722
    count: int
    x: float
    y: float
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            real: float = 3.0 * j / out.shape[1] - 2.0
            imaginary: float = 2.0 * i / out.shape[0] - 1.0
            x, y, count = 0.0, 0.0, 0
            while count < limit and x * x + y * y <= 4.0:
                x, y = x * x - y * y + real, 2.0 * x * y + imaginary
                count += 1
            out[i, j] = count


def jacobi(out: np.ndarray, a: np.ndarray, turns: int):
    for _ in range(turns):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                out[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


def distances(out: np.ndarray, points: np.ndarray):
    for i in range(points.shape[0]):
        for j in range(points.shape[0]):
            total: float = 0.0
            for k in range(points.shape[1]):
                gap: float = points[i, k] - points[j, k]
                total += gap * gap
            out[i, j] = math.sqrt(total)


def total(out: np.ndarray, x: np.ndarray, n: int):
    i: int
    s: float = 0.0
    for i in range(n):
        s += x[i]
    out[0] = s


def collatz(out: np.ndarray):
    for start in range(1, len(out)):
        n: int = start
        steps: int = 0
        while n != 1:
            if n % 2 == 0:
                n //= 2
            else:
                n = 3 * n + 1
            steps += 1
        out[start] = steps


def arguments():
    """For each function. The first is where its result goes."""
    chance = np.random.default_rng(0)
    return {
        mandelbrot: (np.zeros((300, 400), np.int64), 100),
        jacobi: (np.zeros((200, 200)), chance.random((200, 200)), 200),
        distances: (np.zeros((600, 600)), chance.random((600, 16))),
        total: (np.zeros(1), chance.random(4_000_000), 4_000_000),
        collatz: (np.zeros(50_000, np.int64),),
    }


BY_HAND = {
    "mandelbrot": """
def mandelbrot(long long[:, ::1] out, long long limit):
    cdef Py_ssize_t i, j
    cdef long long count
    cdef double x, y, real, imaginary
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            real = 3.0 * j / out.shape[1] - 2.0
            imaginary = 2.0 * i / out.shape[0] - 1.0
            x, y, count = 0.0, 0.0, 0
            while count < limit and x * x + y * y <= 4.0:
                x, y = x * x - y * y + real, 2.0 * x * y + imaginary
                count += 1
            out[i, j] = count
""",
    "jacobi": """
def jacobi(double[:, ::1] out, double[:, ::1] a, long long turns):
    cdef Py_ssize_t turn, i, j
    for turn in range(turns):
        for i in range(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                out[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])
""",
    "distances": """
from libc.math cimport sqrt

def distances(double[:, ::1] out, double[:, ::1] points):
    cdef Py_ssize_t i, j, k
    cdef double total, gap
    for i in range(points.shape[0]):
        for j in range(points.shape[0]):
            total = 0.0
            for k in range(points.shape[1]):
                gap = points[i, k] - points[j, k]
                total += gap * gap
            out[i, j] = sqrt(total)
""",
    "total": """
def total(double[::1] out, double[::1] x, long long n):
    cdef long long i
    cdef double s = 0.0
    for i in range(n):
        s += x[i]
    out[0] = s
""",
    "collatz": """
def collatz(long long[::1] out):
    cdef long long start, n, steps
    for start in range(1, out.shape[0]):
        n, steps = start, 0
        while n != 1:
            if n % 2 == 0:
                n //= 2
            else:
                n = 3 * n + 1
            steps += 1
        out[start] = steps
""",
}

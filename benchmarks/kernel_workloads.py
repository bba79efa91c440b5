"""Six loops in Python, and the same by hand in C and in OpenCL C.

Each takes its input arrays, then its output, and uses `loop` for its outer range.
"""

import math

import numpy as np


def python(loop):
    def mandelbrot(c, out):
        for i in loop(out.shape[0]):
            for j in range(out.shape[1]):
                x, y, count = 0.0, 0.0, 0
                while count < 100 and x * x + y * y < 4.0:
                    x, y = x * x - y * y + c[j], 2.0 * x * y + c[i]
                    count += 1
                out[i, j] = count

    def jacobi(a, out):
        for i in loop(1, a.shape[0] - 1):
            for j in range(1, a.shape[1] - 1):
                out[i, j] = 0.25 * (a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])

    def distances(p, out):
        for i in loop(p.shape[0]):
            for j in range(p.shape[0]):
                total = 0.0
                for k in range(p.shape[1]):
                    d = p[i, k] - p[j, k]
                    total += d * d
                out[i, j] = math.sqrt(total)

    def total(x, out):
        result = 0.0
        for i in loop(len(x)):
            result += x[i]
        out[0] = result

    def nbody(p, out):
        for i in loop(len(p)):
            ax = ay = az = 0.0
            for j in range(len(p)):
                dx, dy, dz = p[j, 0] - p[i, 0], p[j, 1] - p[i, 1], p[j, 2] - p[i, 2]
                r2 = dx * dx + dy * dy + dz * dz + 0.01
                pull = p[j, 3] / (r2 * math.sqrt(r2))
                ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
            out[i, 0], out[i, 1], out[i, 2] = ax, ay, az

    def edits(s, out):
        for i in range(1, out.shape[0]):
            for j in range(1, out.shape[1]):
                change = out[i - 1, j - 1] + (s[0, i] != s[1, j])
                out[i, j] = min(out[i - 1, j] + 1, out[i, j - 1] + 1, change)

    return {f.__name__: f for f in (mandelbrot, jacobi, distances, total, nbody, edits)}


def diagonal(a, out):
    """So short that the cost of a call shows."""
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            out[i, j] = (a[i - 1, j - 1] + a[i + 1, j + 1] + 2 * a[i, j]) * 0.25


def arguments(name):
    rng = np.random.default_rng(0)
    return {
        "mandelbrot": lambda: (np.linspace(-1.6, 1.0, 500), np.zeros((500, 500))),
        "jacobi": lambda: (rng.random((2000, 2000)), np.zeros((2000, 2000))),
        "distances": lambda: (rng.random((1000, 8)), np.zeros((1000, 1000))),
        "total": lambda: (rng.random(8_000_000), np.zeros(1)),
        "nbody": lambda: (rng.random((2000, 4)), np.zeros((2000, 3))),
        "edits": lambda: (rng.integers(0, 4, (2, 2000)), np.zeros((2000, 2000), np.int64)),
    }[name]()


# The body of turn i, and its range. The input is a[n][m].
TURNS = {
    "mandelbrot": ("0", "n", """for (long j = 0; j < n; j++) {
        double x = 0, y = 0; long count = 0;
        for (; count < 100 && x * x + y * y < 4.0; count++) {
            double next = x * x - y * y + a[j]; y = 2.0 * x * y + a[i]; x = next; }
        out[i * n + j] = count; }"""),
    "jacobi": ("1", "n - 1", """for (long j = 1; j < m - 1; j++) out[i * m + j] =
        0.25 * (a[(i - 1) * m + j] + a[(i + 1) * m + j] + a[i * m + j - 1] + a[i * m + j + 1]);"""),
    "distances": ("0", "n", """for (long j = 0; j < n; j++) { double total = 0;
        for (long k = 0; k < m; k++) { double d = a[i * m + k] - a[j * m + k]; total += d * d; }
        out[i * n + j] = sqrt(total); }"""),
    "nbody": ("0", "n", """double ax = 0, ay = 0, az = 0;
        for (long j = 0; j < n; j++) {
            double dx = a[j * m] - a[i * m], dy = a[j * m + 1] - a[i * m + 1];
            double dz = a[j * m + 2] - a[i * m + 2], r2 = dx * dx + dy * dy + dz * dz + 0.01;
            double pull = a[j * m + 3] / (r2 * sqrt(r2));
            ax += dx * pull; ay += dy * pull; az += dz * pull; }
        out[i * 3] = ax; out[i * 3 + 1] = ay; out[i * 3 + 2] = az;"""),
}  # fmt: skip

C = """#include <math.h>
void total(const double *a, long n, long m, double *out) {
    double result = 0; for (long i = 0; i < n; i++) result += a[i]; out[0] = result; }
static long least(long a, long b) { return b < a ? b : a; }
void edits(const long *a, long n, long m, long *out) {
    for (long i = 1; i < m; i++) for (long j = 1; j < m; j++)
        out[i * m + j] = least(least(out[(i - 1) * m + j] + 1, out[i * m + j - 1] + 1),
                               out[(i - 1) * m + j - 1] + (a[i] != a[m + j])); }
""" + "".join(
    f"void {name}(const double *a, long n, long m, double *out) "
    f"{{ for (long i = {start}; i < {stop}; i++) {{ {body} }} }}\n"
    for name, (start, stop, body) in TURNS.items()
)

OPENCL = """#pragma OPENCL FP_CONTRACT OFF
__kernel void total(__global const double *a, long n, long m, __global double *parts) {
    long k = get_global_id(0), count = get_global_size(0); double result = 0;
    for (long i = n * k / count; i < n * (k + 1) / count; i++) result += a[i];
    parts[k] = result; }
""" + "".join(
    f"__kernel void {name}(__global const double *a, long n, long m, __global double *out) "
    f"{{ long i = get_global_id(0); if (i < {start} || i >= {stop}) return; {body} }}\n"
    for name, (start, stop, body) in TURNS.items()
)

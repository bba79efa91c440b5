"""Array expressions inside a kernel."""

import math
import subprocess

import numpy as np
import pytest

from keepwarm.kernel import KernelError, jit, prange
from tests.kernel.objects import each_text_compiles_once  # noqa: F401
from tests.kernel.oracle import agree, defined


def line(n=12):
    return np.arange(float(n)) ** 2 % 7


def views(*keys):
    def make():
        x = line()
        return tuple(x[key] for key in keys)

    return make


def test_a_stencil_with_any_overlap():
    def f(a, b):
        b[1:-1] = (a[:-2] + a[2:]) / 2

    whole = slice(None)
    apart = (line(), line()), (line(3), line()), (line(2), line(2)), (line(), line(5))
    kernel = agree(f, *apart, views(whole, whole), views(slice(2, None), slice(-2)))
    agree(f, views(slice(None, None, -1), whole), views(slice(None, None, 2), slice(3, 9)))
    with pytest.raises(ValueError, match=r"from shape \(10,\) into shape \(3,\)"):
        kernel(line(), line(5))


def test_a_temporary_is_made_only_for_overlap(project):
    project.write(
        "main.py",
        """
        import numpy as np
        from keepwarm.kernel import jit

        @jit
        def f(a, b):
            b[1:-1] = (a[:-2] + a[2:]) / 2
            b *= np.sqrt(b) + np.sum(a * b)

        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])

        a, b = np.ones(5_000_000), np.ones(5_000_000)
        f(a[:9], b[:9])
        for target in b, a:
            before = peak()
            f(a, target)
            print(peak() - before > 20_000)
        """,
    )
    assert project.output() == "False\nTrue"


def grids(m, v, k):
    m += v
    m[0] = 0
    m[:, 0] -= m[:, -1] * k
    m[1:, ...] = np.where(m[:-1] > 3, m[:-1], -v[None, :])
    m[...] += m[1]
    for i in prange(len(m)):
        m[i, :] *= np.sum(m[i] > 0)
    return m * 2 + v, abs(m.T - 1).max(), (m < 0).any(), m.astype(np.int8)


def test_broadcasting_updates_and_new_arrays():
    m = line().reshape(3, 4)
    agree(grids, (m, line(4), 2), (m, line(1), 2), (m, line(3), 2), (m.T, line(3), 2))


def test_types_reductions_and_products():
    def f(a, n, k):
        n[:] = a * 1.5
        n += k
        n[::2] //= n[1::2]
        return n @ n, np.dot(a, n), a[::2].dot(a[1::2] + 1), np.sum(n * 9), n.mean(), np.min(a - k)

    n = np.zeros(12, "i1")
    agree(f, (line(), n, 3), (line(), n, 300), (line(0), n[:0], 3), (line(1), n, 0))


def test_the_right_side_is_read_before_a_later_call_changes_it():
    def spoil(a):
        a[0] = 100
        return 1

    def f(a, b):
        b[:] = a * 2 + spoil(a)
        t = a + 1
        a[:], b[:] = b - t, a + 0
        return t

    agree(f, (line(), line()))


def test_a_sum_is_accurate():
    total, a = jit(lambda a: np.sum(a)), np.full(3_000_001, 0.1, "f4")
    assert total(a) == pytest.approx(math.fsum(a.tolist()), rel=3e-7)
    a[5] = np.inf
    assert total(a) == np.inf


def test_the_source_is_clean(tmp_path):
    source = jit(grids).source(np.ones((2, 2)), np.ones(2), 1)
    command = ["cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "-c", "-x", "c", "-", "-o", "o"]
    subprocess.run(command, input=source.encode(), cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("n += 0.5", "cannot take a result of float64 in place"),
        ("n[0] = n * 2", "needs a number"),
        ("if n > 0: return 1", "needs a number"),
        ("return math.sin(n)", "needs a number"),
        ("return n.sum(axis=1)", "axis 1 is out of bounds"),
        ("np.add.at([1, 2], 0, 1)", "changes an array"),
        ("return n @ 2", "needs arrays"),
        ("return n[n * 0.5]", "an index cannot be"),
        ("return np.linalg.inv(n)", "inv does not take these arguments"),
    ],
)
def test_refusals(body, words):
    with pytest.raises(KernelError, match=words):
        jit(defined(f"def f(n):\n {body}"))(np.ones(3, int))


def test_opencl_points_to_fuse():
    with pytest.raises(KernelError, match="use fuse"):
        jit(lambda a: np.sum(a), target="opencl").source(line())

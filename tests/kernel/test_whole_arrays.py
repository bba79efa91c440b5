"""NumPy as people write it: each function of the registry gives what NumPy gives."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from keepwarm.kernel import KernelError, jit, prange
from keepwarm.kernel import _registry as registry
from tests.kernel.objects import each_text_compiles_once, unoptimised  # noqa: F401
from tests.kernel.oracle import agree, assert_same, defined, outcome

pytestmark = pytest.mark.usefixtures("unoptimised")


def named_arguments():
    normal = np.random.default_rng(1).normal
    return {
        "v": normal(size=7),
        "w": normal(size=7),
        "m": normal(size=(4, 7)),
        "s": normal(size=(4, 4)) + 4 * np.eye(4),
        "t": normal(size=(3, 4, 7)),
        "big": normal(size=(40, 70)),
        "gaps": normal(size=(8, 21))[::2, ::-3],
        "f": normal(size=(4, 7)).astype("f4"),
        "z": normal(size=7) + 1j * normal(size=7),
        "k": np.array([3, 0, 2, 2, 1, 3, 0]),
        "n": 3,
        "x": 0.5,
        "items": [1.5, 2.5, -1.0],
    }


def check(body, rtol=1e-10):
    names = [name for name in named_arguments() if re.search(rf"\b{name}\b", body)]
    function = defined(f"def kernel({', '.join(names)}):{body}", "kernel")

    def arguments():
        return [named_arguments()[name] for name in names]

    assert not isinstance(outcome(function, arguments()), type), "NumPy itself raises"
    agree(function, arguments, rtol=rtol)


RESULTS = {
    "products": """
        m @ v, s @ m, v @ w, v @ m.T, big @ big.T, big[0] @ big[1], big[:, 0] @ big, t @ v,
        s @ t, t @ t.transpose(0, 2, 1), np.dot(2, v), gaps @ v, np.outer(k, k) @ k, f @ v,
        np.outer(z, z) @ np.outer(z, v), np.add.outer(v, m), (m > 0) @ (m.T > 0), np.dot(m, m.T)
    """,
    "reductions": """
        m.sum(0), t.sum((0, 2)), t.mean(-1, keepdims=True), t.max(1), t.min(axis=(1, 2)),
        np.prod(m, 0), (m > 0).any(0), (m > 0).all(1), m.T.sum(0), big.max(), m.sum(n - 2),
        m.std(), np.var(t, axis=(0, 1), ddof=1), k.var(), z.var(), np.ptp(m, 0), m.argmax(),
        t.argmin(axis=1, keepdims=True), m.cumsum(0), np.cumprod(k + 1), (m > 0).cumsum(),
        np.trace(s), np.count_nonzero(k), np.log(big).max(1), np.log(v).argmin(), z.mean(),
        big.argmin(), big[::-1].argmax()
    """,
    "indexing": """
        m[m > 0], m[m[:, 0] > 0], m[:, v > 0], m[k, k], t[1, :, k], t[:, k, k], t[k % 3, :, k],
        t[..., k], m[k[:, None], k], v[[0, -1]], m[None, k, 1:], np.take(v, k), np.where(v > 0)
    """,
    "shapes": """
        m.reshape(-1), m.T.reshape(2, -1), gaps.reshape(2, 2, 7), gaps.ravel(), t.reshape((n, -1)),
        m.reshape(28, order="F"), m.T.flatten(), np.transpose(t, (1, 0, 2)), np.swapaxes(t, 0, 2),
        np.moveaxis(t, 0, -1), np.fliplr(m), np.expand_dims(v, 2 - n), np.squeeze(m[:1], 0),
        np.broadcast_to(v, (2, 7)), np.diagonal(m, 1), m.diagonal(-n), np.diag(v, -1), (m * 2).shape
    """,
    "joining": """
        np.concatenate([m, f], axis=1), np.stack((v, w), 1), np.vstack((m, v)), np.hstack((v, 1)),
        np.column_stack((v, k)), np.append(v, x), np.repeat(m, 2, axis=0), np.repeat(v, k),
        np.tile(v, 2), np.roll(m, n, 1), np.roll(m, -9), np.pad(m, 1)
    """,
    "making": """
        np.array([[x, 1], [2, v[0]]]), np.array((v, w)), np.array(range(n)), np.full((2, 7), v),
        np.ndarray((n, 2), dtype=np.int32).shape, np.arange(1, 10, n), np.arange(0, 1, 0.1),
        np.arange(n, dtype=np.float32), np.linspace(x, n, n, endpoint=False), np.linspace(v, w, 3),
        np.linspace(0, 10, 4, dtype=int), np.eye(n, 4, k=1, dtype=np.int8), np.tril(m, -1),
        np.triu(t, k=1), np.mgrid[0:n, 0:4], np.mgrid[0:1:5j], np.ogrid[:n, 1:2:0.25]
    """,
    "statistics": """
        np.sort(np.log(v)), np.sort(big[0]),
        np.sort(m, axis=0), np.argsort(v), np.searchsorted(np.sort(v), w), np.median(v),
        np.searchsorted(np.sort(k), 2, side="right"), np.unique(k, return_counts=True),
        np.nonzero(m > 0), np.diff(m, axis=0), np.diff(v, 2), np.histogram(big, n, weights=big),
        np.histogram(v, bins=4, range=(0, 1)), np.histogram(k, n), np.bincount(k, v, minlength=6),
        np.bincount(k), np.cov(m), np.percentile(v, 25 * x), np.allclose(v, w)
    """,
    "algebra": """
        np.linalg.solve(s, m), np.linalg.inv(s), np.linalg.cholesky(s @ s.T), np.linalg.norm(z),
        np.linalg.norm(m, axis=1), np.linalg.norm(v, 1), np.linalg.eigh(s + s.T), np.fft.fft(v),
        np.linalg.solve(big[:, :40], big[:, 0] + 1), np.linalg.solve(s[::-1], v[:4]),
        np.einsum("ij,j->i", m, v), np.exp(z), z.conj() * v, (z * 2).imag, z[abs(z) > 1] ** 2
    """,
    "iterables": """
        sum(items), [e * 2 for e in items], items, v[:3] * items, sorted(items, reverse=True),
        list(range(n)), np.array([v[i] for i in range(n) if i]), sum(e * e for e in v), min(v),
        any(v[i] < 9 for i in range(99)), [v * e for e in (1, 2)], 2 in k
    """,
}
PROGRAMS = {
    "masks and indices are assigned to": """
        v[v > 0] = 0
        m[m < 0] *= 2
        w[k] = v
        w[k] += 1
        t[:, k, k] = 7
        t[t > 1] = t[t > 1] ** 2
        m[m[:, 0] > 0] = v
        k[k % 4] = k[::-1]
    """,
    "out= and functions that write": """
        np.multiply(w, w, w)
        np.sqrt(m, out=m, where=m > 0)
        np.sum(t, axis=0, out=gaps)
        np.dot(s, s, out=s)
        np.add(v[:-1], 1, out=v[1:])
        m[0].sort()
        np.add.at(w, k, 1)
        np.fill_diagonal(s, 0)
        s @= s
        np.copyto(w, w[::-1] + np.sinc(v))
    """,
    "views stay views": """
        gaps.reshape(2, 2, 7)[0] = 1
        m.T.reshape(-1)[0] = 5
        t.ravel()[3] = 2
        np.flip(v)[0] = 9
        z.imag *= 2
        a, b = np.mgrid[0:n, 0:4]
        a.shape = n * 4
        return a, b
    """,
    "named expressions see the arrays as they were": """
        a = v[:-1] - v[1:]
        b = a * a + a
        v[1:] = b
        c = w * 2
        w[0] = 100
        d = c + v
        v = v * 3
        del c
        return d + v
    """,
    "a loop's first turn may change a type": """
        total, best, wide, last = 0, None, f[0], None
        for i in range(n + 1):
            total += m[i] * 2
            wide = wide + m[i]
            if i == n - 1:
                break
        for e in v:
            if best is None or e > best:
                best = e
        for row in m[:0]:
            w[0] += 1 if last is None else last[0]
            last = row
        return total, best, wide
    """,
    "a slice of one element is broadcast": """
        for i in range(4):
            s[:] = np.minimum(s, s[:, i : i + 1] + s[i : i + 1])
            m[:, i : i + 1] *= m[:, n : n + 1]
        v[n : n + 1] += w[:1]
        row, column = big[n : n + 1], big[:, 0:1]
        return column @ row, row @ row.T, row.ravel(), column.reshape(8, 5), v[-1:0], m[9:10].T
    """,
    "lists": """
        stack, count = [n], 0
        a = []
        for e in v:
            if e > 0:
                a.append(e)
        b = [0] * n
        b[1] = 5
        b[2] += 1
        b += [4, n]
        b.extend(i * i for i in range(20))
        while len(b) > 3:
            count += b.pop()
        return a, b, count, a[-1], a[1:], np.array(a), max(a), stack
    """,
    "recursion": """
        def fibonacci(j):
            return j if j < 2 else fibonacci(j - 1) + fibonacci(j - 2)
        def quicksort(a):
            if len(a) < 2:
                return a
            return np.concatenate((quicksort(a[a < a[0]]), a[:1], quicksort(a[a > a[0]])))
        def is_even(i):
            return i == 0 or is_odd(i - 1)
        def is_odd(i):
            return i != 0 and is_even(i - 1)
        def bump(i):
            if i < len(w):
                w[i] += 1
                return bump(i + 1) + w[i]
            return 0
        return fibonacci(n + 10), quicksort(v), is_even(n), bump(0)
    """,
    "threads call NumPy": """
        total = np.zeros(4)
        for i in prange(40):
            total += np.linalg.solve(s, big[i, :4]) + np.exp(big[i, :4]) @ s
        return total
    """,
}


@pytest.mark.parametrize("topic", RESULTS)
def test_results(topic):
    check(f" return ({RESULTS[topic]})")


@pytest.mark.parametrize("topic", PROGRAMS)
def test_programs(topic):
    check(PROGRAMS[topic])


def test_errors_are_numpys_and_come_before_any_store():
    function = defined("""def f(v, k, case):
        if case == 0: v[k + 5] = 1
        if case == 1: v[:] = v[k - 8]
        if case == 2: v[v > 0] = v[:2]
        if case == 3: v[k[1:] > 0] = 1
        if case == 4: v[:] = v.reshape(2, -1).sum()
        if case == 5: v[:] = v[1:] @ v
        if case == 6: v[:] = v[:0].argmax()
        if case == 7: v[:] = v.sum(case)
        if case == 10: np.array([case * 99 for _ in v], np.uint8)
        if case == 8: np.linalg.cholesky(np.ones((2, 2)))
        for i in prange((case == 9) * 50):
            np.linalg.inv(np.zeros((2, 2)))""")
    given = named_arguments()
    agree(function, *((given["v"], given["k"], case) for case in range(11)))


def test_a_loop_with_no_turn_cannot_change_a_type():
    kernel = jit(defined("def f(m):\n total = 0\n for row in m: total += row\n return total"))
    with pytest.raises(ValueError, match="a loop in f has no turn"):
        kernel(np.ones((0, 2)))


def test_endless_recursion_raises():
    with pytest.raises(RecursionError):
        jit(defined("def f(n): return f(n + 1) + 1"))(0)


def test_exp_and_its_like_have_numpys_digits():
    check(" return np.exp(f), np.tanh(gaps), np.sin(np.exp(big)) * np.arctan2(big, x)", rtol=0)


def test_sums_over_an_axis_are_as_accurate_as_numpys():
    kernel = jit(lambda a: (a.sum(0), a.T.mean(1)))
    for a in np.full((1_000_000, 1), 0.1, "f4"), np.full((1000, 3), 0.1, "f4"):
        assert_same(kernel(a), (a.sum(0), a.T.mean(1)), rtol=1e-6)


def test_a_generator_draws_numpys_numbers():
    def f(rng, v, n):
        single = rng.random(), rng.normal(1, 2), rng.uniform(-1, n), rng.integers(-5, 2**40)
        others = rng.integers(n), rng.exponential(2.0), rng.poisson(3.0), rng.gamma(2.0)
        rng.shuffle(v)
        return single, others, rng.normal(size=(2, n)), rng.choice(9, n, replace=False), v

    for bits in np.random.PCG64, np.random.MT19937:
        ours, theirs = (np.random.Generator(bits(5)) for _ in range(2))
        assert_same(jit(f)(ours, np.arange(9.0), 3), f(theirs, np.arange(9.0), 3))
        assert ours.random() == theirs.random()


def test_a_named_expression_needs_no_array_and_a_dead_one_is_freed(project):
    project.write(
        "main.py",
        """
        import sys, numpy as np
        from keepwarm.kernel import jit

        @jit
        def fused(a):
            d = a - 1
            e = np.exp(d * d)
            return np.sum(e + a) + a @ a

        @jit
        def chained(a):
            b = np.cumsum(a)
            c = np.sort(b)
            d = np.cumsum(c)
            return np.cumsum(d)[0]

        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])

        a = np.ones(5_000_000)
        fused(a[:99]), chained(a[:99])
        before = peak()
        for kernel in fused, chained:
            kernel(a)
            print(round((peak() - before) * 1024 / a.nbytes))
        print("scipy" in sys.modules)
        """,
    )
    assert project.output() == "0\n2\nFalse"


def test_c_that_stands_alone_has_all_but_what_numpy_runs(tmp_path):
    def f(m, k):
        total = np.zeros(len(m))
        for i in prange(len(k)):
            total += m @ m[k[i]]
        return np.exp(m).std(0), m[m > 0].max(), [e for e in total if e], m[:, k].reshape(-1)

    given = named_arguments()
    source = jit(f).source(given["m"], given["k"])
    command = ["cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "-c", "-x", "c", "-", "-o", "o"]
    subprocess.run(command, input=source.encode(), cwd=tmp_path, check=True)
    for target, place in ("c", "stands alone"), ("opencl", "OpenCL device"):
        with pytest.raises(KernelError, match=f"np.argsort is left to NumPy.*{place}"):
            jit(lambda v: np.argsort(v)[0], target=target).source(given["v"])


def test_the_manual_lists_the_registry():
    assert registry.table() in (Path(__file__).parents[2] / "docs/kernel.md").read_text()

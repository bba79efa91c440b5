"""`fuse` and `blitz` as a user meets them."""

import pickle
import tracemalloc
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest

import keepwarm
from keepwarm.kernel import KernelError, blitz, fuse, jit
from tests.kernel import formulas
from tests.kernel.formulas import assert_close, quietly
from tests.kernel.objects import each_text_compiles_once  # noqa: F401
from tests.kernel.oracle import defined

X = np.linspace(-2, 3, 11)
GRID = np.arange(12.0).reshape(3, 4)
Pair = namedtuple("Pair", "low high")


@fuse
def mix(a, b, k=2):
    return k * a + b


def same(function, *calls, ulps=0):
    fused = fuse(function)
    for call in calls:
        got, wanted = fused(*call), quietly(function, *call)
        assert type(got) is type(wanted)
        for pair in zip(got, wanted, strict=True) if isinstance(got, tuple) else [(got, wanted)]:
            assert_close(*pair, ulps)
    return fused


def test_out_may_overlap_an_input_or_differ_in_type(target):
    fused, n = fuse(mix, target=target), 300_000
    for key in np.s_[:n], np.s_[1 : n + 1], np.s_[n:0:-1], np.s_[::2]:
        x = np.arange(2.0 * n)
        wanted, out = 2 * x[:n] + x[2 : n + 2], x[key]
        assert fused(x[:n], x[2 : n + 2], out=out) is out
        assert_close(out, wanted)
    x = X.copy()
    assert_close(fused(x, b=x, out=(x,)), 3 * X)
    for out in np.zeros((2, 11), "f4"), np.zeros(11, ">f8"), np.zeros(11, complex):
        assert fused(X, X, out=out) is out and (out == (3 * X).astype(out.dtype)).all()
    with pytest.raises(TypeError, match="same_kind"):
        fused(X, X, out=np.zeros(11, int))
    with pytest.raises(ValueError, match="read-only"):
        fused(X, X, out=np.broadcast_to(0.0, 11))
    with pytest.raises(ValueError, match="non-broadcastable output"):
        fused(X, X, out=np.zeros(1))
    with pytest.raises(ValueError, match="one entry for each result"):
        fused(X, X, out=(x, x))
    with pytest.raises(ValueError, match=r"not be broadcast together with shapes \(11,\) \(3,4\)"):
        fused(X, GRID)


def test_the_result_lies_in_memory_as_numpys_does():
    rng = np.random.default_rng(0)
    for _ in range(50):
        a = formulas.rearranged(rng, np.ones((2, 3, 4)))
        for b in a, np.ones(4), np.ones(()), np.ones((2, 3, 4)):
            assert mix(a, b).strides == (2 * a + b).strides
    assert type(mix(np.ones(()), np.ones(()))) is np.float64


def test_no_temporary_is_made():
    a, b = np.ones((2, 1000, 1000))
    mix(a, b)
    tracemalloc.start()
    mix(a, b.T, out=a)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 20


def test_python_numbers_are_weak_and_checked():
    small = np.arange(4, dtype="i1")
    assert_close(mix(small, small, 100), 100 * small + small)
    assert mix(small, 1.5).dtype == np.float64
    for array in small, small[:0]:
        with pytest.raises(OverflowError, match="300 out of bounds for int8"):
            mix(array, array, 300)


def test_each_result_has_its_own_shape_and_a_swap_is_safe():
    def f(a, b):
        return Pair(2**a, b + 1)

    a, b = np.arange(3), np.arange(3, 6)
    fused = same(f, (a, b), (a, b[:, None]), (a[:2], b))
    fused(a, b, out=(b, a))
    assert (a.tolist(), b.tolist()) == ([4, 5, 6], [1, 2, 4])
    fused(a, b[::-1], out=(b, a))
    assert (a.tolist(), b.tolist()) == ([5, 3, 2], [16, 32, 64])
    with pytest.raises(ValueError, match="negative integer powers"):
        fused(-a, b)


def test_conditionals_helpers_and_loops_go_element_by_element(target):
    def softplus(v, sharp=2.0):
        if v * sharp > 3:
            return v
        if v < -1.6:
            return 0
        return np.log1p(np.exp(v * sharp)) / sharp

    def f(a, b):
        steps, left = 0, abs(a)
        while left > 0.3:
            left = left / 2
            steps += 1
        return softplus(a) + (b if 0 < a <= 2 or not b else max(a, -b)) + steps

    b = np.array([[0.0], [1.5]])
    assert_close(fuse(f, target=target)(X, b), np.vectorize(f)(X, b), 4)


def test_views_attributes_and_inner_reductions():
    def f(u, p, i):
        inner = u[1:-1, ::-1]
        e = np.exp(inner - inner.max(axis=1, keepdims=True))
        e2 = e / e.sum(axis=1)[:, None]
        e2 *= p.scale
        return e2 + (u * 2).T[i, 0] * len(u) + GRID[0], np.sqrt(np.sum(u * u))

    same(f, (GRID, SimpleNamespace(scale=2), 1), (GRID + 5, SimpleNamespace(scale=3), -1), ulps=8)


def test_flags_none_and_functions_are_compiled_in():
    def f(a, w=None, *, halve=False, g=abs):
        a = g(a) if w is None else a * w[0]
        return a / 2 if halve else a

    fused, n = fuse(f), np.arange(-2, 2)
    for options in [{"halve": True}, {"halve": False}] * 2 + [{"w": X}]:
        assert_close(fused(n, **options), f(n, **options))


def test_a_test_of_numbers_keeps_the_type_and_shape_of_its_branch():
    def f(a, b, k):
        if k < 0:
            raise ValueError("below zero")
        return a if k and 1 / k < 1 else b / 2

    fused = same(f, *((np.arange(4), GRID, k) for k in (2, 1, 0, 3)))
    assert keepwarm.stats().misses == 2
    with pytest.raises(ValueError, match="below zero"):
        fused(X[:0], X[:0], -1)


def test_functions_that_are_made_of_others():
    def f(a, n):
        close = np.isclose(a, np.round(a, 1)), np.nan_to_num(a / (n % 3), nan=7)
        return *close, *np.divmod(n, 3), np.where(n > 3, n, 0).clip(-1, 300), np.count_nonzero(n)

    same(f, (X.astype("f4") / 2 + 1, np.arange(11, dtype="u1")))


def test_a_kept_plan_serves_only_its_own_layout():
    def f(a, b, axis):
        return np.sum(a * b, axis=axis)

    grids = GRID, GRID + 1, np.asfortranarray(GRID), GRID[::-1], GRID.astype(">f8"), GRID[:0]
    same(f, *((a, b, axis) for axis in (0, 1) for a in grids for b in (a, GRID[0], GRID[1])))


def test_an_update_keeps_its_type_and_one_power_is_numpys():
    def f(a, b, p):
        t = a * 2
        t += b
        return t, b**p, np.zeros_like(a) + (b < 0) ** 2

    b = np.array([-np.inf, -0.0, 0.1, 4])
    same(f, *((np.ones(4, "f4"), b, p) for p in (0.5, 2.0, -1.0)))


def test_an_update_never_grows_its_array(target):
    def f(a, b):
        a = a * 2
        a += b
        return a

    fused = fuse(f, target=target)
    for a, b in (GRID, GRID), (GRID, GRID[0]), (np.array(2.0), GRID):
        assert_close(fused(a, b), f(a, b))
    for a, b in (GRID[0], GRID), (X[:1], X), (X, X[None]):
        with pytest.raises(ValueError, match="non-broadcastable output operand"):
            fused(a, b)


def test_a_name_may_be_assigned_again_and_a_ufunc_sliced():
    def f(a, b):
        first = a[0]
        a = np.asarray(a)
        a = a - a.mean()
        a = np.abs(a / a.std())
        b = np.expand_dims(b, 1)
        return sum((a[1:], a[:-1], first, b - np.median(b)))

    same(f, (X, GRID[0]), ulps=8)


def test_complex_numbers():
    z = X + 1j * X[::-1]
    got = fuse(lambda z, a: (np.exp(1j * a) * z.conj() / (z + 9) + abs(z) * z.imag).mean())(z, X)
    assert got == pytest.approx((np.exp(1j * X) * z.conj() / (z + 9) + abs(z) * z.imag).mean())


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("a += 1\n return a", "in place"),
        ("t = a * 2\n u = t\n t += 1\n return u", "in place"),
        ("a += 1\n a = a * 2\n return a", "in place"),
        ("u = a\n a = u\n a += 1\n return u", "in place"),
        ("a[0] = 1\n return a", "cannot assign"),
        ("t = a * 2\n t += 1\n return t - t.mean()", "not known until"),
        ("t = a * 2\n u = t[1:]\n t += 1\n return u", "cannot be indexed"),
        ("g = lambda: a[0]\n a = a * 2\n return g()", "cannot be indexed"),
        ("for _ in range(2):\n  a = a - a[0]\n return a", "cannot be indexed"),
        ("x, y = a\n return x", "Take each row"),
        ("return np.cumsum(a)", "cannot call cumsum"),
        ("return sum(a)", "needs a tuple"),
        ("return a & 1", "not defined for float64"),
        ("print(a)", "cannot print"),
        ("a * 2", "cannot return None"),
    ],
)
def test_refusals(body, words):
    with pytest.raises(KernelError, match=words):
        fuse(defined(f"def f(a):\n {body}"))(X)


def test_subclasses_are_never_stripped():
    masked = np.ma.masked_less(X, 0)
    mix(X, X, out=X.copy())
    for call in (
        lambda: mix(masked, X),
        lambda: mix(X, X, out=masked),
        lambda: blitz(lambda: masked[1:] * 2),
        lambda: blitz(lambda: X - masked.mean()),
    ):
        with pytest.raises(KernelError, match="MaskedArray"):
            call()
    with pytest.raises(KernelError, match="list"):
        mix([1.0], X)


def test_rebinding_takes_effect_at_the_next_call():
    function = defined("RATE = 2\ndef g(v): return v * RATE + W\ndef f(v): return g(v)")
    module, fused = function.__globals__, fuse(function)
    for change in {"W": X.copy()}, {"W": X[::-1]}, {"RATE": 3}, {"g": np.negative}:
        module.update(change)
        for _ in range(2):
            assert_close(fused(X), function(X))
    assert keepwarm.stats().misses == 4


def test_blitz_compiles_once_for_any_arrays_and_numbers():
    def step(u, rate, n, g):
        blitz(lambda: u[1:n] + rate * g(u[: n - 1]), out=u[1:n])

    for k, g in enumerate([np.square] * 4 + [np.abs, np.square]):
        u = np.arange(9.0 + k)[:: 1 + k % 2]
        wanted = u.copy()
        wanted[1 : 2 + k // 2] += k / 3 * g(u[: 1 + k // 2])
        step(u, k / 3, 2 + k // 2, g)
        assert_close(u, wanted)
    assert keepwarm.stats().misses == 2
    with pytest.raises(NameError, match="missing"):
        blitz(defined("f = lambda: missing + 1"))


def test_blitz_sees_names_that_an_inner_function_shadows():
    def evaluate(a):
        def formula():
            def double(v):
                a = v / 2
                return a * 4

            return (lambda a: double(a))(a + 1) - a

        return blitz(formula)

    for array in X, GRID:
        assert_close(evaluate(array), (array + 1) * 2 - array)


def test_a_method_reads_its_object_at_each_call():
    class Line:
        def __init__(self, slope):
            self.__slope, self.other__slope = slope, 10.0

        @fuse
        def at(self, x):
            return self.other__slope + self.__slope * x

    assert [Line(k).at(X)[0] for k in (1.0, 2.0)] == [8, 6]
    assert keepwarm.stats().misses == 1


def test_explain_verify_pickle_and_use_in_a_kernel():
    fused = fuse(exact=True)(defined("def f(v): return v[1:] + 1"))
    assert not keepwarm.explain(fused, X)
    copy = pickle.loads(cloudpickle.dumps(fused))
    assert keepwarm.fingerprint(copy) == keepwarm.fingerprint(fused)
    assert keepwarm.fingerprint(fuse(fused.__wrapped__)) != keepwarm.fingerprint(fused)
    copy(X)
    assert keepwarm.explain(fused, GRID)
    with keepwarm.configure(mode="verify"):
        assert_close(fused(X), X[1:] + 1)
    assert pickle.loads(pickle.dumps(mix)) is mix
    assert_close(jit(lambda x: fused(x) * 2)(X), (X[1:] + 1) * 2)


def test_a_warm_start_needs_no_compiler_and_threads_change_nothing(project):
    project.write(
        "main.py",
        """
        import os, sys, zlib, numpy as np
        import keepwarm.kernel
        is_lazy = "keepwarm.kernel._fuse" not in sys.modules
        from keepwarm.kernel import blitz

        a = np.linspace(0, 50, 1_000_003)
        before = len(os.listdir("/proc/self/task"))
        wave, total = blitz(lambda: (np.sin(a) ** 2, np.sum(np.exp(-a))))
        print(zlib.crc32(wave), repr(total), is_lazy)
        print(len(os.listdir("/proc/self/task")) - before, "keepwarm.kernel._ir" in sys.modules)
        """,
    )
    cold = project.output(OMP_NUM_THREADS=1).split("\n")
    warm = project.output(OMP_NUM_THREADS=3, PATH="").split("\n")
    assert cold[0] == warm[0] and cold[0].endswith("True")
    assert (cold[1], warm[1]) == ("0 True", "2 False")


def test_callers_on_many_threads():
    a = np.random.default_rng(0).random((500, 400))
    with ThreadPoolExecutor(4) as threads:
        for got in threads.map(mix, [a] * 20, [a[::-1, :1]] * 20):
            assert_close(got, 2 * a + a[::-1, :1])


def test_arrays_on_a_device_choose_opencl(opencl):
    import pyopencl as cl
    from pyopencl.array import Array, to_device

    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    by_rows, by_columns = to_device(queue, GRID), to_device(queue, np.asfortranarray(GRID))
    result = mix(by_columns, by_rows)
    assert isinstance(result, Array)
    assert_close(result.get(), 3 * GRID)
    assert mix(by_columns, by_columns).flags.f_contiguous
    assert_close(mix(by_rows[:, ::-2], GRID[:, :1]).get(), 2 * GRID[:, ::-2] + GRID[:, :1])
    line = to_device(queue, X)
    mix(line[:-1], line[:-1], out=line[1:])
    assert_close(line.get()[1:], 3 * X[:-1])
    assert_close(blitz(lambda: (by_columns * 2).sum(axis=0)).get(), 2 * GRID.sum(axis=0))
    for formula in lambda: line / line.std(), lambda: np.asarray(line) * 2, lambda: X @ line:
        with pytest.raises(KernelError, match="left to NumPy"):
            blitz(formula)
    with pytest.raises(KernelError, match="on an OpenCL device"):
        fuse(mix, target="c")(line, line)

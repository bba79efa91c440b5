"""Seeded expressions, dtypes, shapes and strides give what NumPy gives."""

import itertools
import math

import numpy as np
import pytest

from keepwarm.kernel import fuse
from tests.kernel import formulas
from tests.kernel.formulas import assert_close, quietly
from tests.kernel.objects import each_text_compiles_once  # noqa: F401
from tests.kernel.oracle import defined


def check_arithmetic(seed, target):
    rng = np.random.default_rng(seed)
    dtypes = [formulas.DTYPES[(seed + step) % 12] for step in (0, *rng.choice([0, 1, 3, 7, 11], 2))]
    texts = formulas.expressions(seed, dtypes, 14)
    function = defined(f"def f(a, b, c, k, x, s): return {', '.join(texts)}")
    fused = fuse(function, target=target)
    for _ in range(25):
        given = *formulas.operands(rng, dtypes), *formulas.SCALARS
        # NumPy's 0-d results are scalars, whose arithmetic has rules of its own.
        wanted = quietly(
            function, *(a if np.ndim(a) or k > 2 else a[None] for k, a in enumerate(given))
        )
        shape = np.broadcast_shapes(*map(np.shape, given))
        for text, got, right in zip(texts, fused(*given), wanted, strict=True):
            assert type(got) is (np.ndarray if shape else right.dtype.type), text
            assert_close(got, right.reshape(shape), note=f"{text} of {dtypes}")


def check_errors(seed, target):
    rng = np.random.default_rng(seed)
    text, dtypes = formulas.FALLIBLE[seed % 8], rng.choice(formulas.DTYPES[1:9], 2)
    function = defined(f"def f(a, b, k): return {text}")
    fused = fuse(function, target=target)
    for k in 0, 1, 3, -1, 127, 128, 256, -129, 2**16, 2**31, -(2**40):
        a, b = (
            rng.integers(low, 4, 5).astype(d) for low, d in zip((0, k % 2), dtypes, strict=True)
        )
        got, wanted = formulas.outcome(fused, a, b, k), formulas.outcome(function, a, b, k)
        if isinstance(wanted, type) or isinstance(got, type):
            assert got is wanted, f"{text} of {dtypes} and {k}"
        else:
            assert_close(got, wanted, 4, f"{text} of {dtypes} and {k}")


@pytest.mark.parametrize("seed", range(8))
def test_errors_are_of_numpys_classes(seed):
    check_errors(seed, "c")


@pytest.mark.parametrize("seed", range(12))
def test_arithmetic_is_exact_on_c(seed):
    check_arithmetic(seed, "c")


@pytest.mark.parametrize("seed", [102, 107])
def test_arithmetic_is_exact_on_opencl(seed, opencl):
    check_arithmetic(seed, "opencl")


def all_functions():
    return defined(f"def f(a, b): return {', '.join(formulas.ROUNDED)}")


@pytest.mark.parametrize(
    ("target", "dtype"), [("c", "f8"), ("c", "f4"), ("opencl", "f8")], indirect=["target"]
)
def test_functions_are_within_four_ulps_wherever_an_element_lies(target, dtype):
    rng, function = np.random.default_rng(1), all_functions()
    fused = fuse(function, target=target)
    spread = rng.normal(size=(2, 3000)) * 10.0 ** rng.integers(-3, 3, (2, 3000))
    a, b = np.hstack([formulas.values(rng, (2, 1001), dtype), spread.astype(dtype)])
    results = fused(a, b)
    exact = quietly(function, a.astype(np.longdouble), b.astype(np.longdouble))
    for text, got, right in zip(formulas.ROUNDED, results, exact, strict=True):
        assert_close(got, quietly(right.astype, dtype), 4, text)
    if target == "c":
        for part in (slice(3, None), slice(None, None, -7), slice(1500, 1501), 2000):
            for got, whole in zip(fused(a[part, ...], b[part, ...]), results, strict=True):
                assert_close(got, whole[part])


@pytest.mark.parametrize(
    ("target", "dtype"), [("c", "f8"), ("c", "f4"), ("opencl", "f4")], indirect=["target"]
)
def test_whole_powers_are_within_four_ulps(target, dtype):
    powers = [f"a ** {n}" for n in (-33, -6, -4, -3, -2, 0, 3, 4, 5, 6, 7, 12, 33.0, "k")]
    function, rng = defined(f"def f(a, k): return {', '.join(powers)}"), np.random.default_rng(4)
    reach = np.finfo(dtype).maxexp
    spread = rng.normal(size=40_000) * 2.0 ** (rng.integers(-reach, reach, 40_000) // 2)
    a = np.hstack([formulas.values(rng, 200, dtype), rng.normal(size=40_000), spread]).astype(dtype)
    fused = fuse(function, target=target)
    for k in 3, 4, -5, 2**40:
        exact = quietly(function, a.astype(np.longdouble), k)
        for text, got, right in zip(powers, fused(a, k), exact, strict=True):
            assert_close(got, quietly(right.astype, dtype), 4, text)
            assert not np.any((np.signbit(got) != np.signbit(right)) & ~np.isnan(right)), text


@pytest.mark.parametrize(("dtype", "near"), [("f8", 2e-8), ("f4", 1e-3)])
def test_sines_keep_their_range_and_their_accuracy_near_zeros(dtype, near):
    fused = fuse(lambda x: (np.sin(x), np.cos(x)))
    quarters = np.arange(0, 10**7, 499) * (np.pi / 2)
    peaks = np.arange(1, 9)[:, None] * (np.pi / 2) + np.linspace(-near, near, 20_000)
    x = np.hstack([quarters, *peaks]).astype(dtype)
    for got, function in zip(fused(x), (np.sin, np.cos), strict=True):
        assert_close(got, function(x, dtype="f8").astype(dtype), 4)
        assert abs(got).max() == 1
    assert list(map(repr, map(float, fused(np.array(-0.0, dtype))))) == ["-0.0", "1.0"]


def test_exact_is_the_c_librarys_result():
    x = np.random.default_rng(2).uniform(0, 9, 2000)
    fused = fuse(lambda x: np.sin(x) * np.exp(x) + x**1.7, exact=True)
    assert fused(x).tolist() == [math.sin(v) * math.exp(v) + v**1.7 for v in x.tolist()]


def reductions(a, b, axis, keepdims):
    t = a * b
    return (
        np.sum(t, axis=axis, keepdims=keepdims),
        t.mean(axis, keepdims=keepdims),
        np.min(t, axis, keepdims=keepdims),
        t.max(axis=axis, keepdims=keepdims),
        np.any(t > 2, axis=axis, keepdims=keepdims),
        (t != 2).all(axis=axis, keepdims=keepdims),
    )


def check_reductions(fused, a, b, axis, keepdims=np.False_):
    try:
        wanted = quietly(reductions, a, b, axis, bool(keepdims))
    except ValueError:
        with pytest.raises(ValueError, match="zero-size array"):
            quietly(fused, a, b, axis, keepdims)
        return
    for got, right in zip(quietly(fused, a, b, axis, keepdims), wanted, strict=True):
        assert type(got) is type(right)
        assert_close(got, right, note=f"{a.shape} {b.shape} {axis}")


def small_numbers(rng, shape, dtype):
    """Their sums are exact in any order."""
    array = rng.integers(-3, 4, shape).astype(dtype)
    if array.dtype.kind == "f" and array.size and rng.random() < 0.2:
        array.flat[rng.integers(array.size)] = rng.choice([np.nan, np.inf])
    return formulas.rearranged(rng, array) if rng.random() < 0.6 else array


@pytest.mark.parametrize(
    ("target", "dtype", "count"),
    [("c", "f4", 1), ("c", "i1", 2), ("c", "f2", 0), ("opencl", "f8", 1)],
    indirect=["target"],
)
def test_reductions_over_any_axes(target, dtype, count):
    rng, fused = np.random.default_rng(count), fuse(reductions, target=target)
    for shape in formulas.SHAPES:
        for axes in itertools.permutations(range(-1, len(shape) - 1), count):
            a, b = small_numbers(rng, shape, dtype), small_numbers(rng, shape[1:], dtype)
            axis = axes[0] if count == 1 else axes or None
            check_reductions(fused, a, b, axis, np.bool_(rng.integers(2)))
    if target == "c" and count == 1:  # Large enough for each way of sharing among threads.
        for shape in (3, 200_001), (200_001, 3), (40, 9001), (2, 30, 9001), (70, 50, 90):
            for axis in range(len(shape)):
                check_reductions(fused, *(small_numbers(rng, shape, dtype) for _ in "ab"), axis)


def test_sums_are_as_accurate_as_numpys(target):
    fused = fuse(lambda a: np.sum(a * 3), target=target)
    rng = np.random.default_rng(3)
    for a in (
        np.full(2_000_003, 0.1, "f4"),
        rng.random(1_000_000, "f4"),
        rng.random(6000, "f4")[::2],
    ):
        right = math.fsum((a * 3).tolist())
        allowed = max(abs(float(np.sum(a * 3)) - right), 2 * np.spacing(np.float32(right)))
        assert abs(float(fused(a)) - right) <= allowed

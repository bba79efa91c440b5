"""`fuse` gives for pandas columns what pandas gives."""

import numpy as np
import pytest

from keepwarm.kernel import KernelError, blitz, fuse
from tests.kernel.objects import each_text_compiles_once  # noqa: F401
from tests.kernel.oracle import defined

pd = pytest.importorskip("pandas")

A = pd.Series([1.0, -2.0, 4.0, 3.0], [7, 5, 0, 1], name="a")
B = pd.Series([2.0, np.nan, 0.0, 1.0], A.index, name="b")
N = pd.Series([3, 0, -1, 8], A.index, name="n")


def assert_same(got, wanted):
    assert type(got) is type(wanted)
    if isinstance(wanted, tuple):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair)
    elif isinstance(wanted, pd.Series):
        pd.testing.assert_series_equal(got, wanted)
    else:
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize(
    "text",
    [
        "2 * a + 1, np.sqrt(abs(a)) * b, np.where(a > 0, a, n), n % 2 == 0, a.clip(0, 2)",
        "(a * b).sum(), np.max(b), b - b.mean(), a / a.std()",
        "n // n, n % (n - 3)",
        "a.clip(b, 9)",
        "(b * 0).any()",
        "a.iloc[1:] - a.iloc[:-1], a[0] + a.shift(1)",
    ],
)
def test_results_are_those_of_pandas(text):
    function = defined(f"def f(a, b, *, n): return {text}")
    fused = fuse(function)
    for b in B, B.fillna(1), B[::-1], B.rename("a"):
        assert_same(fused(A, b, n=N), function(A, b, n=N))


def test_a_table_gives_its_columns_and_the_pass_is_fused():
    table, calls = pd.DataFrame({"a": A, "b": B}), []

    class Counting(pd.Series):
        def __mul__(self, other):
            calls.append(len(self))
            return super().__mul__(other)

    def f(a, b):
        return a * b

    assert_same(blitz(lambda: table.a * table["b"]), A * B)
    fused, out = fuse(f), np.empty(4)
    assert_same(fused(Counting(A), B), A * B)
    assert fused(Counting(A), B, out=out) is out and out[0] == 2
    assert 4 not in calls
    assert_same(fused(N, 2), N * 2)
    assert_same(fused(A[:0], 2), A[:0] * 2)
    with pytest.raises(KernelError, match="column of Int64"):
        fused(N.astype("Int64"), 2)


def test_a_branch_goes_element_by_element_and_never_pairs_by_position():
    fused = fuse(lambda a, b: a if a > 0 else b)
    assert_same(fused(A, B), A.where(A > 0, B).rename(None))
    with pytest.raises(KernelError, match="different indexes"):
        fused(A, B[::-1])

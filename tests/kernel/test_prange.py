"""A prange uses threads where its turns are independent, and nowhere else."""

import numpy as np
import pytest

from keepwarm import KeepwarmWarning
from keepwarm.kernel import jit
from tests.kernel.objects import each_text_compiles_once  # noqa: F401
from tests.kernel.oracle import agree, defined

RACES = [
    "y[k[i]] += 1",
    "y[k[i]] = i",
    "y[0] += k[i]",
    "y[i] = y[i - 1] + 1",
    "y[i] = y[n - 1 - i]",
    "y[i // 2] += 1",
    "y[i] = np.sum(y)",
    "y[i : i + 2] += 1",
    "y[2 * i] = y[i]",
    "m[i, 1] = m[0, i]",
    "m[i] = m.T[i]",
    "m[0, :] = i",
    "for j in range(w): y[i + j] += 1",
    "for j in range(w + 1): y[i * w + j] += 1",
    "for j in range(k[i], k[i + 1]): y[j] += 1",
    "for j in range(n): m[i, j] = m[j, i]",
    "z = y if i % 2 else m[0]\n  z[i] = z[i + 1]",
    "j = i\n  if k[i]: j = 0\n  y[j] += 1",
    "y += 1\n  m[i] = y",
]
INDEPENDENT = [
    "y[i] += k[k[i]]",
    "y[n - 1 - i] += 1",
    "y[2 * i] = y[2 * i + 1] + y[2 * i + 3]",
    "y[i * w : (i + 1) * w] += 1",
    "y[k[i]] = 1",
    "m[i] = m[i] * 2 + y",
    "m[:, i] *= y[i]",
    "m[i // w, i % w] += 1",
    "m[w + 1, i] = m[w, i + 1]",
    "row = m[i]\n  for j in range(n): row[j] += row[0]",
    "for j in range(n): m[j][i] += 1",
    "for j in range(w): y[i * w + j] += 1",
    "for j in range(i * w, min(n, (i + 1) * w)): y[j] += 1",
    "for j in range(i + 1, n): m[i, j] = m[j, i] = k[j]",
    "t = np.zeros(3)\n  t[k[i]] = 1\n  y[i] = t[0]",
    "y += m[i]",
]


def looping(body):
    return defined(f"def f(y, m, k, n, w):\n for i in prange(n):\n  {body}")


def arguments(n=20, w=3):
    return np.arange(90.0), np.arange(8100.0).reshape(90, 90), np.arange(90) % 3, n, w


@pytest.mark.parametrize("body", RACES + INDEPENDENT)
def test_threads_are_used_only_without_races(body):
    assert ("kw_parallel" in jit(looping(body)).source(*arguments())) == (body in INDEPENDENT)


def test_a_race_runs_in_order_with_one_warning():
    function = defined("def f(x, h, y):\n for i in prange(len(x)):\n  y[i : i + len(h)] += h")
    with pytest.warns(KeepwarmWarning, match="one thread.*'y'") as seen:
        agree(function, *[(np.ones(2000), np.ones(9000), np.zeros(11_000))] * 2)
    assert len(seen) == 1


def test_what_depends_on_the_arguments_is_tested_at_the_call(target):
    function = defined(
        "def f(m, new, old):\n for i in prange(1, m.shape[1]): m[new, i] = m[old, i - 1] + 1"
    )
    agree(function, (np.zeros((2, 9000)), 0, 1), target=target)
    with pytest.warns(KeepwarmWarning, match="one thread"):
        agree(function, (np.zeros((2, 9000)), 1, 1), (np.zeros((2, 9000)), 1, -1), target=target)


def test_rows_are_added_up_by_threads():
    def aliased():
        _, m, *rest = arguments()
        return m[5], m, *rest

    agree(looping("y += m[i]\n  k[:] ^= i"), arguments(), arguments(0), arguments(85), aliased)


def test_an_array_that_repeats_its_elements_is_written_in_order():
    def repeating():
        return np.lib.stride_tricks.as_strided(np.zeros(1), (500_000,), (0,)), 0, 0, 500_000, 0

    agree(looping("y[i] += 1"), repeating)

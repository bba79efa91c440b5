"""Kernels mean what their functions mean."""

import math

import numpy as np
import pytest

from keepwarm.kernel import KernelError, jit, prange
from tests.kernel import programs
from tests.kernel.objects import each_text_compiles_once  # noqa: F401
from tests.kernel.oracle import agree, defined


@pytest.mark.parametrize(("function", "calls"), programs.ANYWHERE)
def test_agrees_with_python(function, calls, target):
    agree(function, *calls, target=target, rtol=1e-14)


@pytest.mark.parametrize(("function", "calls"), programs.ON_C)
def test_agrees_with_python_on_c(function, calls):
    agree(function, *calls, rtol=1e-14)


def test_results_have_numpys_types():
    def f(x, k):
        return x[0] * 2.0, k[0] + 1, k[0] / 2, x[0] > 0, len(x) > 0, float(x[0]), k[0] * x[0]

    args = np.ones(1, "f4"), np.ones(1, "i1")
    assert list(map(type, jit(f)(*args))) == list(map(type, f(*args)))


def test_a_parameter_of_a_default_lambda_is_no_local():
    shift = 3

    def f(x, g=lambda shift: shift * 2):
        return g(x) + shift

    agree(f, (1,))


def test_an_int_that_outgrows_64_bits_raises():
    kernel = jit(defined("def f(n):\n p = 1\n for i in range(1, n + 1): p *= i\n return p"))
    assert kernel(20) == 2432902008176640000
    with pytest.raises(OverflowError, match="64 bits"):
        kernel(21)


def test_odd_memory(target):
    def f(x, i):
        if i >= 0:
            x[i] = x[i - 1] + 1
        return x[0]

    unaligned = np.ndarray(3, "f8", bytearray(25), offset=1)
    agree(
        f,
        lambda: (np.frombuffer(bytes(16)), 1),
        lambda: (np.frombuffer(bytes(16)), -1),
        target=target,
    )
    assert jit(f, target=target)(unaligned, 0) == unaligned[0] == 1


def test_index_error_is_numpys_and_the_first():
    @jit
    def f(x, n):
        for i in prange(n):
            x[i] = 1

    with pytest.raises(IndexError, match=r"^index 500 is out of bounds for axis 0 with size 500$"):
        f(np.zeros(500), 9000)


def test_sqrt_is_checked_unless_it_cannot_fail():
    def f(a, b):
        r = a * a + 0.5
        s = r * r
        s -= b
        return math.sqrt(r) + math.sqrt(s)

    assert agree(f, (1.0, 1.0), (1.0, 9.0)).source(1.0, 1.0).count("/* ValueError") == 1


def test_checks_are_hoisted_or_dropped():
    def f(x, k):
        for i in range(1, len(x) - 1):
            x[i] = x[i - 1] + x[i + 1]
        return x[k]

    assert jit(f).source(programs.V, 1).count("if (!kw_in_bounds") == 1
    assert "kw_in_bounds" not in jit(f, boundscheck=False).source(programs.V, 1)
    assert jit(f, boundscheck=False)(programs.V.copy(), -1) == -7


def test_print_is_pythons_and_text_stays_text(target, capsys):
    def f(x, n):
        for i in prange(n):
            print('"%s%n */ ??/ é\\', i, x[i], x[i] > 0, f"{x[i]:6.2f}{{}}", (i, 0.1), sep="|")

    f(programs.V, 2)
    wanted = capsys.readouterr().out
    jit(f, target=target)(programs.V, 2)
    assert capsys.readouterr().out == wanted


REFUSED = {
    "return {v for v in x}": ("no sets", "{v for v in x}"),
    "return float(x)": ("one element at a time", "float(x)"),
    "return x[n / 2]": ("must be an integer", "x[n / 2]"),
    "return x[0, 1]": ("2 indices", "x[0, 1]"),
    "return np.roots(x)": ("cannot call roots", "np.roots(x)"),
    "return 1 + missing": ("'missing' is not defined", "missing"),
    "return np.concatenate((x, x[None]))": ("same number of axes", "np.concatenate((x, x[None]))"),
    "return np.random.rand()": ("numpy.random.Generator", "np.random.rand()"),
    "a = [n]; b = a; a.append(n)": ("under one name", "a.append(n)"),
    "a = [n]; a.append(0.5)": ("both int and float", "a.append(0.5)"),
    "x.shape = (2, 3)": ("reshape", "x.shape"),
    "return x.tobytes()": ("no attribute 'tobytes'", "x.tobytes"),
    "return n + 2**70": ("64 bits", "n + 2 ** 70"),
    "return 1 << 200": ("64 bits", "return 1 << 200"),
    "return x.shape[3]": ("outside a tuple of 1", "x.shape[3]"),
    "return math.sqrt(n, n)": ("too many", "math.sqrt(n, n)"),
    "return 'a' + n": ("needs a number", "'a' + n"),
    "x[0] = 1j": ("complex", "x[0]"),
    "for i in prange(n): n = i\n return n": ("is set in a prange", "n"),
    "if n: n = x\n return n": ("different names", "n"),
    "if n: return 1": ("returns an int on one path and None", "return 1"),
}


@pytest.mark.parametrize("body", REFUSED)
def test_refusals_point_at_the_cause(body):
    words, culprit = REFUSED[body]
    with pytest.raises(KernelError, match=words) as caught:
        jit(defined(f"def f(x, n):\n {body}"))(programs.V, 1)
    _, line, carets, advice = str(caught.value).split("\n")
    assert line[carets.index("^") : len(carets)] == culprit
    assert advice


def test_all_errors_are_told_at_once():
    function = defined("""def f(x, n):
        a = np.roots(x) + np.unwrap(x)
        for i in range(len(a)):
            table = {i: a[i]}
            x[i] = a[i] + np.sum(table)
        try:
            return x.tobytes()
        finally:
            pass""")
    outer = defined("def f(x, n):\n y = inner(x, n)\n return helper(x), y, x.dump")
    outer.__globals__.update(inner=function, helper=defined("def f(v): return np.i0(v)"))
    with pytest.raises(KernelError) as caught:
        jit(outer)(programs.V, 1)
    problems = [each.split("\n")[0].split(": ", 1)[1] for each in str(caught.value).split("\n\n")]
    causes = "roots", "unwrap", "dicts", "try", "i0", "'dump'"
    assert all(cause in problem for cause, problem in zip(causes, problems, strict=True))


def test_a_refusal_shows_the_line_of_the_file():
    def f(é):
        return é + {1: 2}[é]  # as written

    with pytest.raises(KernelError) as caught:
        jit(f)(1)
    assert str(caught.value).split("\n")[:3] == [
        f"test_language.py:{f.__code__.co_firstlineno + 1}: kernels have no dicts",
        "    return é + {1: 2}[é]  # as written",
        "               ^^^^^^",
    ]


@pytest.mark.parametrize(
    "value", [[1.0, 2], 2**64, np.ma.array([1.0]), np.zeros(1, ">f8"), np.array(["a"])]
)
def test_arguments_outside_the_language_are_named(value):
    with pytest.raises(KernelError, match="argument 'x'"):
        jit(lambda x: x)(value)


BYTES = np.array([100, 3, 120], np.int8)
WIDE_MEETS_NARROW = [
    "return min(n, x[0]), max(n, x[0])",
    "y = max(n, x[1])\n return int(y) + 1 if y == x[1] else y + y",
    "best = n\n for v in x:\n  if v < best: best = v\n return best",
    "for i in prange(len(x)): n = min(n, x[i])\n return n",
    "found = n\n if x[0] < 0: found = x[0]\n return found",
]


@pytest.mark.parametrize("body", WIDE_MEETS_NARROW)
def test_an_int_is_not_narrowed_by_a_choice(body, target):
    function = defined(f"def f(x, n):\n {body}")
    agree(function, (BYTES, 100), (BYTES, 1000), (BYTES, -1000), target=target)


def test_a_seeded_hash_still_wraps_and_a_constant_still_yields():
    function = defined(
        "def f(x, h):\n top = 0\n for v in x:\n  top = max(top, v)\n"
        "  if v > 50: h = (h + v) * 31\n return h, top"
    )
    assert list(map(type, agree(function, (BYTES, 7))(BYTES, 7))) == [np.int8, np.int8]


JOINS = [
    "v = 0\n if n < 3: v = x[n]\n return v - 1",
    "s = 0.0\n for i in range(3 - n): s += x[i]\n return s, s / (n > 3 or n == 0)",
    "best = math.inf\n for i in range(n, 3): best = min(best, big[i])\n return best",
    "best = math.inf\n for i in prange(n, 3): best = min(best, big[i])\n return best",
    "s = 0\n for i in prange(3):\n  if i >= n: s += x[i]\n return s, s - 1",
    "at = 0.5 if n > 3 else x[1]\n return (1, 2.5, x[0], n)[at], max(n, 0.5), n or x[0]",
    "k = int(big[n % 3])\n return k / 3, 7 / k, k == 2.0**62, k > float(k), -k / (k - 2)",
]


@pytest.mark.parametrize("body", JOINS)
def test_each_path_keeps_its_own_type(body, target):
    arrays = BYTES.view(np.uint8), np.array([2**62 + 129, 2**62 + 1, 2**62 + 1537])
    function = defined(f"def f(x, big, n):\n {body}")
    agree(function, *((*arrays, n) for n in (0, 1, 3, 5)), target=target)


def test_an_array_whose_type_would_depend_on_the_path_names_both_lines():
    function = defined("def f(x, n):\n v = 2\n if n:\n  v = 0.5\n return x * v")
    with pytest.raises(KernelError, match="'v' is an int on line 2 and a float on line 4"):
        jit(function)(BYTES, 1)


@pytest.mark.parametrize(
    ("body", "words"),
    [("return " + "abs(" * 101 + "n" + ")" * 101, "100 of"), ("n += n; " * 60_000, "bytecode")],
    ids=["deep", "long"],
)
def test_source_past_the_limits_is_refused(body, words):
    with pytest.raises(KernelError, match=words):
        jit(defined(f"def f(n): {body}"))(1)


def test_a_formula_of_hundreds_of_terms(target):
    terms = " + ".join(f"{k} * v" for k in range(300))
    agree(defined(f"def f(v): return {terms}"), (0.5,), target=target)


@pytest.mark.parametrize(
    ("setup", "words"),
    [("T = [1]; T.append(T)", "nested too deeply"), ("T = np.ma.ones(2)", "MaskedArray")],
)
def test_globals_outside_the_language_are_explained(setup, words):
    with pytest.raises(KernelError, match=words):
        jit(defined(f"{setup}\ndef f(): return T[0]"))()

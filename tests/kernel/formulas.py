"""Seeded random array expressions and arrays, and how a result is judged against NumPy's."""

import random
import warnings

import numpy as np

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
NUMBERS = ["0", "1", "2", "3", "0.5", "2.5", "-1", "True", "k", "x", "s"]
SIGNS = ["+", "-", "*", "/", "//", "%", "<", "<=", "==", "!=", "&", "|", "^", "<<", ">>"]
OF_TWO = ["minimum", "maximum", "fmod", "logical_and", "heaviside"]
OF_ONE = ["sqrt", "floor", "rint", "sign", "square", "isnan", "logical_not"]
EXACT = [
    *(f"({{}} {sign} {{}})" for sign in SIGNS),
    *(f"np.{name}({{}}, {{}})" for name in OF_TWO),
    *(f"np.{name}({{}})" for name in OF_ONE),
    *("(-{})", "(~{})", "abs({})", "({} ** 2)", "np.where({} > 1, {}, {})", "np.clip({}, 0, 2)"),
    *("({} + a).astype(np.float32)", "np.clip({}, None, 1000)"),
]
UNARY = [arc + name + h for name in ("sin", "cos", "tan") for arc in ("", "arc") for h in ("", "h")]
UNARY += ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "degrees"]
ROUNDED = [f"np.{name}(a)" for name in UNARY]
ROUNDED += ["np.arctan2(a, b)", "np.hypot(a, b)", "a ** b", "a ** 3", "a ** 0.5", "2.0 ** b"]
SHAPES = [(), (0,), (1,), (7,), (300,), (3, 0), (5, 1), (4, 67), (2, 3, 5), (3, 1, 2, 4)]
SCALARS = 2, 1.5, np.float32(0.25)


def quietly(function, *args, **kwargs):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return function(*args, **kwargs)


def expressions(seed, dtypes, count):
    """Some that NumPy takes for arrays `a`, `b` and `c` of these dtypes. Each has all three."""
    chance = random.Random(seed)

    def term(depth):
        if not depth:
            return chance.choice(NUMBERS if chance.random() < 0.25 else "abc")
        form = chance.choice(EXACT)
        return form.format(*(term(chance.randrange(depth)) for _ in range(form.count("{}"))))

    names = dict(zip("abckxs", [*(np.ones(2, each) for each in dtypes), *SCALARS], strict=True))
    found = []
    while len(found) < count:
        text = term(3)
        try:
            code = compile(text, "", "eval")
            quietly(eval, code, {"np": np}, names)
        except (TypeError, ArithmeticError, ValueError):
            continue
        if set("abc") <= set(code.co_names) and not _has_open_cases(text):
            found.append(text)
    return found


# For integer arrays, NumPy raises an error that depends on the number `k` or on an element.
FALLIBLE = ["a + k", "k - a", "a ** k", "a ** (b - 1)", "a // k", "a < k", "a & k", "a * (1 // k)"]


def outcome(function, *args):
    """The result, or the class of the exception."""
    try:
        return quietly(function, *args)
    except (ArithmeticError, ValueError) as error:
        return type(error)


def _leaves_zeros_open(text):
    return any(word in text for word in ("imum", "clip"))


def _has_open_cases(text):
    """Where NumPy leaves the sign of a zero open, or Python deprecates the form."""
    divides_by_choice = "/" in text and _leaves_zeros_open(text)
    return divides_by_choice or "~True" in text


def values(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        pool = [
            0.0,
            -0.0,
            np.nan,
            np.inf,
            -np.inf,
            1,
            -1,
            np.finfo(dtype).max,
            *rng.normal(0, 3, 24),
        ]
    elif dtype.kind == "b":
        pool = [True, False]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        pool = [low, high, high - 1, *range(max(low, -4), 9), 70]
    return np.array(pool, dtype)[rng.integers(len(pool), size=shape), ...].copy()


def rearranged(rng, array):
    """The same values, in another order of axes, with gaps, reversed, byte-swapped or unaligned."""
    dtype = array.dtype.newbyteorder() if rng.random() < 0.2 else array.dtype
    order = rng.permutation(array.ndim)
    steps = rng.choice([1, 1, 2, -1], array.ndim)
    room = [array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    skipped = int(rng.random() < 0.15)
    memory = np.zeros(int(np.prod(room)) * dtype.itemsize + 1, np.uint8)
    whole = np.ndarray(room, dtype, memory, skipped)
    view = whole[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))
    view[...] = array
    return view


def operands(rng, dtypes):
    """Arrays that broadcast. A third of the time, they are of one shape and in C's order."""
    shape = SHAPES[rng.integers(len(SHAPES))]
    if rng.random() < 1 / 3:
        return [values(rng, shape, each) for each in dtypes]
    shapes = (
        [1 if rng.random() < 0.2 else n for n in shape[rng.choice([0, 0, 0, 1, 4]) :]]
        for _ in dtypes
    )
    return [rearranged(rng, values(rng, *pair)) for pair in zip(shapes, dtypes, strict=True)]


def assert_close(got, wanted, ulps=0, note=""):
    assert (got.dtype, got.shape) == (wanted.dtype.newbyteorder("="), wanted.shape), note
    if not ulps or wanted.dtype.kind != "f":
        np.testing.assert_array_equal(got, wanted, err_msg=note)
        if wanted.dtype.kind == "f" and not _leaves_zeros_open(note):
            assert not np.any((np.signbit(got) != np.signbit(wanted)) & (wanted == 0)), note
        return
    is_plain = np.isfinite(wanted) & np.isfinite(got)
    np.testing.assert_array_equal(got[~is_plain], wanted[~is_plain], err_msg=note)
    error = quietly(lambda: np.abs(got - wanted) / np.spacing(np.abs(wanted)))
    assert not np.any(error[is_plain] > ulps), note

"""Runs varied kernels and prints what each gives: `python kernels.py ROUTE`.

ROUTE is `plain` (Numba alone), `direct`, `portable` (direct, through llvmlite and without the C
extension) or `numba` (keepwarm, loading through Numba). The last line says which calls had Numba
imported, or on the route `direct` even llvmlite.
"""

import cmath
import collections
import enum
import json
import math
import random
import sys
from importlib import import_module
from importlib.util import find_spec

import numpy as np

ROUTE = sys.argv[1]
if ROUTE == "portable":
    sys.modules["keepwarm._native._dispatch"] = None
    import_module("keepwarm._native.image").load = lambda *anything: None
if ROUTE == "numba":
    import_module("keepwarm.numba._function").may_load_directly = lambda: False
library = import_module("numba" if ROUTE == "plain" else "keepwarm.numba")
njit, prange = library.njit, library.prange

Point = collections.namedtuple("Point", "x y")
RECORD = np.dtype([("id", "i4"), ("mass", "f8"), ("at", "f4", (2,))])
TABLE = np.arange(10.0)
LARGE = np.arange(200_000.0)
STRIDED = np.arange(20)[::2]
VECTOR = np.array([3.0, 1.0, 2.0])
MATRIX = np.arange(6.0).reshape(2, 3)
FROZEN = np.frombuffer(VECTOR.tobytes())


class Level(enum.Enum):
    LOW = 1
    HIGH = 2


class Step(enum.IntEnum):
    ONE = 1


class TooHotError(Exception):
    pass


@njit
def add(a, b):
    return a + b


@njit
def same(array):
    return array


@njit
def first(array):
    return array[0]


@njit
def scaled(x, factor=2.0, offset=None):
    return x * factor if offset is None else x * factor + offset


@njit
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@njit
def is_even(n):
    if n == 0:
        return True
    return is_odd(n - 1)


@njit
def is_odd(n):
    if n == 0:
        return False
    return is_even(n - 1)


@njit("int64(int64)")
def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


@njit(["float32(float32[:])", "float64(float64[:])"])
def declared_first(array):
    return array[0]


@njit("float64(float64)")
def declared_half(x):
    return x / 2


@njit(["int32(int32)", "float64(float64)"])
def declared_twice(x):
    return x + x


@njit
def count_up(n):
    for i in range(n):  # noqa: UP028
        yield i


def total_of_counts(n):
    total = 0
    for count in count_up(n):
        total += count
    return total


@njit
def guard(x):
    if x > 1:
        raise TooHotError("too hot", 3)
    assert x > 0, "too cold"
    return x


@njit
def guard_with_value(x):
    raise TooHotError("too hot", x)


@njit
def caught(x):
    try:
        return 1 / x
    except Exception:
        return -1.0


@njit
def fill(array, value):
    array[:] = value
    return array


@njit
def seeded(seed):
    np.random.seed(seed)
    return np.random.rand(), np.random.randint(100)


@njit(parallel=True)
def parallel_sum(array):
    total = 0.0
    for i in prange(array.size):
        total += array[i]
    return total


@njit(nogil=True)
def without_gil(n):
    total = 0
    for i in prange(n):
        total += i
    return total


@njit
def apply(function, x):
    return function(x, x)


@njit
def squares(n):
    return {i: i * i for i in range(n)}


class Scaler(collections.namedtuple("Scaler", "factor")):
    @njit
    def times(self, x):
        return self.factor * x


def closure_over(k):
    return njit(lambda x: x + k)


def call(function, *args, **kwargs):
    return lambda: function(*args, **kwargs)


def kernel(function, *args, **options):
    return call(njit(**options)(function), *args)


def from_text(text):
    namespace = {}
    exec(text, namespace)
    return namespace["f"]


def typed_list(*items):
    return import_module("numba.typed").List(items)


WITHOUT_NUMBA = {
    "ints": call(add, 1, 2),
    "floats": call(add, 1.5, 2.0),
    "int and float": call(add, 1, 2.5),
    "bools": call(add, True, True),
    "complex": call(add, 1j, 2.0),
    "int8 scalars": call(add, np.int8(100), np.int8(100)),
    "float32 scalars": call(add, np.float32(0.1), np.float32(0.2)),
    "uint64 scalars": call(add, np.uint64(2**63), np.uint64(1)),
    "wrapping ints": call(add, 2**62, 2**62),
    "days": call(add, np.datetime64("2020-01-01"), np.timedelta64(1, "D")),
    "seconds": call(add, np.datetime64("2020-01-01T00:00:00"), np.timedelta64(1, "s")),
    "tuples": call(add, (1, 2.0), (3,)),
    "vector": call(first, VECTOR),
    "vector returned": call(same, VECTOR),
    "int vector": call(first, np.arange(3)),
    "float32 vector": call(first, VECTOR.astype("f4")),
    "bool vector": call(first, VECTOR > 2),
    "reversed vector": call(first, VECTOR[::-1]),
    "read-only vector": call(first, FROZEN),
    "C matrix": call(first, MATRIX),
    "Fortran matrix": call(first, MATRIX.T),
    "dates": call(first, np.array(["2020-01"], "M8[M]")),
    "nested tuple": call(first, ((1, VECTOR), None)),
    "default": call(scaled, 3),
    "keyword": call(scaled, 3, offset=1),
    "keywords reversed": call(scaled, offset=1, factor=5, x=3),
    "keywords in order": call(scaled, x=3, factor=5, offset=1),
    "None given": call(scaled, 3, 1.0, None),
    "star arguments": kernel(lambda a, *rest: a + len(rest), 1, 2.0, 3.0),
    "method": lambda: Scaler(2.0).times(4),
    "recursion": call(fibonacci, 15),
    "mutual recursion": call(is_even, 7),
    "declared recursion": call(factorial, 5),
    "declared float32": call(declared_first, VECTOR.astype("f4")),
    "declared float64": call(declared_first, VECTOR),
    "declared, converted": call(declared_half, 3),
    "declared, exact": call(declared_twice, 1.5),
    "generator": lambda: list(count_up(3)),
    "generator as callee": kernel(total_of_counts, 4),
    "own exception": call(guard, 2),
    "assertion": call(guard, 0),
    "exception caught": call(caught, 0),
    "zero division": kernel(lambda x: 1 / x, 0.0),
    "NumPy's error model": kernel(lambda x: 1 / x, 0.0, error_model="numpy"),
    "bounds check": kernel(lambda array: array[7], VECTOR, boundscheck=True),
    "fastmath": kernel(lambda x: x * 2 + 1, 1.5, fastmath=True),
    "in place": call(fill, np.zeros(2), 7),
    "new array": kernel(lambda n: np.ones((n, 2), np.int16), 2),
    "zero-dimensional": kernel(lambda array: array[()], np.array(2.5)),
    "empty": kernel(lambda array: array.sum(), np.empty(0)),
    "list": kernel(lambda n: [i * 2 for i in range(n)], 3),
    "optional": kernel(lambda x: x if x > 0 else None, -1),
    "libm": kernel(lambda x: (math.sin(x), math.gamma(x), x**x, x % 0.7, cmath.exp(x)), 2.5),
    "string": kernel(lambda text: (text + "é", len(text)), "naïve"),
    "hash of a string": lambda: njit(lambda text: hash(text))("abc") == hash("abc"),
    "records": kernel(lambda rows: rows[0].mass + rows[0].at[1], np.ones(2, RECORD)),
    "named tuple": kernel(lambda point: Point(point.y, point.x), Point(1, 2.0)),
    "enum": kernel(lambda level: Level.HIGH if level is Level.LOW else Level.LOW, Level.LOW),
    "int enum": kernel(lambda step: step + 1, Step.ONE),
    "global array": kernel(lambda i: TABLE[i], 3),
    "large global array": kernel(lambda i: LARGE[i], 150_000),
    "large global in a callee": kernel(lambda: first(LARGE) + LARGE[-1]),
    "strided global array": kernel(lambda i: STRIDED[i], 3),
    "closure": call(closure_over(1), 1),
    "another closure": call(closure_over(2.5), 1),
    "no source": kernel(from_text("def f(x): return -x"), 1),
    "function as argument": call(apply, add, 2),
    "function passed on": kernel(lambda x: apply(add, x), 2.5),
    "inner function passed on": kernel(lambda x: sorted([1, x, 2], key=lambda v: -v), 3),
    "legacy random": call(seeded, 1),
    "Python's random": kernel(lambda: (random.seed(1), random.random())),
    "random generator": lambda: njit(lambda rng: rng.random())(np.random.default_rng(1)),
    "BLAS": kernel(lambda matrix: matrix @ matrix.T, MATRIX),
    "parallel": call(parallel_sum, np.arange(1000.0)),
    "parallel callee": kernel(lambda array: parallel_sum(array) + 1, np.arange(1000.0)),
    "nogil": call(without_gil, 10),
    "print": kernel(lambda x: print("printed", x), 1),
}
WITH_NUMBA = {
    # First, while Numba has seen no array on the direct route. It takes this for a plain one.
    "masked after plain": call(first, np.ma.array(VECTOR)),
    "masked after plain, declared": call(declared_first, np.ma.array(VECTOR)),
    "masked after plain, returned": lambda: type(same(array=np.ma.array(VECTOR))).__name__,
    "masked alone": kernel(lambda array: array[1], np.ma.array(VECTOR)),
    "exception with a value": call(guard_with_value, 5),
    "typed dict out": lambda: dict(squares(3)),
    "typed list in": lambda: first(typed_list(1.5, 2.5)),
    "reflected list": call(first, [1, 2]),
    "bytes": call(first, b"ab"),
    "array subclass": call(first, VECTOR.view(np.recarray)),
    "unaligned": call(first, np.frombuffer(b"\0" + VECTOR.tobytes(), offset=1)),
    "byte-swapped": call(first, VECTOR.astype(">f8")),
    "masked": call(first, np.ma.array(VECTOR)),
    "object array": call(first, VECTOR.astype(object)),
    "write to read-only": call(fill, FROZEN, 1),
    "int past 64 bits": call(add, 2**64, 1),
    "wrong types": call(add, "a", 1),
    "no such keyword": call(scaled, 1, other=2),
    "too few": call(add, 1),
    "too many": call(add, 1, 2, 3),
    "declared, ambiguous": call(declared_twice, 3),
    "declared, wrong dtype": call(declared_first, np.arange(3)),
    "declared, wrong rank": call(declared_first, MATRIX),
    "declared, read-only": call(declared_first, FROZEN),
    "keyword-only": call(njit(lambda x, *, k: x + k), 1, k=2),
    "generator in new code": lambda: import_module("numba").njit(total_of_counts)(np.int8(4)),
    "cycle in new code": lambda: import_module("numba").njit(lambda n: is_even(n))(4),
    "large global in new code": lambda: import_module("numba").njit(lambda f: f(5))(
        njit(lambda i: LARGE[i])
    ),
    "parallel after import": call(parallel_sum, np.arange(1000.0)),
    "own exception after import": call(guard, 2),
}


def described(value):
    if isinstance(value, np.ndarray):
        return [str(value.dtype), value.tolist(), value.flags.writeable]
    if isinstance(value, tuple | list):
        return [type(value).__name__, type(value) is Point, *map(described, value)]
    return [type(value).__name__, repr(value), isinstance(value, Level)]


def outcome(function):
    try:
        return described(function())
    except Exception as error:
        # Numba's own messages go on to name addresses and files.
        first_line = str(error).partition("\n")[0].partition(" at 0x")[0]
        return [type(error).__name__, first_line, isinstance(error, TooHotError)]


had_numba = []
# Without the extension that asks the processor what it is, llvmlite has to.
SPARED = "llvmlite" if ROUTE == "direct" and find_spec("keepwarm._native._cpuid") else "numba"
for name, function in (WITHOUT_NUMBA | WITH_NUMBA).items():
    # Twice, as the second call takes the remembered path.
    print(json.dumps([name, outcome(function), outcome(function)], default=str))
    if SPARED in sys.modules and name in WITHOUT_NUMBA:
        had_numba.append(name)
print(json.dumps(had_numba))

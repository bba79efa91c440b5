"""Functions that must behave the same with and without `jit`, and the arguments to try."""

import asyncio
import collections
import contextlib
import enum
import inspect
import math
import types
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from keepwarm.cython import jit

CASES = {}
RATE, LIMIT, TALLY = 2.5, 7, 0
INF, NAN = math.inf, math.nan
BIG = 2**63 - 1
VECTOR = np.array([3.0, -1.5, 0.0, 8.25, 2.0])
MATRIX = np.arange(12.0).reshape(3, 4)


def case(*calls):
    """Each call is a tuple of arguments, or a function that makes one."""

    def note(function):
        CASES[function.__name__] = function, calls
        return function

    return note


# Numbers


@case((0,), (1,), (27,), (97,))
def collatz(n: int) -> int:
    steps: int = 0
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@case((7, 2), (-7, 2), (7, -2), (1, 0), (-BIG - 1, -1), (BIG, 3))
def divisions(a: int, b: int):
    return a // b, a % b, a / b, divmod(a, b)


@case((7.5, 2.0), (-7.5, 2.0), (0.0, -3.0), (1.0, 0.0), (INF, 2.0), (1.0, -INF))
def float_divisions(a: float, b: float):
    return a / b, a // b, a % b


@case((1,), (BIG,), (-BIG,))
def unannotated_ints_never_overflow(n: int):
    total = 1
    for i in range(1, 30):
        total *= i
    return total, n * n * n + 1, n + n, -n - 5, n << 70, abs(n) + n, n**5


@case((1, 1000), (2**62, 50))
def random_numbers(seed: int, n: int):
    mixed: int = seed
    for _ in range(n):
        seed = (seed * 6364136223846793005 + 1442695040888963407) % 9223372036854775783
        mixed = (mixed ^ (mixed << (n % 61))) & 0xFFFFFFFFFFFFF
        mixed = ((mixed * 31 * 1000003 + seed) ^ (mixed >> 7)) & 0xFFFFFFFFFFFF
    return seed, mixed


@case((2, 3), (2, -1), (0, -1), (-8, 3), (10, 30))
def int_powers(a: int, b: int):
    return a**b, a**2, pow(a, 3), 2**b


@case((2.0, 0.5), (-8.0, 1 / 3), (0.0, -1.0), (1e200, 2.0), (-2.0, 3.0))
def float_powers(a: float, b: float):
    return a**b, a**3, a**-1


@case((-4.0,))
def complex_roots(x: float):
    root: complex = x**0.5
    roots = np.zeros(1, complex)
    roots[0] = 1 - x**0.5
    return root, roots


@case((2**53 + 1, 2.0**53), (BIG, 2.0**63), (3, NAN), (3, 3.0), (-3, INF))
def exact_comparisons(a: int, x: float):
    return a == x, a < x, x <= a, 0 <= a < x, a in (1, 3), a not in (2, 4)


@case((0, 2.5), (3, 0.0), (-1, NAN))
def choices_keep_their_types(a: int, x: float):
    return max(a, x), min(x, a), a or x, a and x, (a if x > 1 else x), max(a, 1, 2), True + (a > 0)


@case((4.0,), (-1.0,), (0.0,), (1000.0,), (NAN,), (INF,))
def maths(x: float):
    return sqrt(x), math.log(x), math.exp(x), math.sin(x) * math.pi, math.atan2(x, 2), math.isnan(x)


@case((2.5,), (-3.5,), (1e30,), (NAN,), (INF,))
def roundings(x: float):
    return int(x), round(x), math.floor(x), math.ceil(x), round(x, 1), float(int(x))


@case((0.25 + 0.5j,), (1 + 1j,), (0j,), (complex(-1, -0.0),))
def mandelbrot(c: complex):
    z: complex = 0j
    turn: int
    for turn in range(40):  # noqa: B007
        z = z * z + c
        if abs(z) > 2:
            break
    return turn, z, z.real - c.imag, 2.0 * c + 1, 1 - c, -c, 1 / c, c**2


@case((True, False), (True, True))
def booleans(p: bool, q: bool):
    return p & q, p ^ q, p + q, -p, not p, p and q, p * 2.5, p == 1, p is True


@case((10, 0, -3), (0, 10, 3), (0, 5, 0), (BIG - 5, BIG, 4), (5, 0, 1))
def ranges(start: int, stop: int, step: int):
    seen = []
    i: int
    for i in range(start, stop, step):
        seen.append(i)
        i += 0
    else:
        seen.append("else")
    return seen


@case((3,), (2.5,), ("3",), (np.int8(4),), (True,))
def range_of_an_object(n):
    return [i * i for i in range(n)], [j for j in range(10**20, 10**20 + 2)]  # noqa: C416


@case((0,), (2,))
def unbound_numbers(n: int):
    last: float
    for i in range(n):
        last = i * 0.5
    return last, i


@case((10,), (0,))
def fibonacci(n: int) -> int:
    a: int = 0
    b: int = 1
    for _ in range(n):
        a, b = b, a + b
    return a


@case((3,), (-3,))  # noqa: RET503
def falls_off_the_end(n: int) -> int:
    if n > 0:
        return n * 2


@case((1, 2, 3.0, 4))
def names_that_cython_reserves(long: int, cdef: int, double: float, include):
    sizeof, range, kw_1, NULL, größe = long + cdef, double, include, [], "é\0\ud800"
    return sizeof, range, kw_1, NULL, größe


@case(("a",), ("b",), (1,), (None,))
def results_that_are_no_number(other) -> bool:
    if isinstance(other, int):
        return NotImplemented
    return None if other is None else other == "a"


@case((2.0,))
def annotations_with_exceptions(x: float, limit: int = INF, is_strict: bool = "auto"):
    best: float = None
    if best is None or x > best:
        best = x
    return best, limit, is_strict


@case((types.SimpleNamespace(include=1, IF=2),))
def members_that_cython_reserves(item):
    item.include += 1
    item.cdef = dict(include=item.include, sizeof=3, NULL=4)  # noqa: C408
    del item.IF
    return item


# Objects


@case(("the cat and the hat",), ("",), (None,))
def word_counts(text: str) -> dict:
    counts = {}
    for word in text.split():
        counts[word] = counts.get(word, 0) + len(word)
    return counts


@case(("kitten", "sitting"), ("", "é😀"))
def edit_distance(a: str, b: str) -> int:
    row = list(range(len(b) + 1))
    for i in range(len(a)):
        before, row[0] = row[0], i + 1
        for j in range(len(b)):
            before, row[j + 1] = (
                row[j + 1],
                min(row[j + 1] + 1, row[j] + 1, before + (a[i] != b[j])),
            )
    return row[-1]


@case(([1, 2, 3], -1), ([1], 5), ("abc", -4), ({-1: 2}, -1), (collections.deque([1, 2]), -2))
def indexes_objects(items, i: int):
    found = items[i]
    items[i] = found
    items[i] += 1
    return found, items[-1]


@case((5,))
def slices_and_displays(n: int):
    items = [k * n for k in range(6)]
    table = {"a": n, **{"b": 2.0}}  # noqa: PIE800
    first, *middle, last = items
    del items[-2], table["a"]
    items[1:3] = (n,)
    return items[-3:], items[::-n], (*middle, first, last), {n, 1}, table, "abc"[-1], items[n]


@case((3, 2.5, "é"), (-1, NAN, "'"))
def formatting(n: int, x: float, s):
    return f"{n:>{n + 5}}|{x:.2f}|{s!r}|{s!a}|{{}}", "%d %s" % (n, x), "ab" * n, ord(s)  # noqa: UP031


@case((collections.defaultdict(int), [1]), (collections.Counter("ab"), (2,)))
def subclasses_pass_for_containers(table: dict, items: list):
    table["z"] += items[0]
    return dict(table), isinstance(items, list), items.count(1) // 2 - 1


@case((4,))
def comprehensions(n: int):
    i: int = 100
    pairs = {i: [i * j for j in range(i) if j % 2] for i in map(int, "123")}
    return pairs, {i + 0.5 for i in (1, 2)}, sum(k * n for k in range(i)), i


@case((3,))
def inner_functions(n: int):
    count: int = 0

    def bump(by=n, *, times=1):
        """Adds."""
        nonlocal count
        count += by * times
        return count

    makers = [lambda k=k: k + n for k in range(3)]
    return bump(), bump(by=2, times=3), count, [f() for f in makers], bump.__doc__, bump.__name__


@case(())
def unusual_inner_functions():
    def nothing(x, scale=2):
        return
        yield

    endless = lambda n: endless(n + 1) + 1  # noqa: E731
    try:
        endless(0)
    except RecursionError:
        return list(nothing(1)), str(inspect.signature(nothing))


@case(([1, 2],), (5,))
def generator_expressions_start_at_once(items):
    seen = []
    try:
        lazy = (each for each in items)
    except TypeError:
        return "at once"
    items = [9]
    return seen, list(lazy)


@case((0,), (1,), (2,), (3,))
def exceptions(n: int):
    log = []
    try:
        try:
            assert n != 3, f"three is {n}"
            log.append(10 // n)
            if n == 2:
                raise KeyError(n)
        except ZeroDivisionError as error:
            raise ValueError("no") from error
        else:
            log.append("else")
        finally:
            log.append("finally")
    except (KeyError, AssertionError) as error:
        log.append(type(error))
    return log


@case((0,), (1,))
def context_managers(n: int):
    value: int
    with contextlib.suppress(ZeroDivisionError), contextlib.nullcontext((4, 5)) as (a, b):
        value = a * b // n
    return value


@case((4,))
def generator(n: int):
    total: float = 0.0
    for i in range(n):
        total += i
        yield total
    yield from "ab"


@case((3,))
async def coroutine(n: int) -> int:
    await asyncio.sleep(0)
    return n * 2


class Colour(enum.Enum):
    RED = 1


@case(([1, 2, 3],), ({"k": 5},), (Colour.RED,), (7,), (2,), ("s",))
def matching(subject):
    match subject:
        case [first, *rest]:
            return first, rest
        case {"k": value}:
            return value
        case Colour.RED:
            return "red"
        case int(n) if n > LIMIT - 1:
            return -n
        case 1 | 2:
            return "small"
    return None


@case((5,))
def walrus(n: int):
    m: int
    while (m := n * 2) > 4:
        n -= 1
    return m, [last := k for k in range(n)], last


@case(())
def imports():
    import os.path
    from fractions import Fraction as Ratio

    try:
        from os import nothing_of_the_kind  # noqa: F401
    except ImportError as error:
        return os.path.basename("a/b"), Ratio(1, 2), error.name


@case(())
def undefined_name():
    return nowhere  # noqa: F821


def _add_half():
    global TALLY
    TALLY += 0.5


@case((3,))
def globals_are_live(n: int):
    global TALLY
    TALLY, seen = 0, []
    for _ in range(n):
        _add_half()
        TALLY += 1
        seen.append(TALLY * RATE)
    return seen, globals()["LIMIT"]


class Counted:
    def __lt__(self, other):
        _add_half()
        return True

    def __repr__(self):
        return "Counted()"


@case((Counted(),))
def operators_may_rebind_globals(item):
    before: float = TALLY
    for _ in range(4):
        item < item  # noqa: B015
    return TALLY - before


@case((1,), (1, 2, 3, 4), ())
def variadic(a: int, /, b: float = 1.5, *rest, c=(), **more):
    return a, rest or b, c, more


@case((3,))
def variables_are_read_in_their_turn(n):
    def change(int, long=0):
        nonlocal n
        n = int + long
        return 1

    x = 1
    n += change(50)
    return n + change(int=100), x + (x := 5), (lambda float: float)(float=n)


@case(("x",))
def raises_again_within_a_handler(text):
    try:
        int(text)
    except ValueError:
        try:
            raise
        except ValueError as error:
            return error


# Arrays


@case((VECTOR, 0), (VECTOR, 1), (VECTOR, -2), (VECTOR[:0], 9))
def loops_that_leave_the_array(x: np.ndarray, shift: int):
    for i in range(len(x)):
        x[i + shift] = i
    for i in range(len(x)):
        x[shift] += x[4 - i * i // 4]
        shift += 1


@case((VECTOR, 5), (VECTOR, 6), lambda: (VECTOR[::-2], 3), ([1.0, 2.0], 2))
def total(x: np.ndarray, n: int):
    s = 0.0
    for i in range(n):
        s += x[i]
    return s


def _read_only():
    array = VECTOR.copy()
    array.flags.writeable = False
    return array, 1


@case((VECTOR, -1), (VECTOR, -6), (VECTOR, 5), _read_only)
def elements(x: "double[:]", i: int):  # noqa: F821
    x[i] += x[i] / x[2]
    x[0], x[1] = x[1], x[0]
    return x[i], x[-1] > 0, x[1:], x.shape, len(x), x.size, x.sum(), np.sqrt(x[0]), x[True].shape


@case((MATRIX, MATRIX.T.copy()), (MATRIX, MATRIX.T), (MATRIX, MATRIX))
def matmul(a: NDArray[np.float64], b: "np.ndarray[np.float64_t, ndim=2]"):  # noqa: F722
    n, m = a.shape
    out = np.zeros((n, b.shape[1]))
    for i in range(n):
        for j in range(b.shape[1]):
            for k in range(m):
                out[i, j] += a[i][k] * b[k, j]
    return out


@case((MATRIX, 3))
def jacobi(grid: "double[:, ::1]", turns: int):  # noqa: F821
    other = grid.copy()
    for _ in range(turns):
        for i in range(1, grid.shape[0] - 1):
            for j in range(1, grid.shape[1] - 1):
                other[i, j] = 0.3 * (grid[i - 1, j] + grid[i + 1, j] + grid[i, j - 1]) * RATE
        grid, other = other, grid
    return grid


@case((30,))
def sieve(n: int):
    is_prime = np.ones(n, dtype=bool)
    count: int = 0
    for p in range(2, n):
        if is_prime[p]:
            count += 1
            for multiple in range(p * p, n, p):
                is_prime[multiple] = False
    return count, is_prime, is_prime[2], ~is_prime[4]


@case(*((np.array([200, 100], np.uint8), v) for v in (3.9, 300.0, -1.0, NAN)))
def small_integers(x: np.ndarray, v: float):
    found = [x[0] + x[1], x[0] * 2, x[0] // (x[1] - 100), x[0] / 3, -x[0], x[0] << 1, x[0] > -1]
    x[0] = v
    x[1] = int(v) * 100
    return found


@case((np.array([1, 2, 2, 9]), np.zeros(3, np.int32)), (np.array([0, 0]), np.zeros(1, np.int32)))
def histogram(values: np.ndarray, counts: np.ndarray):
    for place, value in enumerate(values):
        counts[value] += place
    counts[0] = values[0] + 2**40


@case((np.ma.masked_less(VECTOR, 0),), *((VECTOR.astype(each),) for each in (">f8", "O", "T")))
def unusual_arrays(x: np.ndarray):
    return [x[i] for i in range(len(x))]


def _overwrite(x):
    x[0] = 100.0
    return 1.0


@case((VECTOR,))
def reads_come_before_later_calls(x: np.ndarray):
    first = x[0] + float(_overwrite(x))
    x[0] = 5.0
    x[0] += float(_overwrite(x))
    return first


@case((3,))
def declared_local_array(n):
    out: "float[:]" = np.full(n, 0.1, np.float32)  # noqa: UP037
    for i in range(n):
        out[i] = out[i] * 3.3 + i
    out += 1
    return out, out[0]


# Jitted callees


@jit
def scaled(x: float, by: float = 2.0, *, plus: int = 0) -> float:
    return x / by + plus


@jit
def is_even(n: int) -> bool:
    return True if n == 0 else is_odd(n - 1)


@jit
def is_odd(n: int) -> bool:
    return False if n == 0 else is_even(n - 1)


@jit
def sort_part(x: np.ndarray, low: int, high: int):
    if low >= high:
        return
    edge: int = low
    for i in range(low, high):
        if x[i] < x[high]:
            x[i], x[edge] = x[edge], x[i]
            edge += 1
    x[edge], x[high] = x[high], x[edge]
    sort_part(x, low, edge - 1)
    sort_part(x, edge + 1, high)


@case((3.0, 2.0), (3.0, 0.0))
def calls_with_keywords(x: float, by: float):
    return scaled(x), scaled(x, plus=1), scaled(plus=2, by=by, x=x), scaled(-113.0, 1.0)


@case(())
def calls_wrongly():
    return scaled(1.0, 2.0, 3)


@case((10,), (7,), (-1,))
def mutual_recursion(n: int):
    try:
        return is_even(n)
    except RecursionError:
        return "too deep"


@case((VECTOR, MATRIX[:, ::-1].copy()))
def sorts(x: np.ndarray, rows: np.ndarray):
    sort_part(x, 0, len(x) - 1)
    for i in range(len(rows)):
        sort_part(rows[i], 0, 3)

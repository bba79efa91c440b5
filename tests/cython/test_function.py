"""The decorator, within one process."""

import copy
import enum
import inspect
import math
import os
import pickle
import sys
import threading
import traceback
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Optional

import numpy as np
import numpy.typing as npt
import pytest

import keepwarm
from keepwarm.cython import CompileError, jit

cython = pytest.importorskip("cython")
pytestmark = pytest.mark.usefixtures("quick_builds")

RATE = 2.0
root = math.sqrt


@jit
def weight(x: float) -> float:
    return root(x) * RATE


@jit
def weighted(n: int) -> float:
    """Adds the weights up."""
    total: float = 0.0
    for i in range(n):
        total += weight(i * i)
    return total


def _lookups():
    return keepwarm.stats().hits + keepwarm.stats().misses


def test_rebinding_takes_effect_at_the_next_call(monkeypatch):
    assert weighted(3) == 6.0
    before = _lookups()
    monkeypatch.setitem(globals(), "RATE", 3.0)
    assert weighted(3) == 9.0
    assert _lookups() == before, "a number's value is no part of the code"
    monkeypatch.setitem(globals(), "RATE", 2**70)
    assert weighted(3) == 3 * 2.0**70
    monkeypatch.setitem(globals(), "RATE", 2.0)
    monkeypatch.setitem(globals(), "root", lambda x: x)
    assert weighted(3) == 10.0
    monkeypatch.setitem(globals(), "weight", lambda x: 1.0)
    assert weighted(3) == 3.0


def test_a_builtin_can_be_shadowed_later(monkeypatch):
    size = jit(lambda items: len(items))
    assert size("ab") == 2
    monkeypatch.setitem(globals(), "len", lambda items: -1)
    assert size("ab") == -1


def test_callees_are_c_calls_in_the_same_extension():
    source = weighted.source()
    assert "cdef double kw_f1_weight(" in source
    assert "total + kw_f1_weight(" in source
    assert "cdef double total" in source


def test_closures_share_code_but_not_cells():
    def counter(step):
        count = 0

        @jit
        def advance(times: int):
            nonlocal count
            count += times * step
            return count

        return advance

    first, second = counter(1), counter(10)
    assert [first(1), second(2), first(3)] == [1, 20, 4]
    assert keepwarm.stats().hits >= 1


def test_keeps_what_describes_the_function():
    assert weighted.__doc__ == "Adds the weights up."
    assert str(inspect.signature(weighted)) == "(n: int) -> float"
    assert pickle.loads(pickle.dumps(weighted)) is copy.deepcopy(weighted) is weighted


def test_keywords_and_defaults():
    @jit
    def line(x: float, slope: float = 2.0, *, offset: int = 0):
        return x * slope + offset

    for _ in range(2):
        assert [line(1), line(1, 3), line(offset=1, x=2)] == [2.0, 3.0, 5.0]
    line.__wrapped__.__defaults__ = (10.0,)
    line.__wrapped__.__kwdefaults__["offset"] = 5
    assert line(1) == 15.0
    with pytest.raises(TypeError, match=r"line\(\) got an unexpected keyword argument 'y'"):
        line(1, y=2)


class Base:
    def size(self):
        return 1


class Account(Base):
    def __init__(self):
        self.__balance = 5

    @jit
    def size(self, times: int = 2):
        __step: int = super().size()
        self.__balance += __step * times
        return self.__balance


def test_methods_with_super_and_private_names():
    account = Account()
    assert [account.size(), account.size(times=3)] == [7, 10]
    assert keepwarm.explain(account.size)


class Level(enum.IntEnum):
    UNSET = 0


def test_an_annotation_never_rounds_or_strips_a_number_in_silence():
    @jit
    def f(x: float, items, small: np.int8 = 1, level: int = Level.UNSET, other: int = 5):
        y: float = items[0]
        same = other
        return x + y + small, level, same is other, other is Level.UNSET

    assert f(1, [np.float32(2)], other=10**9) == (4.0, Level.UNSET, True, False)
    assert f(1, [2])[1] is Level.UNSET and f(1, [2], other=Level.UNSET)[3]
    for exact in Decimal("0.1"), Fraction(1, 3):
        with pytest.raises(TypeError, match=f"'x' is declared as float, .* {type(exact).__name__}"):
            f(exact, [1])
        with pytest.raises(TypeError, match="'y' is declared as float"):
            f(1.0, [exact])
    for name, call in ("small", (1.0, [1], 128)), ("x", (10**400, [1])):
        with pytest.raises(OverflowError, match=f"argument '{name}' does not fit"):
            f(*call)


def test_a_shape_that_is_set_through_another_name_is_seen():
    @jit
    def f(x: np.ndarray, others):
        others[0].shape = (3, 2)
        return x[1, 0]

    x = np.arange(6).reshape(2, 3)
    assert f(x, [x]) == 2


def test_a_function_that_gains_nothing_says_so_once():
    def total(items):
        found = 0
        for item in items:
            found = found + item
        return found

    line = total.__code__.co_firstlineno + 3
    with pytest.warns(keepwarm.KeepwarmWarning, match=f":{line}: .*total gains little") as caught:
        assert jit(total)([1, 2]) == jit(total)((1, 2)) == 3
    assert len(caught) == 1


def test_annotated_ints_have_64_bits_and_never_wrap():
    @jit
    def doubled(n: int):
        twice: int = n * 2
        return twice

    assert doubled(np.int8(100)) == 200
    assert doubled(-(2**62)) == -(2**63)
    for too_large in (2**62, 2**63):
        with pytest.raises(OverflowError, match="64-bit"):
            doubled(too_large)
    with pytest.raises(TypeError, match=r"doubled\(\) argument 'n' is declared as int, .* float"):
        doubled(2.5)


@pytest.mark.parametrize(
    ("annotation", "spelled"),
    [
        (int, "long long x"),
        ("int", "long long x"),
        (float, "double x"),
        (bool, "bint x"),
        (complex, "double complex x"),
        (np.float32, "float x"),
        ("np.uint8", "unsigned char x"),
        ("unsigned long long", "unsigned long long x"),
        ("Py_ssize_t", "long long x"),
        ("np.int32_t", "int x"),
        (cython.int, "int x"),
        (cython.float, "float x"),
        (cython.double, "double x"),
        (Annotated[int, "metres"], "long long x"),
        (Optional[int], "object x"),  # noqa: UP045
        (dict[str, int], "object x"),
        ("NotDefinedAnywhere", "object x"),
    ],
)
def test_scalar_annotations(annotation, spelled):
    def function(x):
        return x

    function.__annotations__ = {"x": annotation}
    assert f"int kw_depth, {spelled})" in jit(function).source(1)


@pytest.mark.parametrize(
    ("annotation", "array", "spelled"),
    [
        (np.ndarray, np.ones((2, 2), np.int32), "int[:, ::1]"),
        (np.ndarray | None, np.ones(4)[::2], "double[:]"),
        (npt.NDArray[np.float64], np.ones((2, 2, 2)), "double[:, :, ::1]"),
        ("NDArray[np.complex128]", np.ones(2, complex), "double complex[::1]"),
        ("double[:, ::1]", np.ones((2, 2)), "double[:, ::1]"),
        ("'double[::1, :]'", np.ones((2, 2)).T, "double[::1, :]"),
        ("const float[:]", np.ones(2, np.float32), "const float[:]"),
        ("np.int64_t[:]", np.ones(2, int), "long long[:]"),
        (cython.double[:, ::1], np.ones((2, 2)), "double[:, ::1]"),
        ("np.ndarray[np.float64_t, ndim=2]", np.ones((2, 2)), "double[:, :]"),
        ("np.ndarray[double, ndim=2, mode='c']", np.ones((2, 2)), "double[:, ::1]"),
        ("np.ndarray[tuple[int], np.dtype[np.uint8]]", np.ones(2, "u1"), "unsigned char[::1]"),
    ],
)
def test_array_annotations(annotation, array, spelled):
    def function(x):
        return x[0]

    function.__annotations__ = {"x": annotation}
    assert f"cdef {spelled} kw_view_x" in jit(function).source(array)


def test_one_variant_for_each_list_of_array_types():
    @jit
    def last(x: np.ndarray, other):
        return x[len(x) - 1]

    for other in (1, "a", np.ones(2)):
        assert last(np.arange(3.0), other) == 2.0
        assert last(np.arange(5, dtype=np.int16), other).dtype == np.int16
    assert _lookups() == 2


@pytest.mark.parametrize("array", [np.ones((2, 2), int), np.ones(2), np.ones((2, 3)).T])
def test_an_array_that_is_not_as_declared_is_refused(array):
    @jit
    def corner(x: "double[:, ::1]"):  # noqa: F821
        return x[0, 0]

    with pytest.raises(TypeError, match="'x' must be: C-contiguous 2-d array of float64"):
        corner(array)


def test_a_local_array_refuses_bytes_whose_items_would_wrap():
    @jit
    def checksum(text):
        data: "const unsigned char[:]" = text.encode()  # noqa: F722
        return data[0] + data[1] + data[2]

    with pytest.raises(TypeError, match=r"'data' is declared as an array, .* type bytes"):
        checksum("abc")


def test_a_parameter_can_be_annotated_in_the_body():
    @jit
    def same(x):
        x: float
        return x

    assert "double x)" in same.source(1)


def test_annotations_are_those_at_decoration(project):
    path = project.write("made.py", "def f(n):\n    s: float = 0\n    s += n\n    return s\n")
    exec(compile(path.read_text(), str(path), "exec"), namespace := {})
    function = jit(namespace["f"])
    project.edit("made.py", "s: float", "s: int")
    project.edit("made.py", "s +=", "s -=")
    assert repr(function(12)) == "12.0"


def test_a_reload_sees_an_edit_that_keeps_the_files_size_and_mtime(project):
    for written, spelled in ("int  ", "long long"), ("float", "double"):
        path = project.write("made.py", f"def f():\n    x: {written} = 1\n    return x\n")
        os.utime(path, (1, 1))
        exec(compile(path.read_text(), str(path), "exec"), namespace := {})
        assert f"cdef {spelled} x" in jit(namespace["f"]).source()


def test_an_edit_to_an_inner_docstring_rebuilds():
    def usage(text):
        exec(f"def f():\n    def g():\n        {text!r}\n    return g.__doc__", namespace := {})
        return jit(namespace["f"])()

    assert [usage("old"), usage("new")] == ["old", "new"]


def test_index_options_apply_to_arrays_only():
    def pick(x: np.ndarray, items, i: int):
        return items[i], x[-1], x[i]

    x = np.arange(6.0)
    with pytest.raises(IndexError, match="index -1 is out of bounds"):
        jit(wraparound=False)(pick)(x, [7], -1)
    unchecked = jit(boundscheck=False, wraparound=False)(pick)
    assert unchecked(x[2:4], [7, 8], -1) == (8, 3.0, 1.0)
    with pytest.raises(IndexError, match="list index"):
        unchecked(x, [7], 1)


def test_force_and_name(monkeypatch, capsys):
    def one():
        return 1

    monkeypatch.setenv("KEEPWARM_LOG", "all")
    assert [jit(one, name="uno")(), jit(one, name="uno")(), jit(one, name="uno", force=True)()] == [
        1
    ] * 3
    verdicts = [line.split()[1:3] for line in capsys.readouterr().err.splitlines()]
    assert verdicts == [["uno:", "miss:"], ["uno:", "hit"], ["uno:", "miss:"]]
    with keepwarm.configure(mode="verify"):
        assert jit(one, name="uno")() == 1


def test_annotate_gives_cythons_report():
    report = weighted.annotate(3)
    assert "Generated by Cython" in report
    assert "kw_f1_weight" in report
    assert _lookups() == 0


def test_a_traceback_names_the_users_lines():
    @jit
    def outer(n: int):
        n -= 1
        return weight(n)

    with pytest.raises(ValueError, match=r"math domain error|nonnegative") as caught:
        outer(0)
    frames = [(each.name, each.line) for each in traceback.extract_tb(caught.tb)]
    assert frames[-2:] == [("outer", "return weight(n)"), ("weight", "return root(x) * RATE")]


def _wrong_type(n: int):
    half: int = n / 2  # here
    return half


def _needs_a_frame(n):
    return locals()  # here


def _misspelt(n):
    x: "dubble[:]" = n  # noqa: F821, UP037  # here
    return x


def _has_a_class(n):
    class Inner:  # here
        pass


def _cython_refuses(n):
    def inner():
        return n  # noqa: F821

    del n  # here
    return inner


@pytest.mark.parametrize(
    "function", [_wrong_type, _needs_a_frame, _misspelt, _has_a_class, _cython_refuses]
)
def test_a_compile_error_names_the_line_and_stores_nothing(function, tmp_path, capfd):
    with keepwarm.configure(dir=tmp_path), pytest.raises(CompileError) as caught:
        jit(function)(1)
    first, quoted = str(caught.value).splitlines()[:2]
    assert first.startswith(f"{__file__}:{caught.value.lineno}: ")
    assert quoted.endswith("# here")
    assert not list(tmp_path.rglob("*.entry"))
    assert capfd.readouterr().err == ""


def test_a_failure_of_the_c_compiler_says_why_and_stores_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", "--no-such-flag")
    with keepwarm.configure(dir=tmp_path), pytest.raises(keepwarm.KeepwarmError, match="no-such"):
        jit(lambda: 1)()
    assert not list(tmp_path.rglob("*.entry"))


def test_runaway_recursion_is_an_error_whatever_the_limit():
    @jit
    def down(n: int) -> int:
        return 0 if n == 0 else 1 + down(n - 1)

    found, limit = [], sys.getrecursionlimit()

    def descend():
        found.append(down(5000))
        with pytest.raises(RecursionError):
            down(-1)
        found.append("refused")

    sys.setrecursionlimit(10**8)
    try:
        (thread := threading.Thread(target=descend)).start()
        thread.join()
    finally:
        sys.setrecursionlimit(limit)
    assert found == [5000, "refused"]


def test_a_function_without_source_warns_and_runs():
    exec("def f(n: int):\n    s: float = 1\n    return s + n", namespace := {})
    with pytest.warns(keepwarm.KeepwarmWarning, match="annotations on its locals are not seen"):
        assert jit(namespace["f"])(2) == 3


def test_the_fingerprint_covers_options_and_local_annotations():
    def make(kind, **options):
        @jit(**options)
        def function(n):
            x: kind = n
            return x

        return function

    kinds = make(int), make(float), make(int, boundscheck=False)
    assert len(set(map(keepwarm.fingerprint, kinds))) == 3
    assert keepwarm.fingerprint(make(int)) == keepwarm.fingerprint(kinds[0])
    assert "cdef double x" in kinds[1].source()


def test_calls_leak_no_references():
    @jit
    def churn(x: np.ndarray, items, token):
        first, items[0] = items[0], token
        items[0] = first
        for each, _ in zip(items, x, strict=False):
            yield_to = {each: x[0] + 1}
        return x[len(yield_to) + len(items)]

    x, token = np.ones(3), object()
    watched = x, token, np.float64, churn.__wrapped__
    churn(x, [token], token)
    before = list(map(sys.getrefcount, watched))
    for _ in range(100):
        churn(x, [token], token)
        with pytest.raises(IndexError):
            churn(x, [token] * 3, token)
    assert list(map(sys.getrefcount, watched)) == before


@pytest.mark.parametrize("arguments", [{"fn": len}, {"name": 3}])
def test_bad_arguments_to_jit(arguments):
    with pytest.raises(TypeError, match="takes a"):
        jit(arguments.pop("fn", None), **arguments)

"""The call path in C and its Python twin keep the same promises."""

import collections
import gc
import importlib
import sys
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from keepwarm._fingerprint.guards import Guards
from keepwarm._introspection import Unbound

np = pytest.importorskip("numpy")


@pytest.fixture(params=["_dispatch", "portable"])
def module(request):
    return importlib.import_module(f"keepwarm._native.{request.param}")


@pytest.fixture
def numbering(module):
    """Gives each shape of call a number."""

    class Numbering(module.Dispatcher):
        resolved = 0

        def _resolve(self, /, *args, **kwargs):
            number = self.resolved = self.resolved + 1
            self._remember(lambda *args, **kwargs: number, None, *args, **kwargs)
            return number

    return Numbering()


def shapes(k):
    matrix = np.full((2 + k, 3), float(k))
    unaligned = np.ndarray(2, "f8", bytearray(17), offset=1)
    arrays = [matrix, matrix.T, matrix[:, ::2], matrix[0], matrix.astype("f4"), unaligned]
    arrays += [np.frombuffer(bytes(16)), matrix.view(np.recarray), matrix.astype("i8")]
    arrays += [np.zeros(2, dtype) for dtype in DTYPES]
    return [
        k,
        2**63 + k,
        k / 2,
        bool(k),
        None,
        np.float64(k),
        (k,),
        (k, k),
        ((k,),),
        Pair(k, k),
        *arrays,
    ]


Pair = collections.namedtuple("Pair", "a b")
DTYPES = [np.dtype(name) for name in (">f8", "M8[s]", "M8[D]", "S2", "S3", "i4,i4", "i4,f4")]


def test_each_shape_is_resolved_once_and_never_taken_for_another(numbering):
    expected = list(range(1, len(shapes(0)) + 1))
    assert [numbering(value) for value in shapes(0)] == expected
    assert [numbering(value) for value in shapes(1)] == expected


def test_counts_and_keywords_are_part_of_the_shape(numbering):
    for _ in range(2):
        calls = [numbering(), numbering(1), numbering(1, 1), numbering(a=1), numbering(self=1)]
        assert [*calls, numbering(a=1, b=1), numbering(b=1, a=1)] == [1, 2, 3, 4, 5, 6, 7]


def test_an_order_picks_the_arguments(numbering):
    numbering._remember(lambda *args: args, (2, -1, 0, 1), 1, b=2, a=3)
    assert numbering(4, b=5, a=6) == (6, None, 4, 5)
    with pytest.raises(IndexError):
        numbering._remember(print, (1,), 1.0)


def test_huge_shapes_and_very_many_are_resolved_each_time(numbering):
    deep = ()
    for _ in range(5000):
        deep = (deep,)
    assert [numbering(deep), numbering(deep), numbering(*[1] * 500), numbering(*[1] * 500)] == [
        1,
        2,
        3,
        4,
    ]
    instances = [type("C", (), {})() for _ in range(300)]
    first, again = ([numbering(each) for each in instances] for _ in range(2))
    assert again[:256] == first[:256]
    assert not set(again[256:]) & set(first)


def test_nothing_leaks(numbering):
    def fails(*args):
        raise ValueError

    array = np.zeros(2, "i4,i4")
    numbering._remember(lambda *args: args, (1, -1, 0), array, k=array)
    numbering._remember(fails, (0,), array, 1.0)

    def exercise():
        for _ in range(2000):
            numbering(array, k=array)
            numbering(array)
            numbering._remember(fails, None, array)
            with pytest.raises(ValueError):
                numbering(array, 1.0)
        gc.collect()
        return [sys.getrefcount(each) for each in (array, array.dtype, fails, numbering)]

    before, blocks = exercise(), sys.getallocatedblocks()
    assert exercise() == before
    assert sys.getallocatedblocks() - blocks < 500


def test_a_cycle_through_the_table_is_collected(module):
    dispatcher = type("Sub", (module.Dispatcher,), {})()
    dispatcher._remember(dispatcher, None, 1)
    reference = weakref.ref(dispatcher)
    del dispatcher
    gc.collect()
    assert reference() is None


def test_threads_may_call_while_the_table_is_cleared(module):
    class Negating(module.Dispatcher):
        def _resolve(self, x):
            self._remember(lambda x: (self._forget(), -x)[1], (0,), x)
            return -x

    negate, values = Negating(), [1, 2.0, np.float32(3)] * 3000
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda _: [negate(x) for x in values], range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert results == [[-x for x in values]] * 4


def test_a_constant_is_read_once(module, project):
    project.write(
        "main.py",
        f"""
        import ctypes, sys
        from {module.__name__} import constant_reader
        from ctypes import c_char_p, c_int, c_void_p, py_object
        prototype = ctypes.PYFUNCTYPE(py_object, c_char_p, c_int, c_void_p)
        read = prototype(constant_reader(lambda data, tag: [data, tag]))
        data = b"abc"
        value = read(data, 2, 7)
        count = sys.getrefcount(value)
        same = all(read(data, 2, 7) is value for _ in range(9))
        leaked = sys.getrefcount(value) - count
        print(value, same, leaked)
        """,
    )
    assert project.output() == "[b'ab', 7] True 0"


@pytest.mark.parametrize("kind", ["items", "attributes", "cells", "sizes", "members", "contents"])
def test_a_failed_guard_forgets_the_table(numbering, kind):
    state, guards = {"a": 1}, Guards()
    holder, cell = types.SimpleNamespace(a=1), types.CellType(1)
    rows = {"items": (state, "b", Unbound), "attributes": (holder, "a", 1), "cells": (cell, 1)}
    rows |= {"sizes": (state, 1), "members": (state, ("a",)), "contents": lambda: len(state) == 1}
    getattr(guards, kind).append(rows[kind])
    numbering._guard(guards)
    assert (numbering(1), numbering(1)) == (1, 1)
    state["b"] = holder.a = cell.cell_contents = 2
    assert (numbering(1), numbering(1)) == (2, 2)

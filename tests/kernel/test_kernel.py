"""The decorator: what a call sees, what is cached, threads, and export."""

import ctypes
import os
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Annotated

import numpy as np
import pytest
from numpy.typing import NDArray

import keepwarm
from keepwarm._native.dispatch import Dispatcher
from keepwarm.kernel import KernelError, export, jit, prange
from tests.kernel.objects import each_text_compiles_once  # noqa: F401
from tests.kernel.oracle import defined

X = np.arange(5.0)


@jit
def total(x):
    result = 0.0
    for i in prange(len(x)):
        result += x[i]
    return result


def test_rebinding_takes_effect_at_the_next_call():
    function = defined("RATE = 2\ndef g(v): return v * RATE\ndef f(v): return g(v) + TABLE[0]")
    module, kernel = function.__globals__, jit(function)
    module["TABLE"] = np.zeros(1)
    assert (kernel(1), kernel(1)) == (2, 2)
    module["RATE"] = 2.5
    assert kernel(1) == 2.5
    module["TABLE"][0] = 10
    assert kernel(1) == 12.5
    module["TABLE"], module["g"] = np.ones(1), abs
    assert kernel(-3) == 4
    assert keepwarm.stats().misses == 3


def test_cells_attributes_and_function_arguments_count():
    rate, options = 2, SimpleNamespace(shift=1)
    kernel = jit(lambda v, g=abs: g(v) * rate + options.shift)
    assert (kernel(-1), kernel(-1)) == (3, 3)
    rate = 3
    assert kernel(-1) == 4
    options.shift = 10
    assert kernel(-1) == 13
    assert [kernel(2, g=g) for g in (lambda v: v + 1, lambda v: v - 1)] == [19, 13]


@pytest.mark.skipif(Dispatcher.__module__.endswith("portable"), reason="needs the C extension")
def test_a_warm_call_runs_no_python():
    function = defined("def f(x): return helper(x) + np.sum(x)")
    function.__globals__["helper"] = jit(lambda x: x[0])
    kernel, entered = jit(function), []
    kernel(X)
    sys.setprofile(lambda frame, event, _: entered.append(frame.f_code) if event == "call" else 0)
    try:
        kernel(X)
    finally:
        sys.setprofile(None)
    assert not entered


def test_a_global_list_that_changes_takes_effect():
    function = defined("SIZES = [1, 2]\ndef f(): return sum(SIZES)")
    sizes, kernel = function.__globals__["SIZES"], jit(function)
    for change in list.copy, list.pop, lambda each: each.append(5):
        change(sizes)
        assert kernel() == kernel() == sum(sizes)


def test_methods_keywords_and_tuples():
    class Spring:
        stiffness = 2.0

        @jit
        def force(self, ends, *, rest=0.5):
            return self.stiffness * (ends[1] - ends[0] - rest)

    spring = Spring()
    assert (spring.force((1, 3)), spring.force(rest=1, ends=(1, 3))) == (3, 2)
    spring.stiffness = 4.0
    assert spring.force((1, 3)) == 6
    with pytest.raises(TypeError, match="ends"):
        spring.force()


def test_annotations_and_types_decide():
    def f(x: NDArray[np.float64], k: float):
        s: np.float32 = 0.1
        return s, k

    assert list(map(type, jit(f)(X, 1))) == [np.float32, float]
    assert list(map(type, jit(f, types={"s": "float16", "k": int})(X, 1))) == [np.float16, int]
    with pytest.raises(KernelError, match="'x' is declared as an array of float64"):
        jit(f)(X.astype("f4"), 1)
    with pytest.raises(KernelError, match="'k' is declared as int, and gets float"):
        jit(f, types=[None, int])(X, 1.5)


@pytest.mark.parametrize(
    "spelling", ["float32[:]", " np.float32 [ ::1 ] ", Annotated[NDArray[np.float32], "metres"]]
)
def test_each_spelling_of_an_array_annotation_checks_the_argument(spelling):
    def first(x):
        return x[0]

    first.__annotations__["x"] = spelling
    with pytest.raises(KernelError, match=r"'x' is declared as .*float32"):
        jit(first)(X)


def test_an_edit_to_a_locals_annotation_rebuilds_and_a_hit_loads_no_compiler(project):
    project.write(
        "main.py",
        """
        import sys, numpy as np
        from keepwarm.kernel import jit

        @jit
        def f():
            s: np.float32 = 0.1
            return float(s)

        print(f() == 0.1, "keepwarm.kernel._ir" in sys.modules)
        """,
    )
    assert [project.output(), project.output(PATH="")] == ["False True", "False False"]
    project.edit("main.py", "float32", "float64")
    assert project.output() == "True True"


def test_a_locals_annotation_is_read_from_the_file_as_it_is(project):
    def load(text):
        path = project.write("made.py", text)
        os.utime(path, (1, 1))
        exec(compile(text, str(path), "exec"), namespace := {})
        return namespace["f"]

    def declared(function):
        return re.search(r"(\w+) \*result", jit(function).source())[1]

    one_line = "def f(): s: 'float32' = 0.5; return s"
    assert declared(load(one_line)) == "float"
    assert declared(load(one_line.replace("32", "64"))) == "double", "same size and mtime"
    text = "def f():\n    s: 'float32' = 0.5\n    return s\n"
    moved = load(text)
    project.write("made.py", "\n" * 9 + text)
    assert declared(moved) == "float"


def test_explain_verify_and_pickle():
    kernel = jit(defined("def f(v): return v + 1"))
    assert not keepwarm.explain(kernel, 1)
    assert pickle.loads(pickle.dumps(kernel))(1) == 2
    assert keepwarm.explain(kernel, 1)
    with keepwarm.configure(mode="verify"):
        assert kernel(1) == 2
    assert pickle.loads(pickle.dumps(total)) is total


def test_returned_arrays_keep_their_memory_and_leak_none():
    kernel = jit(lambda x: (x, x[1:], np.ones(3)[1:]))
    x = X.copy()
    before = sys.getrefcount(x)
    same, view, fresh = kernel(x)
    assert same is x and view.base is x
    for _ in range(10):
        kernel(x)
    del same, view
    assert sys.getrefcount(x) == before
    assert fresh.tolist() == [1, 1]


def test_many_threads_share_the_pool():
    x = np.random.default_rng(0).random(100_000)
    with ThreadPoolExecutor(4) as threads:
        (only,) = set(threads.map(total, [x] * 200))
    assert only == pytest.approx(x.sum(), rel=1e-13)


def test_prange_uses_threads_and_survives_a_fork(project):
    project.write(
        "main.py",
        """
        import os, signal, numpy as np
        from tests.kernel.test_kernel import total

        def run():
            before = len(os.listdir("/proc/self/task"))
            print(total(np.ones(9999)), len(os.listdir("/proc/self/task")) - before, flush=True)

        run()
        if not os.fork():
            signal.alarm(20)
            run()
            os._exit(0)
        os.wait()
        """,
    )
    output = project.output(OMP_NUM_THREADS=3, PYTHONPATH=os.getcwd())
    assert output == "9999.0 2\n9999.0 2"


def test_export_gives_a_library_that_c_can_call(tmp_path):
    def scale(x: NDArray[np.float64], by: float):
        for i in range(len(x)):
            x[i] *= by
        print("100% */", len(x))

    functions = {"sum": total, "scale": scale, "int": lambda a, b: a // b}
    types = {"sum": ["float64[::1]"], "int": [int, int]}
    export(functions, tmp_path / "lib.c", types=types, prefix="kw_")
    header = (tmp_path / "lib.h").read_text()
    assert "int kw_sum(const double *x, int64_t x_shape0, double *result, kw_error *" in header
    command = ["cc", "-std=c99", "-Wall", "-Werror", "-shared", "-fPIC", "lib.c", "-o", "lib.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    library, x, result = ctypes.CDLL(tmp_path / "lib.so"), X.copy(), ctypes.c_double()
    array = ctypes.c_void_p(x.ctypes.data), ctypes.c_int64(5)
    assert library.kw_scale(*array, ctypes.c_double(2), None) == 0
    assert (library.kw_sum(*array, ctypes.byref(result), None), result.value) == (0, 20)
    assert library.kw_int(ctypes.c_int64(1), ctypes.c_int64(0), ctypes.byref(result), None) != 0
    with pytest.raises(KernelError, match="type of 'x'"):
        export([total], tmp_path / "lib.c")

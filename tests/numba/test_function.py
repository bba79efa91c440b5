import ctypes
import inspect
import io
import math
import os
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keepwarm
from keepwarm._observe.log import HAS_RECORDER
from keepwarm.numba import _versions, jit, njit, prange
from keepwarm.numba._internals.types import kind_of_type
from keepwarm.numba._kinds import UnknownKindError, kind_of, may_convert
from tests.warned import keepwarms


def triple(x):
    """Three times x."""
    return x * 3


@njit
def importable(x):
    return x + 1


@pytest.fixture
def warm():
    """A function whose one signature was loaded and not compiled."""
    njit(triple)(1)
    function = njit(triple)
    with keepwarm.configure(mode="require"):
        assert function(2) == 6
    return function


def test_it_looks_like_its_function(warm):
    assert (warm.__name__, warm.__doc__, warm.py_func) == ("triple", "Three times x.", triple)
    assert warm.__wrapped__ is triple
    assert inspect.signature(warm) == inspect.signature(triple)
    assert numba.extending.is_jitted(warm)


def test_a_loaded_function_can_be_inspected(warm):
    assert warm.signatures == [(numba.int64,)]
    annotated = io.StringIO()
    warm.inspect_types(annotated)
    assert "x = arg(0, name=x)  :: int64" in annotated.getvalue()
    with warnings.catch_warnings(action="error"):
        assert "mul" in warm.inspect_llvm(warm.signatures[0])


def test_it_works_in_plain_numba_code(warm):
    other = njit("int64(int64)")(lambda x: x + 1)
    assert numba.njit(lambda x: warm(x) + 1)(2) == 7
    assert numba.njit(lambda f, x: f(x))(warm, 2.0) == 6.0
    with warnings.catch_warnings(action="ignore"):
        assert numba.njit(lambda fs, i: fs[i](2))((warm, other), 1) == 3
    assert numba.vectorize(["int64(int64)"])(warm)(np.arange(2)).tolist() == [0, 3]


def test_a_typing_error_is_numbas_own_and_stores_nothing(cache_dir):
    with pytest.raises(numba.TypingError, match="Unknown attribute 'nope'"):
        njit(lambda x: x.nope)(1)
    with pytest.raises(numba.TypingError):
        njit("int64(int64)")(lambda x: x.nope)
    assert not list(cache_dir.rglob("*.entry"))


def test_misuse_gets_numbas_own_errors(warm):
    with pytest.raises(TypeError, match="already jitted"):
        njit(warm)
    with pytest.raises(TypeError, match="not a function"):
        njit(len)
    with pytest.raises(KeyError, match="Unrecognized options"):
        njit(fast=True)(triple)(1)


def test_signatures_given_as_numba_types_and_cache_true(cache_dir):
    for mode in ("on", "require"):
        with keepwarm.configure(mode=mode):
            assert jit(numba.float32(numba.float32), nopython=True, cache=True)(triple)(1) == 3.0


def noting_in(seen):
    def noted(x):
        with numba.objmode():
            seen.append(x)
        return x

    return noted


def looked_up(x): ...


@numba.extending.overload(looked_up)
def _(x):
    c_abs = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)(abs)
    return lambda x: c_abs(x)


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (noting_in([]), {}, "closes over seen"),
        (lambda x: int(str(x)), {"forceobj": True}, "object mode"),
        # Without the recorder, the overload's use of ctypes is the first reason.
        (lambda x: looked_up(x), {}, "only in this process" if HAS_RECORDER else "reach ctypes"),
    ],
)
def test_what_cannot_be_cached_runs_with_one_warning(function, options, cause, cache_dir):
    with pytest.warns(keepwarm.KeepwarmWarning, match=cause) as caught:
        assert [jit(**options)(function)(3) for _ in range(2)] == [3, 3]
    assert [w.filename for w in keepwarms(caught)] == [__file__]
    assert not list(cache_dir.rglob("*.entry"))


def test_explain_compiles_nothing(warm):
    assert keepwarm.explain(warm, 5)
    assert str(keepwarm.explain(warm, 5.0)) == "miss: new signature (float64)"
    assert not keepwarm.explain(warm, [1])
    assert keepwarm.explain(njit("int64(int64)")(triple), np.int8(1))
    assert warm.signatures == [(numba.int64,)]


def test_verify_mode_compares_the_code():
    class Unseen:
        k = 1.5

        def __keepwarm_key__(self):
            return None

    unseen = Unseen()

    def scale(x):
        pass

    @numba.extending.overload(scale, inline="always")
    def scale_for_numba(x):
        k = unseen.k
        return lambda x: x * k

    def compute(x):
        return np.sqrt(np.full(2, scale(x))).sum()

    njit(compute)(1.0)
    with keepwarm.configure(mode="verify"):
        njit(compute)(1.0)
        unseen.k = 2.5
        for template in numba.core.typing.templates.builtin_registry.functions:
            if template.key is scale:
                template._impl_cache.clear()
        with pytest.raises(keepwarm.VerificationError):
            njit(compute)(1.0)


def test_it_survives_pickling():
    assert pickle.loads(pickle.dumps(importable)) is importable
    namespace = {"njit": njit}
    exec("@njit(fastmath=True)\ndef f(n): return 1 if n < 2 else n * f(n - 1)", namespace)
    assert namespace["f"](4) == 24
    with keepwarm.configure(mode="require"):
        for pickler in (pickle, cloudpickle):
            assert pickle.loads(pickler.dumps(namespace["f"]))(5) == 120


def test_threads_may_race_to_the_first_call(warm):
    function = njit(nogil=False)(triple)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(function, [1, 2.0] * 50)) == [3, 6.0] * 50


def test_a_class_defined_again_is_the_one_that_is_raised():
    for _ in range(3):
        namespace = {"njit": njit}
        exec("class Bad(Exception): pass\n@njit\ndef f(): raise Bad()", namespace)
        with pytest.raises(namespace["Bad"]):
            namespace["f"]()


def test_a_large_global_array_is_read_where_it_lies():
    for _ in range(3):
        namespace = {"njit": njit, "LARGE": np.zeros(200_000)}
        exec("@njit\ndef f(): return LARGE[0]", namespace)
        assert namespace["f"]() == 0
        namespace["LARGE"][0] = 1
        assert namespace["f"]() == 1
        assert numba.njit(lambda f: f())(namespace["f"]) == 1


def test_disable_jit_gives_the_function_itself(project):
    code = "from keepwarm.numba import *; f = lambda: list(prange(2)); print(njit(f) is f, f())"
    assert project.output("-c", code, NUMBA_DISABLE_JIT=1) == "True [0, 1]"


def test_our_prange_makes_a_parallel_loop():
    @njit(parallel=True)
    def total(n):
        s = 0.0
        for i in prange(n):
            s += math.sqrt(i * i)
        return s

    assert total(5) == 10
    assert "numba_parallel_for" in total.inspect_llvm(total.signatures[0])


def test_an_untested_numba_is_left_alone(project, cache_dir):
    site = project.folder / "site"
    project.write("site/numba-9.0.0.dist-info/RECORD", "numba/__init__.py,,")
    os.symlink(_versions.numba_folder(), site / "numba")
    project.write(
        "main.py",
        """
        import numba, keepwarm
        from keepwarm.numba import njit, prange, vectorize
        keepwarm.enable()
        f = njit(lambda x: x + 1)
        print(f(1), vectorize(lambda x: -x)(1), type(f).__name__, prange is numba.prange)
        print(type(f).compile is numba.core.dispatcher.Dispatcher.compile)
        """,
    )
    done = project.run(PYTHONPATH=site)
    assert done.stdout.split() == ["2", "-1", "CPUDispatcher", "True", "True"]
    assert done.stderr.count("this is Numba 9.0.0") == 1
    assert not list(cache_dir.iterdir())


def test_without_numba_the_error_says_what_to_install(project):
    hide = "sys.path[:] = [folder for folder in sys.path if 'site-packages' not in folder]"
    code = f"import sys; from keepwarm import explain; {hide}; import keepwarm.numba"
    assert 'pip install "keepwarm[numba]"' in project.run("-c", code, check=False).stderr


DTYPES = [
    "?",
    "i1",
    "u2",
    "i8",
    "q",
    "f2",
    "f4",
    "f8",
    "g",
    "c8",
    ">i4",
    "M8[s]",
    "m8[D]",
    "S3",
    "U2",
    "O",
]
dtypes = st.sampled_from(DTYPES).map(np.dtype)
records = st.builds(
    lambda fields, align: np.dtype([(f"f{i}", *field) for i, field in enumerate(fields)], align),
    st.lists(st.tuples(dtypes, st.sampled_from([(), (2,)])), min_size=1, max_size=3),
    st.booleans(),
)
VIEWS = [
    np.asarray,
    np.transpose,
    np.flip,
    lambda a: np.broadcast_to(a, a.shape),
    lambda a: a.flat[0],
]
arrays = st.builds(
    lambda dtype, shape, view: view(np.zeros(shape, dtype)),
    dtypes | records,
    st.lists(st.integers(1, 2), max_size=3),
    st.sampled_from(VIEWS),
)
scalars = st.integers(-(2**64), 2**64) | st.sampled_from([None, True, 1.0, 1j, "a", -(2**63)])


@given(st.recursive(scalars | arrays, lambda inner: st.lists(inner, max_size=3).map(tuple)))
def test_a_value_never_has_the_kind_of_another_type(value):
    try:
        kind = kind_of(value)
        numbas = numba.typeof(value)
    except (UnknownKindError, ValueError, AttributeError, numba.NumbaError):
        return  # No entry can be stored under what Numba cannot type.
    assert kind == kind_of_type(numbas)


def test_no_conversion_is_claimed_that_numba_would_not_make():
    context = numba.core.registry.cpu_target.typing_context
    numbers = [numba.boolean, numba.int8, numba.uint64, numba.float32, numba.complex128]
    array_types = [
        numba.types.Array(dtype, rank, layout, readonly)
        for dtype in (numba.float32, numba.float64)
        for rank in (1, 2)
        for layout in "CFA"
        for readonly in (False, True)
    ]
    for given_type in numbers + array_types:
        for wanted in numbers + array_types:
            verdict = may_convert([kind_of_type(given_type)], [kind_of_type(wanted)])
            assert verdict in (None, context.can_convert(given_type, wanted) is not None)

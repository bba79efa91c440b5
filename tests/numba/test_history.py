"""Numba links in a callee as it was first compiled. The cache must agree with it, always."""

import pytest

CALLEES = {
    "keepwarm": "from keepwarm.numba import njit as helper",
    "numba": "import keepwarm.numba; from numba import njit as helper",
    "jitable": "import keepwarm.numba; from numba.extending import register_jitable as helper",
}
PROGRAM = """
import math, sys
{callee}
from keepwarm.numba import njit

RATE = 1
step = helper(lambda x: x * RATE)
first = njit(lambda x: step(x) + 10)
second = njit(lambda x: step(x) + 20)
if "early" in sys.argv:
    first(1)
RATE = 2
print(second(1))
"""


@pytest.mark.parametrize("callee", CALLEES.values(), ids=CALLEES)
def test_code_built_on_an_older_callee_serves_only_the_same_history(project, callee):
    project.write("main.py", PROGRAM.format(callee=callee))
    assert project.output("main.py", "early") == "21"
    assert project.output("main.py", "early", KEEPWARM_MODE="require") == "21"
    assert project.output("main.py") == "22"
    assert project.output("main.py", KEEPWARM_MODE="require") == "22"


def test_a_callee_compiled_before_keepwarm_was_imported(project):
    project.write(
        "main.py",
        """
        import sys, numba
        RATE = int(sys.argv[1])
        step = numba.njit("int64(int64)")(lambda x: x * RATE)
        RATE = 2
        from keepwarm.numba import njit
        print(njit(lambda x: step(x))(1))
        """,
    )
    assert [project.output("main.py", rate) for rate in "12"] == ["1", "2"]
    assert project.output("main.py", 1, KEEPWARM_MODE="require") == "1"


def test_a_callee_keeps_the_flags_of_its_first_caller_only_where_numba_would(project):
    project.write(
        "main.py",
        """
        import sys
        from keepwarm.numba import njit
        ratio = njit(lambda x: 1 / x)
        lenient = njit(error_model="numpy")(lambda x: ratio(x))
        strict = njit(lambda x: ratio(x) + 1)
        for name in sys.argv[1:]:
            try:
                print(globals()[name](0.0))
            except ZeroDivisionError:
                print("raised")
        """,
    )
    for mode in ("on", "require"):
        assert project.output("main.py", "lenient", "strict", KEEPWARM_MODE=mode) == "inf\ninf"
        assert project.output("main.py", "strict", KEEPWARM_MODE=mode) == "raised"
        assert project.output("main.py", "ratio", KEEPWARM_MODE=mode) == "raised"


def test_stale_code_in_numbas_own_cache_never_gets_into_ours(project):
    project.write("settings.py", "RATE = 1")
    project.write(
        "lib.py", "import numba, settings\nstep = numba.njit(cache=True)(lambda: settings.RATE)"
    )
    project.write(
        "main.py", "import lib; from keepwarm.numba import njit\nprint(njit(lambda: lib.step())())"
    )
    assert project.output("-c", "import lib; print(lib.step())") == "1"
    project.edit("settings.py", "1", "2")
    assert project.output("-c", "import lib; lib.step(); import main") == "1"  # As Numba has it.
    assert project.output() == "2"


def test_editing_a_caller_in_a_live_process_still_hits_after_a_restart(project):
    project.write(
        "main.py",
        """
        import sys
        from keepwarm.numba import njit
        @njit
        def step(x): return x + 1
        for k in sys.argv[1:]:
            exec(f"@njit\\ndef compute(x): return step(x) * {k}")
            print(compute(1))
        """,
    )
    assert project.output("main.py", 1, 2) == "2\n4"
    assert project.output("main.py", 2, KEEPWARM_MODE="require") == "4"


def test_globals_freeze_at_a_hit_and_recompile_thaws_them(project):
    project.write(
        "main.py",
        """
        import numba
        from keepwarm.numba import njit
        RATE = 1
        step = njit(lambda: RATE)
        before = step()
        RATE = 2
        print(before, step(), numba.njit(lambda: step())(), end=" ")
        step.recompile()
        print(step())
        """,
    )
    assert [project.output(), project.output()] == ["1 1 1 2"] * 2


def test_closures_stored_by_two_processes_do_not_collide(project):
    project.write(
        "main.py",
        """
        import sys
        from keepwarm.numba import njit
        def make(k):
            def count(n):
                return k if n == 0 else n + k
            return njit(count)
        made = [make(int(k)) for k in sys.argv[1:]]
        one, other = made[0], made[-1]
        print(njit(lambda n: (one(n), other(n)))(0) if len(made) > 1 else one(0))
        """,
    )
    assert [project.output("main.py", k) for k in "12"] == ["1", "2"]
    assert project.output("main.py", 1, 2) == "(1, 2)"


def test_a_callee_that_was_compiled_to_a_declared_result(project):
    project.write(
        "main.py",
        """
        import sys
        from keepwarm.numba import njit
        half = njit(lambda x: x / 2)
        if sys.argv[1:]:
            half.compile("int64(float64)")
        print(njit(lambda x: half(x))(3.0))
        """,
    )
    assert [project.output("main.py", "declared"), project.output()] == ["1", "1.5"]


def test_stored_code_keeps_what_plain_numba_had_compiled_under_the_same_name(project):
    project.write(
        "main.py",
        """
        import sys, numba
        from keepwarm.numba import njit
        def never_inlined(k):
            @numba.njit
            def fib(n):
                return k if n < 2 else fib(n - 1) + fib(n - 2)
            fib(1)
            return fib
        made = {k: never_inlined(int(k)) for k in sys.argv[1]}
        one = made["1"]
        # A list as an argument has the code loaded into Numba, beside the others.
        print(njit(lambda n: one(n[0]))([5]))
        """,
    )
    assert project.output("main.py", "12") == "8"
    assert project.output("main.py", "21", KEEPWARM_MODE="require") == "8"


def test_callees_that_plain_numba_compiled_are_recognised_in_the_next_process(project):
    project.write(
        "main.py",
        """
        import ctypes, numba
        from keepwarm.numba import njit
        libm = ctypes.CDLL("libm.so.6")
        floor = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(("floor", libm))
        @numba.njit("float64(float64)")
        def checked(x):
            if x < 0:
                raise ValueError("negative")
            return floor(x)
        @numba.njit
        def twice(x):
            yield x
            yield x
        list(twice(1.0))
        @njit
        def total(x):
            result = 0.0
            for each in twice(x):
                result += checked(each)
            return result
        print(total(1.5))
        """,
    )
    assert [project.output(KEEPWARM_MODE=mode) for mode in ("on", "require")] == ["2.0"] * 2


def test_an_extension_keeps_the_answer_that_it_gave_to_plain_numba(project):
    project.write(
        "main.py",
        """
        import sys, numba
        from numba.extending import intrinsic, overload
        from keepwarm.numba import njit
        @intrinsic
        def rate(context):
            now = RATE
            return numba.int64(), lambda context, *_: context.get_constant(numba.int64, now)
        def bonus(): ...
        overload(bonus)(lambda: (lambda: 10) if RATE == 2 else None)
        overload(bonus)(lambda: lambda: 20)
        RATE = int(sys.argv[1])
        numba.njit(lambda: rate() + bonus())()
        RATE = 2
        print(njit(lambda: rate())(), njit(lambda: bonus())())
        """,
    )
    assert [project.output("main.py", rate) for rate in "12"] == ["1 20", "2 10"]
    assert project.output("main.py", 1, KEEPWARM_MODE="require") == "1 20"


RECURSIVE = """
import sys
from keepwarm.numba import njit

STEP = 1
down = njit(lambda n: STEP if n == 0 else STEP + down(n - 1))
from_ten = njit(lambda: down(10))  # The constant has a signature of its own.
is_even = njit(lambda n: True if n == 0 else is_odd(n - 1))
is_odd = njit(lambda n: False if n == 0 else is_even(n - 1))
parity = njit(lambda n: is_even(n))
exec(sys.argv[1])
"""


def test_recursion_into_another_signature_is_stored_and_may_call_loaded_code(project):
    project.write("main.py", RECURSIVE)
    assert project.output("main.py", "print(down(3))") == "4"
    for mode in ("on", "require"):
        late, early = "down(3); STEP = 5; print(from_ten())", "STEP = 5; print(from_ten())"
        assert project.output("main.py", late, KEEPWARM_MODE=mode) == "15"
        assert project.output("main.py", early, KEEPWARM_MODE=mode) == "55"


def test_the_caller_of_mutually_recursive_functions_is_stored(project):
    project.write("main.py", RECURSIVE)
    for mode in ("on", "require"):
        for start in ("", "import numba; ", "is_even(2); "):
            calls = start + "print(parity(6), parity(7))"
            assert project.output("main.py", calls, KEEPWARM_MODE=mode) == "True False"

"""Whatever the order of calls, and however warm the store, a program gives what Numba gives."""

import pytest

RUN = ("-m", "keepwarm", "run")
PROGRAM = """
import sys
import numpy as np
from {library} import njit, vectorize

RATE, TABLE = 1, np.ones(2)
square = vectorize(lambda a: a * a)
ratio = njit(lambda x: RATE * TABLE[0] / x)
middle = njit(lambda x: ratio(x) + square(x))
lenient = njit(error_model="numpy")(lambda x: middle(x))
strict = njit(lambda x: ratio(x) + 100)

def change():
    global RATE
    RATE, TABLE[0] = 2, 3

steps = dict(
    c=change,
    l=lambda: lenient(1.0),
    r=lambda: ratio(1.0),
    s=lambda: strict(1.0),
    z=lambda: ratio(0.0),
    q=lambda: square(np.array([2**32 + 1]))[0],
)
for step in sys.argv[1]:
    try:
        print(steps[step]())
    except ZeroDivisionError:
        print("raised")
"""


@pytest.mark.parametrize(
    ("library", "command", "orders"),
    [("keepwarm.numba", (), ["lczrsq", "qcsz"]), ("numba", RUN, ["lcszq"])],
)
def test_each_order_of_calls_gives_what_numba_gives(project, library, command, orders):
    project.write("stock.py", PROGRAM.format(library="numba"))
    project.write("main.py", PROGRAM.format(library=library))
    project.run(*command, "main.py", "l")
    for order in orders:  # Each finds some of its entries there, from the runs before it.
        right = project.output("stock.py", order)
        assert project.output(*command, "main.py", order) == right
    assert project.output(*command, "main.py", order, KEEPWARM_MODE="require") == right


def test_a_hit_on_a_caller_gives_its_callee_the_signature_to_be_fixed_to(project):
    project.write(
        "main.py",
        """
        from keepwarm.numba import njit
        half = njit(lambda x: x / 2)
        outer = njit(lambda x: half(x))
        outer(1.0)
        half.disable_compile()
        print(half(3), half.signatures, sum(outer.stats.cache_hits.values()))
        """,
    )
    assert [project.output(), project.output()] == [f"1.5 [(float64,)] {n}" for n in (0, 1)]


def test_the_thread_limit_counts_under_any_name(project):
    project.write(
        "main.py",
        """
        from numba import set_num_threads as use
        from keepwarm.numba import njit
        try:
            print(njit(lambda n: use(n))(3))
        except ValueError:
            print("too many")
        """,
    )
    assert [project.output(NUMBA_NUM_THREADS=n) for n in (2, 4)] == ["too many", "None"]

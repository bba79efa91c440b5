import itertools
import random

import numpy as np
import pytest

from keepwarm.cython import Jitted, jit
from tests.cython import programs
from tests.cython.oracle import outcome

pytest.importorskip("Cython")
pytestmark = pytest.mark.usefixtures("quick_builds")


def test_there_are_enough_programs():
    assert len(programs.CASES) >= 40


@pytest.mark.parametrize("name", programs.CASES)
def test_behaves_as_the_undecorated_function(name, monkeypatch):
    function, calls = programs.CASES[name]
    compiled = jit(function)
    found = [outcome(compiled, call) for call in calls]
    for key, value in list(vars(programs).items()):
        if isinstance(value, Jitted):
            monkeypatch.setattr(programs, key, value.__wrapped__)
    assert found == [outcome(function, call) for call in calls]


OPERATORS = ("+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>", "<", "==", ">=")
INTS = (0, 1, -1, 3, -7, 63, 64, 2**31, 2**53 + 1, 2**63 - 1, -(2**63))
FLOATS = (0.0, -0.0, 2.5, -3.0, 1e300, np.inf, np.nan)


def _agree(project, parameters, expressions, calls):
    """One function evaluates the expression that it is asked for."""
    branches = "".join(f"    if k == {k}: return {text}\n" for k, text in enumerate(expressions))
    path = project.write("made.py", f"def f(k: int, {parameters}):\n{branches}")
    exec(compile(path.read_text(), str(path), "exec"), namespace := {"np": np})
    function, compiled = namespace["f"], jit(namespace["f"])
    for (k, text), call in itertools.product(enumerate(expressions), calls):
        expected = outcome(function, lambda k=k, call=call: (k, *call))[0]
        found = outcome(compiled, lambda k=k, call=call: (k, *call))[0]
        # A condition is worked out in C, so it may run out of bits.
        assert found == expected or ("not" in text and found[0] is OverflowError), (text, call)


def _expression(chance, depth):
    if depth == 0 or chance.random() < 0.15:
        return chance.choice([*"aaabbbxp", "1", "(-1)", "8", "0.5", str(2**64 - 1), str(2**40)])
    a, b = _expression(chance, depth - 1), _expression(chance, depth - 1)
    forms = [f"({a} {op} {b})" for op in OPERATORS if op != "<<"]
    forms += [f"({a} << ({b} & 127))", f"(-{a})", f"abs({a})", f"min({a}, {b})", f"({a} or {b})"]
    return chance.choice([*forms, f"({a} if p else {b})", f"(not {a})", f"({a} * {b})"])


def test_arithmetic_on_python_numbers_is_exact(project, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O1")
    chance = random.Random(7)
    calls = [
        (chance.choice(INTS), chance.choice(INTS), chance.choice(FLOATS), chance.random() < 0.5)
        for _ in range(60)
    ]
    expressions = [_expression(chance, 3) for _ in range(150)]
    _agree(project, "a: int, b: int, x: float, p: bool", expressions, calls)


def test_a_choice_among_types_computes_as_the_one_that_is_chosen(project):
    """Also on its way to an element, where the C form of an expression is preferred."""
    chance, dtypes = random.Random(11), ["i1", "u1", "i8", "u8", "f4", "f8"]
    operands = [*(f"{name}[i]" for name in dtypes), "0", "3", "0.1"]
    forms = ["max({}, {})", "({} if p else {})", "({} or {})", "min(max({}, {}), 100)"]
    endings = ["", " * 100", " - 1", " / 3", " + f4[i]", " > 0.1"]
    lines = [
        f"{chance.choice(['real', 'whole'])}[0] = "
        + chance.choice(forms).format(*chance.sample(operands, 2))
        + chance.choice(endings)
        for _ in range(40)
    ]
    arrays = ", ".join(f"{name}: np.ndarray" for name in ("real", "whole", *dtypes))
    branches = "".join(f"    if k == {k}: {line}\n" for k, line in enumerate(lines))
    path = project.write("made.py", f"def f(k: int, i: int, p: bool, {arrays}):\n{branches}")
    exec(compile(path.read_text(), str(path), "exec"), namespace := {"np": np})
    values = np.array([0, 1, -1, 7, 100, 2**53 + 1])
    given = [
        np.zeros(1),
        np.zeros(1, int),
        *((values / 10 if d == "f4" else values).astype(d) for d in dtypes),
    ]
    function, compiled = namespace["f"], jit(namespace["f"])
    for call in itertools.product(range(len(lines)), range(len(values)), (True, False)):
        found, expected = (outcome(each, (*call, *given)) for each in (compiled, function))
        assert found == expected, (lines[call[0]], call)


def test_elements_promote_and_wrap_as_in_numpy(project):
    dtypes = [np.bool, np.int8, np.uint8, np.int32, np.int64, np.uint64, np.float32, np.float64]
    names = [f"v{n}" for n in range(len(dtypes))]
    operands = [*(f"{name}[{{}}]" for name in names), "3", "(-200)", "2.5", "True"]
    chance = random.Random(7)
    expressions = [
        f"{chance.choice(operands[:-4]).format('i')} {op} {chance.choice(operands).format('j')}"
        for op in OPERATORS
        for _ in range(14)
    ]
    values = np.array([0, 1, -1, 7, -128, 200, 2**31, -(2**63)])
    arrays = [values.astype(dtype) for dtype in dtypes]
    calls = [(i, j, *arrays) for i, j in itertools.product(range(len(values)), repeat=2)]
    parameters = ", ".join(["i: int, j: int", *(f"{name}: np.ndarray" for name in names)])
    _agree(project, parameters, expressions, chance.sample(calls, 25))

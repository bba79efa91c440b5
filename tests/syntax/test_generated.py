"""Random functions come back with the same instructions, and behave the same as text."""

from contextlib import nullcontext
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepwarm.syntax import DecompileError, decompile, get_source
from tests.syntax.compiling import define, operations
from tests.syntax.programs import WholeLanguageWriter, Writer

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")

seeds = st.integers(0, 2**32)
arguments = st.lists(st.tuples(*[st.integers(-3, 6)] * 4), min_size=3, max_size=3)


class OutOfFuel(BaseException):
    pass


def outcome(source, args):
    ticks = []

    def tick(*values):
        ticks.append(values)
        if len(ticks) > 50:
            raise OutOfFuel

    try:
        return define(source, tick=tick, guard=nullcontext)(*args), ticks
    except (ArithmeticError, OutOfFuel) as error:
        return type(error), ticks


def assert_round_trips(source, calls):
    original = define(source)
    assert operations(define(decompile(original)).__code__) == operations(original.__code__)
    text = get_source(original)
    text = f"f = {text}" if text.startswith("lambda") else text
    for args in calls:
        assert outcome(text, args) == outcome(source, args)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(seeds, arguments)
def test_predicates_round_trip(seed, calls):
    assert_round_trips(Writer(Random(seed)).predicate_function(), calls)


@settings(max_examples=250, derandomize=True, deadline=None)
@given(seeds, arguments)
def test_numeric_loops_round_trip(seed, calls):
    assert_round_trips(Writer(Random(seed)).function(depth=1), calls)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(seeds, arguments)
def test_deeply_nested_loops_round_trip(seed, calls):
    assert_round_trips(Writer(Random(seed)).function(depth=2), calls)


def test_whole_language_is_exact_or_refused_and_rarely_refused():
    refused = 0
    for seed in range(200):
        original = define(WholeLanguageWriter(Random(seed)).function(depth=1))
        try:
            rebuilt = define(decompile(original))
        except DecompileError:
            refused += 1
        else:
            assert operations(rebuilt.__code__) == operations(original.__code__)
    assert refused <= 2

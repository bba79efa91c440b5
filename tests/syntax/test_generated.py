"""Random functions come back with the same instructions, and behave the same as text."""

from contextlib import nullcontext
from random import Random

import pytest

from keepwarm.syntax import DecompileError, decompile, get_source
from tests.syntax.compiling import define, operations
from tests.syntax.programs import WholeLanguageWriter, Writer

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


class OutOfFuel(BaseException):
    pass


def outcome(function, args):
    ticks = []

    def tick(*values):
        ticks.append(values)
        if len(ticks) > 50:
            raise OutOfFuel

    function.__globals__.update(tick=tick, guard=nullcontext)
    try:
        return function(*args), ticks
    except (ArithmeticError, OutOfFuel) as error:
        return type(error), ticks


def assert_round_trips(source, random):
    original = define(source)
    assert operations(define(decompile(original)).__code__) == operations(original.__code__)
    text = get_source(original)
    from_text = define(f"f = {text}" if text.startswith("lambda") else text)
    for _ in range(3):
        args = [random.randint(-3, 6) for _ in range(4)]
        assert outcome(from_text, args) == outcome(original, args), source


def test_predicates_round_trip():
    for seed in range(600):
        assert_round_trips(Writer(Random(seed)).predicate_function(), Random(seed))


@pytest.mark.parametrize(("depth", "count"), [(0, 200), (1, 200), (2, 100)])
def test_numeric_loops_round_trip(depth, count):
    for seed in range(count):
        assert_round_trips(Writer(Random(seed)).function(depth), Random(seed))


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

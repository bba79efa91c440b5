import collections
import datetime
import decimal
import enum
import io
import itertools
import logging
import pathlib
import pickle
import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

import keepwarm
from keepwarm import fingerprint

Point = collections.namedtuple("Point", "x y")


class Colour(enum.Flag):
    RED = 1
    BLUE = 2


@dataclass
class Box:
    content: object


DISTINCT = [
    *(None, ..., True, False, 0, 1, 0.0, -0.0, 1.0, 1j, 10**5000, "", "1", b"", b"1", "\ud800"),
    *((), [], {}, set(), frozenset(), (1, 2), [1, 2], {1, 2}, {1: 2}, Point(1, 2), ((1,), 2)),
    *(("ab", "c"), ("a", "bc"), {"a": 1, "b": 2}, {"b": 2, "a": 1}, bytearray(b"1"), range(2)),
    *(bytes(100_000), bytes(99_999) + b"1", collections.OrderedDict(a=1), collections.deque([1])),
    *(Colour.RED, Colour.BLUE, Colour.RED | Colour.BLUE, Box(1), Box(1.0), Box, int, float, len),
    *(re.compile("a"), re.compile("a", re.I), decimal.Decimal("1.0"), decimal.Decimal("1.00")),
    *(datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1), pathlib.PurePosixPath("1")),
    *(io.BytesIO(b"1"), io.BytesIO(b"2"), slice(1), "a".upper, "b".upper, str.upper, list[int]),
]

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(), inner)
        | inner.map(Box)
    ),
    max_leaves=10,
)


def test_values_that_mean_different_things_have_different_keys():
    keys = [fingerprint(value) for value in DISTINCT]
    assert len(set(keys)) == len(keys)


@given(values)
def test_a_copy_has_the_same_key(value):
    assert fingerprint(pickle.loads(pickle.dumps(value))) == fingerprint(value)


@given(values, values)
def test_equal_keys_mean_equal_values(one, other):
    assert fingerprint(one) != fingerprint(other) or repr(one) == repr(other)


def test_sharing_and_set_order_do_not_count():
    row = [1, [2]]
    assert fingerprint([row, row]) == fingerprint([[1, [2]], [1, [2]]])
    assert list({0, 8}) != list({8, 0})
    assert fingerprint({0, 8}) == fingerprint({8, 0})


def test_hash_seed_and_addresses_do_not_count(project):
    code = "import keepwarm; print(keepwarm.fingerprint([{'a', 'b', 'c', 'd'}, object(), len]))"
    assert project.output("-c", code, PYTHONHASHSEED=1) == project.output(
        "-c", code, PYTHONHASHSEED=2
    )


def test_two_sentinels_differ_from_one_twice():
    one, other = object(), object()
    assert fingerprint([one, one]) != fingerprint([one, other])


def test_cycles_are_keyed_by_where_they_lead():
    def ring(back_to):
        lists = [[0], [0], [0]]
        for outer, inner in itertools.pairwise([*lists, lists[back_to]]):
            outer.append(inner)
        return lists[0]

    assert fingerprint(ring(0)) == fingerprint(ring(0))
    assert len({fingerprint(ring(back_to)) for back_to in range(3)}) == 3


def test_deep_and_densely_linked_values_take_linear_time():
    def chain(bottom):
        for _ in range(10_000):
            bottom = Box([bottom, bottom])
        return bottom

    boxes = [Box(None) for _ in range(100)]
    for box in boxes:
        box.content = list(boxes)
    assert fingerprint([chain(1), boxes]) != fingerprint([chain(2), boxes])


def test_a_reduction_without_end_is_refused():
    class Endless:
        def __reduce__(self):
            return Endless, (Endless(),)

    with pytest.raises(keepwarm.UncacheableError, match="nested over"):
        fingerprint(Endless())


def test_loggers_locks_executors_and_output_streams_are_inert(tmp_path):
    with ThreadPoolExecutor() as pool, open(tmp_path / "out", "w") as out:
        inert = [logging.getLogger("a"), threading.Lock(), threading.RLock(), pool, out]
        assert len({fingerprint(each) for each in inert}) == 1


def test_a_file_open_for_reading_has_no_key():
    with open(__file__) as file, pytest.raises(keepwarm.UncacheableError, match="for reading"):
        fingerprint(file)


def test_register_and_the_key_method_stand_for_an_object():
    class Database(sqlite3.Connection):
        pass

    class Table(Box):
        def __keepwarm_key__(self):
            return self.content[0]

    one, other = Database(":memory:"), Database(":memory:")
    one.label, other.label = "one", "other"
    with pytest.raises(keepwarm.UncacheableError):
        fingerprint(one)
    keepwarm.register(Database, lambda database: database.label)
    assert fingerprint(one) != fingerprint(other)
    assert fingerprint(Table("ab")) == fingerprint(Table("ac")) != fingerprint(Table("bc"))
    one.close()
    other.close()


@pytest.mark.parametrize("start", [0, 2047, 4998])
def test_a_long_list_of_texts_counts_each_member_and_where_it_ends(start):
    class Text(str):
        pass

    def long_list(pair):
        texts = [f"name {number}" for number in range(5000)]
        texts[start : start + 2] = pair
        return texts

    pairs = [("ab", "c"), ("a", "bc"), ("a\0b", "c"), ("a", "b\0c"), ("a\0b\0c",), ("a", "b", "c")]
    pairs += [("ab", last) for last in ("", "\ud800", "é", None, b"c", ["c"], Text("c"))]
    keys = [fingerprint(long_list(pair)) for pair in pairs]
    assert len(set(keys)) == len(pairs)
    assert keys == [fingerprint(long_list(pair)) for pair in pairs]

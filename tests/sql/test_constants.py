"""Constants and column types that only look like the plain ones."""

import enum
import functools
import sys
from collections import OrderedDict, UserDict
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace
from uuid import UUID

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import INTERVAL

from keepwarm.sql import TranslationError, to_sql, where
from tests.sql.tables import TYPES, fill, selected, selected_by_text


class Status(enum.StrEnum):
    OPEN = "open"


class Level(enum.IntEnum):
    HIGH = 2


class Size(enum.Enum):
    SMALL = 1
    LARGE = "x"

    def number(self):
        return int(self.value)


class AnyCaseSet(set):
    def __contains__(self, item):
        return super().__contains__(item.lower())


class AnyCaseDict(dict):
    def __getitem__(self, key):
        return super().__getitem__(key.lower())


class AnyCaseMapping(UserDict):
    def __getitem__(self, key):
        return super().__getitem__(key.lower())


class Hiding(list):
    def __iter__(self):
        return iter([])


class Inheriting(UserDict):
    def holds(self, row):
        return super().get("age") == row.age


class AnyCaseText(str):
    def __eq__(self, other):
        return self.lower() == other.lower()

    def __lt__(self, other):
        return self.lower() < other.lower()


@pytest.mark.parametrize(
    ("sql_type", "values", "member"),
    [(sa.Text, ["open", "OPEN"], Status.OPEN), (sa.Integer, [2, 3], Level.HIGH)],
)
def test_enum_constants_match_a_column_of_unknown_type(connection, sql_type, values, member):
    table = fill(connection, sql_type, values)
    assert selected_by_text(connection, table, lambda p: p.v == member, None) == {0}
    assert selected_by_text(connection, table, lambda p: p.v not in [member], None) == {1}
    keyed = OrderedDict({member: 1})
    assert selected_by_text(connection, table, lambda p: p.v in keyed, None) == {0}


def test_in_an_enum_means_what_this_python_means(connection):
    table = fill(connection, sa.Integer, [1, 2])
    if sys.version_info >= (3, 12):
        assert selected(connection, table, where(lambda p: p.v in Size, table)) == {0}
    else:
        with pytest.raises(TranslationError, match="List its values"):
            where(lambda p: p.v in Size, table)


def test_a_method_that_raises_for_one_member_is_unknown_there(connection):
    table = fill(connection, sa.Enum(Size, native_enum=False), list(Size))
    condition = where(lambda p: p.v.number() == 1, table)
    assert selected(connection, table, condition) == {0}
    assert selected(connection, table, ~condition) == set()


def test_an_unhashable_json_value_is_unknown_in_a_set(connection):
    table = fill(connection, sa.JSON, [{"a": 1}, {"a": 2}, {"a": [1]}])
    wanted = {1}
    assert selected(connection, table, where(lambda p: p.v.a not in wanted, table)) == {1}


def test_a_uuid_read_as_text_has_one_spelling(connection):
    token = UUID(int=10)
    table = fill(connection, sa.Uuid(as_uuid=False), [str(token)])
    others = [token.hex, str(token).upper(), "", token]
    assert selected(connection, table, where(lambda p: p.v == str(token), table)) == {0}
    assert selected(connection, table, where(lambda p: p.v in others, table)) == set()
    both = sa.select(table, sa.cast(table.c.v, sa.Uuid).label("w")).subquery()
    assert selected(connection, both, where(lambda p: p.v == p.w, both)) == set()


def test_an_interval_compares_only_with_a_timedelta(connection):
    table = fill(connection, sa.Interval, [timedelta(1), timedelta(5)])
    assert selected(connection, table, where(lambda p: p.v in (5, timedelta(1)), table)) == {0}
    with pytest.raises(TranslationError, match="Interval and date"):
        where(lambda p: p.v > date.min, table)


@pytest.mark.parametrize(
    "sql_type",
    [
        sa.Interval(),
        sa.Interval(native=False),
        sa.Interval(second_precision=0),
        sa.Interval().with_variant(INTERVAL(precision=0), "postgresql"),
    ],
    ids=["native", "emulated", "whole seconds", "variant"],
)
def test_an_interval_compares_with_a_timedelta_that_it_could_not_hold(connection, sql_type):
    values = [timedelta(-700_000), timedelta(seconds=1), timedelta(2_900_000)]
    table = fill(connection, sql_type, values)
    for bound in timedelta.max, timedelta.min, timedelta(seconds=1.25):
        for predicate in [
            lambda p, bound=bound: p.v < bound,
            lambda p, bound=bound: p.v >= bound,
            lambda p, bound=bound: p.v == bound,
            lambda p, bound=bound: p.v in (bound, values[0]),
        ]:
            expected = {i for i, v in enumerate(values) if predicate(SimpleNamespace(v=v))}
            assert selected(connection, table, where(predicate, table)) == expected
            assert selected_by_text(connection, table, predicate, table) == expected


def test_not_a_time_equals_and_orders_with_nothing(connection):
    missing = pytest.importorskip("pandas").NaT
    table = fill(connection, sa.DateTime, [datetime(2020, 1, 1)])
    for predicate in [lambda p: p.v == missing, lambda p: p.v > missing, lambda p: p.v < missing]:
        assert selected(connection, table, ~where(predicate, table)) == {0}


def test_a_short_float_variant_compares_as_it_is_read(connection):
    table = fill(connection, sa.Double().with_variant(sa.REAL, "postgresql"), [0.1, 0.2])
    assert selected(connection, table, where(lambda p: p.v == 0.1, table)) == {0}


def test_a_variant_decides_the_time_zone_and_the_kind():
    columns = {
        "at": sa.DateTime().with_variant(sa.DateTime(timezone=True), "postgresql"),
        "tags": sa.Text().with_variant(sa.ARRAY(sa.Text), "postgresql"),
    }
    aware = datetime(2020, 1, 1, tzinfo=UTC)
    assert to_sql(lambda p: p.at > aware, columns, "postgresql")[1] == (aware,)
    with pytest.raises(TranslationError, match="the column has a time zone"):
        to_sql(lambda p: p.at > datetime.min, columns, "postgresql")
    with pytest.raises(TranslationError, match="not supported for a column of type"):
        to_sql(lambda p: "a" in p.tags, columns, "postgresql")


def test_columns_of_unknown_type_compute_in_64_bits(connection):
    table = fill(connection, sa.Integer, [-(2**31), 3])
    assert selected_by_text(connection, table, lambda p: p.v * p.v > 9, None) == {0}
    assert selected_by_text(connection, table, lambda p: abs(p.v) > 9, None) == {0}


@pytest.mark.parametrize(
    ("predicate", "reason"),
    [
        (lambda p: p.name in AnyCaseSet("a"), "its own __contains__"),
        (lambda p: p.name in AnyCaseMapping(a=1), "its own __getitem__"),
        (lambda p: AnyCaseDict(a=1)[p.name] == 1, "its own __getitem__"),
        (lambda p: p.age in Hiding([1]), "its own __iter__"),
        (Inheriting().holds, r"super\(\) is not supported"),
        (lambda p: p.name == AnyCaseText("a"), "its own __eq__"),
        (lambda p: p.name > AnyCaseText("a"), "its own __lt__"),
        (lambda p: p.name == chr(0xDC80), "surrogate"),
        (lambda p: p.data.get("a", "\0") == "a", "NUL"),
        (lambda p: (p.age, p.name)[len("ab")], "out of range"),
        (lambda p: any(a for a, _ in [(p.age, 1, 2)]), "cannot unpack 3"),
        (lambda p: dict(**p.data), "Name each argument"),
        (functools.cache(lambda p: p.age > 1), "decorator"),
    ],
)
def test_what_sql_cannot_follow_is_refused(predicate, reason):
    with pytest.raises(TranslationError, match=reason):
        to_sql(predicate, TYPES)


def test_errors_about_declarations_say_what_to_write():
    with pytest.raises(TranslationError, match="is not a type for the column 'tags'"):
        to_sql(lambda p: p.tags, {"tags": [str]})
    with pytest.raises(TranslationError, match="'data': dict"):
        to_sql(lambda p: p.data.city == "Oslo")

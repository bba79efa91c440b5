"""Odd rows, the ways in which values are stored, and types that convert them."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace
from uuid import UUID

import pytest
import sqlalchemy as sa

from keepwarm.sql import TranslationError, to_sql, where
from tests.sql.tables import fill, selected


def assert_agrees(connection, table, *predicates):
    """With Python on the rows as they are read, and so does the negation."""
    rows = connection.execute(table.select()).all()
    for number, predicate in enumerate(predicates):
        wanted = {True: set(), False: set()}
        for row in rows:
            try:
                wanted[bool(predicate(row))].add(row.id)
            except (ArithmeticError, TypeError, LookupError):
                continue
        condition = where(predicate, table)
        assert selected(connection, table, condition) == wanted[True], number
        assert selected(connection, table, ~condition) == wanted[False], number


def in_sqlite(declared, stored, predicate):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (id, v, w)")
        rows = [(k, each, stored[0]) for k, each in enumerate(stored)]
        database.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
        text, parameters = to_sql(predicate, {"v": declared, "w": declared})
        return [k for (k,) in database.execute(f"SELECT id FROM t WHERE {text}", parameters)]


def test_dates_in_sqlite_compare_by_value_however_they_were_written():
    at = datetime(2026, 1, 5, 9)
    stored = ["2026-01-05T09:00:00", "2026-01-05 09:00", at.replace(tzinfo=UTC).timestamp()]
    stored += [2461045.875, "2026-01-05T15:00:00.5", "2026-01-05", "2026-01-05T09:00:00Z", ""]
    assert in_sqlite(datetime, stored, lambda p: p.v == at) == [0, 1, 2, 3]
    assert in_sqlite(datetime, stored, lambda p: p.v == p.w) == [0, 1, 2, 3]
    assert in_sqlite(datetime, stored, lambda p: p.v > at) == [4]
    assert in_sqlite(datetime, stored, lambda p: not p.v >= at) == [5]
    assert in_sqlite(datetime, stored, lambda p: p.v.hour == 0) == [5]
    assert in_sqlite(date, stored, lambda p: p.v == at.date()) == list(range(7))
    zoned = ["2026-01-05T09:00:00+01:00", "2026-01-05 08:00:00Z", "2026-01-05T08:30:00-0100"]
    assert in_sqlite(datetime, zoned, lambda p: p.v == p.w) == [0, 1]
    assert in_sqlite(datetime, zoned, lambda p: p.v > p.w) == [2]


def test_uuids_in_sqlite_match_in_any_spelling():
    token = UUID("ab" * 16)
    stored = [token.hex, str(token), str(token).upper(), token.bytes, UUID(int=1).hex]
    many = [token, *(UUID(int=k) for k in range(2, 9000))]
    for predicate in lambda p: p.v == token, lambda p: p.v in many, lambda p: p.v == p.w:
        assert in_sqlite(UUID, stored, predicate) == [0, 1, 2, 3]


def test_text_in_a_column_of_numbers_is_no_number():
    for declared in int, float, None:
        for predicate in lambda p: p.v > 4, lambda p: p.v == 5, lambda p: p.v + 1 > 0:
            assert in_sqlite(declared, [5, "n/a", "5"], predicate) == [0]
    assert in_sqlite(str, ["a\0b", "a"], lambda p: len(p.v) == 3 and p.v.endswith("b")) == [0]


def test_a_text_that_is_no_json_fails_no_query():
    stored = ['{"a": 1}', "{broken", json.dumps({"a": 1, "NaN": float("nan")}), None]
    assert in_sqlite(dict, stored, lambda p: p.v.a == 1) == [0, 2]
    assert in_sqlite(dict, stored, lambda p: p.v["NaN"] is not None) == [2]


def test_decimals(connection):
    values = [Decimal(text) for text in ("0.1", "0.104", "100.1", "-3", "0")]
    values += [Decimal("NaN")] * (connection.dialect.name == "postgresql")
    tenth = Decimal("0.1")
    assert_agrees(
        connection,
        fill(connection, sa.Numeric(8, 2), values),
        lambda p: p.v > tenth,
        lambda p: p.v <= 0.1,
        lambda p: p.v == tenth,
        lambda p: p.v == p.v,
        lambda p: p.v + 2 * tenth == 3 * tenth,
        lambda p: p.v - 100 == tenth,
        lambda p: p.v / 3 * 3 >= tenth,
        lambda p: p.v**2 == tenth**2,
    )


def test_ints_past_53_and_64_bits(connection):
    stamp = 1_767_603_600_123_456_789
    table = fill(connection, sa.BigInteger, [2**53 + 1, -(2**63), 2**63 - 1, stamp, 3])
    quotients = [stamp / 10**9, (2**53 + 1) / 3, 3 / stamp]
    assert_agrees(
        connection,
        table,
        lambda p: p.v / 10**9 in quotients or p.v / 3 in quotients or p.v / stamp in quotients,
        lambda p: p.v * p.v > 10**30,
        lambda p: (p.v * 6364136223846793005 + 1) % 1000 > 500,
        lambda p: abs(p.v) > 5,
        lambda p: p.v > p.v * 1.0,
    )
    if connection.dialect.name == "sqlite":
        with pytest.raises(sa.exc.OperationalError, match=r"stored_forms.py:\d+: an int needs"):
            selected(connection, table, where(lambda p: p.v * p.v // 7 == 1, table))


def test_padding_and_a_collation_that_ignores_case(connection):
    if connection.dialect.name == "postgresql":
        options = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
        connection.exec_driver_sql(f"CREATE COLLATION IF NOT EXISTS nocase ({options})")
    columns = sa.Column("a", sa.CHAR(4)), sa.Column("b", sa.Text(collation="nocase"))
    table = sa.Table("things", sa.MetaData(), sa.Column("id", sa.Integer), *columns)
    table.create(connection)
    connection.execute(table.insert().values([(0, "ab", "ab"), (1, "abcd", "ABCD")]))
    assert_agrees(
        connection,
        table,
        lambda p: p.a == "ab" or len(p.a) == 3,
        lambda p: p.b == "AB",
        lambda p: p.b in ("ab", "abcd"),
        lambda p: p.a == p.b,
    )


def test_two_missing_rows_of_an_outer_join_are_equal(connection):
    table = fill(connection, sa.Integer, [1, 5])
    a, b = table.alias(), table.alias()
    joined = table.outerjoin(a, where(lambda t, a: t.v == a.id, table, a))
    joined = joined.outerjoin(b, where(lambda a, b: a.id == b.id, a, b))
    query = sa.select(table.c.id).select_from(joined)
    assert " OR " not in str(query.compile(connection))
    assert set(connection.scalars(query.where(where(lambda a, b: a.id == b.id, a, b)))) == {0, 1}


def decorated(impl, store=None, load=None, **members):
    if store:
        members["process_bind_param"] = lambda _, v, dialect: v if v is None else store(v)
    if load:
        members["process_result_value"] = lambda _, v, dialect: v if v is None else load(v)
    return type("Custom", (sa.TypeDecorator,), {"impl": impl, "cache_ok": True, **members})()


class Tagged(sa.String):
    def bind_processor(self, dialect):
        return lambda value: value and "x:" + value

    def result_processor(self, dialect, kind):
        return lambda value: value and value[2:]


@pytest.mark.parametrize(
    "sql_type",
    [
        decorated(sa.Text, store=str.lower),
        decorated(sa.Text, store="x:{}".format, load=lambda text: text[2:]),
        decorated(sa.Text, load_dialect_impl=lambda _, dialect: sa.JSON()),
        Tagged(),
    ],
)
def test_a_type_that_converts_selects_pythons_rows(connection, sql_type):
    table = fill(connection, sql_type, ["a", "B"])
    assert_agrees(connection, table, lambda p: p.v == "B", lambda p: p.v in ("a", "b"))


@pytest.mark.parametrize(
    ("sql_type", "constant", "reason"),
    [
        (decorated(sa.Integer, lambda v: round(v * 100), lambda v: v / 100), 0.123, "as 0.12"),
        (decorated(sa.Text, load=str.lower), "a", "as it reads them"),
        (decorated(sa.Text, str, Decimal), Decimal(1), "different ways"),
        (decorated(sa.Text, json.dumps, json.loads), {"a": 1, "b": 2}, "different ways"),
        (decorated(sa.Integer, column_expression=lambda _, column: column), 1, "in SQL"),
        (decorated(sa.Text, process_result_value=lambda _, v, dialect: v or ""), None, "None"),
        (sa.PickleType(), 1, "different ways"),
    ],
)
def test_a_conversion_that_sql_cannot_follow_is_refused(sql_type, constant, reason):
    with pytest.raises(TranslationError, match=reason):
        to_sql(lambda p: p.v == constant, {"v": sql_type})


@pytest.mark.parametrize(
    ("term", "sign", "sql_type"),
    [
        ("(p.v or 0)", "+", sa.Float),
        ("(p.v or 1)", "%", sa.Float),
        ("p.v", "//", sa.Integer),
        ("p.v['a']", "+", sa.JSON),
        ("(p.v if p.v > 1 else 0.5)", "*", sa.Integer),
    ],
)
def test_the_sql_grows_as_the_lambda_does(connection, term, sign, sql_type):
    table = fill(connection, sql_type, [{"a": 2} if sql_type is sa.JSON else 2, None])
    short, long = (eval(f"lambda p: {sign.join([term] * n)} > 3") for n in (8, 24))
    sizes = [len(to_sql(each, table, connection.dialect.name)[0]) for each in (short, long)]
    assert sizes[1] < 4 * sizes[0]
    assert_agrees(connection, table, long)


@pytest.mark.parametrize(
    "step", ["{}.strip().lower()", "{}[1:-1]", "max({}, p.v)", "({} or p.v)", "({} + 'a')[-2]"]
)
def test_nested_operations_on_text_do_not_double_it(connection, step):
    table, texts = fill(connection, sa.Text, [" Ab" * 20, ""]), ["p.v"]
    for _ in range(16):
        texts.append(step.format(texts[-1]))
    short, long = (eval(f"lambda p: {texts[n]} > 'a'") for n in (8, 16))
    assert len(to_sql(long, table)[0]) < 3 * len(to_sql(short, table)[0])
    assert_agrees(connection, table, long)


def test_what_is_too_large_or_never_meant_is_refused():
    numpy, columns = pytest.importorskip("numpy"), {"v": float, "on": bool, "data": dict}
    given = SimpleNamespace(short=numpy.float32(0.1), small=numpy.int8(100))
    for predicate, reason in [
        (lambda p: ~p.on, "Write `not`"),
        (lambda p: ~(p.v > 1) & p.on, "Write `not`"),
        (lambda p: ~p.data.on, "Write `not`"),
        (lambda p: p.data.a == given.short, r"with float\(\)"),
        (lambda p: p.on + given.small > 0, r"with int\(\)"),
        (lambda p: p.data.a < [1], "cannot be ordered"),
        (lambda p: json.dumps(p.v), r"stored_forms.py:\d+: dumps cannot be translated"),
        (lambda p: any(p.v > k for k in range(10**6)), "more than 30,000 operations"),
        (eval(f"lambda p: {'+'.join(['p.v'] * 900)} > 0"), "nested too deeply"),
    ]:
        with pytest.raises(TranslationError, match=reason):
            to_sql(predicate, columns)

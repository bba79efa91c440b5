"""`where` and `to_sql` as people use them."""

import sqlite3
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from functools import partial

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from keepwarm import KeepwarmError
from keepwarm.sql import TranslationError, like, to_sql, where
from tests.sql import people
from tests.sql.tables import TYPES, fill, selected, selected_by_text


def test_awkward_predicates_mean_what_python_means(connection):
    table, rows = people.create(connection)
    for text in [
        "p.i / 2 == -3.5",
        "p.i // 2 == -4 and p.i % 2 == 1",
        "p.i * p.i * p.i > 2 ** 40",
        "p.i ** 2 == 9 or p.x ** 2 == 6.25",
        "p.x % 0.1 > 0.05",
        "p.x // 0.1 == 9",
        "p.i < 2 ** 70 and p.i > -float('inf') and p.i != float('nan')",
        "p.i not in []",
        "not p.i < 3",
        "(p.i or 5) == 5",
        "p.s.upper() == 'STRASSE' or p.s.lower() in ('émile', 'жук')",
        "p.s.strip().lower().upper().startswith('É')",
        "any(p.s.startswith(start) for start in ['A', '%'] if start)",
        "all([p.i, p.s])",
        "p['key'] == 'a'",
        "(p.day.year, p.i) >= (2020, 2) or (2, 'a') > (p.value, p.s)",
        "(p.i, p.flag) in [(1, True), 5, None]",
        "p.x < 10 ** 400 and p.x != 10 ** 400",
        "p.at.time() >= p.clock",
        "[] in p.data",
        "p.data.get('a', {}).get('b', 0.5) == 0.5",
        "1e300 % p.x > 0.01",
        "p.i in {p for p in sorted([1, 2], key=lambda p: -p)}",
        "p.data.a in iter([1, 'a', 2.5, None, True])",
        "['a', 'b', 'c'][p.i] == 'c'",
        "p.i == (-1) ** len('ab')",
        "{1: 'a', 2: 'b'}.get(p.i, 'c') < 'c'",
        "{'a': 1, 'A': 0}[p.s]",
        "p.i in {p.value, 3} or p.i in (i for i in range(0, 3000, 5))",
        "(p.i, p.flag) in [(i, True) for i in range(1500)]",
        "(p.data.a + p.data.b + p.data.a + p.data.b + p.data.a + p.data.b) / 2 != 1",
        "p.data['é'] == p.key or p.data.get('q\"') is None",
        "p.day != datetime.datetime(2020, 2, 29)",
    ]:
        people.check(connection, table, rows, text, eval(f"lambda p: {text}", dict(people.NAMES)))


def test_variables_are_read_at_each_call_and_only_if_python_would(connection):
    table = fill(connection, sa.Integer, [1, 2, 3, None])

    def below(limits):
        return selected(connection, table, where(lambda p: not limits or p.v < limits[0], table))

    assert [below([2]), below([3]), below([]), below([None])] == [{0}, {0, 1}, {0, 1, 2, 3}, set()]


def test_conditions_compose(connection):
    table = fill(connection, sa.Integer, [1, 2, 3, None])
    odd, big = where(lambda p: p.v in (1, 3), table), where(lambda p: p.v > 1, table)
    always = where(lambda p: True, table)

    assert selected(connection, table, odd & big) == {2}
    assert selected(connection, table, ~odd | big) == {1, 2, 3}
    assert selected(connection, table, ~~odd & always & (table.c.id > 0)) == {2}
    assert selected(connection, table, ~always) == set()
    assert connection.scalar(sa.select(sa.func.count()).where(odd)) == 2


def between(value, low, high=10):
    """A helper of the user's."""
    return low <= value < high


def size(row):
    if row.v is None:
        return "none"
    return "big" if row.v > 2 else "small"


class Threshold:
    def __init__(self, limit):
        self.__limit = limit

    def __call__(self, row):
        return row.v > self.__limit


def test_the_users_own_functions_are_followed(connection):
    table = fill(connection, sa.Integer, [1, 2, 3, None])
    tests = [Threshold(1), lambda p: p.v != 3]
    for predicate, expected in [
        (lambda p: between(p.v, low=2), {1, 2}),
        (lambda p: size(p) != "small", {2, 3}),
        (Threshold(2), {2}),
        (partial(lambda limit, p: p.v == limit, 2), {1}),
        (lambda p: all(test(p) for test in tests), {1}),
        (lambda *rows: between(*[rows[0].v, 3]), {2}),
    ]:
        assert selected(connection, table, where(predicate, table)) == expected


def test_private_name_is_not_taken_for_one_that_ends_like_it(connection):
    class Rule:
        __limit = 1
        upper__limit = 3

        def holds(self, row):
            return self.upper__limit > row.v > (lambda __step: self.__limit + __step)(0)

    table = fill(connection, sa.Integer, [1, 2, 3])
    assert selected(connection, table, where(Rule().holds, table)) == {1}


def test_numpy_values_are_bound(connection):
    numpy = pytest.importorskip("numpy")
    table = fill(connection, sa.Integer, [1, 2, 3])
    wanted = numpy.array([1, 3])
    assert selected(connection, table, where(lambda p: p.v in wanted, table)) == {0, 2}
    assert selected(connection, table, where(lambda p: p.v > wanted.mean(), table)) == {2}


@pytest.mark.parametrize("name", ["odd name", "select", 'a"b', "a`b", "100%", "a?b", "{0}"])
def test_names_and_values_stay_text(connection, name):
    value = "'; DROP TABLE things; -- %s ? \\"
    table = fill(connection, sa.Text, [value, "other"], name)

    def predicate(p):
        return p[name] == value

    assert selected(connection, table, where(predicate, table)) == {0}
    assert selected_by_text(connection, table, predicate, None) == {0}
    assert selected_by_text(connection, table, predicate, {name: str | None}) == {0}
    assert "DROP" not in to_sql(predicate)[0]


def test_types_are_not_needed_where_the_use_settles_them(connection):
    table, _ = people.create(connection)
    for predicate in [
        lambda p: 2 <= p.i < 18.5 and p.s.startswith("a"),
        lambda p: p.i / 2 == 1.5 or p.x + 1 > 2 or p.s > "a",
        lambda p: p.i not in (1, None) and p.i != p.value,
        lambda p: p.day.year == 2020 or p.at > datetime(2020, 2, 29),
        lambda p: max(p.i, 3) == 3 or len(p.s) > 3 or "a" in p.key[1:],
    ]:
        expected = selected(connection, table, where(predicate, table))
        assert expected
        assert selected_by_text(connection, table, predicate, None) == expected


def test_misspelt_column_is_not_taken_for_a_string_by_sqlite():
    text, parameters = to_sql(lambda p: p.nmae != "x")
    database = sqlite3.connect(":memory:")
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        database.execute(f"SELECT * FROM (SELECT 'x' AS name) WHERE {text}", parameters)
    database.close()


def test_datetimes_stored_without_a_fraction_compare_by_value(connection):
    table = fill(connection, sa.DateTime, [None])
    connection.execute(sa.text("UPDATE things SET v = '2020-01-01 10:00:00'"))
    at = datetime(2020, 1, 1, 10)
    many = [at + timedelta(days=days) for days in range(30)]
    for predicate in [lambda p: p.v == at, lambda p: at <= p.v <= at, lambda p: p.v in many]:
        assert selected(connection, table, where(predicate, table)) == {0}
    assert selected(connection, table, where(lambda p: p.v < at or p.v > at, table)) == set()


def test_nan_and_short_floats_compare_as_python_reads_them(connection):
    table = fill(connection, sa.REAL, [0.1, float("nan"), 2.0])
    assert selected(connection, table, where(lambda p: p.v > 0.1, table)) == {2}
    assert selected(connection, table, where(lambda p: p.v == 0.1, table)) == {0}


def test_aware_datetimes_need_a_database_that_keeps_the_zone(connection):
    noon = datetime(2020, 1, 1, 12, tzinfo=UTC)
    table = fill(connection, sa.DateTime(timezone=True), [noon, noon + timedelta(hours=1)])
    condition = where(lambda p: p.v > noon, table)
    if connection.dialect.name == "postgresql":
        assert selected(connection, table, condition) == {1}
    else:
        with pytest.raises(TranslationError, match="keeps no time zone"):
            selected(connection, table, condition)


@pytest.mark.parametrize(
    ("sql_type", "make"),
    [
        (sa.Integer, int),
        (sa.Float, float),
        (sa.String, "{:05}".format),
        (sa.Date, lambda n: date(2000, 1, 1) + timedelta(days=n)),
        (sa.DateTime, lambda n: datetime(2000, 1, 1) + timedelta(hours=n)),
    ],
)
def test_equality_and_ranges_use_the_index(connection, sql_type, make):
    table = fill(connection, sql_type, map(make, range(3000)), index=True)
    connection.exec_driver_sql("ANALYZE things")
    low, high = make(10), make(15)
    sqlite = connection.dialect.name == "sqlite"
    plans = []

    @sa.event.listens_for(connection, "before_cursor_execute")
    def explain(_, cursor, statement, parameters, *rest):
        cursor.execute(f"EXPLAIN {'QUERY PLAN' * sqlite} {statement}", parameters)
        plans.append(str(cursor.fetchall()))

    for predicate in [
        lambda p: p.v == low,
        lambda p: low <= p.v < high,
        lambda p: p.v < low,
        lambda p: p.v in (low, high),
    ]:
        assert selected(connection, table, where(predicate, table))
        assert "ix_things_v" in plans[-1]
        assert ("SEARCH" if sqlite else "Index Cond") in plans[-1]
    sa.event.remove(connection, "before_cursor_execute", explain)


def test_like_works_in_python_too():
    assert like("a%\n", "a\\%_")
    assert not like("Ab", "a%")


@pytest.mark.parametrize(
    ("predicate", "reason", "marked"),
    [
        (lambda p: p.age > 1 and p.nmae, "no column 'nmae'. The nearest is 'name'", "p.nmae"),
        (lambda p: p.age and f"{p.age}", "syntax is not supported", "f'{p.age}'"),
        (lambda p: p.name.title() == "A", "title() is not supported", "p.name.title()"),
        (lambda p: round(p.age) == 1, "round is not a function that", "round(p.age)"),
        (lambda p: not p.age < "3", "< is not supported for int and str", "p.age < '3'"),
        (lambda p: p.name[::2] == "a", "step", "p.name[::2]"),
        (lambda p: (p.name or 2) * 2 == 4, "repeating a string", "(p.name or 2) * 2"),
        (lambda p: p.name == "\0", "NUL", "p.name == '\\x00'"),
        (lambda p: p.age + 2**64 > 0, "64 bits", None),
        (lambda p: p.age == sa.column("x"), "pass its table", None),
        (lambda p: p.age == pytest.approx(3), "== is not supported", None),
        (lambda p: min(p.age, 1, key=abs), "key", None),
        (lambda p: p.born + timedelta(1) > p.born, "+ is not supported for date", None),
        (lambda p: like(p.name, p.name), "pattern", None),
        (lambda p: (n := 1) and p.age > n, "syntax", "(n := 1)"),
        (lambda p, q: p.age, "missing a required argument", None),
        ("age > 3", "str is not a function", None),
    ],
)
def test_refusals_name_the_cause_and_mark_the_place(predicate, reason, marked):
    with pytest.raises(TranslationError) as caught:
        to_sql(predicate, TYPES)
    assert isinstance(caught.value, KeepwarmError)
    assert reason in str(caught.value)
    if marked:
        first, line, carets = str(caught.value).splitlines()
        assert first.startswith(f"{__file__}:{predicate.__code__.co_firstlineno}: ")
        assert line[carets.index("^") : len(carets)] == marked


@pytest.mark.parametrize(
    "predicate", [lambda p: p.age % 2 == 1, lambda p: p.age, lambda p: p.age + p.other == 1]
)
def test_a_type_that_decides_the_meaning_is_asked_for(predicate):
    with pytest.raises(TranslationError, match="depends on the type of 'age'"):
        to_sql(predicate)


def test_statements_and_recursion_are_refused():
    def assigns(p):
        age = p.age
        return age > 1

    def recurses(p):
        return p.age > 1 or recurses(p)

    with pytest.raises(TranslationError, match="only `return` and `if`"):
        to_sql(assigns)
    with pytest.raises(TranslationError, match="nested more than"):
        to_sql(recurses)


def test_other_databases_are_refused():
    with pytest.raises(TranslationError, match="'mysql'"):
        to_sql(lambda p: p.a == 1, dialect="mysql")
    with pytest.raises(TranslationError, match="not for mysql"):
        where(lambda p: p.a == 1, sa.table("t", sa.column("a"))).compile(dialect=mysql.dialect())


def test_without_sqlalchemy_the_error_gives_the_install_command():
    program = "import sys; sys.modules['sqlalchemy'] = None; import keepwarm.sql"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'pip install "keepwarm[sql]"' in done.stderr


def test_text_range_in_another_collation_uses_an_index_by_code_point(connection):
    sqlite = connection.dialect.name == "sqlite"
    loose, exact = ("NOCASE", "BINARY") if sqlite else ("en-x-icu", '"C"')
    table = fill(connection, sa.String(collation=loose), ["Z", *map("a{}".format, range(3000))])
    connection.exec_driver_sql(f"CREATE INDEX exact ON things (v COLLATE {exact})")
    connection.exec_driver_sql("ANALYZE things")
    text, parameters = to_sql(lambda p: "A" < p.v < "a", table, connection.dialect.name)
    query = f"SELECT id FROM things WHERE {text}"

    plan = connection.exec_driver_sql(f"EXPLAIN {'QUERY PLAN' * sqlite} {query}", parameters)
    assert "exact" in str(plan.all())
    assert connection.exec_driver_sql(query, parameters).all() == [(0,)]

"""A table of awkward rows, and what Python says of each."""

import ast
import contextlib
import datetime as datetime_module
import json
import math
import random
from datetime import date, datetime, time
from decimal import Decimal

import sqlalchemy as sa

from keepwarm.sql import like, where
from tests.sql.tables import selected, selected_by_text

INTS = [0, 1, -1, 2, 3, -3, 5, -7, 18, 100, 40_000]
FLOATS = [0.0, 0.1, -0.1, 0.5, 1.0, -2.5, 3.0, 7.25, -7.5, 1e-3, 12345.678]
TEXTS = [
    *["", " ", "a", "A", "ab", "Ab", "aB ", "b", "Z", "5", "%", "_", "a%b", "a_b", "\\", "a\\b"],
    *["O'Neil", '"', "?", ":x", "%s", "%(x)s", "{0}", "*", "[a]", "\t a\n", "\xa0a\u2003"],
    *[
        "é",
        "É",
        "Émile",
        "straße",
        "İ",
        "Жук",
        "😀a",
        "ΟΔΟΣ",
        "Σ.ΑΣ' Σ",
        "'; DROP TABLE people; --",
    ],
]
DATES = [date(2020, 2, 29), date(1999, 12, 31), date(2024, 1, 7), date(2024, 1, 8)]
MOMENTS = [
    datetime(2020, 2, 29),
    datetime(2020, 2, 29, 10, 20, 30),
    datetime(2020, 2, 29, 10, 20, 30, 500),
    datetime(1999, 12, 31, 23, 59, 59, 999_999),
]
TIMES = [time(0), time(10, 20, 30), time(23, 59, 59, 120_000)]
PRICES = [Decimal(text) for text in ("0", "0.10", "-2.50", "3", "7.25")]
KEYS = ["a", "b", "é", 'q"', "x.y", "0"]
LEAVES = [None, True, False, 0, 1, -7, 2.5, 0.1, 3.0, "", "a", "Ab", "5", "é", "null"]
NAMES = {"like": like, "Decimal": Decimal, "datetime": datetime_module}


class Record(dict):
    """A row or a JSON object, whose members are attributes too."""

    def __getattr__(self, name):
        return self[name]


def _json(rng, depth):
    shape = rng.random() + (depth == 2) * 0.6
    if depth == 0 or shape < 0.65:
        return rng.choice(LEAVES)
    if shape < 0.85:
        return [_json(rng, depth - 1) for _ in range(rng.randrange(4))]
    return Record({key: _json(rng, depth - 1) for key in KEYS if rng.random() < 0.7})


# Values that are rare in a table, and that a database has its own rules for.
ODD = {
    "i": [2**63 - 1, -(2**63), 2**53 + 1],
    "x": [math.inf, -math.inf, 1.5e308, 2.0**53, 1e-300],
    "y": [math.inf, 1e308, 1e-200],
}
ODD_JSON = [2**53 + 1, 2**64 + 1, -(10**30), 1e22, 'a"\\u0000', "NaN", "\ud800", "a\0b", [1, [2]]]


def _restore_in_other_forms(connection, rng, rows):
    """As other writers would have spelled the same values in SQLite."""
    for row in rows:
        at, clock, texts = row.at, row.clock, {}
        if at:
            forms = [at.isoformat(), str(at), *[str(at.date())] * (at.time() == time(0))]
            texts["at"] = rng.choice(forms + [at.isoformat("T", "minutes")] * (not at.second))
        if clock:
            texts["clock"] = clock.isoformat(rng.choice(["auto", "milliseconds"]))
        if isinstance(row.data, dict):
            text = json.dumps(row.data, indent=rng.choice([None, 1]))
            keys = ['"\\u0061":', *['"a": 9, "a":'] * (row.id % 3 > 0)]
            texts["data"] = text.replace('"a":', rng.choice(keys))
        for name, text in texts.items():
            connection.exec_driver_sql(f"UPDATE people SET {name} = ? WHERE id = ?", (text, row.id))


def create(connection, count=60, is_odd=False):
    """The table and its rows. The text columns have collations that Python does not share."""
    loose = "NOCASE" if connection.dialect.name == "sqlite" else "en-x-icu"
    columns = {
        "i": (sa.BigInteger, INTS),
        "value": (sa.Integer, INTS),
        "x": (sa.Float, FLOATS),
        "y": (sa.Float, FLOATS),
        "s": (sa.String(collation=loose), TEXTS),
        "key": (sa.Text, TEXTS),
        "flag": (sa.Boolean, [True, False]),
        "price": (sa.Numeric(8, 2), PRICES),
        "day": (sa.Date, DATES),
        "at": (sa.DateTime, MOMENTS),
        "clock": (sa.Time, TIMES),
    }
    table = sa.Table(
        "people",
        sa.MetaData(),
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("data", sa.JSON),
        *(sa.Column(name, sql_type) for name, (sql_type, _) in columns.items()),
    )
    rng = random.Random(0)
    rows = [{"id": number, "data": _json(rng, 2)} for number in range(count)]
    for name, (_, values) in columns.items():
        values = values + ODD.get(name, []) * is_odd
        drawn = ([None] * (len(values) // 4 + 1) + values) * count
        for row, value in zip(rows, rng.sample(drawn[:count], count), strict=True):
            row[name] = value
    is_sqlite = connection.dialect.name == "sqlite"
    for row in rows[::3] if is_odd else ():
        leaves = ODD_JSON + [math.nan, -math.inf] * is_sqlite
        row["data"] = Record({key: rng.choice(leaves) for key in KEYS[:3]})
    table.create(connection)
    connection.execute(table.insert(), rows)
    rows = [Record(row) for row in rows]
    if is_odd and is_sqlite:
        _restore_in_other_forms(connection, rng, rows)
    return table, rows


def verdicts(node, rows):
    """Python's answer for each row. What raises is unknown (None), and combines as in SQL."""
    match node:
        case ast.BoolOp(op, values):
            decisive = isinstance(op, ast.Or)
            return [
                decisive if decisive in each else None if None in each else not decisive
                for each in zip(*(verdicts(value, rows) for value in values), strict=True)
            ]
        case ast.UnaryOp(ast.Not(), operand):
            return [None if each is None else not each for each in verdicts(operand, rows)]
        case ast.Compare(left, [first, second], [middle, right]):
            halves = [ast.Compare(left, [first], [middle]), ast.Compare(middle, [second], [right])]
            return verdicts(ast.BoolOp(ast.And(), halves), rows)
    function = eval(f"lambda p: {ast.unparse(node)}", dict(NAMES))
    return [_verdict(function, row) for row in rows]


def _verdict(function, row):
    try:
        return bool(function(row))
    except (TypeError, AttributeError, LookupError, ArithmeticError):
        return None


def _rows_past_64_bits(text, rows):
    """Those in which some part of the predicate is an int that SQLite cannot hold."""
    wide = set()
    for part in ast.walk(ast.parse(text, mode="eval").body):
        if isinstance(part, ast.expr) and not isinstance(part, ast.Slice):
            function = eval(f"lambda p: {ast.unparse(part)}", dict(NAMES))
            for row in rows:
                with contextlib.suppress(TypeError, AttributeError, LookupError, ArithmeticError):
                    if type(value := function(row)) is int and not -(2**63) < value < 2**63:
                        wide.add(row.id)
    return wide


def check(connection, table, rows, text, predicate):
    """The predicate, its negation and its text each select what Python does."""
    answers = verdicts(ast.parse(text, mode="eval").body, rows)
    true, false = ({i for i, each in enumerate(answers) if each is want} for want in (True, False))
    condition = where(predicate, table)
    try:
        found = connection.execute(sa.select(table.c.id, condition)).all()
    except sa.exc.OperationalError as error:
        assert "needs more than 64 bits" in str(error.orig), text
        wide = _rows_past_64_bits(text, rows)
        assert wide, text
        condition = sa.case((table.c.id.not_in(wide), condition))
        found = connection.execute(sa.select(table.c.id, condition).where(table.c.id.not_in(wide)))
        assert all(got == answers[i] for i, got in found), text
        return true
    wrong = [(rows[i], got, answers[i]) for i, got in found if got != answers[i]]
    assert not wrong, f"{text}\n{wrong[0]}"
    assert selected(connection, table, ~condition) == false, text
    assert selected_by_text(connection, table, predicate, table) == true, text
    return true

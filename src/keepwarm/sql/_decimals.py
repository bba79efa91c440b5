"""Python's Decimal. SQLite holds one as a float, and PostgreSQL as NUMERIC, which may be NaN."""

import decimal
import math
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from keepwarm.sql import _integers
from keepwarm.sql._conversions import layers
from keepwarm.sql._forms import COMPARE, GROUP, Form, Sql, places_read
from keepwarm.sql._values import SQL_TYPES, Scalar, kind_of, sql_of

_WIDEN = Form("CAST({0} AS REAL)", "CAST({0} AS NUMERIC)")
_AS_READ = Form("round({0}, {1})", "({0})")
_NONZERO = Form("nullif({0}, 0)")
UNARY = {"-": Form("(- {0})"), "+": Form("{0}"), "abs": Form("abs({0})")}
# A float holds 15 digits, so rounding to those takes away the error of binary arithmetic.
_IN_FLOATS = {
    **{
        symbol: f"""round({{0}} {symbol} {{1}},
        14 - CAST(substr(printf('%.14e', max(abs({{0}}), abs({{1}}))), 18) AS INTEGER))"""
        for symbol in "+-"
    },
    **{
        symbol: f"""CASE WHEN {{0}} + {{1}} IS NOT NULL
        THEN 0.0 + printf('%.14e', {{0}} {symbol} {{1}}) END"""
        for symbol in "*/"
    },
}
_OPERATORS = {
    symbol: Form(text, "(round({0}, 200) / {1})" if symbol == "/" else f"({{0}} {symbol} {{1}})")
    for symbol, text in _IN_FLOATS.items()
}
# To the precision of Python's context, and a half to the even digit.
_TO_PRECISION = Form(
    "{0}",
    """CASE WHEN length(CAST({0} AS TEXT)) <= {1} OR {0} = 0 THEN {0}
    ELSE (SELECT CASE WHEN mod(abs(x) * CAST('1e' || places AS NUMERIC), 2) = 0.5
    THEN trunc(x, places) ELSE round(x, places) END
    FROM (SELECT {0} AS x, CAST({1} - 1 - floor(log(abs({0}))) AS INTEGER) AS places OFFSET 0)
    AS given) END""",
)
# Ordering a NaN raises in Python.
_ORDERABLE = Form("{0}", "nullif({0}, 'NaN')")
_ORDER_COLUMN = {
    symbol: Form(
        f"CASE WHEN typeof({{0}}) <> 'text' THEN {{0}} {symbol} {{2}} END",
        f"(nullif({{0}}, 'NaN') {symbol} {{1}})",
        in_filter=Form(
            f"({{0}} {symbol} {{2}} AND typeof({{0}}) <> 'text')",
            f"({{0}} {symbol} {{1}} AND {{0}} <> 'NaN')",
        ),
    )
    for symbol in ("<", "<=", ">", ">=")
}
_EQUALS_COLUMN = Form("({0} BETWEEN {2} AND {3})", "({0} = {1})")


def _places(column: Sql) -> int | None:
    """Those to which it is rounded when it is read from SQLite."""
    *_, stored = layers(column.type, "sqlite")
    is_rounded = isinstance(stored, sa.Numeric | sa.Float) and stored is not SQL_TYPES[Decimal]
    return places_read(stored) if is_rounded else None


def as_read(column: Sql) -> Sql:
    places = _places(column)
    return GROUP(column) if places is None else _AS_READ(column, Form(str(places))())


def orderable(value: Any) -> Sql:
    may_be_nan = isinstance(value, Scalar) and kind_of(value) is Decimal
    return _ORDERABLE(value.sql) if may_be_nan else _integers.number(value)


def arithmetic(symbol: str, left: Any, right: Any) -> Scalar:
    a, b = _WIDEN(_integers.number(left)), _WIDEN(_integers.number(right))
    exact = _OPERATORS[symbol](a, _NONZERO(b) if symbol == "/" else b)
    return Scalar(_TO_PRECISION(exact, sql_of(decimal.getcontext().prec)), Decimal)


def power(base: Scalar, exponent: int) -> Scalar:
    result = arithmetic("*", base, 1)
    for _ in range(exponent - 1):
        result = arithmetic("*", result, base)
    return result


def compare_with_constant(symbol: str, value: Scalar, constant: Decimal) -> Sql:
    """A column stays bare, for its index. So the constant becomes the floats that read as it."""
    if value.column is None:
        sql = value.sql if symbol == "=" else _ORDERABLE(value.sql)
        return COMPARE[symbol](sql, sql_of(constant))
    lowest = sql_of(_lowest_float(constant, _places(value.column)))
    highest = sql_of(-_lowest_float(constant.copy_negate(), _places(value.column)))
    if symbol == "=":
        return _EQUALS_COLUMN(GROUP(value.column), sql_of(constant), lowest, highest)
    bound = lowest if symbol in ("<", ">=") else highest
    return _ORDER_COLUMN[symbol](GROUP(value.column), sql_of(constant), bound)


def _lowest_float(constant: Decimal, places: int | None) -> float:
    """The lowest that is read as the constant or more."""

    def reaches(stored: float) -> bool:
        return Decimal(repr(stored) if places is None else f"{stored:.{places}f}") >= constant

    found = float(constant)
    if places is not None and math.isfinite(found):
        with decimal.localcontext(prec=1000):
            unit = Decimal(1).scaleb(-places)
            found = float(constant.quantize(unit, decimal.ROUND_CEILING) - unit / 2)
    return found if reaches(found) else math.nextafter(found, math.inf)

"""Dates and times. SQLite holds them as ISO text."""

from datetime import date, datetime, time
from typing import Any

import sqlalchemy as sa

from keepwarm.sql._errors import Unsupported
from keepwarm.sql._forms import COMPARE, Condition, Form, Sql, on_postgresql
from keepwarm.sql._values import Scalar, Untyped, kind_of, mismatch, sql_of, unless_raising

# Writers differ in how much of the fraction they keep: CURRENT_TIMESTAMP has none.
FULL_FRACTION = Form(
    "(rtrim({0}, '0123456789') || substr(substr({0}, length(rtrim({0}, '0123456789')) + 1) || "
    "CASE WHEN instr({0}, '.') THEN '000000' ELSE '.000000' END, 1, "
    "CASE WHEN instr({0}, '.') THEN 6 ELSE 9 END))",
    "{0}",
)
_SHORTEST_FRACTION = Form("rtrim(rtrim({0}, '0'), '.')", "{0}")
_AWARE = Form(None, "{0}", "SQLite keeps no time zone, so compare with a naive datetime")
_NAIVE = Form("{0}", None, "the column has a time zone, so compare it with an aware datetime")


def _field(start: str, width: int, name: str) -> Form:
    return Form(
        f"CAST(substr({{0}}, {start}, {width}) AS INTEGER)",
        f"CAST(floor(extract({name} FROM {{0}})) AS INTEGER)",
    )


_WEEKDAY = "(CAST(strftime('%w', substr({0}, 1, 10)) AS INTEGER) + 6) % 7"
_ISO_WEEKDAY = "CAST(extract(ISODOW FROM {0}) AS INTEGER)"
_OF_DAY = {
    "year": _field("1", 4, "YEAR"),
    "month": _field("6", 2, "MONTH"),
    "day": _field("9", 2, "DAY"),
    "weekday()": Form(f"({_WEEKDAY})", f"({_ISO_WEEKDAY} - 1)"),
    "isoweekday()": Form(f"({_WEEKDAY} + 1)", _ISO_WEEKDAY),
}
_OF_CLOCK = {
    "hour": _field("instr({0}, ':') - 2", 2, "HOUR"),
    "minute": _field("instr({0}, ':') + 1", 2, "MINUTE"),
    "second": _field("instr({0}, ':') + 4", 2, "SECOND"),
    "microsecond": Form(
        "CAST(substr({0} || '0000000', instr({0}, ':') + 7, 6) AS INTEGER)",
        "mod(CAST(extract(MICROSECONDS FROM {0}) AS INTEGER), 1000000)",
    ),
}
_DATE = Form("substr({0}, 1, 10)", "CAST({0} AS DATE)")
_TIME = Form("substr({0}, 12)", "CAST({0} AS TIME)")
METHODS = {"weekday", "isoweekday", "date", "time"}


def part(name: str, value: Any) -> Scalar:
    """An attribute such as `year`, or the result of a method such as `weekday()`."""
    kind = kind_of(value)
    if name in _OF_DAY and kind in (datetime, date, Untyped):
        return Scalar(_OF_DAY[name](value.sql), int)
    if name in _OF_CLOCK and kind in (datetime, time, Untyped):
        return Scalar(_OF_CLOCK[name](value.sql), int)
    if name == "date()" and kind in (datetime, Untyped):
        return Scalar(_DATE(value.sql), date)
    if name == "time()" and kind in (datetime, Untyped):
        return Scalar(_TIME(value.sql), time)
    raise mismatch(f".{name}", value)


def has_zone(value: Scalar) -> bool | None:
    """Whether a datetime has a time zone, or None if that is not known."""
    if value.column is None:
        return None
    return getattr(on_postgresql(value.column.type), "timezone", None)


def moment(value: Scalar, constant: datetime | time) -> Sql:
    """The SQL of a constant, unless just one of it and the value has a time zone."""
    if constant.tzinfo is None:
        return _NAIVE(sql_of(constant)) if has_zone(value) else sql_of(constant)
    if has_zone(value) is False or isinstance(constant, time):
        raise Unsupported("a value with a time zone needs a column of type DateTime(timezone=True)")
    return _AWARE(sa.literal(constant, sa.DateTime(timezone=True)))


def order(symbol: str, left: Scalar, right: Any) -> Condition:
    """Of datetimes or of times."""
    if isinstance(right, Scalar):
        return COMPARE[symbol](FULL_FRACTION(left.sql), FULL_FRACTION(right.sql))
    if right != right:
        return unless_raising(False, Scalar(left.sql, left.kind))
    # The column stays bare, for its index, so the bound takes the shortest or the longest spelling.
    bound = moment(left, right)
    return COMPARE[symbol](left.sql, _SHORTEST_FRACTION(bound) if symbol in ("<", ">=") else bound)

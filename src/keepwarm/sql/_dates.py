"""Dates and times.

SQLite holds them as ISO text, and writers differ: a space or a T, seconds and a fraction or none, a
zone or none. Each is brought to one spelling before it is compared.
"""

from datetime import date, datetime, time
from typing import Any

import sqlalchemy as sa

from keepwarm.sql._errors import Unsupported
from keepwarm.sql._forms import (
    COMPARE,
    HINT,
    IN,
    Condition,
    Form,
    Sql,
    all_of,
    any_of,
    as_sql,
    on_postgresql,
)
from keepwarm.sql._values import (
    SQL_TYPES,
    Scalar,
    Untyped,
    kind_of,
    mismatch,
    sql_of,
    unless_raising,
)

KINDS = (datetime, date, time)
# SQLite's other two forms: a Julian day of the years 1 to 9999, or else seconds since 1970.
FROM_NUMBER = Form(
    """CASE WHEN typeof({0}) NOT IN ('integer', 'real') THEN {0}
    WHEN {0} BETWEEN 1721425 AND 5373484 THEN strftime('%Y-%m-%d %H:%M:%f', {0})
    WHEN {0} < 0 THEN coalesce(strftime('%Y-%m-%d %H:%M:%f', {0}, 'unixepoch'), '')
    ELSE coalesce(datetime(CAST({0} AS INTEGER), 'unixepoch')
    || substr(printf('%.6f', {0}), -7), '') END""",
    "{0}",
)
_ANY_DAY = "2000-01-02 "
_WITH_DAY = Form(
    f"CASE WHEN substr({{0}}, 3, 1) = ':' THEN '{_ANY_DAY}' || {{0}} ELSE {{0}} END", "{0}"
)
_IS_ISO = "{0} GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]*'"
_ZONE = "ltrim(substr({0}, 12), '0123456789:.')"
_CLOCK = f"substr({{0}}, 12, max(length({{0}}) - 11 - length({_ZONE}), 0))"
_DAY = Form(f"CASE WHEN {_IS_ISO} THEN substr({{0}}, 1, 10) END", "{0}")
_LOCAL = f"""substr({{0}}, 1, 10) || ' '
    || substr({_CLOCK} || substr('00:00:00.000000', length({_CLOCK}) + 1), 1, 15)"""
_USUAL = f"""WHEN {{0}} GLOB '[0-9]???-??-?? ??:??:??.{"[0-9]" * 6}' THEN {{0}}
    WHEN {{0}} GLOB '[0-9]???-??-?????:??:??'
    THEN substr({{0}}, 1, 10) || ' ' || substr({{0}}, 12) || '.000000'"""
_WALL_CLOCK = Form(f"CASE {_USUAL} WHEN {_IS_ISO} THEN {_LOCAL} END", "{0}")
_WITHOUT_ZONE = Form(f"CASE {_USUAL} WHEN {_IS_ISO} AND {_ZONE} = '' THEN {_LOCAL} END", "{0}")
_OFFSET = Form(f"replace(replace(trim({_ZONE}), ':', ''), 'Z', '+00') || '00'")
_IN_UTC = Form(
    """('Z' || datetime(substr({0}, 1, 19) || substr({1}, 1, 3) || ':' || substr({1}, 4, 2))
    || substr({0}, 20))"""
)
_FIRST_SET = Form("coalesce({0}, {1}, {2})", "{0}")
_ORDER_BOTH = {
    symbol: Form(f"coalesce({{0}} {symbol} {{1}}, {{2}} {symbol} {{3}})", f"({{0}} {symbol} {{1}})")
    for symbol in COMPARE
}
_EITHER = Form("{0}", "{1}")
_FROM = Form("({0} >= {1})")
_UP_TO = Form("({0} <= {1})")
_BETWEEN = Form("({0} BETWEEN {1} AND {2})")
_MOST_RANGES = 16
_OR_NUMBER = Form("({1} OR {0} < '')")
_AWARE = Form(None, "{0}", "SQLite keeps no time zone, so compare with a naive datetime")
_NAIVE = Form("{0}", None, "the column has a time zone, so compare it with an aware datetime")


def _field(start: int, width: int, name: str, guard: str = "TRUE") -> Form:
    return Form(
        f"CAST(substr({{0}}, {start}, {width}) AS INTEGER)",
        f"CASE WHEN {guard} THEN CAST(floor(extract({name} FROM {{0}})) AS INTEGER) END",
    )


_WEEKDAY = "(CAST(strftime('%w', {0}) AS INTEGER) + 6) % 7"
_ISO_WEEKDAY = "CAST(extract(ISODOW FROM {0}) AS INTEGER)"
_OF_DAY = {
    "year": _field(1, 4, "YEAR", "isfinite({0})"),
    "month": _field(6, 2, "MONTH"),
    "day": _field(9, 2, "DAY"),
    "weekday()": Form(f"({_WEEKDAY})", f"({_ISO_WEEKDAY} - 1)"),
    "isoweekday()": Form(f"({_WEEKDAY} + 1)", _ISO_WEEKDAY),
}
_OF_CLOCK = {
    "hour": _field(12, 2, "HOUR"),
    "minute": _field(15, 2, "MINUTE"),
    "second": _field(18, 2, "SECOND"),
    "microsecond": Form(
        "CAST(substr({0}, 21) AS INTEGER)",
        "mod(CAST(extract(MICROSECONDS FROM {0}) AS INTEGER), 1000000)",
    ),
}
_DATE = Form("{0}", "CAST({0} AS DATE)")
_TIME = Form("substr({0}, 12)", "CAST({0} AS TIME)")
METHODS = {"weekday", "isoweekday", "date", "time"}


def part(name: str, value: Any) -> Scalar:
    """An attribute such as `year`, or the result of a method such as `weekday()`."""
    kind = kind_of(value)
    if name in _OF_DAY and kind in (datetime, date, Untyped):
        return Scalar(_OF_DAY[name](_DAY(value.sql)), int)
    if name in _OF_CLOCK and kind in (datetime, time, Untyped):
        return Scalar(_OF_CLOCK[name](_WALL_CLOCK(_dated(value))), int)
    if name == "date()" and kind in (datetime, Untyped):
        return Scalar(_DATE(_DAY(value.sql)), date)
    if name == "time()" and kind in (datetime, Untyped):
        return Scalar(_TIME(_WALL_CLOCK(value.sql)), time)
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


def _dated(value: Scalar) -> Sql:
    return _WITH_DAY(value.sql) if value.kind in (time, Untyped) else value.sql


def _naive(value: Scalar) -> Sql:
    """NULL for one with a zone, and for text that is no date."""
    return _DAY(value.sql) if value.kind is date else _WITHOUT_ZONE(_dated(value))


def _aware(value: Scalar) -> Sql:
    sql = _dated(value)
    return _IN_UTC(_WALL_CLOCK(sql), _OFFSET(sql))


def comparable(value: Scalar) -> Sql:
    """For equality: NULL only where the value is."""
    naive = _naive(value)
    return _FIRST_SET(naive, naive if value.kind is date else _aware(value), value.sql)


def spelled(constant: date | time) -> str:
    """As `comparable` gives it in SQLite."""
    if isinstance(constant, datetime):
        return datetime.isoformat(constant, " ", "microseconds")
    if isinstance(constant, time):
        return _ANY_DAY + time.isoformat(constant, "microseconds")
    return date.isoformat(constant)


def _bound(value: Scalar, constant: Any) -> Sql:
    own = sql_of(constant) if value.kind is date else moment(value, constant)
    return own if getattr(constant, "tzinfo", None) else _EITHER(sql_of(spelled(constant)), own)


def order(symbol: str, left: Scalar, right: Any) -> Condition:
    """Of two dates, datetimes or times."""
    if isinstance(right, Scalar):
        if left.kind is date:
            return COMPARE[symbol](_naive(left), _naive(right))
        return _ORDER_BOTH[symbol](_naive(left), _naive(right), _aware(left), _aware(right))
    if right != right:
        return unless_raising(False, Scalar(left.sql, left.kind))
    condition = COMPARE[symbol](_naive(left), _bound(left, right))
    if left.column is None:
        return condition
    lowest, highest = _spellings_near(left, right)
    if symbol[0] == "<":
        return all_of([HINT(_UP_TO(left.column, sql_of(highest))), condition])
    return all_of([_hint(left.column, _FROM(left.column, sql_of(lowest))), condition])


def among(value: Scalar, constants: list[Any]) -> Condition:
    if len(constants) > _MOST_RANGES and not has_zone(value):
        texts = sa.bindparam(None, list(map(spelled, constants)), sa.String(), expanding=True)
        given = sa.bindparam(None, constants, SQL_TYPES[value.kind], expanding=True)
        return IN(comparable(value), _EITHER(texts, given))
    own = comparable(value)
    found = [COMPARE["="](own, _bound(value, each)) for each in constants]
    if value.column is None or len(constants) > _MOST_RANGES:
        return any_of(found)
    ranges = []
    for each in constants:
        lowest, highest = _spellings_near(value, each)
        minute = spelled(each)[:16]
        ends = [(lowest, highest)]
        if value.kind is datetime:
            with_t = minute.replace(" ", "T")
            ends = [(lowest, minute + "~"), (with_t, with_t + "~")]
        ranges += [_BETWEEN(value.column, *map(sql_of, pair)) for pair in ends]
    return all_of([_hint(value.column, as_sql(any_of(ranges))), any_of(found)])


def _spellings_near(value: Scalar, constant: date | time) -> tuple[str, str]:
    """No later value is spelled below the first, and no earlier one above the second."""
    text = spelled(constant)
    if value.kind is time:
        return text[11:16], text[11:16] + "~"
    return text[:16].removesuffix(" 00:00"), text[:10] + "~"


def _hint(column: Sql, ranges: Sql) -> Sql:
    return HINT(_OR_NUMBER(column, ranges) if may_be_number(column) else ranges)


def may_be_number(column: Sql) -> bool:
    """SQLAlchemy reads only text, but `to_sql` may be told of any column that it holds dates."""
    return column.type is SQL_TYPES[datetime] or column.type is SQL_TYPES[date]

"""Dates and times. SQLite holds them as ISO text."""

from datetime import date, datetime, time
from typing import Any

from keepwarm.sql._forms import Form
from keepwarm.sql._values import Scalar, Untyped, kind_of, mismatch

KINDS = (datetime, date, time)
# Writers differ in how much of the fraction they keep: CURRENT_TIMESTAMP has none.
FULL_FRACTION = Form(
    "(rtrim({0}, '0123456789') || substr(substr({0}, length(rtrim({0}, '0123456789')) + 1) || "
    "CASE WHEN instr({0}, '.') THEN '000000' ELSE '.000000' END, 1, "
    "CASE WHEN instr({0}, '.') THEN 6 ELSE 9 END))",
    "{0}",
)
SHORTEST_FRACTION = Form("rtrim(rtrim({0}, '0'), '.')", "{0}")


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

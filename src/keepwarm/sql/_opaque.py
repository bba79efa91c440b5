"""What is certain of a column that is compared only through its own SQL type."""

from datetime import date, timedelta
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from keepwarm.sql import _conversions
from keepwarm.sql._errors import Refused
from keepwarm.sql._forms import has_own_date_format, on_postgresql, variants


class _AnyInterval(sa.Interval):
    """Binds every timedelta, also where an interval is stored as a datetime counted from 1970."""

    cache_ok = True

    def bind_processor(self, dialect: sa.Dialect) -> Any:
        convert = super().bind_processor(dialect)

        def process(value: timedelta) -> Any:
            try:
                return convert(value)
            except OverflowError:
                # PostgreSQL knows these words, and in SQLite they sort before and after digits.
                return "infinity" if value.days > 0 else "-infinity"

        return process


def for_constants(sql_type: Any) -> Any:
    """The type to bind a constant with. An interval's own would round it, or overflow."""
    spellings = [sql_type, *variants(sql_type).values()]
    if all(type(each) is sa.Interval or each.__visit_name__ == "INTERVAL" for each in spellings):
        return _AnyInterval(native=getattr(on_postgresql(sql_type), "native", True))
    return sql_type


def _held_type(sql_type: Any) -> type | None:
    """The Python type of the column's values, where that is certain."""
    if isinstance(sql_type, sa.Uuid):
        return UUID if sql_type.as_uuid else str
    is_interval = isinstance(sql_type, sa.Interval) or sql_type.__visit_name__ == "INTERVAL"
    return timedelta if is_interval else None


def is_uuid(sql_type: Any) -> bool:
    return isinstance(sql_type, sa.Uuid) and not _conversions.is_converted(sql_type)


def differ(left: Any, right: Any) -> bool:
    """Whether two columns are known to hold different Python types."""
    held = {_held_type(left), _held_type(right)}
    if any(map(_conversions.is_converted, (left, right))) and (
        repr(left) != repr(right) or isinstance(left, sa.PickleType)
    ):
        raise Refused(
            f"{type(left).__name__} and {type(right).__name__} may store equal values in different "
            "ways, so SQL cannot compare them"
        )
    return len(held) == 2 and None not in held


def can_hold(sql_type: Any, constant: Any) -> bool:
    """Whether a value read from the column can equal the constant."""
    if _conversions.is_converted(sql_type):
        _conversions.check_constant(sql_type, constant)
        return True
    held = _held_type(sql_type)
    if held is str and isinstance(constant, str):
        # The databases accept other spellings of a UUID, but only this one is read back.
        try:
            return str(UUID(constant)) == constant
        except ValueError:
            return False
    return held is None or isinstance(constant, held)


def keeps_order(sql_type: Any, constant: Any) -> bool:
    """Intervals do, and so do the usual wrappers of dates, which only convert the time zone."""
    stored = getattr(sql_type, "impl_instance", sql_type)
    is_ordered = isinstance(stored, sa.DateTime | sa.Date) or _held_type(stored) is timedelta
    is_ordered &= not any(map(has_own_date_format, _conversions.layers(sql_type, "sqlite")))
    return is_ordered and isinstance(constant, date | timedelta) and can_hold(sql_type, constant)

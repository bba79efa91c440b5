"""Column types that change a value on its way to the database or back.

Such a column is compared by what is stored. That is Python's answer only if each value has one
stored form, and is read back as it was written, so a constant is tried both ways first.
"""

from collections.abc import Callable, Iterator, Mapping, Set
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from sqlalchemy.types import TypeEngine

from keepwarm.sql._errors import Refused
from keepwarm.sql._forms import DRIVERS, dialect_named, has_own_date_format, variants

_Step = tuple[Callable[[Any], Any], Callable[[Any], Any]]


def overrides(sql_type: TypeEngine[Any], *methods: str) -> bool:
    """Whether one of these comes from outside SQLAlchemy."""
    return any(
        method in vars(base) and base.__module__.partition(".")[0] != "sqlalchemy"
        for base in type(sql_type).__mro__
        for method in methods
    )


def layers(sql_type: TypeEngine[Any], database: str) -> Iterator[TypeEngine[Any]]:
    """The type on this database, and then those that it decorates."""
    sql_type = variants(sql_type).get(database, sql_type)
    yield sql_type
    if isinstance(sql_type, sa.TypeDecorator) and not isinstance(sql_type, sa.Interval):
        yield from layers(sql_type.load_dialect_impl(dialect_named(database)), database)


def converts_on_reading(layer: TypeEngine[Any]) -> bool:
    is_own = overrides(layer, "process_result_value", "result_processor")
    return is_own or isinstance(layer, sa.PickleType) or has_own_date_format(layer)


def _all_layers(sql_type: TypeEngine[Any]) -> list[TypeEngine[Any]]:
    return [layer for database in DRIVERS for layer in layers(sql_type, database)]


def is_converted(sql_type: TypeEngine[Any]) -> bool:
    return any(map(converts_on_reading, _all_layers(sql_type)))


def check_column(sql_type: TypeEngine[Any]) -> None:
    """Refuse a type for which not even `is None` can be told from what is stored."""
    name = type(sql_type).__name__
    if any(overrides(layer, "column_expression") for layer in _all_layers(sql_type)):
        raise Refused(f"{name} converts its values in SQL. Write this condition with SQLAlchemy")
    for database in DRIVERS if is_converted(sql_type) else ():
        steps = _steps(sql_type, database)
        try:
            changes_none = _loaded(steps, None) is not None or _stored(steps, None) is not None
        except Exception:  # The type's own code, which then takes no None at all.
            changes_none = False
        if changes_none:
            raise Refused(f"{name} converts None. Write this condition with SQLAlchemy")


def check_constant(sql_type: TypeEngine[Any], constant: Any) -> None:
    name = type(sql_type).__name__
    is_pickled = any(isinstance(layer, sa.PickleType) for layer in _all_layers(sql_type))
    if is_pickled or isinstance(constant, Mapping | Set | list | tuple):
        raise Refused(
            f"{name} may store equal values in different ways, so SQL cannot compare them"
        )
    for database in DRIVERS:
        if not all(map(_converts_both_ways, layers(sql_type, database))):
            raise Refused(f"{name} changes values as it reads them, so SQL cannot compare them")
        steps = _steps(sql_type, database)
        try:
            stored = _stored(steps, constant)
            loaded = _loaded(steps, stored)
            is_same = bool(loaded == constant)
            others = [_stored(steps, each) for each in (loaded, *_equal_forms(constant))]
        except Exception as error:  # The type's own code.
            raise Refused(f"{name} cannot store {constant!r}: {error!r}") from error
        if not is_same:
            raise Refused(
                f"{name} stores {constant!r} as {loaded!r}, so SQL would compare with that instead"
            )
        if any(each != stored for each in others):
            raise Refused(
                f"{name} stores equal values in different ways, so SQL cannot compare them"
            )


def _converts_both_ways(layer: TypeEngine[Any]) -> bool:
    reads = overrides(layer, "process_result_value", "result_processor")
    is_in_python = overrides(layer, "process_bind_param", "bind_processor")
    return not overrides(layer, "bind_expression") and (is_in_python or not reads)


def _equal_forms(constant: Any) -> list[Any]:
    if isinstance(constant, Decimal):
        return [constant * Decimal("1.0")]
    if isinstance(constant, datetime) and constant.tzinfo:
        return [constant.astimezone(timezone(timedelta(hours=hours))) for hours in (0, 1)]
    return []


def _steps(sql_type: TypeEngine[Any], database: str) -> list[_Step]:
    dialect, steps = dialect_named(database), list[_Step]()
    for layer in layers(sql_type, database):
        if overrides(layer, "bind_processor", "result_processor") or has_own_date_format(layer):
            store, load = layer.bind_processor(dialect), layer.result_processor(dialect, None)
            return [*steps, (store or _same, load or _same)]
        if isinstance(layer, sa.TypeDecorator):
            steps.append(
                (
                    _with_dialect(layer, "process_bind_param", dialect),
                    _with_dialect(layer, "process_result_value", dialect),
                )
            )
    return steps


def _with_dialect(layer: TypeEngine[Any], method: str, dialect: sa.Dialect) -> Callable[[Any], Any]:
    if not overrides(layer, method):
        return _same
    return lambda value: getattr(layer, method)(value, dialect)


def _same(value: Any) -> Any:
    return value


def _stored(steps: list[_Step], value: Any) -> Any:
    for store, _ in steps:
        value = store(value)
    return value


def _loaded(steps: list[_Step], value: Any) -> Any:
    for _, load in reversed(steps):
        value = load(value)
    return value

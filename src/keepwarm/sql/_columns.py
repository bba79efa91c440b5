"""What a column holds in Python, by its SQL type or by what `to_sql` was told."""

import typing
from collections.abc import Hashable
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from types import NoneType, UnionType
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.types import NullType, TypeEngine

from keepwarm.sql import _conversions, _dates, _decimals, _json, _uuids
from keepwarm.sql._errors import TranslationError
from keepwarm.sql._forms import DRIVERS, GROUP, IS_NULL, Form, Sql, on_postgresql
from keepwarm.sql._values import SQL_TYPES, Choice, Opaque, Scalar, Untyped

_KINDS: dict[type, type] = {
    sa.Enum: Enum,
    sa.Boolean: bool,
    sa.Integer: int,
    sa.String: str,
    sa.LargeBinary: bytes,
    sa.DateTime: datetime,
    sa.Date: date,
    sa.Time: time,
    sa.JSON: dict,
    NullType: Untyped,
}
_DECLARED: dict[Any, TypeEngine[Any]] = {
    **SQL_TYPES,
    **dict.fromkeys((dict, list), sa.JSON()),
    **dict.fromkeys((None, Any, object), NullType()),
    UUID: _uuids.DECLARED,
}
_IS_MEMBER = Form("({0} = {1} AND {0} IS NOT NULL)")
# Drivers read a 4-byte float through its shortest text, so 0.1 comes back as Python's 0.1.
_AS_READ = Form("{0}", "CAST(CAST({0} AS TEXT) AS DOUBLE PRECISION)")
# They also keep the spaces that fill a char(n), which a cast to TEXT drops.
_PADDED = Form("{0}", "CASE WHEN {0} IS NOT NULL THEN concat({0}) END")


def declared_column(name: str, declared: Any) -> Sql:
    """A column that is written without a table."""
    sql_type = _sql_type(name, declared)
    if not isinstance(name, str) or not name or "\0" in name:
        raise TranslationError(f"{name!r} cannot be the name of a column")
    return sa.column(sa.quoted_name(name, quote=True), sql_type)


def _sql_type(name: str, declared: Any) -> TypeEngine[Any]:
    if typing.get_origin(declared) in (UnionType, typing.Union):
        options = [each for each in typing.get_args(declared) if each is not NoneType]
        declared = options[0] if len(options) == 1 else declared
    if isinstance(declared, type) and issubclass(declared, TypeEngine):
        declared = declared()
    if isinstance(declared, TypeEngine):
        return declared
    key = typing.get_origin(declared) or declared
    found = _DECLARED.get(key) if isinstance(key, Hashable) else None
    if found is None:
        raise TranslationError(
            f"{declared!r} is not a type for the column {name!r}. Use int, float, Decimal, bool, "
            "str, bytes, date, datetime, time, UUID, dict, list or an SQLAlchemy type"
        )
    return found


def value_of(column: Sql) -> Any:
    kind, sql_type = _kind(column.type)
    sql = column
    if kind is Opaque:
        is_plain = sql_type is not column.type  # It converts only what it stores.
        return Scalar(sa.type_coerce(column, sql_type) if is_plain else column, kind, column)
    if not isinstance(column, sa.ColumnClause):
        sql = GROUP(column)
    if kind is int:
        return Scalar(sql, kind, column)
    if kind is dict:
        return _json.document(sql)
    if kind is Enum:
        # There are few members, so Python can work out the predicate for each.
        members = sql_type.enum_class or sql_type.enums
        branches = [(_IS_MEMBER(sql, sa.literal(each, sql_type)), each) for each in members]
        return Choice([*branches, (IS_NULL(sql), None)], total=True)
    if kind is float and _is_short(on_postgresql(sql_type)):
        sql = _AS_READ(sql)
    elif kind is str and isinstance(on_postgresql(sql_type), sa.CHAR | sa.NCHAR):
        sql = _PADDED(sql)
    elif kind is Decimal:
        sql = _decimals.as_read(column)
    elif kind in _dates.KINDS and _dates.may_be_number(column):
        sql = _dates.FROM_NUMBER(sql)
    return Scalar(sql, kind, column)


def _is_short(sql_type: TypeEngine[Any]) -> bool:
    return isinstance(sql_type, sa.REAL) or (
        isinstance(sql_type, sa.Float) and (sql_type.precision or 53) <= 24
    )


@lru_cache(maxsize=1024)
def _kind(sql_type: TypeEngine[Any]) -> tuple[type, Any]:
    """The kind on every database, and the type beneath any decorators that change no reading."""
    _conversions.check_column(sql_type)
    if _conversions.is_converted(sql_type):
        return Opaque, sql_type
    sqlite, postgresql = ([*_conversions.layers(sql_type, name)][-1] for name in DRIVERS)
    if _own_kind(sqlite) is not _own_kind(postgresql):
        return Opaque, sql_type
    kind = _own_kind(postgresql)
    is_bare = not isinstance(sql_type, sa.TypeDecorator) or isinstance(sql_type, sa.Interval)
    if kind is Opaque and (is_bare or type(sqlite) is not type(postgresql)):
        return kind, sql_type
    return kind, postgresql


def _own_kind(sql_type: TypeEngine[Any]) -> type:
    if isinstance(sql_type, sa.Numeric | sa.Float):
        return Decimal if sql_type.asdecimal else float
    kinds = (kind for cls, kind in _KINDS.items() if isinstance(sql_type, cls))
    return next(kinds, Opaque)

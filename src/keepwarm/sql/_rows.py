"""A parameter of the predicate: the columns that it has, and what each holds in Python."""

import difflib
import inspect
import typing
from collections.abc import Hashable, Iterable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache
from types import FunctionType, MethodType, NoneType, UnionType
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.types import NullType, TypeEngine

from keepwarm.sql import _json
from keepwarm.sql._errors import TranslationError, Unsupported
from keepwarm.sql._forms import GROUP, IS_NULL, Form, Sql, on_postgresql, variants
from keepwarm.sql._values import SQL_TYPES, Choice, Opaque, Scalar, Symbolic, Untyped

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
    UUID: sa.Uuid(),
}
_CONVERTERS = ("process_bind_param", "process_result_value", "bind_processor", "result_processor")
_IS_MEMBER = Form("({0} = {1} AND {0} IS NOT NULL)")
# Drivers read a 4-byte float through its shortest text, so 0.1 comes back as Python's 0.1.
_AS_READ = Form("{0}", "CAST(CAST({0} AS TEXT) AS DOUBLE PRECISION)")


class Row(Symbolic):
    """Columns by name. With None for `columns`, every name is a column of unknown type."""

    def __init__(self, columns: Any, label: str) -> None:
        self.columns = columns
        self.label = label

    def column(self, name: str) -> Any:
        if self.columns is None:
            return _value_of(_named(name, NullType()))
        found = self.columns.get(name)
        if found is None:
            raise self.unknown(name, self.columns.keys())
        return _value_of(found)

    def attribute(self, name: str) -> Any:
        return self.column(name)

    def unknown(self, name: str, names: Iterable[str]) -> Unsupported:
        by_case = {each.lower(): str(each) for each in names}
        nearest = difflib.get_close_matches(name.lower(), by_case, n=1, cutoff=0)
        hint = f". The nearest is {by_case[nearest[0]]!r}" if nearest else ""
        return Unsupported(f"{self.label} has no column {name!r}{hint}")


class Getter(typing.NamedTuple):
    """A property of an ORM class, which the translator is to call."""

    method: MethodType


class MappedRow(Row):
    """An instance of an ORM class, with its properties and methods."""

    def __init__(self, entity: Any, mapper: Any) -> None:
        super().__init__(mapper.column_attrs, mapper.class_.__name__)
        self.entity = entity
        self.mapper = mapper

    def column(self, name: str) -> Any:
        if name in self.mapper.synonyms:
            name = self.mapper.synonyms[name].name
        if name in self.mapper.relationships:
            raise Unsupported(f"{name!r} is a relationship. Join, and give its class a parameter")
        if name not in self.columns:
            raise self.unknown(name, self.columns.keys())
        return _value_of(getattr(self.entity, name).expression)

    def attribute(self, name: str) -> Any:
        if name in self.columns:
            return self.column(name)
        if name in self.mapper.attrs:
            return self.column(name)
        member: Any = inspect.getattr_static(self.mapper.class_, name, self)
        for heir in self.mapper.self_and_descendants:
            if member is not self and inspect.getattr_static(heir.class_, name) is not member:
                raise Unsupported(
                    f"{heir.class_.__name__} overrides {name!r}, so its meaning differs by row. "
                    "Use the columns, or a class without such a subclass"
                )
        if isinstance(member, FunctionType):
            return MethodType(member, self)
        if isinstance(member, cached_property):
            return Getter(MethodType(member.func, self))
        if isinstance(member, staticmethod | classmethod):
            return getattr(self.mapper.class_, name)
        if member is not self and not hasattr(type(member), "__get__"):
            return member
        # Properties and hybrids mean what they mean on an instance.
        if getattr(member, "fget", None):
            return Getter(MethodType(member.fget, self))
        if isinstance(getattr(member, "func", None), FunctionType):
            return MethodType(member.func, self)
        return self.column(name)


def row_of(source: Any) -> Row:
    if isinstance(source, sa.FromClause):
        return Row(source.c, getattr(source, "description", None) or "the source")
    found = sa.inspect(source, raiseerr=False)
    if getattr(found, "is_mapper", False) or getattr(found, "is_aliased_class", False):
        return MappedRow(found.entity, found.mapper)
    raise TranslationError(
        f"a source must be a table, alias, subquery or ORM class, not {type(source).__name__}"
    )


def declared_row(columns: Any) -> Row:
    """The row of `to_sql`, whose columns are written without a table."""
    if columns is None:
        return Row(None, "the row")
    if isinstance(columns, sa.FromClause):
        columns = {column.name: column.type for column in columns.c}
    if not isinstance(columns, Mapping):
        raise TranslationError("columns must be a table, or map names to types, as {'age': int}")
    return Row({name: _named(name, _sql_type(name, columns[name])) for name in columns}, "the row")


def _named(name: str, sql_type: TypeEngine[Any]) -> Sql:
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


def _value_of(column: Sql) -> Any:
    kind, sql_type = _kind(column.type)
    sql = column
    if not isinstance(column, sa.ColumnClause) and kind is not Opaque:
        sql = GROUP(column)
    if kind is dict:
        return _json.document(sql)
    if kind is Enum:
        # There are few members, so Python can work out the predicate for each.
        members = sql_type.enum_class or sql_type.enums
        branches = [(_IS_MEMBER(sql, sa.literal(each, column.type)), each) for each in members]
        return Choice([*branches, (IS_NULL(sql), None)], total=True)
    if kind is float and _is_short(on_postgresql(sql_type)):
        sql = _AS_READ(sql)
    return Scalar(sql, kind, column)


def _is_short(sql_type: TypeEngine[Any]) -> bool:
    return isinstance(sql_type, sa.REAL) or (
        isinstance(sql_type, sa.Float) and (sql_type.precision or 53) <= 24
    )


@lru_cache(maxsize=1024)
def _kind(sql_type: TypeEngine[Any]) -> tuple[type, Any]:
    kind, stored = _own_kind(sql_type)
    others = (variants(sql_type).get(name) for name in ("sqlite", "postgresql"))
    if any(other is not None and _own_kind(other)[0] is not kind for other in others):
        return Opaque, sql_type
    return kind, stored


def _own_kind(sql_type: TypeEngine[Any]) -> tuple[type, Any]:
    if isinstance(sql_type, sa.TypeDecorator):
        cls = type(sql_type)
        if any(getattr(cls, name) is not getattr(sa.TypeDecorator, name) for name in _CONVERTERS):
            return Opaque, sql_type
        return _kind(sql_type.impl_instance)
    if isinstance(sql_type, sa.Numeric | sa.Float):
        return (Decimal if sql_type.asdecimal else float), sql_type
    return next(
        (kind for cls, kind in _KINDS.items() if isinstance(sql_type, cls)), Opaque
    ), sql_type

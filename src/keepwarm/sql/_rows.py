"""A parameter of the predicate: its columns, and the properties and methods of an ORM class."""

import difflib
import inspect
import typing
from collections.abc import Mapping
from functools import cached_property
from types import FunctionType, MethodType
from typing import Any

import sqlalchemy as sa

from keepwarm.sql._columns import declared_column, value_of
from keepwarm.sql._errors import TranslationError, Unsupported
from keepwarm.sql._values import Symbolic


class Row(Symbolic):
    """Columns by name. With None for `columns`, every name is a column of unknown type."""

    def __init__(self, columns: Any, label: str) -> None:
        self.columns = columns
        self.label = label

    def column(self, name: str) -> Any:
        if self.columns is None:
            return value_of(declared_column(name, None))
        found = self.columns.get(name)
        if found is None:
            raise self.unknown(name)
        return value_of(found)

    def attribute(self, name: str) -> Any:
        return self.column(name)

    def unknown(self, name: str) -> Unsupported:
        names = self.columns.keys()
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
            raise self.unknown(name)
        return value_of(getattr(self.entity, name).expression)

    def attribute(self, name: str) -> Any:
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
    """The row of `to_sql`."""
    if columns is None:
        return Row(None, "the row")
    if isinstance(columns, sa.FromClause):
        columns = {column.name: column.type for column in columns.c}
    if not isinstance(columns, Mapping):
        raise TranslationError("columns must be a table, or map names to types, as {'age': int}")
    return Row({name: declared_column(name, columns[name]) for name in columns}, "the row")

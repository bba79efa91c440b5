"""What an expression stands for while it is translated.

A value is either a plain Python object or a `Symbolic`, which depends on the row. SQL's NULL has
two meanings that are kept apart: Python's None, and "Python would have raised".
"""

import operator
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from sqlalchemy.types import TypeEngine

from keepwarm.sql._errors import Mismatch, Unsupported
from keepwarm.sql._forms import (
    IS_NULL,
    NOT_NULL,
    UNKNOWN,
    Condition,
    Form,
    Sql,
    any_of,
    as_sql,
    case,
    negate,
)

# A subclass stands before its base.
SQL_TYPES: dict[type, TypeEngine[Any]] = {
    bool: sa.Boolean(),
    int: sa.BigInteger(),
    float: sa.Double(),
    Decimal: sa.Numeric(),
    str: sa.String(),
    bytes: sa.LargeBinary(),
    datetime: sa.DateTime(),
    date: sa.Date(),
    time: sa.Time(),
}
NUMBERS = (bool, int, float, Decimal)
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
LARGEST_INT = 2**63 - 1
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_ORDINARY_PACKAGES = sys.stdlib_module_names | {"numpy", "pandas", "sqlalchemy"}


class Untyped:
    """The kind of a column whose type was not given."""


class Opaque:
    """The kind of a column that can only be tested for equality, through its own SQL type."""


class Symbolic:
    __slots__ = ()


@dataclass(slots=True, eq=False)
class Scalar(Symbolic):
    """SQL for a value of one Python type. NULL is None in a column, and an error elsewhere."""

    sql: Sql
    kind: type
    column: Sql | None = None


@dataclass(slots=True, eq=False)
class Choice(Symbolic):
    """One of several values, by conditions. If none holds, Python would have raised."""

    branches: list[tuple[Sql, Any]]
    # Exactly one condition holds, and none is ever unknown.
    total: bool = False
    # It stems from a Dynamic, so a case that has no translation may well never occur.
    dynamic: bool = False


@dataclass(slots=True, eq=False)
class Items(Symbolic):
    """A tuple, list or set with members that depend on the row."""

    members: list[Any]
    kind: type


class Dynamic(Symbolic):
    """A value whose type differs from row to row."""

    __slots__ = ()

    def by_type(self) -> Choice:
        raise NotImplementedError


RAISES = Choice([])


def plain(value: Any) -> Any:
    """The Python number or string that a NumPy scalar stands for."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.number | numpy.bool_ | numpy.str_):
        return value.item()
    return value


def kind_of(value: Any) -> type:
    if isinstance(value, Scalar | Items):
        return value.kind
    if type(value) in SQL_TYPES:
        return type(value)
    return next((kind for kind in SQL_TYPES if isinstance(value, kind)), type(value))


def require_inherited(value: Any, *methods: str) -> None:
    """Refuse a constant whose class gives an operation a meaning that SQL would not follow."""
    for method in methods:
        owner = next((base for base in type(value).__mro__ if method in vars(base)), object)
        if owner.__module__.partition(".")[0] not in _ORDINARY_PACKAGES:
            raise Unsupported(
                f"{owner.__name__} has its own {method}, which SQL cannot follow. "
                "Convert the value to a built-in type"
            )


def describe(value: Any) -> str:
    if isinstance(value, Scalar) and value.kind is Opaque:
        return f"a column of type {type(value.sql.type).__name__}"
    if isinstance(value, Symbolic) and not isinstance(value, Scalar | Items):
        return "a value of varying type" if isinstance(value, Choice | Dynamic) else "a whole row"
    return kind_of(value).__name__


def mismatch(operation: str, *values: Any) -> Unsupported:
    """The error for operands that `operation` does not take."""
    for value in values:
        if kind_of(value) is Untyped:
            name = getattr(value.column, "name", "name")
            example = "dict" if operation.startswith((".", "indexing", "get")) else "int"
            return Unsupported(
                f"the meaning of {operation} depends on the type of {name!r}. "
                f"Give it, as in columns={{{name!r}: {example}}}, or type the source's column"
            )
    text = f"{operation} is not supported for {' and '.join(map(describe, values))}"
    known = all(kind_of(value) in (*SQL_TYPES, list, dict, type(None)) for value in values)
    return Mismatch(text) if known else Unsupported(text)


def assume(value: Any, kind: type) -> Any:
    """Take a column of unknown type to be of the type that its use implies."""
    if isinstance(value, Scalar) and value.kind is Untyped:
        return Scalar(value.sql, kind, value.column)
    return value


def storable(value: Any) -> Any:
    """A constant as the drivers take it."""
    if isinstance(value, str):
        if "\0" in value:
            raise Unsupported("SQL text cannot hold a NUL character")
        if not value.isascii() and _SURROGATE.search(value):
            raise Unsupported("SQL text cannot hold a lone surrogate")
        return str.__str__(value)
    if isinstance(value, int) and not isinstance(value, bool):
        if not -LARGEST_INT - 1 <= value <= LARGEST_INT:
            raise Unsupported("SQL integers have at most 64 bits")
        return int(value)
    return value


def sql_of(value: Any) -> Sql:
    if isinstance(value, Scalar):
        return value.sql
    return sa.BindParameter(None, storable(value), SQL_TYPES[kind_of(value)], unique=True)


def boolean(condition: Condition) -> Any:
    return condition if isinstance(condition, bool) else Scalar(condition, bool)


def distribute(operation: Callable[..., Any], *values: Any) -> Any:
    """Apply an operation on single types to each case of its operands."""
    for at, value in enumerate(values):
        if isinstance(value, Choice | Dynamic):
            return _over_branches(operation, values, at)
    return operation(*values)


def _over_branches(operation: Callable[..., Any], values: tuple[Any, ...], at: int) -> Any:
    choice: Choice = values[at].by_type() if isinstance(values[at], Dynamic) else values[at]
    branches, errors = [], []
    for condition, value in choice.branches:
        try:
            result = distribute(operation, *values[:at], value, *values[at + 1 :])
        except Unsupported as error:
            if not choice.dynamic and not isinstance(error, Mismatch):
                raise
            errors.append(error)
        else:
            if result is not RAISES:
                branches.append((condition, result))
    if errors and not branches:
        raise next((error for error in errors if not isinstance(error, Mismatch)), errors[0])
    return select(branches, choice.total and len(branches) == len(choice.branches), choice.dynamic)


def select(branches: list[tuple[Sql, Any]], total: bool = False, dynamic: bool = False) -> Any:
    """A choice, as one scalar if all its values are of one type."""
    if not branches:
        return RAISES
    values = [value for _, value in branches]
    if total and all(isinstance(value, bool) for value in values):
        return boolean(any_of(condition for condition, value in branches if value))
    kind = kind_of(values[0])
    if kind in SQL_TYPES and all(_merges(value, kind) for value in values):
        return Scalar(case([(condition, sql_of(value)) for condition, value in branches]), kind)
    return Choice(branches, total, dynamic)


def _merges(value: Any, kind: type) -> bool:
    if isinstance(value, Scalar):
        return value.kind is kind and value.column is None
    return type(value) is kind and getattr(value, "tzinfo", None) is None and value == value


def choose(condition: Condition, if_true: Any, if_false: Any) -> Any:
    branches = [(as_sql(condition), if_true), (as_sql(negate(condition)), if_false)]
    return select([branch for branch in branches if branch[1] is not RAISES])


_SET_AND_TRUE = Form("({0} IS NOT NULL AND {1})")
_TRUTH = {
    bool: Form("{0}"),
    **dict.fromkeys((int, float, Decimal), Form("({0} <> 0)")),
    str: Form("({0} COLLATE BINARY <> '')", "(length({0}) > 0)"),
    bytes: Form("(length({0}) > 0)"),
    **dict.fromkeys((datetime, date, time), Form("({0} = {0})")),
}
_NOT_EMPTY = Form(
    "(json({0}) NOT IN ('[]', json_object()))", "({0} NOT IN ('[]', jsonb_build_object()))"
)


def truth(value: Any) -> Condition:
    """Python's `bool(value)`, and unknown where computing the value would raise."""
    if isinstance(value, Choice | Dynamic):
        value = distribute(lambda each: boolean(truth(each)), value)
        if value is RAISES:
            return UNKNOWN
    if not isinstance(value, Symbolic):
        return bool(value)
    if isinstance(value, Scalar) and value.kind in _TRUTH:
        if value.column is not None:
            return _SET_AND_TRUE(value.sql, _TRUTH[value.kind](value.sql))
        return value.sql if value.kind is bool else _TRUTH[value.kind](value.sql)
    if isinstance(value, Scalar) and value.kind in (list, dict):
        return _NOT_EMPTY(value.sql)
    raise mismatch("truth", value)


def is_none(value: Any) -> Condition:
    if isinstance(value, Scalar) and value.column is not None:
        return IS_NULL(value.sql)
    return unless_raising(False, value) if isinstance(value, Symbolic) else value is None


def unless_raising(condition: Condition, *values: Any) -> Condition:
    """The condition, or unknown where computing one of the values would raise."""
    for value in values:
        if isinstance(value, Items):
            condition = unless_raising(condition, *value.members)
        elif isinstance(value, Choice | Dynamic):
            computed = distribute(lambda each: boolean(unless_raising(True, each)), value)
            if computed is not True:
                condition = case([(as_sql(truth(computed)), as_sql(condition))])
        elif isinstance(value, Scalar) and value.column is None:
            condition = case([(NOT_NULL(value.sql), as_sql(condition))])
    return condition

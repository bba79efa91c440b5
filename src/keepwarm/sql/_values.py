"""What an expression stands for while it is translated.

A value is either a plain Python object or a `Symbolic`, which depends on the row. SQL's NULL has
two meanings that are kept apart: Python's None, and "Python would have raised".
"""

import operator
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.types import TypeEngine

from keepwarm.sql._errors import Mismatch, Refused, Unsupported
from keepwarm.sql._forms import (
    IS_NULL,
    NOT_NULL,
    UNKNOWN,
    Condition,
    Form,
    Sql,
    all_of,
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
_FEW_CASES = 3
_IS_SET = Form("nullif({0} IS NOT NULL, 0)", "nullif({0} IS NOT NULL, FALSE)")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_ORDINARY_PACKAGES = sys.stdlib_module_names | {"numpy", "pandas", "sqlalchemy"}


class Untyped:
    """The kind of a column whose type was not given."""


class Opaque:
    """The kind of a column that can only be tested for equality, through its own SQL type."""


class WrappingInt(int):
    """From a NumPy integer whose arithmetic wraps around early."""


class Symbolic:
    __slots__ = ()


@dataclass(slots=True, eq=False)
class Scalar(Symbolic):
    """SQL for a value of one Python type. NULL is None in a column, and an error elsewhere."""

    sql: Sql
    kind: type
    column: Sql | None = None
    # NULL where `sql` is, and safe or cheaper to evaluate.
    presence: Sql | None = None
    # Of an int that may pass 64 bits, or a float that may be NaN: what SQLite needs to tell.
    detail: "Wide | Unchecked | None" = None


class Wide(NamedTuple):
    """An int that SQLite turns into a float if it passes 64 bits. PostgreSQL holds it exactly."""

    estimate: Sql
    magnitude: Sql | None = None
    """The same sum or product of absolute values, which bounds the error of the estimate."""
    digits: Sql | None = None
    """Its text, if it was read from JSON."""
    residue: Callable[[int], Sql] | None = None
    """Gives a number that is congruent to it, and smaller in size than the modulus."""


class Unchecked(NamedTuple):
    """A float that in SQLite is NULL both for NaN and where Python would raise."""

    sql: Sql
    conditions: tuple[Sql, ...]
    """All hold unless Python would raise."""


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
    """The Python number or string that a NumPy scalar stands for, if it compares as that would."""
    numpy = sys.modules.get("numpy")
    if not numpy or not isinstance(value, numpy.number | numpy.bool_ | numpy.str_):
        return value
    if value.dtype.kind == "f" and value.itemsize != 8:
        return value
    is_narrow = value.dtype.kind == "u" or (value.dtype.kind == "i" and value.itemsize < 8)
    return WrappingInt(value) if is_narrow else value.item()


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
        if getattr(getattr(value, "dtype", None), "kind", None) == "f" and not value.shape:
            return Refused(
                f"NumPy rounds the other side to {value.dtype} first, which SQL cannot follow. "
                "Convert the value with float()"
            )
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


def not_none(value: Any) -> Any:
    """For where None is ruled out. Such a value can be merged with others of its type."""
    if isinstance(value, Choice):
        return replace(value, branches=[(test, not_none(each)) for test, each in value.branches])
    if not isinstance(value, Scalar) or value.column is None or value.kind not in SQL_TYPES:
        return value
    return Scalar(value.sql, value.kind)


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
            if isinstance(error, Refused) or not (choice.dynamic or isinstance(error, Mismatch)):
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
        return _one_of(branches, kind)
    return Choice(branches, total, dynamic)


def _one_of(branches: list[tuple[Sql, Any]], kind: type) -> Scalar:
    merged = Scalar(case([(condition, sql_of(value)) for condition, value in branches]), kind)
    scalars = [value for _, value in branches if isinstance(value, Scalar)]
    if any(isinstance(each.detail, Wide) for each in scalars):
        merged.detail = Wide(merged.sql)
    if any(each.presence is not None for each in scalars):
        merged.presence = case([(condition, _is_set(value)) for condition, value in branches])
    return merged


def presence_of(value: Any) -> Sql:
    has_own = isinstance(value, Scalar) and value.presence is not None
    return value.presence if has_own else sql_of(value)


def _is_set(value: Any) -> Sql:
    return _IS_SET(presence_of(value)) if isinstance(value, Scalar) else as_sql(True)


def by_kind(value: Any) -> Any:
    """A choice with one branch for each type, as cases multiply at each operation otherwise."""
    if not isinstance(value, Choice):
        return value
    groups: dict[type, list[tuple[Sql, Any]]] = {}
    choices: list[Choice] = []

    def numbered(each: Any, conditions: tuple[Sql, ...]) -> Sql:
        """The place in `groups` of the type that it has. The first condition to hold decides."""
        if isinstance(each, Choice):
            choices.append(each)
            found = [(test, numbered(leaf, (*conditions, test))) for test, leaf in each.branches]
            return case(found) if found else Form("CAST(NULL AS INTEGER)")()
        groups.setdefault(kind_of(each), []).append((as_sql(all_of(conditions)), each))
        return Form(str(list(groups).index(kind_of(each))))()

    number, is_dynamic = numbered(value, ()), any(each.dynamic for each in choices)
    leaves = [(kind, leaf) for kind, group in groups.items() for _, leaf in group]
    can_merge = all(kind in (*SQL_TYPES, list) and _merges(leaf, kind) for kind, leaf in leaves)
    if not can_merge or len(leaves) <= max(len(groups), _FEW_CASES):
        return value
    merged = (_one_of(group, kind) for kind, group in groups.items())
    tests = (Form(f"({{0}} = {at})")(number) for at in range(len(groups)))
    return Choice(list(zip(tests, merged, strict=True)), dynamic=is_dynamic)


def _merges(value: Any, kind: type) -> bool:
    if isinstance(value, Scalar):
        return value.kind is kind and value.column is None
    is_too_wide = isinstance(value, int) and abs(value) > LARGEST_INT
    if type(value) is not kind or kind is list or is_too_wide:
        return False
    return getattr(value, "tzinfo", None) is None and value == value


def choose(condition: Condition, if_true: Any, if_false: Any) -> Any:
    if isinstance(condition, bool):
        return if_true if condition else if_false
    branches = [(condition, if_true), (as_sql(negate(condition)), if_false)]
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
            condition = case([(NOT_NULL(presence_of(value)), as_sql(condition))])
    return condition

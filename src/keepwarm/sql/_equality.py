"""Python's `==` and `is`, written so that indexes still serve."""

from collections.abc import Set
from datetime import datetime, time, timedelta
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from keepwarm.sql import _dates, _json, _numbers, _opaque
from keepwarm.sql._errors import Unsupported
from keepwarm.sql._forms import (
    COMPARE,
    GROUP,
    IS_NULL,
    NOT_NULL,
    UNKNOWN,
    Condition,
    Form,
    Sql,
    all_of,
    any_of,
)
from keepwarm.sql._values import (
    LARGEST_INT,
    NUMBERS,
    SQL_TYPES,
    Items,
    Opaque,
    Scalar,
    Symbolic,
    Untyped,
    assume,
    boolean,
    distribute,
    is_none,
    kind_of,
    mismatch,
    plain,
    require_inherited,
    sql_of,
    storable,
    truth,
    unless_raising,
)

_EXACT: dict[type, Form] = {
    str: Form("{0} COLLATE BINARY", "CAST({0} AS TEXT)"),
    Untyped: Form("{0} COLLATE BINARY", "{0}"),
    datetime: _dates.FULL_FRACTION,
    time: _dates.FULL_FRACTION,
}
_EQUALS_CONSTANT = Form("({0} = {1} AND {2} IS NOT NULL)")
_NO_EQUAL = object()
# A moment has several spellings in SQLite, which an index finds only as a range.
_MAX_RANGES = 16


def equal(left: Any, right: Any) -> Any:
    if not isinstance(left, Symbolic):
        if not isinstance(right, Symbolic):
            return left == right
        left, right = right, left
    if isinstance(right, Items):
        left, right = right, left
    if isinstance(left, Items):
        return boolean(_equal_items(left, right))
    if not isinstance(left, Scalar):
        raise mismatch("==", left, right)
    if right is None:
        return boolean(is_none(left))
    if isinstance(right, Scalar):
        return boolean(_equal_scalars(left, right))
    if left.kind in (list, dict) and isinstance(right, left.kind):
        return boolean(_equal_json(left, right))
    if left.column is not None and type(right) is left.kind and _is_ordinary(right):
        return Scalar(_EQUALS_CONSTANT(_exact(left), sql_of(right), left.sql), bool)
    return boolean(among(left, [right]))


def identical(left: Any, right: Any) -> Any:
    if not isinstance(left, Symbolic):
        if not isinstance(right, Symbolic):
            return left is right
        left, right = right, left
    if right is None:
        return boolean(is_none(left))
    if not isinstance(right, bool):
        raise Unsupported("`is` works with None, True, False and enum members. Use ==")
    if kind_of(left) in (Untyped, Opaque):
        raise mismatch("`is`", left)
    return equal(left, right) if kind_of(left) is bool else boolean(unless_raising(False, left))


def _is_ordinary(constant: Any) -> bool:
    """The commonest constants skip the general route, for speed."""
    return type(constant) is str or (type(constant) is int and abs(constant) <= LARGEST_INT)


def _equal_items(left: Items, right: Any) -> Condition:
    if right is None or kind_of(right) in SQL_TYPES:
        return unless_raising(False, left, right)
    if left.kind is set or not isinstance(right, Items | tuple | list):
        raise mismatch("==", left, right)
    others = right.members if isinstance(right, Items) else right
    same: Condition = False
    if issubclass(kind_of(right), left.kind) and len(others) == len(left.members):
        pairs = zip(left.members, others, strict=True)
        same = all_of(truth(distribute(equal, a, plain(b))) for a, b in pairs)
    return unless_raising(same, left, right)


def _equal_json(left: Scalar, right: Any) -> Condition:
    conditions = [COMPARE["="](_json.LENGTHS[left.kind](left.sql), sql_of(len(right)))]
    for key, value in right.items() if left.kind is dict else enumerate(right):
        found = _json.member(left.sql, key)
        same = truth(distribute(equal, found, plain(value)))
        if same is False:
            return False
        conditions += [NOT_NULL(found.sql), *([] if same is True else [same])]
    return all_of(conditions)


def _equal_scalars(left: Scalar, right: Scalar) -> Condition:
    left, right = assume(left, right.kind), assume(right, left.kind)
    kinds = {left.kind, right.kind}
    same: Condition
    if len(kinds) == 1 and left.kind in (list, dict):
        return UNKNOWN
    if kinds == {Opaque} and _opaque.differ(left.sql.type, right.sql.type):
        same = False
    elif len(kinds) == 1:
        same = COMPARE["="](_exact(left), _exact(right))
    elif kinds.issubset(NUMBERS):
        same = COMPARE["="](_numbers.number(left), _numbers.number(right))
    elif Opaque in kinds:
        raise mismatch("==", left, right)
    else:
        same = False
    if kinds == {float} and not isinstance(same, bool):
        same = _numbers.UNLESS_NAN(same, left.sql)
    columns = [each for each in (left, right) if each.column is not None]
    same = all_of([same, *(NOT_NULL(each.sql) for each in columns)])
    # Leaving this out where a column is NOT NULL lets a join on a key be planned as one.
    if len(columns) == 2 and all(getattr(each.column, "nullable", True) for each in columns):
        return any_of([same, all_of(IS_NULL(each.sql) for each in columns)])
    return unless_raising(same, left, right) if same is False or len(columns) == 1 else same


def _exact(value: Scalar) -> Sql:
    return _EXACT[value.kind](value.sql) if value.kind in _EXACT else value.sql


def among(value: Scalar, constants: list[Any]) -> Condition:
    """Whether the value equals one of the constants, none of which is None."""
    groups: dict[type, list[Any]] = {}
    for constant in constants:
        converted = _as_kind(value, constant)
        if converted is not _NO_EQUAL:
            kind = kind_of(converted) if value.kind is Untyped else value.kind
            groups.setdefault(kind, []).append(converted)
    if not groups:
        return unless_raising(False, value)
    found = any_of([_in_list(assume(value, kind), group) for kind, group in groups.items()])
    # Never NULL for None, so that `not` and `~` select such rows.
    return found if value.column is None else all_of([found, NOT_NULL(value.sql)])


def _in_list(value: Scalar, constants: list[Any]) -> Condition:
    if value.kind in (datetime, time) and (len(constants) <= _MAX_RANGES or _dates.has_zone(value)):
        return any_of(
            all_of(_dates.order(way, value, at) for way in (">=", "<=")) for at in constants
        )
    sql_type = SQL_TYPES.get(value.kind)
    if sql_type is None:
        model = value.sql if value.kind is Opaque else sa.literal(constants[0])
        sql_type = _opaque.for_constants(model.type)
    else:
        constants = [storable(constant) for constant in constants]
    if len(constants) == 1:
        bound = sa.BindParameter(None, constants[0], sql_type, unique=True)
        return COMPARE["="](_exact(value), bound)
    return GROUP(_exact(value).in_(sa.bindparam(None, constants, sql_type, expanding=True)))


def _as_kind(value: Scalar, constant: Any) -> Any:
    """The object of the value's own type that equals the constant, if there is one."""
    kind = kind_of(constant)
    if kind not in SQL_TYPES and (
        isinstance(constant, Symbolic | sa.ClauseElement) or hasattr(constant, "__clause_element__")
    ):
        raise Unsupported("compare with a column of a parameter, and pass its table to where()")
    if value.kind is Opaque:
        return constant if _opaque.can_hold(value.sql.type, constant) else _NO_EQUAL
    if kind in SQL_TYPES and type(constant) is not kind:
        require_inherited(constant, "__eq__")
    if kind in SQL_TYPES and constant != constant:  # NaN, or the NaT of pandas
        return _NO_EQUAL
    if kind in NUMBERS and value.kind in NUMBERS:
        nearest = _numbers.nearest(value.kind, constant)
        return nearest if nearest == constant else _NO_EQUAL
    if kind in (datetime, time) and value.kind is kind and constant.tzinfo:
        _dates.moment(value, constant)  # which refuses a zone that the column lacks
    if kind is value.kind or (
        value.kind is Untyped
        and (kind in SQL_TYPES or not isinstance(sa.literal(constant).type, sa.types.NullType))
    ):
        return constant
    own_equality = any("__eq__" in vars(base) for base in kind.__mro__[:-1])
    inert = isinstance(constant, tuple | list | dict | Set | UUID | timedelta) or not own_equality
    if kind in SQL_TYPES or (inert and value.kind is not Untyped):
        return _NO_EQUAL
    raise mismatch("==", value, constant)

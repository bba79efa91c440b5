"""Python's `==` and `is`, written so that indexes still serve."""

from collections.abc import Set
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from keepwarm.sql import _dates, _json, _numbers, _opaque, _text, _uuids
from keepwarm.sql._errors import Unsupported
from keepwarm.sql._forms import (
    BY_DATABASE,
    COMPARE,
    IN,
    IS_NULL,
    NOT_NULL,
    Condition,
    Form,
    Sql,
    all_of,
    any_of,
    as_sql,
    on_postgresql,
    unless_missing,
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
    Opaque: Form("{0} COLLATE BINARY", "{0}"),
}
# Before it compares, SQLite would convert the constant to the type that the column prefers.
_HOLDS: dict[type, Form] = {
    kind: Form(f"(typeof({{0}}) IN ({names}))", "({0} IS NOT NULL)")
    for kinds, names in (((int, float), "'integer', 'real'"), ((str,), "'text'"))
    for kind in kinds
}
_EQUALS_CONSTANT: dict[type, Form] = {
    kind: Form(f"({{0}} = {{1}} AND typeof({{2}}) IN ({names}))", "({0} = {1} AND {2} IS NOT NULL)")
    for kind, names in ((int, "'integer', 'real'"), (str, "'text'"))
}
_SAME_CLASS = Form("((typeof({0}) = 'text') = (typeof({1}) = 'text'))", "TRUE")
_SAME_CODE_POINTS = Form("1", '(CAST({0} AS TEXT) COLLATE "C" = CAST({1} AS TEXT))')
_IN_CODE_POINTS = Form("{0} COLLATE BINARY", 'CAST({0} AS TEXT) COLLATE "C"')
_NO_EQUAL = object()
# Several floats are read from SQLite as one Decimal, which an index finds only as a range.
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
    is_ordinary = left.column is not None and type(right) is left.kind and _is_ordinary(right)
    if is_ordinary and not (left.kind is str and _has_collation(left)):
        return Scalar(_EQUALS_CONSTANT[left.kind](_exact(left), sql_of(right), left.sql), bool)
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
        same = _json.SAME_CONTENTS(left.sql, right.sql)
    elif kinds == {Opaque} and _opaque.differ(left.sql.type, right.sql.type):
        same = False
    elif kinds == {Opaque} and _opaque.is_uuid(left.sql.type) and _opaque.is_uuid(right.sql.type):
        same = _uuids.equal(left.sql, right.sql)
    elif kinds.issubset(NUMBERS) and kinds != {bool}:
        same = _numbers.compare("=", left, right)
    elif kinds == {str} and (left.column is None or right.column is None):
        same = COMPARE["="](_text.text(left, "=="), _text.text(right, "=="))
    elif len(kinds) == 1:
        same = COMPARE["="](_exact(left), _exact(right))
    elif Opaque in kinds:
        raise mismatch("==", left, right)
    else:
        same = False
    if kinds == {Untyped}:
        same = all_of([same, _SAME_CLASS(left.sql, right.sql)])
    if kinds == {str} and (_has_collation(left) or _has_collation(right)):
        same = all_of([same, _SAME_CODE_POINTS(left.sql, right.sql)])
    columns = [each for each in (left, right) if each.column is not None]
    same = all_of([same, *(NOT_NULL(each.sql) for each in columns)])
    if len(columns) < 2:
        return unless_raising(same, left, right) if same is False or columns else same
    or_both_none = any_of([same, all_of(IS_NULL(each.sql) for each in columns)])
    required: Any = [each.column for each in columns if not getattr(each.column, "nullable", True)]
    if not required:
        return or_both_none
    # Without the OR, a join on a key can be planned as one.
    return unless_missing(as_sql(same), as_sql(or_both_none), required)


def _has_collation(value: Scalar) -> bool:
    """In PostgreSQL, one that a column names may take different strings for equal."""
    stored = None if value.column is None else on_postgresql(value.column.type)
    return getattr(stored, "collation", None) is not None


def _exact(value: Scalar) -> Sql:
    if value.kind is str and value.column is None:
        return _IN_CODE_POINTS(value.sql)
    if value.kind in _dates.KINDS:
        return _dates.comparable(value)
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
    found = []
    for kind, group in groups.items():
        condition = _in_list(assume(value, kind), group)
        # Never NULL for None, so that `not` and `~` select such rows.
        is_set = value.column is None or _HOLDS.get(kind, NOT_NULL)(value.sql)
        found.append(all_of([condition, is_set]))
    return any_of(found)


def _in_list(value: Scalar, constants: list[Any]) -> Condition:
    if value.kind in _dates.KINDS:
        return _dates.among(value, constants)
    if value.kind in NUMBERS:
        if value.kind is Decimal and len(constants) > _MAX_RANGES:
            return _listed(value.sql, constants, SQL_TYPES[Decimal])
        own = [each for each in constants if _numbers.needs_own_comparison(value, each)]
        if own:
            rest = [each for each in constants if not _numbers.needs_own_comparison(value, each)]
            conditions = [_numbers.compare_with_constant("=", value, each) for each in own]
            return any_of([*conditions, bool(rest) and _in_list(value, rest)])
    sql_type = SQL_TYPES.get(value.kind)
    if sql_type is None:
        model = value.sql if value.kind is Opaque else sa.literal(constants[0])
        sql_type = _opaque.for_constants(model.type)
    else:
        constants = [storable(constant) for constant in constants]
    found = _listed(_exact(value), constants, sql_type)
    if _opaque.is_uuid(sql_type):
        return _uuids.among(value.sql, constants, found)
    if value.kind is str and _has_collation(value):
        exactly = _listed(_IN_CODE_POINTS(value.sql), constants, sql_type)
        return all_of([found, BY_DATABASE(as_sql(True), exactly)])
    return found


def _listed(sql: Sql, constants: list[Any], sql_type: Any) -> Sql:
    if len(constants) == 1:
        return COMPARE["="](sql, sa.BindParameter(None, constants[0], sql_type, unique=True))
    return IN(sql, sa.bindparam(None, constants, sql_type, expanding=True))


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
        nearest = constant >= 1 if value.kind is bool else _numbers.nearest(value, constant)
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

"""Python's `==`, `<`, `is` and `in`, written so that indexes still serve."""

import operator
import sys
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from keepwarm.sql import _dates, _json, _opaque, _text
from keepwarm.sql._errors import Mismatch, Unsupported
from keepwarm.sql._forms import (
    GROUP,
    IS_NULL,
    NOT_NULL,
    UNKNOWN,
    Condition,
    Form,
    Sql,
    all_of,
    any_of,
    negate,
    on_postgresql,
)
from keepwarm.sql._numbers import arithmetic, number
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
    describe,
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

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_PLAIN = {symbol: Form(f"({{0}} {symbol} {{1}})") for symbol in (*_ORDERINGS, "=")}
# PostgreSQL's planner folds the test, which asks whether the column's collation is by code point
# already. An ordinary index then serves.
_TEXT_ORDER = {
    symbol: Form(
        f"({{0}} COLLATE BINARY {symbol} {{1}})",
        f"CASE WHEN (CASE WHEN FALSE THEN CAST({{0}} AS TEXT) ELSE 'Z' END) < 'a' "
        f"THEN CAST({{0}} AS TEXT) {symbol} {{1}} "
        f'ELSE CAST({{0}} AS TEXT) COLLATE "C" {symbol} {{1}} END',
    )
    for symbol in _ORDERINGS
}
_UNTYPED_ORDER = {
    symbol: Form(
        f"({{0}} COLLATE BINARY {symbol} {{1}})",
        None,
        f"on PostgreSQL, the meaning of {symbol} between two columns depends on their types. "
        "Give them, as in columns={'a': int, 'b': int}",
    )
    for symbol in _ORDERINGS
}
_EXACT: dict[type, Form] = {
    str: Form("{0} COLLATE BINARY", "CAST({0} AS TEXT)"),
    Untyped: Form("{0} COLLATE BINARY", "{0}"),
    datetime: _dates.FULL_FRACTION,
    time: _dates.FULL_FRACTION,
}
# To PostgreSQL, NaN equals itself and is the largest number. SQLite stores none.
_UNLESS_NAN = Form("{0}", "({0} AND CAST({1} AS DOUBLE PRECISION) <> 'NaN')")
_AWARE = Form(None, "{0}", "SQLite keeps no time zone, so compare with a naive datetime")
_NAIVE = Form("{0}", None, "the column has a time zone, so compare it with an aware datetime")
_EQUALS_CONSTANT = Form("({0} = {1} AND {2} IS NOT NULL)")
_NO_EQUAL = object()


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
    return boolean(_among(left, [right]))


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
    conditions = [_PLAIN["="](_json.LENGTHS[left.kind](left.sql), sql_of(len(right)))]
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
        same = _PLAIN["="](_exact(left), _exact(right))
    elif kinds.issubset(NUMBERS):
        same = _PLAIN["="](number(left), number(right))
    elif Opaque in kinds:
        raise mismatch("==", left, right)
    else:
        same = False
    if kinds == {float} and not isinstance(same, bool):
        same = _UNLESS_NAN(same, left.sql)
    columns = [each for each in (left, right) if each.column is not None]
    same = all_of([same, *(NOT_NULL(each.sql) for each in columns)])
    # Leaving this out where a column is NOT NULL lets a join on a key be planned as one.
    if len(columns) == 2 and all(getattr(each.column, "nullable", True) for each in columns):
        return any_of([same, all_of(IS_NULL(each.sql) for each in columns)])
    return unless_raising(same, left, right) if same is False or len(columns) == 1 else same


def _exact(value: Scalar) -> Sql:
    return _EXACT[value.kind](value.sql) if value.kind in _EXACT else value.sql


def _among(value: Scalar, constants: list[Any]) -> Condition:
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
    if value.kind in (datetime, time) and (len(constants) <= 16 or _zoned(value)):
        return any_of(all_of(_order(way, value, at) for way in (">=", "<=")) for at in constants)
    sql_type = SQL_TYPES.get(value.kind)
    if sql_type is None:
        sql_type = value.sql.type if value.kind is Opaque else sa.literal(constants[0]).type
    else:
        constants = [storable(constant) for constant in constants]
    if len(constants) == 1:
        bound = sa.BindParameter(None, constants[0], sql_type, unique=True)
        return _PLAIN["="](_exact(value), bound)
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
        nearest = _nearest(value.kind, constant)
        return nearest if nearest == constant else _NO_EQUAL
    if kind in (datetime, time) and value.kind is kind and constant.tzinfo:
        _moment(value, constant)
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


def _nearest(kind: type, constant: Any) -> Any:
    """A number of `kind` such that no other lies between it and the constant."""
    if kind is bool:
        return constant >= 1
    if kind is float and isinstance(constant, int):
        return float(max(min(constant, sys.float_info.max), -sys.float_info.max))
    if kind is int:
        return int(max(min(constant, LARGEST_INT), -LARGEST_INT - 1))
    return (
        float(constant)
        if kind is float
        else Decimal(str(constant) if isinstance(constant, float) else constant)
    )


def _zoned(value: Scalar) -> bool | None:
    """Whether a datetime has a time zone, or None if that is not known."""
    if value.column is None:
        return None
    return getattr(on_postgresql(value.column.type), "timezone", None)


def _moment(value: Scalar, constant: datetime | time) -> Sql:
    if constant.tzinfo is None:
        return _NAIVE(sql_of(constant)) if _zoned(value) else sql_of(constant)
    if _zoned(value) is False or isinstance(constant, time):
        raise Unsupported("a value with a time zone needs a column of type DateTime(timezone=True)")
    return _AWARE(sa.literal(constant, sa.DateTime(timezone=True)))


def order(symbol: str, left: Any, right: Any) -> Any:
    if left is None or right is None:
        return boolean(UNKNOWN)
    if not isinstance(left, Symbolic):
        if not isinstance(right, Symbolic):
            try:
                return _ORDERINGS[symbol](left, right)
            except TypeError:
                raise Mismatch(f"{left!r} and {right!r} cannot be ordered") from None
        symbol, left, right = _MIRRORED[symbol], right, left
    if type(right) not in SQL_TYPES and not isinstance(right, Symbolic):
        require_inherited(right, "__lt__", "__le__", "__gt__", "__ge__")
    if isinstance(left, Items) and left.kind is not set and issubclass(kind_of(right), left.kind):
        return boolean(_order_members(symbol, left.members, members_of(right)))
    return boolean(_order(symbol, left, right))


def _order_members(symbol: str, left: list[Any], right: list[Any]) -> Condition:
    """The first pair that differs decides."""
    if not left or not right:
        return bool(_ORDERINGS[symbol](len(left), len(right)))
    same = truth(distribute(equal, left[0], right[0]))
    first = truth(distribute(partial(order, symbol), left[0], right[0]))
    rest = _order_members(symbol, left[1:], right[1:])
    return any_of([all_of([negate(same), first]), all_of([same, rest])])


def _order(symbol: str, left: Any, right: Any) -> Condition:
    if kind_of(right) is not Untyped:
        if kind_of(left) is Untyped and kind_of(right) in NUMBERS:
            return _order_numbers(symbol, left, right)
        left = assume(left, kind_of(right))
    elif kind_of(left) is Untyped:
        return _UNTYPED_ORDER[symbol](left.sql, right.sql)
    else:
        return _order(_MIRRORED[symbol], right, left)
    kind, other = kind_of(left), kind_of(right)
    if kind in NUMBERS and other in NUMBERS:
        return _order_numbers(symbol, left, right)
    is_temporal = isinstance(right, date | timedelta)
    if kind is Opaque and is_temporal and _opaque.keeps_order(left.sql.type, right):
        return _PLAIN[symbol](left.sql, sa.literal(right, left.sql.type))
    if kind is not other or kind not in SQL_TYPES:
        raise mismatch(symbol, left, right)
    if kind is str and isinstance(right, Scalar):
        return _PLAIN[symbol](_text.text(left, symbol), _text.text(right, symbol))
    if kind is str:
        return _TEXT_ORDER[symbol](left.sql, sql_of(right))
    if kind not in (datetime, time):
        return _PLAIN[symbol](left.sql, sql_of(right))
    if isinstance(right, Scalar):
        return _PLAIN[symbol](_exact(left), _exact(right))
    if right != right:
        return unless_raising(False, Scalar(left.sql, kind))
    bound = _moment(left, right)
    return _PLAIN[symbol](
        left.sql, _dates.SHORTEST_FRACTION(bound) if symbol in ("<", ">=") else bound
    )


def _order_numbers(symbol: str, left: Scalar, right: Any) -> Condition:
    if not isinstance(right, Scalar):
        if right != right:
            return unless_raising(False, Scalar(left.sql, left.kind))
        kind = kind_of(right) if left.kind is Untyped else left.kind
        nearest = _nearest(int if kind is bool else kind, right)
        if nearest != right:
            symbol = symbol[0] + ("=" if _ORDERINGS[symbol](nearest, right) else "")
        right = nearest
    condition = _PLAIN[symbol](number(left), number(right))
    larger = left if symbol[0] == ">" else right
    if isinstance(larger, Scalar) and larger.kind in (float, Untyped):
        return _UNLESS_NAN(condition, larger.sql)
    return condition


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


def contains(container: Any, item: Any) -> Any:
    if not isinstance(container, Symbolic) and not isinstance(item, Symbolic):
        try:
            return item in container
        except TypeError as error:
            raise Mismatch(str(error)) from None
    if not isinstance(container, Symbolic):
        container = _searched(container, item)
    kind = kind_of(assume(container, str))
    if kind is str:
        return Scalar(_text.CONTAINS(_text.text(container, "`in`"), _text.text(item, "`in`")), bool)
    if isinstance(container, Scalar):
        found: Condition
        if kind is list:
            found = _json.any_item(container.sql, lambda each: truth(distribute(equal, each, item)))
        elif kind is dict and kind_of(item) not in (list, dict):
            found = kind_of(item) is str and _json.has_key(container.sql, item)
        else:
            raise mismatch("`in`", container)
        return boolean(unless_raising(found, item))
    if isinstance(container, range) and kind_of(item) is int and container[64:]:
        low, high = sorted((container[0], container[-1]))
        bounds = [_order(">=", item, low), _order("<=", item, high)]
        if abs(container.step) > 1:
            remainder = arithmetic("%", item, container.step)
            bounds.append(_among(remainder, [low % container.step]))
        return boolean(all_of([*bounds, negate(is_none(item))]))
    members = members_of(container)
    if isinstance(item, Scalar) and item.kind not in (list, dict):
        rest = [each for each in members if each is None or isinstance(each, Symbolic)]
        constants = [each for each in members if not (each is None or isinstance(each, Symbolic))]
        conditions = [_among(item, constants)]
    else:
        rest, conditions = members, []
    conditions += [truth(distribute(equal, item, each)) for each in rest]
    return boolean(unless_raising(any_of(conditions), container, *([] if conditions else [item])))


def _searched(container: Any, item: Any) -> Any:
    """What `in` looks through, which is not always what a loop over the container gives."""
    require_inherited(container, "__contains__")
    if isinstance(container, list | tuple | set | frozenset | dict):
        require_inherited(container, "__iter__")  # which their `in` does not call
    if isinstance(container, Mapping) and not isinstance(container, dict):
        require_inherited(container, "__getitem__")  # which Mapping.__contains__ calls
    if isinstance(container, set | frozenset | dict) and kind_of(item) in (list, dict):
        raise Mismatch(f"a {describe(item)} is not hashable")
    if not isinstance(container, type(Enum)):
        return container
    if sys.version_info < (3, 12):
        raise Mismatch("before Python 3.12, `in` on an enum takes only members. List its values")
    return [member.value for member in members_of(container)]


def members_of(container: Any) -> list[Any]:
    if isinstance(container, Items):
        return container.members
    numpy = sys.modules.get("numpy")
    is_vector = numpy and isinstance(container, numpy.ndarray) and container.ndim == 1
    if isinstance(container, range) and container[1_000_000:]:
        raise Unsupported("a range of over a million members works only with `in` and an int")
    if is_vector or (
        isinstance(container, Sequence | Set | Mapping | ValuesView | Iterator | type(Enum))
        and not isinstance(container, bytes | bytearray)
    ):
        return [plain(each) for each in container]
    if container is None or kind_of(container) in NUMBERS:
        raise mismatch("iteration", container)
    raise Unsupported(f"use a list, tuple, set or dict here, not {describe(container)}")

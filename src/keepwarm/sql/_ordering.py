"""Python's `<`, `<=`, `>` and `>=`: which kind of value decides how two are ordered."""

from functools import partial
from typing import Any

import sqlalchemy as sa

from keepwarm.sql import _dates, _json, _numbers, _opaque, _text
from keepwarm.sql._equality import equal
from keepwarm.sql._errors import Mismatch, Refused
from keepwarm.sql._forms import COMPARE, UNKNOWN, Condition, Form, all_of, any_of, failure, negate
from keepwarm.sql._membership import members_of
from keepwarm.sql._values import (
    NUMBERS,
    ORDERINGS,
    SQL_TYPES,
    Items,
    Opaque,
    Scalar,
    Symbolic,
    Untyped,
    assume,
    boolean,
    distribute,
    kind_of,
    mismatch,
    require_inherited,
    sql_of,
    truth,
)

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_UNTYPED_ORDER = {
    symbol: Form(
        f"({{0}} COLLATE BINARY {symbol} {{1}})",
        None,
        f"on PostgreSQL, the meaning of {symbol} between two columns depends on their types. "
        "Give them, as in columns={'a': int, 'b': int}",
    )
    for symbol in ORDERINGS
}


def order(symbol: str, left: Any, right: Any) -> Any:
    if left is None or right is None:
        return boolean(UNKNOWN)
    if not isinstance(left, Symbolic):
        if not isinstance(right, Symbolic):
            try:
                return ORDERINGS[symbol](left, right)
            except TypeError:
                raise Mismatch(f"{left!r} and {right!r} cannot be ordered") from None
        symbol, left, right = _MIRRORED[symbol], right, left
    if type(right) not in SQL_TYPES and not isinstance(right, Symbolic):
        require_inherited(right, "__lt__", "__le__", "__gt__", "__ge__")
    if isinstance(left, Items) and isinstance(right, Scalar) and left.kind is right.kind:
        raise Refused("lists in JSON cannot be ordered. Compare their items")
    if isinstance(left, Items) and left.kind is not set and issubclass(kind_of(right), left.kind):
        return boolean(_order_members(symbol, left.members, members_of(right)))
    return boolean(_order_scalars(symbol, left, right))


def _order_members(symbol: str, left: list[Any], right: list[Any]) -> Condition:
    """The first pair that differs decides."""
    if not left or not right:
        return bool(ORDERINGS[symbol](len(left), len(right)))
    same = truth(distribute(equal, left[0], right[0]))
    first = truth(distribute(partial(order, symbol), left[0], right[0]))
    rest = _order_members(symbol, left[1:], right[1:])
    return any_of([all_of([negate(same), first]), all_of([same, rest])])


def _order_scalars(symbol: str, left: Any, right: Any) -> Condition:
    other = kind_of(right)
    if other is Untyped:
        if kind_of(left) is Untyped:
            return _UNTYPED_ORDER[symbol](left.sql, right.sql)
        return _order_scalars(_MIRRORED[symbol], right, left)
    if other in NUMBERS and kind_of(left) in (*NUMBERS, Untyped):
        return _numbers.order(symbol, left, right)
    left = assume(left, other)
    kind = kind_of(left)
    if kind is Opaque and _opaque.keeps_order(left.sql.type, right):
        return COMPARE[symbol](left.sql, sa.literal(right, _opaque.for_constants(left.sql.type)))
    if kind is list and (other is list or isinstance(right, list)):
        if not isinstance(left, Scalar) or not isinstance(right, Scalar):
            raise Refused("lists in JSON cannot be ordered. Compare their items")
        reason = "two lists in JSON cannot be ordered. Compare their items"
        return failure(reason, _json.BOTH_SET(left.sql, right.sql))
    if kind is not other or kind not in SQL_TYPES:
        raise mismatch(symbol, left, right)
    if kind is str:
        return _text.order(symbol, left, right)
    if kind in _dates.KINDS:
        return _dates.order(symbol, left, right)
    return COMPARE[symbol](left.sql, sql_of(right))

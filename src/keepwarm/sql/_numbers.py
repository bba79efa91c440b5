"""Python's numbers: which kind of arithmetic two of them get, and how they compare."""

import sys
from decimal import Decimal
from typing import Any

from keepwarm.sql import _decimals, _floats, _integers
from keepwarm.sql._errors import Refused, Unsupported
from keepwarm.sql._forms import COMPARE, Condition, Form, Sql
from keepwarm.sql._integers import number, wide_of
from keepwarm.sql._values import (
    LARGEST_INT,
    NUMBERS,
    ORDERINGS,
    Scalar,
    Untyped,
    WrappingInt,
    assume,
    kind_of,
    mismatch,
    sql_of,
    unless_raising,
)

_ARITHMETIC: dict[type, Any] = {int: _integers, float: _floats, Decimal: _decimals}
_WIDEN_UNTYPED = Form("CASE WHEN typeof({0}) <> 'text' THEN {0} END", "({0} * CAST(1 AS NUMERIC))")
_PLAIN = {symbol: Form(f"({{0}} {symbol} {{1}})") for symbol in "+-*"}
_IS_NOT_ZERO = Form("({0} <> 0)")
# A computed NaN equals itself and is the largest number, and in PostgreSQL a stored one too.
_UNLESS_NAN = Form(
    "({0} AND ({1} <> 'NaN' OR {2} IS NULL))",
    "({0} AND (CAST({1} AS TEXT) <> 'NaN' OR {2} IS NULL))",
)
_FLOAT_UNLESS_NAN = Form("({0} AND {1} <> 'NaN')", "({0} AND CAST({1} AS FLOAT8) <> 'NaN')")
# SQLite lets any column hold text, which it would order after all numbers.
_ORDER_COLUMN = {
    (symbol, may_be_nan): Form(
        f"CASE WHEN typeof({{0}}) <> 'text' THEN {{0}} {symbol} {{1}} END",
        f"({{0}} {symbol} {{1}}{nan})",
        in_filter=Form(
            f"({{0}} {symbol} {{1}} AND typeof({{0}}) <> 'text')", f"({{0}} {symbol} {{1}}{nan})"
        ),
    )
    for symbol in ORDERINGS
    for may_be_nan, nan in ((False, ""), (True, " AND CAST({0} AS FLOAT8) <> 'NaN'"))
}
_INT_WITH_FLOAT = Form(
    "{1}", "CASE WHEN {0} BETWEEN -9007199254740992 AND 9007199254740992 THEN {1} ELSE {2} END"
)
_DECIMAL_WITH_FLOAT = Form(
    None, "{0}", "SQLite holds a Decimal as a float, and cannot compare it exactly with one"
)


def arithmetic(symbol: str, left: Any, right: Any) -> Scalar:
    kinds = {kind_of(left), kind_of(right)}
    if isinstance(left, WrappingInt) or isinstance(right, WrappingInt):
        raise Refused("this NumPy integer wraps around in arithmetic. Convert it with int()")
    if Untyped in kinds and symbol in ("+", "-", "*", "/"):
        return _untyped(symbol, left, right)
    if symbol == "%" and kind_of(left) is str:
        raise Unsupported("formatting with % is not supported")
    if symbol == "*" and str in kinds and kinds & {int, bool}:
        raise Unsupported("repeating a string is not supported")
    if not kinds.issubset(NUMBERS) or kinds == {float, Decimal}:
        raise mismatch(symbol, left, right)
    if any(not isinstance(each, Scalar) and each != each for each in (left, right)):
        raise Refused("arithmetic with NaN is not supported")
    kind = Decimal if Decimal in kinds else float if float in kinds else int
    if symbol in ("&", "|") and kind is not int:
        raise mismatch(symbol, left, right)
    if symbol in ("//", "%") and kind is Decimal:
        raise Refused(f"{symbol} is not supported for Decimal")
    if any(
        kind_of(each) is int and not isinstance(each, Scalar) and abs(each) > LARGEST_INT + 1
        for each in (left, right)
    ):
        raise Refused("SQL integers have at most 64 bits")
    if symbol == "**":
        if kind_of(right) is not int or isinstance(right, Scalar) or not 1 <= right <= 64:
            raise Unsupported("** needs a constant whole exponent from 1 to 64")
        return _ARITHMETIC[kind].power(left, right)  # type: ignore[no-any-return]
    result: Scalar = _ARITHMETIC[kind].arithmetic(symbol, left, right)
    if symbol in ("&", "|") and kinds == {bool}:
        return Scalar(_IS_NOT_ZERO(result.sql), bool)
    return result


def _untyped(symbol: str, left: Any, right: Any) -> Scalar:
    if symbol == "/":
        return arithmetic(symbol, assume(left, float), assume(right, float))
    kinds = {kind_of(left), kind_of(right)} - {Untyped}
    if not kinds.issubset(NUMBERS) or (not kinds and symbol == "+"):
        raise mismatch(symbol, left, right)
    # An int or a float: what holds for a float is right for both.
    sides = (
        _WIDEN_UNTYPED(x.sql) if isinstance(x, Scalar) and x.kind is not bool else number(x)
        for x in (left, right)
    )
    return Scalar(_PLAIN[symbol](*sides), float)


def unary(symbol: str, value: Any) -> Scalar:
    kind = kind_of(value)
    if kind is Untyped and symbol != "~":
        return Scalar(_decimals.UNARY[symbol](_WIDEN_UNTYPED(value.sql)), float)
    if kind not in ((bool, int) if symbol == "~" else NUMBERS):
        raise mismatch(symbol, value)
    if kind is Decimal:
        return Scalar(_decimals.UNARY[symbol](value.sql), Decimal)
    return (_floats if kind is float else _integers).unary(symbol, value)  # type: ignore[no-any-return]


def nearest(value: Scalar, constant: Any) -> Any:
    """A number that the value could be, such that no other lies between it and the constant."""
    kind = kind_of(constant) if value.kind is Untyped else value.kind
    if kind in (bool, int):
        limit = _integers.WIDEST_CONSTANT if wide_of(value) else LARGEST_INT
        return int(max(min(constant, limit), -limit - 1))
    if kind is Decimal:
        return Decimal(str(constant) if isinstance(constant, float) else constant)
    if isinstance(constant, int):
        constant = max(min(constant, sys.float_info.max), -sys.float_info.max)
    return float(constant)


def needs_own_comparison(value: Scalar, constant: Any) -> bool:
    """Whether a plain `=` or `<` with the constant would not do."""
    return value.kind is Decimal or bool(wide_of(value) and abs(constant) > _integers.SURELY_NARROW)


def compare_with_constant(symbol: str, value: Scalar, constant: Any) -> Sql:
    """The constant is one that `nearest` gave."""
    if value.kind is Decimal:
        return _decimals.compare_with_constant(symbol, value, constant)
    if needs_own_comparison(value, constant):
        return _integers.compare_wide(symbol, value, constant)
    may_be_nan = value.kind in (float, Untyped) and symbol[0] == ">"
    if value.column is not None and value.kind is not bool:
        return _ORDER_COLUMN[symbol, may_be_nan](value.sql, sql_of(constant))
    condition = COMPARE[symbol](number(value), sql_of(constant))
    return _FLOAT_UNLESS_NAN(condition, value.sql) if may_be_nan else condition


def order(symbol: str, left: Scalar, right: Any) -> Condition:
    if isinstance(right, Scalar):
        return compare(symbol, left, right)
    if right != right:
        return unless_raising(False, Scalar(left.sql, left.kind))
    bound = nearest(left, right)
    if bound != right:
        symbol = symbol[0] + ("=" if ORDERINGS[symbol](bound, right) else "")
    return compare_with_constant(symbol, left, bound)


def compare(symbol: str, left: Scalar, right: Scalar) -> Sql:
    """Where one is NULL, so is the result."""
    kinds = {left.kind, right.kind}
    sides = [(number if symbol == "=" else _decimals.orderable)(x) for x in (left, right)]
    is_wide = any(wide_of(a) and b.kind is not bool for a, b in ((left, right), (right, left)))
    if is_wide and Decimal not in kinds:
        condition = _integers.compare_wide(symbol, left, right)
    else:
        condition = COMPARE[symbol](*sides)
    if float in kinds and kinds & {int, Decimal}:  # PostgreSQL would round the other to a float.
        at = int(right.kind is float)
        exact = COMPARE[symbol](
            *(_floats.EXACTLY(x) if k == at else x for k, x in enumerate(sides))
        )
        if Decimal in kinds:
            condition = _DECIMAL_WITH_FLOAT(exact)
        else:
            condition = _INT_WITH_FLOAT(sides[1 - at], condition, exact)
    at = int(symbol[0] == "<")
    larger = (left, right)[at]
    if larger.kind in (float, Untyped) or (symbol == "=" and larger.kind is Decimal):
        return _UNLESS_NAN(condition, larger.sql, sides[1 - at])
    return condition

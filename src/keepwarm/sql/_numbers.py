"""Python's numbers: their arithmetic and their order."""

import sys
from decimal import Decimal
from typing import Any

from keepwarm.sql._errors import Unsupported
from keepwarm.sql._forms import COMPARE, Condition, Form, Sql
from keepwarm.sql._values import (
    LARGEST_INT,
    NUMBERS,
    ORDERINGS,
    Scalar,
    Untyped,
    assume,
    kind_of,
    mismatch,
    sql_of,
    unless_raising,
)

# To PostgreSQL, NaN equals itself and is the largest number. SQLite stores none.
UNLESS_NAN = Form("{0}", "({0} AND CAST({1} AS DOUBLE PRECISION) <> 'NaN')")
_FROM_BOOL = Form("{0}", "CAST({0} AS INTEGER)")
# PostgreSQL would otherwise compute in the column's width, and overflow at 32 bits or 16.
_WIDEN: dict[type, Form] = {
    int: Form("{0}", "CAST({0} AS BIGINT)"),
    float: Form("CAST({0} AS REAL)", "CAST({0} AS DOUBLE PRECISION)"),
    Decimal: Form("CAST({0} AS REAL)", "CAST({0} AS NUMERIC)"),
}
_WIDEN_UNTYPED = Form("{0}", "({0} * CAST(1 AS BIGINT))")
_PLAIN = {symbol: Form(f"({{0}} {symbol} {{1}})") for symbol in "+-*/&|"}
_NONZERO = Form("nullif({0}, 0)")
_UNARY = {"-": Form("(- {0})"), "+": Form("{0}"), "~": Form("(~ {0})"), "abs": Form("abs({0})")}

# PostgreSQL has no fmod. Taking each float apart into mantissa and exponent gives it exactly.
_FMOD = """(SELECT s * CAST(mod(
    (a - ((ea - 1) << 52)) * 2.0 ^ (ea - least(ea, eb)),
    (b - ((eb - 1) << 52)) * 2.0 ^ (eb - least(ea, eb))) AS FLOAT8)
    * CAST(2 AS FLOAT8) ^ (least(ea, eb) - 1075)
  FROM (SELECT {0} AS x, {1} AS y) AS given,
  LATERAL (SELECT sign(x) AS s,
    ('x' || encode(float8send(abs(x)), 'hex'))::BIT(64)::BIGINT AS a,
    ('x' || encode(float8send(abs(y)), 'hex'))::BIT(64)::BIGINT AS b) AS bits,
  LATERAL (SELECT greatest(a >> 52, 1) AS ea, greatest(b >> 52, 1) AS eb) AS exponents)"""
_REMAINDER: dict[type, Form] = {
    int: Form("({0} % {1})", "mod({0}, {1})"),
    float: Form("mod({0}, {1})", " ".join(_FMOD.split())),
}
# SQL rounds a quotient towards zero and Python downwards. They differ where this is 1.
_STEP = "CASE WHEN {2} * sign({1}) < 0 THEN 1 ELSE 0 END"
_MODULO = Form("({2} + CASE WHEN {2} * sign({1}) < 0 THEN {1} ELSE 0 END)")
_FLOOR_DIVIDE: dict[type, Form] = {
    int: Form(f"({{0}} / {{1}} - {_STEP})"),
    float: Form(f"(round(({{0}} - {{2}}) / {{1}}) - {_STEP})"),
}


def number(value: Any) -> Sql:
    """The SQL of a number, with True as 1."""
    return _FROM_BOOL(sql_of(value)) if kind_of(value) is bool else sql_of(value)


def arithmetic(symbol: str, left: Any, right: Any) -> Scalar:
    kinds = {kind_of(left), kind_of(right)}
    if Untyped in kinds and symbol in ("+", "-", "*", "/"):
        return _untyped(symbol, left, right)
    if symbol == "%" and kind_of(left) is str:
        raise Unsupported("formatting with % is not supported")
    if symbol == "*" and str in kinds and kinds & {int, bool}:
        raise Unsupported("repeating a string is not supported")
    if not kinds.issubset(NUMBERS) or kinds == {float, Decimal}:
        raise mismatch(symbol, left, right)
    if any(not isinstance(each, Scalar) and each != each for each in (left, right)):
        raise Unsupported("arithmetic with NaN is not supported")
    kind = Decimal if Decimal in kinds else float if float in kinds or symbol == "/" else int
    if symbol == "**":
        return _power(left, right, kind)
    a, b = _WIDEN[kind](number(left)), _WIDEN[kind](number(right))
    if symbol in ("/", "//", "%") and (isinstance(right, Scalar) or not right):
        b = _NONZERO(b)
    if symbol in ("//", "%") and kind is not Decimal:
        form = _MODULO if symbol == "%" else _FLOOR_DIVIDE[kind]
        return Scalar(form(a, b, _REMAINDER[kind](a, b)), kind)
    if symbol in ("&", "|") and kind is not int:
        raise mismatch(symbol, left, right)
    if symbol not in _PLAIN:
        raise Unsupported(f"{symbol} is not supported for {kind.__name__}")
    result = _PLAIN[symbol](a, b)
    if symbol in ("&", "|") and kinds == {bool}:
        return Scalar(Form("({0} <> 0)")(result), bool)
    return Scalar(result, kind)


def _untyped(symbol: str, left: Any, right: Any) -> Scalar:
    if symbol == "/":
        return arithmetic(symbol, assume(left, float), assume(right, float))
    kinds = {kind_of(left), kind_of(right)} - {Untyped}
    if not kinds.issubset(NUMBERS) or (not kinds and symbol == "+"):
        raise mismatch(symbol, left, right)
    # An int or a float: what holds for a float is right for both.
    return Scalar(_PLAIN[symbol](_WIDEN_UNTYPED(number(left)), number(right)), float)


def _power(base: Any, exponent: Any, kind: type) -> Scalar:
    if kind_of(exponent) is not int or isinstance(exponent, Scalar) or not 1 <= exponent <= 64:
        raise Unsupported("** needs a constant whole exponent from 1 to 64")
    operand = _WIDEN[kind](number(base))
    if kind is float:
        return Scalar(Form("power({0}, {1})")(operand, sql_of(exponent)), kind)
    return Scalar(Form(f"({' * '.join(['{0}'] * exponent)})")(operand), kind)


def unary(symbol: str, value: Any) -> Scalar:
    kind = kind_of(value)
    if kind is Untyped and symbol != "~":
        return Scalar(_UNARY[symbol](_WIDEN_UNTYPED(value.sql)), float)
    if kind not in ((bool, int) if symbol == "~" else NUMBERS):
        raise mismatch(symbol, value)
    kind = int if kind is bool else kind
    return Scalar(_UNARY[symbol](_WIDEN[kind](number(value))), kind)


def nearest(kind: type, constant: Any) -> Any:
    """A number of `kind` such that no other lies between it and the constant."""
    if kind is bool:
        return constant >= 1
    if kind is int:
        return int(max(min(constant, LARGEST_INT), -LARGEST_INT - 1))
    if kind is Decimal:
        return Decimal(str(constant) if isinstance(constant, float) else constant)
    if isinstance(constant, int):
        constant = max(min(constant, sys.float_info.max), -sys.float_info.max)
    return float(constant)


def order(symbol: str, left: Scalar, right: Any) -> Condition:
    if not isinstance(right, Scalar):
        if right != right:
            return unless_raising(False, Scalar(left.sql, left.kind))
        kind = kind_of(right) if left.kind is Untyped else left.kind
        bound = nearest(int if kind is bool else kind, right)
        if bound != right:
            symbol = symbol[0] + ("=" if ORDERINGS[symbol](bound, right) else "")
        right = bound
    condition = COMPARE[symbol](number(left), number(right))
    larger = left if symbol[0] == ">" else right
    if isinstance(larger, Scalar) and larger.kind in (float, Untyped):
        return UNLESS_NAN(condition, larger.sql)
    return condition

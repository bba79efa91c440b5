"""Python's ints, which have no limit.

PostgreSQL computes them as NUMERIC, which is exact. SQLite goes on in floats past 64 bits: that
estimate is used where it settles the answer, and the query stops where it does not.
"""

from decimal import Decimal
from functools import cache
from typing import Any

from keepwarm.sql._forms import COMPARE, Form, Sql, failure
from keepwarm.sql._values import LARGEST_INT, Scalar, Wide, kind_of, sql_of

_FROM_BOOL = Form("{0}", "CAST({0} AS INTEGER)")
_WIDEN = Form("{0}", "CAST({0} AS NUMERIC)")
# SQLite lets any column hold text, or a whole number as a float.
_WIDEN_COLUMN = Form(
    """CASE typeof({0}) WHEN 'integer' THEN {0}
    WHEN 'real' THEN CASE WHEN {0} = CAST({0} AS INTEGER)
    THEN CAST({0} AS INTEGER) ELSE {0} END END""",
    "CAST({0} AS NUMERIC)",
)
_OPERATORS = {symbol: Form(f"({{0}} {symbol} {{1}})") for symbol in "+-*"}
_BITWISE = {
    symbol: Form(
        f"({{0}} {symbol} {{1}})", f"(CAST({{0}} AS BIGINT) {symbol} CAST({{1}} AS BIGINT))"
    )
    for symbol in "&|"
}
# PostgreSQL has them only for 64 bits, so a wider int is taken in two halves.
_LOW = "CAST(mod(mod(SIDE, UNIT) + UNIT, UNIT) AS BIGINT)"
_HIGH = f"CAST(div(SIDE - {_LOW}, UNIT) AS BIGINT)"
_BITWISE_WIDE = {
    symbol: Form(
        f"({{0}} {symbol} {{1}})",
        f"""(({_HIGH.replace("SIDE", "{0}")} {symbol} {_HIGH.replace("SIDE", "{1}")}) * UNIT
        + ({_LOW.replace("SIDE", "{0}")} {symbol} {_LOW.replace("SIDE", "{1}")}))""".replace(
            "UNIT", f"NUMERIC '{2**63}'"
        ),
    )
    for symbol in "&|"
}
_SIZE = Form("abs(1.0 * {0})")
_ABS = Form("max({0}, - {0})", "abs({0})")  # SQLite's abs fails for the lowest int.
_EXACT = Form("CASE typeof({0}) WHEN 'real' THEN {1} ELSE {0} END", "{0}")
_UNLESS_CANCELLED = Form(
    """CASE WHEN typeof({0}) = 'real' AND {1} >= 9.2e18
    AND NOT abs({0}) > max(9223372036854775808.0 + {1} * 1e-13, {1} / 1024)
    THEN {2} ELSE {0} END""",
    "{0}",
)
_TOO_WIDE = "an int needs more than 64 bits here, which SQLite cannot work out exactly"
_NONZERO = Form("nullif({0}, 0)")
_REMAINDER = Form("({0} % {1})", "mod({0}, {1})")
# SQL rounds a quotient towards zero and Python downwards. They differ where this is 1.
STEP = "CASE WHEN {2} * sign({1}) < 0 THEN 1 ELSE 0 END"
MODULO = Form("({2} + CASE WHEN {2} * sign({1}) < 0 THEN {1} ELSE 0 END)")
_FLOOR_DIVIDE = Form(f"({{0}} / {{1}} - {STEP})", f"(div({{0}}, {{1}}) - {STEP})")
_LARGEST_MODULUS = 3 * 10**9  # The product of two residues fits in 64 bits.
_FROM_RESIDUE = Form("(({0} + {2}) % {2})", "mod(mod({1}, {2}) + {2}, {2})")
_RESIDUE_OF_DIGITS = Form(
    """CASE typeof({0}) WHEN 'real' THEN sign({0}) *
    (WITH RECURSIVE keepwarm_walk(rest, found, m) AS
    (SELECT ltrim({1}, '-'), 0, {2} UNION ALL SELECT substr(rest, 2),
    (10 * found + substr(rest, 1, 1)) % m, m FROM keepwarm_walk WHERE rest <> '')
    SELECT found FROM keepwarm_walk WHERE rest = '') ELSE {0} % {2} END"""
)
_FITS_FLOAT = "{0} BETWEEN -9007199254740992 AND 9007199254740992"
# Python rounds the exact quotient once. In SQLite that takes a long division, to 55 bits.
_DIVIDE = Form(
    f"""CASE WHEN {_FITS_FLOAT} AND {_FITS_FLOAT.replace("{0}", "{1}")}
    OR typeof({{0}} * 0 + {{1}} * 0) <> 'integer' OR min({{0}}, {{1}}) < -{LARGEST_INT}
    THEN CAST({{0}} AS REAL) / {{1}}
    ELSE (WITH RECURSIVE keepwarm_walk(q, r, b, unit) AS (SELECT abs({{0}} / {{1}}),
    abs({{0}} % {{1}}), abs({{1}}), 1.0 * sign({{0}}) * sign({{1}})
    UNION ALL SELECT 2 * q + (r >= b - r), r + CASE WHEN r >= b - r THEN r - b ELSE r END, b,
    unit / 2 FROM keepwarm_walk WHERE r > 0 AND q < {2**54})
    SELECT (q | (r > 0)) * unit FROM keepwarm_walk WHERE r = 0 OR q >= {2**54}) END""",
    f"""CASE WHEN {_FITS_FLOAT} AND {_FITS_FLOAT.replace("{0}", "{1}")}
    THEN CAST({{0}} AS FLOAT8) / CAST({{1}} AS FLOAT8)
    WHEN abs({{0}}) * 1e320 < abs({{1}}) THEN 0
    WHEN abs({{0}}) < abs({{1}}) * 1.797693134862315807e308
    THEN CAST(round({{0}}, 400) / {{1}} AS FLOAT8) END""",
)
_AS_TEXT = Form("CAST({0} AS TEXT)")
_COMPARE_ESTIMATES = {
    symbol: Form(
        f"""CASE WHEN abs(1.0 * {{0}}) > 9.2e18 AND 'real' IN (typeof({{0}}), typeof({{1}}))
        AND ({{0}} = {{1}} OR 1.0 * {{0}} / {{1}} BETWEEN 0.999999999 AND 1.000000001)
        THEN {{2}} ELSE {{0}} {symbol} {{1}} END""",
        f"({{0}} {symbol} {{1}})",
    )
    for symbol in COMPARE
}
_COMPARE_DIGITS = {
    symbol: Form(
        f"""CASE WHEN {{2}} < 0 THEN (length({{1}}), {{1}}) {symbol} (length({{0}}), {{0}})
        ELSE (length({{0}}), {{0}}) {symbol} (length({{1}}), {{1}}) END"""
    )
    for symbol in COMPARE
}
WIDEST_CONSTANT = 10**1000
SURELY_NARROW = 2**62


def number(value: Any) -> Sql:
    """The SQL of a number, with True as 1."""
    return _FROM_BOOL(sql_of(value)) if kind_of(value) is bool else sql_of(value)


def wide_of(value: Any) -> Wide | None:
    return value.detail if isinstance(value, Scalar) and isinstance(value.detail, Wide) else None


def widened(value: Any) -> Sql:
    is_column = isinstance(value, Scalar) and value.column is not None and value.kind is int
    return _WIDEN_COLUMN(value.sql) if is_column else _WIDEN(number(value))


def _exact(value: Any) -> Sql:
    sql = widened(value)
    may_be_float = isinstance(value, Scalar) and (wide_of(value) or value.column is not None)
    return _EXACT(sql, failure(_TOO_WIDE, sql)) if may_be_float else sql


def _residue(value: Any, modulus: int) -> Sql:
    wide = wide_of(value)
    if wide and wide.residue:
        return wide.residue(modulus)
    if wide and wide.digits is not None:
        return _RESIDUE_OF_DIGITS(wide.estimate, wide.digits, sql_of(modulus))
    return _REMAINDER(_exact(value), sql_of(modulus))


def arithmetic(symbol: str, left: Any, right: Any) -> Scalar:
    if symbol in _OPERATORS:
        return _sum_or_product(symbol, left, right)
    if symbol in _BITWISE and (wide_of(left) or wide_of(right)):
        result = _BITWISE_WIDE[symbol](_exact(left), _exact(right))
        return Scalar(result, int, detail=Wide(result))
    if symbol in _BITWISE:
        return Scalar(_BITWISE[symbol](_exact(left), _exact(right)), int)
    if symbol == "/":
        return Scalar(_DIVIDE(widened(left), _NONZERO(widened(right))), float)
    if symbol == "%" and not isinstance(right, Scalar) and 0 < abs(right) <= _LARGEST_MODULUS:
        return Scalar(_FROM_RESIDUE(_residue(left, int(right)), widened(left), number(right)), int)
    a, b = _exact(left), _NONZERO(_exact(right))
    result = (MODULO if symbol == "%" else _FLOOR_DIVIDE)(a, b, _REMAINDER(a, b))
    return Scalar(result, int, detail=Wide(result))


def _sum_or_product(symbol: str, left: Any, right: Any) -> Scalar:
    wides = [wide_of(each) or Wide(widened(each)) for each in (left, right)]
    sizes = (_SIZE(w.estimate) if w.magnitude is None else w.magnitude for w in wides)
    operator = _OPERATORS[symbol]
    estimate = operator(*(each.estimate for each in wides))
    magnitude = _OPERATORS["*" if symbol == "*" else "+"](*sizes)

    @cache
    def residue(modulus: int) -> Sql:
        residues = (_residue(each, modulus) for each in (left, right))
        return _REMAINDER(operator(*residues), sql_of(modulus))

    sql = estimate
    if wide_of(left) or wide_of(right):  # Else it was rounded once at most, and is close.
        sql = _UNLESS_CANCELLED(estimate, magnitude, failure(_TOO_WIDE, estimate))
    return Scalar(sql, int, None, estimate, Wide(estimate, magnitude, None, residue))


def power(base: Any, exponent: int) -> Scalar:
    if exponent == 1:
        return _sum_or_product("*", base, 1)
    half = power(base, exponent // 2) if exponent > 3 else base
    square = _sum_or_product("*", half, half)
    return _sum_or_product("*", square, base) if exponent % 2 else square


def unary(symbol: str, value: Scalar) -> Scalar:
    if symbol == "abs":
        result = _ABS(widened(value))
        return Scalar(result, int, detail=Wide(result))
    return _sum_or_product("+" if symbol == "+" else "-", -1 if symbol == "~" else 0, value)


def compare_wide(symbol: str, left: Any, right: Any) -> Sql:
    """Of two numbers, of which one may have passed 64 bits."""
    sides, digits = [], list[Sql | None]()
    for each in (left, right):
        if isinstance(each, Scalar):
            sides.append(number(each))
            wide = wide_of(each)
            digits.append(
                wide.digits if wide else None if each.kind is float else _AS_TEXT(each.sql)
            )
        else:
            sides.append(sql_of(each if abs(each) <= LARGEST_INT else Decimal(each)))
            digits.append(sql_of(str(each)))
    first, second = digits
    if first is None or second is None:
        in_a_tie = failure(_TOO_WIDE, sides[0])
    else:
        in_a_tie = _COMPARE_DIGITS[symbol](first, second, sides[0])
    return _COMPARE_ESTIMATES[symbol](*sides, in_a_tie)

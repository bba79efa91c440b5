"""Python's floats.

PostgreSQL raises an error where a float overflows or underflows, so operands near those limits take
a careful route. SQLite turns NaN into NULL, so a computed NaN is the text 'NaN', which compares
as PostgreSQL's does: equal to itself, and above every number.
"""

from typing import Any

from keepwarm.sql import _integers
from keepwarm.sql._forms import NOT_NULL, Form, Sql, all_of, as_sql
from keepwarm.sql._values import Scalar, Unchecked, kind_of, sql_of


def _two_to(exponent: int) -> str:
    return f"FLOAT8 '{2.0**exponent!r}'"


_INFINITY = "FLOAT8 'Infinity'"
_OF_COLUMN = Form(
    "CASE WHEN typeof({0}) <> 'text' THEN CAST({0} AS REAL) END", "CAST({0} AS FLOAT8)"
)
_OF_FLOAT = Form("CAST(nullif({0}, 'NaN') AS REAL)", "CAST({0} AS FLOAT8)")
_OF_NUMBER = Form("CAST({0} AS REAL)", "CAST({0} AS FLOAT8)")
_OF_WIDE_INT = Form(
    "CASE WHEN abs(1.0 * {0}) < 9e999 THEN CAST({0} AS REAL) END",
    "CASE WHEN abs({0}) < 1.797693134862315807e308 THEN CAST({0} AS FLOAT8) END",
)
_CHECKED = Form("coalesce({0}, CASE WHEN {1} THEN 'NaN' END)", "{0}")
_PRESENCE = Form("CASE WHEN {1} THEN 1 END", "{0}")
_IS_NOT_ZERO = Form("({0} IS NOT 0.0)")
_NONZERO = Form("nullif({0}, 0)")
_UNARY = {"-": Form("(- {0})"), "+": Form("{0}"), "abs": Form("abs({0})")}

_SAFE_TERM = 1e290  # Added to any float, it is too small to make it overflow.
_PLAIN = {symbol: Form(f"({{0}} {symbol} {{1}})") for symbol in "+-"}
_CAREFUL = {
    symbol: Form(
        f"({{0}} {symbol} {{1}})",
        f"""CASE WHEN abs({{0}}) < {_SAFE_TERM} OR abs({{1}}) < {_SAFE_TERM}
        THEN {{0}} {symbol} {{1}}
        WHEN abs({{0}} / 2 {symbol} {{1}} / 2) < {_two_to(1023)} THEN {{0}} {symbol} {{1}}
        ELSE ({{0}} / 2 {symbol} {{1}} / 2) * {_INFINITY} END""",
    )
    for symbol in "+-"
}
# Scaling by a power of two is exact, and so finds exactly the results that are out of range.
_OUT_OF_RANGE = {
    "*": f"""WHEN least(a, b) > 1 THEN CASE WHEN (a / {_two_to(512)}) * (b / {_two_to(512)}) >= 1
        THEN {_INFINITY} END WHEN greatest(a, b) >= 1 THEN NULL WHEN greatest(a, b) < 1e-170 THEN 0
        WHEN least(a, b) * {_two_to(600)} * greatest(a, b) <= {_two_to(-475)} THEN 0""",
    "/": f"""WHEN b < 1 AND a > 1e-17 THEN CASE WHEN a / {_two_to(512)} >= b * {_two_to(512)}
        THEN {_INFINITY} END WHEN b > 1 AND a < 1
        THEN CASE WHEN a * {_two_to(600)} <= b / {_two_to(475)} THEN 0 END""",
}
_CAREFUL |= {
    symbol: Form(
        f"({{0}} {symbol} {{1}})",
        f"""CASE WHEN abs({{0}}) BETWEEN 1e-150 AND 1e150 AND abs({{1}}) BETWEEN 1e-150 AND 1e150
        THEN {{0}} {symbol} {{1}} ELSE (SELECT coalesce(sign(x) * sign(y) *
        CASE WHEN least(a, b) = 0 OR greatest(a, b) >= {_INFINITY} THEN NULL {cases} END,
        x {symbol} y) FROM (SELECT {{0}} AS x, {{1}} AS y OFFSET 0) AS given,
        LATERAL (SELECT abs(x) AS a, abs(y) AS b) AS sizes) END""",
    )
    for symbol, cases in _OUT_OF_RANGE.items()
}
# PostgreSQL has no fmod. Taking each float apart into mantissa and exponent gives it exactly.
_BITS = "('x' || encode(float8send(abs(NUMBER)), 'hex'))::BIT(64)::BIGINT"
_REMAINDER = Form(
    "mod({0}, {1})",
    f"""(SELECT CASE WHEN x IS NULL OR y IS NULL THEN NULL
    WHEN abs(x) >= {_INFINITY} OR y = 'NaN' THEN 'NaN' WHEN abs(x) < abs(y) THEN x
    ELSE sign(x) * CAST(mod((a - ((ea - 1) << 52)) * 2.0 ^ (ea - least(ea, eb)),
    (b - ((eb - 1) << 52)) * 2.0 ^ (eb - least(ea, eb))) AS FLOAT8)
    * CAST(2 AS FLOAT8) ^ (least(ea, eb) - 1075) END
    FROM (SELECT {{0}} AS x, {{1}} AS y OFFSET 0) AS given,
    LATERAL (SELECT {_BITS.replace("NUMBER", "x")} AS a,
    {_BITS.replace("NUMBER", "y")} AS b) AS bits,
    LATERAL (SELECT greatest(a >> 52, 1) AS ea, greatest(b >> 52, 1) AS eb) AS exponents)""",
)
# As CPython does it: down to a whole number, unless that is more than a half away.
_FLOOR = Form(f"ceil({{0}} - {_integers.STEP} - CASE WHEN abs({{0}}) < 4e15 THEN 0.5 ELSE 0 END)")
_POWER = Form(
    "CASE WHEN abs(power({0}, {1})) < 9e999 OR abs({0}) = 9e999 THEN power({0}, {1}) END",
    f"""CASE WHEN {{0}} = 0 OR abs({{0}}) >= {_INFINITY} THEN power({{0}}, {{1}})
    WHEN {{1}} * ln(abs({{0}})) < -745.1332191019 THEN 0
    WHEN {{1}} = 1 OR {{1}} * ln(abs({{0}})) < 709.7827128933 THEN power({{0}}, {{1}}) END""",
)
_POWER_FITS = Form("({0} IS NOT NULL OR {1} IS NULL)")
# Its cast to NUMERIC keeps only 15 digits.
EXACTLY = Form(
    "{0}",
    f"""(SELECT CASE WHEN abs(x) >= {_INFINITY} THEN CAST(x AS NUMERIC)
    ELSE CAST(sign(x) AS INTEGER) * (a - ((e + 1074) << 52)) * CASE WHEN e >= 0 THEN 2.0 ^ e
    ELSE trunc(5.0 ^ (- e)) * CAST('1e' || e AS NUMERIC) END END
    FROM (SELECT CAST({{0}} AS FLOAT8) AS x OFFSET 0) AS given,
    LATERAL (SELECT {_BITS.replace("NUMBER", "x")} AS a) AS bits,
    LATERAL (SELECT greatest(a >> 52, 1) - 1075 AS e) AS exponent)""",
)


def _unchecked(value: Any) -> Unchecked:
    if not isinstance(value, Scalar):
        return Unchecked(_OF_NUMBER(sql_of(float(value) if kind_of(value) is bool else value)), ())
    if isinstance(value.detail, Unchecked):
        return value.detail
    if value.kind is float and value.column is None:
        return Unchecked(_OF_FLOAT(value.sql), (NOT_NULL(value.sql),))
    form = _OF_COLUMN if value.column is not None else _OF_WIDE_INT if value.detail else _OF_NUMBER
    sql = form(_integers.number(value))
    return Unchecked(sql, (NOT_NULL(sql),))


def _checked(sql: Sql, *conditions: Sql) -> Scalar:
    conditions = tuple({id(each): each for each in conditions}.values())
    is_defined = as_sql(all_of(conditions))
    detail = Unchecked(sql, conditions)
    return Scalar(_CHECKED(sql, is_defined), float, None, _PRESENCE(sql, is_defined), detail)


def arithmetic(symbol: str, left: Any, right: Any) -> Scalar:
    (a, first), (b, second) = _unchecked(left), _unchecked(right)
    conditions = [*first, *second]
    if symbol in _PLAIN:
        constants = (each for each in (left, right) if not isinstance(each, Scalar))
        is_safe = any(abs(each) < _SAFE_TERM for each in constants)
        return _checked((_PLAIN if is_safe else _CAREFUL)[symbol](a, b), *conditions)
    if symbol != "*" and (isinstance(right, Scalar) or not right):
        conditions.append(_IS_NOT_ZERO(b))
        b = _NONZERO(b)
    if symbol in _CAREFUL:
        return _checked(_CAREFUL[symbol](a, b), *conditions)
    remainder = _REMAINDER(a, b)
    if symbol == "%":
        return _checked(_integers.MODULO(a, b, remainder), *conditions)
    return _checked(_FLOOR(_CAREFUL["/"](_PLAIN["-"](a, remainder), b), b, remainder), *conditions)


def power(base: Any, exponent: int) -> Scalar:
    sql, conditions = _unchecked(base)
    result = _POWER(sql, sql_of(exponent))
    return _checked(result, *conditions, _POWER_FITS(result, sql))


def unary(symbol: str, value: Scalar) -> Scalar:
    sql, conditions = _unchecked(value)
    return _checked(_UNARY[symbol](sql), *conditions)

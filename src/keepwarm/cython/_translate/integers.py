"""Python's ints in C. Each result has a span, which says how many bits it can need."""

from __future__ import annotations

import operator
from dataclasses import replace
from itertools import product
from typing import Any

from keepwarm.cython._translate.values import (
    UNKNOWN,
    Span,
    Value,
    as_wide,
    cast,
    checked,
    literal,
    narrowed,
)
from keepwarm.cython._types import FLOAT, INT

CHECKED = {"+": "kw_add", "-": "kw_subtract", "*": "kw_multiply"}
BITWISE = ("&", "|", "^")
_WIDE_BITS = 128
_ANY = -(2**_WIDE_BITS), 2**_WIDE_BITS
_IN_PYTHON: dict[str, Any] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_IN_PYTHON |= {"//": operator.floordiv, "%": operator.mod, "**": operator.pow}
_IN_PYTHON |= {"<<": operator.lshift, ">>": operator.rshift}
_IN_PYTHON |= {"&": operator.and_, "|": operator.or_, "^": operator.xor}


def folded(op: str, left: Value, right: Value) -> Value | None:
    a, b = left.constant, right.constant
    if type(a) is not int or type(b) is not int or op not in _IN_PYTHON:
        return None
    if (op in ("//", "%") and b == 0) or a.bit_length() > 2 * _WIDE_BITS:
        return None
    if op in ("**", "<<", ">>") and not 0 <= b <= _WIDE_BITS:
        return None
    return literal(_IN_PYTHON[op](a, b))


def binary(op: str, left: Value, right: Value) -> Value | None:
    count = right.constant if right.constant is not UNKNOWN and right.constant >= 0 else None
    if op == "<<" and count is not None and count < 64:
        op, right = "*", literal(1 << count)
    elif op in ("//", "%") and count and count.bit_count() == 1:
        op, count = (">>", count.bit_length() - 1) if op == "//" else ("&", count - 1)
        right = literal(count)
    if op in CHECKED or op in BITWISE:
        return _ring(op, left, right)
    if op == "/":
        return Value(f"kw_divide_ints({as_wide(left)}, {as_wide(right)})", FLOAT)
    if op == "**" and count and count < 64:
        most = min(_size(left) ** count, _ANY[1])
        wide = f"kw_square({left.text})" if count == 2 and left.bits <= 64 else None
        span = -most * (count % 2), most
        return _int(checked(f"kw_power({left.text}, {count})"), span, wide)
    if right.bits > 64 and _has_wide(right):
        return None
    if op == "<<":
        span = _corners(op, left, right) if 0 <= right.span[0] <= right.span[1] < 64 else _ANY
        low = f"kw_signed_shift_left({left.wrapped or left.text}, kw_shift_count({right.text}, 64))"
        return _int(checked(f"kw_shift_left({left.text}, {right.text})"), span, None, low)
    return _division(op, left, right, count)


def magnitude(value: Value) -> Value:
    return _from_wide(f"kw_magnitude({as_wide(value)})", (0, _size(_narrowest(value))))


def _size(value: Value) -> int:
    return max(map(abs, value.span))


def _corners(op: str, left: Value, right: Value) -> Span:
    results = [_IN_PYTHON[op](a, b) for a, b in product(left.span, right.span)]
    return max(min(results), _ANY[0]), min(max(results), _ANY[1])


def _has_wide(value: Value) -> bool:
    return value.bits <= 64 or value.wide is not None


def _narrowest(value: Value) -> Value:
    """What has no wide form has been checked to fit in 64 bits."""
    return value if _has_wide(value) else replace(value, span=INT.limits)


def _int(text: str, span: Span, wide: str | None, wrapped: str | None = None) -> Value:
    value = Value(text, INT, span=span)
    if value.bits <= 64:
        return value
    wide = wide if value.bits <= _WIDE_BITS else None
    wrapped = wrapped or (wide and cast("long long", wide))
    return replace(value, wide=wide, wrapped=wrapped, is_exact=wide is not None)


def _from_wide(wide: str, span: Span) -> Value:
    fits = Value("", span=span).bits <= 64
    return _int(cast("long long", wide) if fits else narrowed(wide), span, wide)


def _ring(op: str, left: Value, right: Value) -> Value:
    """The operators whose low 64 bits depend only on their operands'."""
    low = f"({cast('long long', left.wrapped or left.text)} {op} {right.wrapped or right.text})"
    masks = [each.span[1] for each in (left, right) if each.span[0] >= 0 and each.bits <= 65]
    if op == "&" and masks:
        return _from_wide(cast("kw_wide", cast("kw_unsigned", low)), (0, min(masks)))
    half = 1 << (max(left.bits, right.bits) - 1)
    span = _corners(op, left, right) if op in CHECKED else (-half * (len(masks) < 2), half - 1)
    if not (_has_wide(left) and _has_wide(right)):
        span = _ANY
    wide = f"({as_wide(left)} {op} {as_wide(right)})"
    result = _int(low, span, wide, low)
    if result.bits <= 64:
        return result
    if result.wide and max(left.bits, right.bits) > 64:  # Only the result has to fit.
        return replace(result, text=narrowed(wide))
    if op in CHECKED:
        return replace(result, text=checked(f"{CHECKED[op]}({left.text}, {right.text})"))
    return replace(result, text=f"({left.text} {op} {right.text})")


def _division(op: str, left: Value, right: Value, count: int | None) -> Value | None:
    left, right = _narrowest(left), _narrowest(right)
    operands = f"{as_wide(left)}, {right.text}"
    toward_zero = min(left.span[0], 0), max(left.span[1], 0)
    if op == "%":
        span = min(right.span[0] + 1, 0), max(right.span[1] - 1, 0)
        return _int(checked(f"kw_modulo({operands})"), span, None)
    if op == "//":
        span = toward_zero if right.span[0] >= 0 else (-_size(left), _size(left))
        span = _corners(op, left, right) if count else span
        wide = f"kw_wide_floor_divide({operands})"
        return _int(checked(f"kw_floor_divide({operands})"), span, wide)
    if op != ">>":
        return None
    most = _WIDE_BITS - 1 if left.wide else 63
    by = f"kw_shift_count({right.text}, {most})" if count is None else min(count, most)
    span = toward_zero if count is None else _corners(op, left, right)
    if left.wide:
        return _from_wide(f"({left.wide} >> {by})", span)
    return _int(f"({cast('long long', left.text)} >> {by})", span, None)

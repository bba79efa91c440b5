"""Operators on C numbers. Each gives None where it leaves the work to Python."""

from __future__ import annotations

import sys
from dataclasses import replace

from keepwarm.cython._translate import integers
from keepwarm.cython._translate.integers import BITWISE, CHECKED
from keepwarm.cython._translate.values import (
    UNKNOWN,
    Value,
    as_double,
    as_int,
    as_kind,
    as_wide,
    cast,
    literal,
)
from keepwarm.cython._types import (
    BOOL,
    COMPLEX,
    FLOAT,
    FLOAT32,
    FLOAT64,
    INT,
    INT64,
    NUMPY_BOOL,
    NUMPY_SCALARS,
    UINT64,
    Scalar,
)

_NAMED = {"//": "floor_divide", "%": "modulo", "<<": "shift_left", ">>": "shift_right"}
_MANTISSA_BITS = 53
_WIDE = INT64, FLOAT64


def binary(op: str, left: Value, right: Value) -> Value | None:
    a, b = left.kind, right.kind
    assert a and b
    if _has_open_type(left, right):
        return None
    if a.is_numpy or b.is_numpy:
        result = _numpy_binary(op, left, right)
    elif a == b == BOOL and op in BITWISE:
        result = Value(cast("bint", f"({left.text} {op} {right.text})"), BOOL)
    elif a.is_whole and b.is_whole:
        if op == "/" and not (left.is_exact and right.is_exact):
            return None  # NumPy would round an element to a float first.
        result = integers.binary(op, as_int(left), as_int(right))
    elif COMPLEX in (a, b):
        result = _complex_binary(op, left, right, COMPLEX)
    else:
        result = _float_binary(op, left, right)
    return result and replace(
        result,
        is_declared=left.is_declared or right.is_declared,
        is_exact=result.is_exact and left.is_exact and right.is_exact,
    )


def _has_open_type(left: Value, right: Value) -> bool:
    """Beside a narrow element, it matters which type a choice such as `max(x, 0)` really has."""
    return any(
        not one.is_exact and other.kind and other.kind.is_numpy and other.kind not in _WIDE
        for one, other in ((left, right), (right, left))
    )


def _float_binary(op: str, left: Value, right: Value) -> Value | None:
    a, b = as_double(left), as_double(right)
    if op in CHECKED or (op == "/" and right.constant is not UNKNOWN and right.constant):
        return Value(f"({a} {op} {b})", FLOAT)
    if op == "/":
        return Value(f"({a} / kw_divisor({b}))", FLOAT)
    if op in ("//", "%"):
        return Value(f"kw_float_{_NAMED[op]}({a}, {b})", FLOAT)
    if op != "**":
        return None
    # A negative number to a fractional power is complex.
    is_real = right.kind != FLOAT or (right.constant is not UNKNOWN and right.constant.is_integer())
    is_real = is_real or (left.constant is not UNKNOWN and left.constant >= 0)
    return Value(f"kw_float_power({a}, {b})", FLOAT, is_exact=is_real)


def _complex_binary(op: str, left: Value, right: Value, kind: Scalar) -> Value | None:
    if op not in CHECKED:
        return None
    if sys.version_info >= (3, 14) and kind == COMPLEX and left.kind != right.kind:
        z, real = (
            (left.text, as_double(right)) if left.kind == kind else (right.text, as_double(left))
        )
        if op == "-":
            z, real = (z, f"(-{real})") if left.kind == kind else (f"(-{z})", real)
        return Value(f"kw_{'times' if op == '*' else 'plus'}_real({z}, {real})", kind)
    return Value(f"({as_kind(left, kind)} {op} {as_kind(right, kind)})", kind)


def _promoted(left: Value, right: Value) -> Scalar | None:
    """As in NumPy 2, where a declared `int` or `float` counts as NumPy's of 64 bits."""
    if not (left.kind and left.kind.is_numpy):
        left, right = right, left
    a, b = left.kind, right.kind
    assert a and b
    if not b.is_numpy:
        strong = NUMPY_SCALARS[b.name if b == BOOL else f"{b.name}{b.bits}"]
        is_weak = not right.is_declared and b != BOOL
        if (is_weak or a == UINT64) and b == INT and a != NUMPY_BOOL:
            return a
        if is_weak and a == FLOAT32:
            return a if b == FLOAT else None
        b = strong
    if a == b or NUMPY_BOOL in (a, b):
        return b if a == NUMPY_BOOL else a
    if "c" in (a.family, b.family):
        return NUMPY_SCALARS["complex128"]
    if a.family == b.family:
        return max(a, b, key=lambda each: each.bits)
    if "f" in (a.family, b.family):
        real, whole = (a, b) if a.family == "f" else (b, a)
        return real if whole.bits <= 16 else FLOAT64
    signed, unsigned = (a, b) if a.family == "i" else (b, a)
    return NUMPY_SCALARS.get(f"int{max(signed.bits, 2 * unsigned.bits)}", FLOAT64)


def _numpy_binary(op: str, left: Value, right: Value) -> Value | None:
    kind = _promoted(left, right)
    if kind is None or (kind == NUMPY_BOOL and op not in BITWISE):
        return None
    if kind.family == "c":
        return _complex_binary(op, left, right, kind)
    if op == "/" and kind.is_whole:
        kind = FLOAT64
    a, b = as_kind(left, kind), as_kind(right, kind)
    if op in CHECKED or op == "/" or (op in BITWISE and kind.is_whole):
        text = f"({cast(kind.c, a) if kind.is_whole else a} {op} {b})"
    elif op in _NAMED and kind.is_whole:
        text = f"kw_{'signed' if kind.family == 'i' else 'unsigned'}_{_NAMED[op]}({a}, {b})"
    elif op in ("//", "%") and kind == FLOAT64:
        text = f"kw_numpy_float_{_NAMED[op]}({a}, {b})"
    elif op == "**" and not kind.is_whole:
        text = f"kw_c_pow{'f' * (kind == FLOAT32)}({a}, {b})"
    elif op == "**" and right.constant == 2:
        text = f"kw_square({cast('long long', a)})"
    else:
        return None
    return Value(text if kind == FLOAT64 else cast(kind.c, text), kind)


def unary(op: str, value: Value) -> Value | None:
    kind = value.kind
    assert kind
    if kind == NUMPY_BOOL:
        return replace(value, text=f"(not {value.text})") if op == "~" else None
    if op == "~" and (kind == BOOL or not kind.is_whole):
        return None
    if kind in (INT, BOOL):
        operands = {"-": ("-", literal(0)), "+": ("|", literal(0)), "~": ("^", literal(-1))}[op]
        return binary(operands[0], operands[1], as_int(value))
    text = f"({op}{value.text})"
    text = cast(kind.c, text) if kind.is_whole else text
    return replace(value, text=text, constant=UNKNOWN)


def magnitude(value: Value) -> Value | None:
    kind = value.kind
    assert kind
    if kind.family == "c":
        parts = f"{value.text}.real, {value.text}.imag"
        if not value.text.isidentifier():  # It would be evaluated twice.
            return None
        call = f"kw_c_hypot({parts})" if kind.is_numpy else f"kw_modulus({parts})"
        return replace(value, text=call, kind=FLOAT64 if kind.is_numpy else FLOAT)
    if kind.family == "f":
        return replace(value, text=cast(kind.c, f"kw_c_fabs({value.text})"), constant=UNKNOWN)
    if kind.is_numpy:
        return replace(value, text=cast(kind.c, f"kw_magnitude({as_wide(value)})"))
    result = integers.magnitude(as_int(value))
    return replace(result, is_declared=value.is_declared, is_exact=value.is_exact)


def compare(op: str, left: Value, right: Value) -> Value | None:
    a, b = left.kind, right.kind
    assert a and b
    if _has_open_type(left, right):
        return None
    is_numpy = a.is_numpy or b.is_numpy
    if a.is_whole and b.is_whole:
        x, y = as_int(left), as_int(right)
        texts = (as_wide(x), as_wide(y)) if x.wide or y.wide else (x.text, y.text)
    elif "c" in (a.family, b.family):
        if op not in ("==", "!=") or a.family != b.family:
            return None
        texts = left.text, right.text
    elif is_numpy:
        kind = _promoted(left, right) or INT64
        texts = as_kind(left, kind), as_kind(right, kind)
    else:
        whole = left if a == INT else right if b == INT else None
        if whole and whole.bits > _MANTISSA_BITS:
            real = right if whole is left else left
            # Python compares them exactly. This has the sign of their difference, or is NaN.
            order = f"kw_order({as_wide(whole)}, {real.text})"
            texts = (order, "0.0") if whole is left else ("0.0", order)
        else:
            texts = as_double(left), as_double(right)
    is_exact = left.is_exact and right.is_exact
    return Value(
        f"({texts[0]} {op} {texts[1]})", NUMPY_BOOL if is_numpy else BOOL, is_exact=is_exact
    )

"""Operators. Between Python's numbers they are Python's, and otherwise NumPy's."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.conversions import (
    cast,
    coerce,
    constant,
    holds,
    is_finite,
    is_not_negative,
    is_oversized,
    nonzero,
    promote,
    python_value,
    resolve,
)
from keepwarm.kernel._logic import all_of, any_of, negation, select, test
from keepwarm.kernel._messages import INT_OVERFLOW
from keepwarm.kernel._types import BOOL, FLOAT, FLOAT16, FLOAT32, INT, INT64, UINT64, Scalar

OPERATORS: dict[str, tuple[Callable[..., Any], np.ufunc]] = {
    "add": (operator.add, np.add),
    "sub": (operator.sub, np.subtract),
    "mul": (operator.mul, np.multiply),
    "div": (operator.truediv, np.true_divide),
    "floordiv": (operator.floordiv, np.floor_divide),
    "mod": (operator.mod, np.remainder),
    "pow": (operator.pow, np.power),
    "lshift": (operator.lshift, np.left_shift),
    "rshift": (operator.rshift, np.right_shift),
    "and": (operator.and_, np.bitwise_and),
    "or": (operator.or_, np.bitwise_or),
    "xor": (operator.xor, np.bitwise_xor),
    "neg": (operator.neg, np.negative),
    "pos": (operator.pos, np.positive),
    "invert": (operator.invert, np.invert),
    "abs": (operator.abs, np.absolute),
}
_ON_BOOLS = {"add": "or", "mul": "and", "invert": "not", "abs": "pos"}
_MAY_OVERFLOW = ("add", "sub", "mul", "neg")
_LARGEST_FOLDED_POWER = 1024


def operation(name: str, kind: Scalar, *operands: ir.Expr) -> ir.Expr:
    """An operation that never fails, on operands of one type."""
    if name == "pos":
        return operands[0]
    if operands[0].type == FLOAT16:  # NumPy computes in float32, and rounds.
        wide = FLOAT32 if kind == FLOAT16 else kind
        return cast(ir.Op(name, tuple(cast(each, FLOAT32) for each in operands), wide), kind)
    return ir.Op(name, operands, kind)


def apply(builder: Builder, name: str, *operands: ir.Expr, modular: bool = False) -> ir.Expr:
    """`modular` says that only the low 64 bits of an int will be used."""
    if folded := _fold(name, operands):
        return folded
    if all(ir.scalar_type(operand).python for operand in operands):
        return _as_python(builder, name, operands, modular)
    return as_numpy(builder, name, *operands)


def _fold(name: str, operands: tuple[ir.Expr, ...]) -> ir.Const | None:
    values = [python_value(each) for each in operands if isinstance(each, ir.Const)]
    if len(values) < len(operands) or (name == "invert" and operands[0].type == BOOL):
        return None
    if name in ("pow", "lshift") and abs(values[1]) > _LARGEST_FOLDED_POWER:
        return None
    try:
        with np.errstate(all="ignore"):
            return constant(OPERATORS[name][0](*values))
    except (ArithmeticError, TypeError, ValueError):
        return None  # Then it is an error at run time, if the line is ever reached.


def as_numpy(builder: Builder, name: str, *operands: ir.Expr) -> ir.Expr:
    *kinds, result = resolve(OPERATORS[name][1], *operands)
    values = [coerce(builder, each, kind) for each, kind in zip(operands, kinds, strict=True)]
    if result.kind == "b":
        name = _ON_BOOLS.get(name, name)
    elif name == "pow" and result.kind == "i":
        values[1] = builder.share(values[1])
        text = "Integers to negative integer powers are not allowed."
        builder.check(is_not_negative(values[1]), ValueError, text)
    elif name == "pow" and result.kind in "fc":
        return _power(builder, values[0], values[1], result)
    elif name in _MAY_OVERFLOW and result.is_integer:
        name = f"wrapping_{name}"
    return operation(name, result, *values)


def _power(builder: Builder, base: ir.Expr, exponent: ir.Expr, kind: Scalar) -> ir.Expr:
    if isinstance(exponent, ir.Const) and exponent.value == 2:
        base = builder.share(base)
        return operation("mul", kind, base, base)
    if isinstance(exponent, ir.Const) and exponent.value == 0.5 and kind.kind == "f":
        return operation("pow_half", kind, base)
    return operation("pow", kind, base, exponent)


def _as_python(
    builder: Builder, name: str, operands: tuple[ir.Expr, ...], modular: bool
) -> ir.Expr:
    kind = promote(map(ir.scalar_type, operands))
    is_bitwise = name in ("and", "or", "xor", "invert", "lshift", "rshift")
    if (is_bitwise and kind.kind in "fc") or (name in ("floordiv", "mod") and kind.kind == "c"):
        raise Refusal(f"this operator is not defined for {kind}", "Convert with int() first.")
    if kind == BOOL and name not in ("and", "or", "xor"):
        kind = INT
    if kind == INT and name == "div" and not all(map(_is_exact_as_float, operands)):
        divisor = builder.share(cast(operands[1], INT))
        builder.check(nonzero(divisor), ZeroDivisionError, "division by zero")
        return ir.Op("quotient", (cast(operands[0], INT), divisor), FLOAT)
    if kind == INT and (name == "div" or (name == "pow" and _looks_negative(operands[1]))):
        kind = FLOAT
    values = [cast(operand, kind) for operand in operands]
    if name in ("div", "floordiv", "mod"):
        values[1] = builder.share(values[1])
        builder.check(nonzero(values[1]), ZeroDivisionError, "division by zero")
    if kind == INT:
        return _on_ints(builder, name, values, modular)
    if name == "pow":
        return _float_power(builder, builder.share(values[0]), builder.share(values[1]), kind)
    return operation(name, kind.part if name == "abs" else kind, *values)


def _is_exact_as_float(value: ir.Expr) -> bool:
    match value:
        case ir.Const(known):
            return bool(abs(known) < 2**53) or is_oversized(value)
        case ir.Op("cast", (source,), kind) if kind == INT and ir.scalar_type(source).size < 8:
            return True
    return value.type == BOOL or (isinstance(value, ir.Var) and value.is_length)


def _looks_negative(exponent: ir.Expr) -> bool:
    if isinstance(exponent, ir.Const):
        return bool(exponent.value < 0)
    return isinstance(exponent, ir.Op) and exponent.name == "neg"


def _on_ints(builder: Builder, name: str, values: list[ir.Expr], modular: bool) -> ir.Expr:
    if name in ("lshift", "rshift", "pow"):
        values[1] = builder.share(values[1])
        text = "negative shift count"
        if name == "pow":
            text = "an int to a negative power is a float: make the base a float"
        builder.check(is_not_negative(values[1]), ValueError, text)
    if name == "pow" and values[1] == ir.Const(2, INT):
        name, values = "mul", [builder.share(values[0])] * 2
    if modular and name in (*_MAY_OVERFLOW, "lshift", "pow"):
        return ir.Op(f"wrapping_{name}" if name in _MAY_OVERFLOW else name, tuple(values), INT)
    is_safe_division = isinstance(values[-1], ir.Const) and values[-1].value != -1
    if name in (*_MAY_OVERFLOW, "abs", "lshift", "pow") or (
        name == "floordiv" and not is_safe_division
    ):
        values = [builder.share(value) for value in values]
        builder.check(test(f"{name}_fits", *values), OverflowError, INT_OVERFLOW)
    return operation(name, INT, *values)


def _float_power(builder: Builder, base: ir.Expr, exponent: ir.Expr, kind: Scalar) -> ir.Expr:
    if kind.kind == "c":
        real, imaginary = (ir.Op(part, (exponent,), FLOAT) for part in ("real", "imag"))
        is_plain = all_of(is_not_negative(real), negation(nonzero(imaginary)))
        if not isinstance(exponent, ir.Const) or exponent.value != 2:
            text = "zero to a negative or complex power"
            builder.check(any_of(nonzero(base), is_plain), ZeroDivisionError, text)
        return _power(builder, base, exponent, kind)
    known = exponent.value if isinstance(exponent, ir.Const) else None
    unbounded = [negation(is_finite(v)) for v in (base, exponent) if not isinstance(v, ir.Const)]
    unbounded += [ir.TRUE for v in (base, exponent) if not np.isfinite(getattr(v, "value", 0.0))]
    if known is None or known < 0:
        is_defined = any_of(nonzero(base), is_not_negative(exponent), *unbounded)
        builder.check(is_defined, ZeroDivisionError, "zero to a negative power")
    if known is None or not known.is_integer():
        is_whole = test("eq", ir.Op("floor", (exponent,), FLOAT), exponent)
        is_real = any_of(is_not_negative(base), is_whole if known is None else ir.FALSE, *unbounded)
        text = "a negative number to a fractional power is complex: make the base a complex"
        builder.check(is_real, ValueError, text)
    result = _power(builder, base, exponent, kind)
    if known is None or not 0 <= known <= 1:
        result = builder.variable(result, "power")
        builder.check(any_of(is_finite(result), *unbounded), OverflowError, "result out of range")
    return result


def compare(builder: Builder, name: str, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    kinds = ir.scalar_type(left), ir.scalar_type(right)
    result = Scalar("b", 1, all(kind.python for kind in kinds))
    if name not in ("eq", "ne") and any(kind.kind == "c" for kind in kinds):
        raise Refusal("complex numbers have no order", "Compare their abs(), .real or .imag.")
    if isinstance(left, ir.Const) and isinstance(right, ir.Const):
        return constant(getattr(operator, name)(python_value(left), python_value(right)))
    if all(kind.kind in "biu" for kind in kinds):
        return cast(_compare_integers(builder, name, left, right), result)
    if set(kinds) == {INT, FLOAT} and not any(map(_is_exact_as_float, (left, right))):
        # Python compares them exactly.
        excess = ir.Op("excess", (left, right) if left.type == INT else (right, left), FLOAT)
        sides = excess, ir.Const(0.0, FLOAT)
        return ir.Op(name, sides if left.type == INT else sides[::-1], result)
    common = promote(kinds)
    return ir.Op(name, (cast(left, common), cast(right, common)), result)


def _compare_integers(builder: Builder, name: str, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    """By value, whatever their types."""
    if isinstance(left, ir.Const):
        mirrored = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}.get(name, name)
        return _compare_integers(builder, mirrored, right, left)
    kind, other = ir.scalar_type(left), ir.scalar_type(right)
    if isinstance(right, ir.Const):
        verdicts = {getattr(operator, name)(limit, right.value) for limit in kind.limits}
        if not holds(kind, right.value) or (len(verdicts) == 1 and name not in ("eq", "ne")):
            return ir.Const(verdicts.pop(), BOOL)
        return test(name, left, cast(right, kind))
    if left == right:  # C compilers warn of it.
        return ir.Const(name in ("eq", "le", "ge"), BOOL)
    common = promote([kind.numpy, other.numpy])
    if common.kind != "f":
        return test(name, cast(left, common), cast(right, common))
    # No type holds both uint64 and the signed ones.
    left, right = builder.share(left), builder.share(right)
    signed = left if kind.kind == "i" else right
    if_negative = getattr(operator, name)(*((-1, 0) if kind.kind == "i" else (0, -1)))
    unsigned = test(name, cast(left, UINT64), cast(right, UINT64))
    is_negative = test("lt", cast(signed, INT64), ir.Const(0, INT64))
    return select(is_negative, ir.Const(if_negative, BOOL), unsigned)

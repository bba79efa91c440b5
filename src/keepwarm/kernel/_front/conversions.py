"""Promotion and conversion of numbers, as NumPy 2 and Python have them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.values import (
    CompileTimeObject,
    DynamicList,
    Group,
    UnionNumber,
    Value,
    describe,
    number,
)
from keepwarm.kernel._logic import all_of, integer, negation, select, test
from keepwarm.kernel._types import (
    BOOL,
    COMPLEX,
    INT,
    PYTHON_SCALARS,
    Element,
    Scalar,
    element_of,
    scalar_of,
)

_PYTHON_TYPES: dict[Scalar, Any] = {scalar: kind for kind, scalar in PYTHON_SCALARS.items()}


def constant(value: Any) -> ir.Const:
    if isinstance(value, np.generic):
        return ir.Const(value.item(), scalar_of(value.dtype))
    kind = next(kind for kind in (bool, int, float, complex) if isinstance(value, kind))
    return ir.Const(kind(value), PYTHON_SCALARS[kind])


def python_value(known: ir.Const) -> Any:
    kind = ir.scalar_type(known)
    return known.value if kind.python else kind.dtype.type(known.value)


def named_type(dtype: Value) -> Element:
    """What the argument `dtype=` stands for."""
    try:
        if isinstance(dtype, CompileTimeObject):
            return element_of(np.dtype(dtype.value))
    except TypeError:
        pass
    raise Refusal(f"{describe(dtype)} is not a dtype", "Write one such as np.float64 or x.dtype.")


def holds(kind: Scalar, value: int) -> bool:
    return kind.limits[0] <= value <= kind.limits[1]


def is_oversized(value: Value) -> bool:
    """Whether it is a constant int that no variable could hold."""
    return isinstance(value, ir.Const) and value.type == INT and not holds(INT, value.value)


def promote(types: Iterable[Scalar]) -> Scalar:
    kinds = list(types)
    if all(kind.python for kind in kinds):
        return max(kinds, key=lambda kind: "bifc".index(kind.kind))
    examples: list[Any] = [_PYTHON_TYPES[kind](0) if kind.python else kind.dtype for kind in kinds]
    return scalar_of(np.result_type(*examples))


def resolve(function: np.ufunc, *operands: ir.Expr) -> list[Scalar]:
    """The types that NumPy would convert the operands to, and then the result's."""
    kinds = [ir.scalar_type(operand) for operand in operands]
    given = [_PYTHON_TYPES[kind] if kind.python and kind != BOOL else kind.dtype for kind in kinds]
    try:
        return [scalar_of(dtype) for dtype in function.resolve_dtypes((*given, None))]
    except TypeError:
        raise Refusal(
            f"{function.__name__} is not defined for {' and '.join(map(str, kinds))}",
            "Convert the operands first, for example with int() or float().",
        ) from None


def cast(value: ir.Expr, kind: Scalar) -> ir.Expr:
    """As `astype`: integers wrap, and nothing is checked."""
    source = ir.scalar_type(value)
    if source.kind == "c" and kind.kind not in "bc":
        raise Refusal(f"a complex number is not {kind}", "Take its .real, its .imag or its abs().")
    if isinstance(value, ir.Const):
        return _cast_constant(value, kind)
    if source == kind:
        return value
    if kind.kind == "b" and source.kind != "b":
        return replace(test("ne", value, _cast_constant(ir.ZERO, source)), type=kind)
    return ir.Op("cast", (value,), kind)


def _cast_constant(known: ir.Const, kind: Scalar) -> ir.Const:
    if is_oversized(known) and (kind.kind == "i" or abs(known.value).bit_length() > 1023):
        raise Refusal(
            "this int does not fit in 64 bits",
            "Use np.uint64 for arithmetic modulo 2**64, or a float.",
        )
    if kind.is_integer and isinstance(known.value, int):
        low, high = kind.limits
        return ir.Const((known.value - low) % (high - low + 1) + low, kind)
    value = float(known.value) if is_oversized(known) else known.value
    with np.errstate(all="ignore"):
        return ir.Const(np.array(value).astype(kind.dtype).item(), kind)


def convert(builder: Builder, value: ir.Expr, kind: Scalar) -> ir.Expr:
    """As NumPy converts a Python number: what an integer type cannot hold is an error."""
    source = ir.scalar_type(value)
    if not kind.is_integer or source.kind in "bc":
        return cast(value, kind)
    if source.kind == "f":
        return _truncate(builder, value, kind)
    text = f"Python integer {{}} out of bounds for {kind.numpy}"
    if isinstance(value, ir.Const):
        if not holds(kind, value.value):
            shown = text.format(value.value if value.value.bit_length() < 256 else "constant")
            builder.check(ir.FALSE, OverflowError, shown)
    elif not all(holds(kind, limit) for limit in source.limits):
        value = builder.share(value)
        bounds = zip(("ge", "le"), kind.limits, source.limits, strict=True)
        tests = [
            test(name, value, ir.Const(limit, source))
            for name, limit, reach in bounds
            if not holds(kind, reach)
        ]
        builder.check(all_of(*tests), OverflowError, text, value)
    return cast(value, kind)


def _truncate(builder: Builder, value: ir.Expr, kind: Scalar) -> ir.Expr:
    wide = Scalar("f", 8)
    value = builder.share(cast(value, wide))
    low, high = kind.limits
    builder.check(test("eq", value, value), ValueError, "cannot convert float NaN to integer")
    above = test("ge" if low == INT.limits[0] else "gt", value, ir.Const(float(low - 1), wide))
    inside = all_of(above, test("lt", value, ir.Const(float(high + 1), wide)))
    builder.check(inside, OverflowError, f"cannot convert float {{}} to {kind.numpy}", value)
    return cast(value, kind)


def coerce(builder: Builder, value: ir.Expr, kind: Scalar) -> ir.Expr:
    """As an operand of a ufunc, or the argument of `np.int8()`: only Python's are checked."""
    return convert(builder, value, kind) if ir.scalar_type(value).python else cast(value, kind)


def is_exact(kind: Scalar, wider: Scalar) -> bool:
    """Whether every number of the kind can be cast to the wider one and back."""
    if wider.kind == "c" or (kind.is_integer and wider.kind == "f" and wider.size <= kind.size):
        return kind.numpy == wider.numpy
    return bool(np.can_cast(kind.dtype, wider.dtype))


def survives(value: ir.Expr, kind: Scalar) -> bool:
    """Whether a cast is sure to leave the value as it is."""
    if isinstance(value, ir.Const) and not is_oversized(value) and value.type != COMPLEX:
        return bool(_cast_constant(value, kind).value == value.value)
    return is_exact(ir.scalar_type(value), kind)


def option(value: UnionNumber, position: int) -> ir.Expr:
    """The number, given that it has this one of its kinds."""
    return value.apart[position] or cast(value.promoted, value.kinds[position])


def has_kind(value: UnionNumber, position: int) -> ir.Expr:
    return test("eq", value.tag, integer(position))


def promotion_serves(value: UnionNumber, goal: Scalar) -> bool:
    """Whether the way to `goal` may lead through the promoted type, whichever kind it has."""
    kind = ir.scalar_type(value.promoted)
    if kind.numpy == goal.numpy and not kind.is_integer:
        return True
    is_kept = all(survives(each, kind) for each in value.apart if each)
    return is_kept and (not goal.is_integer or is_exact(kind, goal))


def unmixed(
    builder: Builder, value: Value, goal: Scalar, change: Callable[[ir.Expr], ir.Expr]
) -> ir.Expr:
    """`change` of a number of any type. It gives the type `goal`."""
    if not isinstance(value, UnionNumber):
        return change(number(value))
    if promotion_serves(value, goal):
        return change(value.promoted)
    result: ir.Expr | None = None
    refusal = None
    for position in reversed(range(len(value.kinds))):
        with builder.into([]) as steps:
            try:
                changed = change(option(value, position))
                result = select(has_kind(value, position), changed, result or changed)
            except Refusal as cause:  # As with a float for an index, which may never come.
                refusal = cause
                builder.check(ir.FALSE, TypeError, cause.problem)
        builder.emit(ir.If(has_kind(value, position), steps))
    if result is None:
        assert refusal
        raise refusal
    return result


def as_index(builder: Builder, value: Value, role: str = "an index") -> ir.Expr:
    if isinstance(value, UnionNumber):
        return unmixed(builder, value, INT, lambda each: as_index(builder, each, role))
    index = number(value)
    if ir.scalar_type(index).kind not in "iu" and index.type != BOOL:
        raise Refusal(
            f"{role} must be an integer, and this is {index.type}",
            "Divide with // instead of /, or convert it with int().",
        )
    return convert(builder, index, INT)


def truth(value: Value) -> ir.Expr:
    if isinstance(value, CompileTimeObject):
        return ir.Const(bool(value.value), BOOL)
    if isinstance(value, Group):
        return ir.Const(bool(value.members), BOOL)
    if isinstance(value, DynamicList):
        return nonzero(value.items.shape[0]) if value.items else ir.FALSE
    if isinstance(value, UnionNumber):
        return unmixed(Builder(), value, BOOL, nonzero)
    return cast(number(value), BOOL)


def nonzero(value: ir.Expr) -> ir.Expr:
    return cast(value, BOOL)


def is_finite(value: ir.Expr) -> ir.Expr:
    return ir.Op("isfinite", (value,), BOOL)


def is_not_negative(value: ir.Expr) -> ir.Expr:
    """True of NaN as well."""
    return negation(test("lt", value, cast(ir.ZERO, ir.scalar_type(value))))

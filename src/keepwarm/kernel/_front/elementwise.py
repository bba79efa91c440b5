"""Operations on whole arrays, each made from the same operation on single numbers.

An array is a `FusedArray` in a fused function, and a `View` or an `ArrayExpression` in a kernel.
Only those two need sweeps.py and folds.py, which are imported when an array expression is met.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arithmetic, arrays, mixed, operands
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.conversions import cast, promote, resolve
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.names import may_have_another_name
from keepwarm.kernel._front.values import (
    ArrayExpression,
    CompileTimeObject,
    DynamicList,
    FusedArray,
    Group,
    Number,
    UnionNumber,
    Value,
    View,
    describe,
    map_leaves,
    number,
)
from keepwarm.kernel._logic import load, select, test
from keepwarm.kernel._types import BOOL, FLOAT16, INT, Scalar


def has_array(*values: Value) -> bool:
    return any(isinstance(value, FusedArray | View | ArrayExpression) for value in values)


def apply(frame: Frame, function: Callable[..., Value], *values: Value) -> Value:
    """`function` of the values, with an element in the place of each array."""
    if not has_array(*values):
        return function(*values)
    if frame.unit.is_fused:
        given = frozenset().union(*(each.arrays for each in values if isinstance(each, FusedArray)))
        return shaped_by(given, function(*map(element_of, values)))
    from keepwarm.kernel._front import sweeps

    given_arrays = [
        operands.as_array(frame, v) if isinstance(v, Group | DynamicList) else v for v in values
    ]
    return sweeps.defer(frame, function, given_arrays)


def on_numbers(frame: Frame, function: Callable[..., ir.Expr], *values: Value) -> Value:
    def plain(*given: Value) -> Value:
        return function(*map(number, given))

    return apply(frame, functools.partial(mixed.for_each_type, frame.builder, plain), *values)


def on_pair(
    frame: Frame, function: Callable[[ir.Expr, ir.Expr], ir.Expr], left: Value, right: Value
) -> Value:
    """`on_numbers` for an operation that promotes its two operands."""
    return apply(frame, functools.partial(mixed.binary, frame.builder, function), left, right)


def element_of(value: Value) -> Value:
    if isinstance(value, FusedArray) and value.fold:
        raise Refusal(
            f"{describe(value)} is not known until the pass over it has ended",
            "Return it, or write the reduction in the fused function itself, of values that are "
            "assigned with = and outside any loop or branch.",
        )
    return value.element if isinstance(value, FusedArray) else value


def shaped_by(given: frozenset[ir.Var], value: Value) -> Value:
    """The value, broadcast against these arrays."""
    if given and isinstance(value, Group):
        return replace(value, members=tuple(shaped_by(given, each) for each in value.members))
    if isinstance(value, FusedArray):
        return replace(value, arrays=value.arrays | given)
    return FusedArray(value, given) if given and isinstance(value, Number) else value


def tested(frame: Frame, value: Value) -> Value:
    """For a value that decides a branch. In a fused function, each element takes its own."""
    if isinstance(value, FusedArray):
        frame.unit.tested |= value.arrays
    return element_of(value)


def shared(frame: Frame, value: Value) -> Value:
    """The value in a form that is cheap to mention twice."""
    if isinstance(value, UnionNumber):
        return map_leaves(value, lambda name, leaf: frame.builder.share(leaf, name), "tmp")
    if isinstance(value, Number | FusedArray | ArrayExpression):
        return on_numbers(frame, frame.builder.share, value)
    return value


def operate(frame: Frame, name: str, left: Value, right: Value, is_operator: bool = True) -> Value:
    builder = frame.builder
    if name == "matmul":
        if frame.unit.is_fused:
            raise Refusal(
                "a fused function has no matrix products", "For vectors, write np.sum(a * b)."
            )
        return frame.apply(np.matmul, left, right)
    if name == "pow" and not has_array(right):
        power = functools.partial(_to_one_power, builder, is_operator)
        return on_numbers(
            frame, power, left, frame.settled(right) if isinstance(right, Number) else right
        )
    return on_pair(frame, functools.partial(arithmetic.apply, builder, name), left, right)


def _to_one_power(builder: Builder, is_operator: bool, base: ir.Expr, exponent: ir.Expr) -> ir.Expr:
    """NumPy has short cuts for one exponent, and their results are not always those of `pow`."""
    if ir.scalar_type(base).python:
        return arithmetic.apply(builder, "pow", base, exponent)
    if is_operator and base.type == BOOL.numpy and exponent == ir.Const(2, INT):
        return cast(base, resolve(np.square, base)[-1])
    kind = resolve(np.power, base, exponent)[-1]
    if kind.kind != "f" or (kind == FLOAT16 and not is_operator):
        return arithmetic.as_numpy(builder, "pow", base, exponent)
    x, power = (builder.share(cast(each, kind)) for each in (base, exponent))
    result = arithmetic.operation("pow", kind, x, power)
    for known, short_cut in (
        (-1.0, arithmetic.operation("div", kind, cast(ir.ONE, kind), x)),
        (0.5, arithmetic.operation("sqrt", kind, x)),
        (1.0, x),
        (2.0, arithmetic.operation("mul", kind, x, x)),
    ):
        result = select(test("eq", power, ir.Const(known, kind)), short_cut, result)
    return result


def write(frame: Frame, target: View | arrays.Place, value: Value) -> None:
    if isinstance(target, View) and isinstance(target.element, Scalar):
        from keepwarm.kernel._front import sweeps

        if isinstance(value, Group | DynamicList):
            value = frame.apply(np.array, value, CompileTimeObject(target.element.dtype))
        sweeps.assign(frame, target, value)
    else:
        if isinstance(value, View) and not value.shape and isinstance(value.element, Scalar):
            value = load(value.data)
        arrays.write(frame.builder, target, value)


def update(frame: Frame, target: View, result: Value) -> None:
    """Finish `target += ...` in a kernel."""
    if isinstance(result, View):  # As from @=.
        result = apply(frame, number, result)
    if not isinstance(result, ArrayExpression):
        raise Refusal("an array cannot be updated with this operator", "Write it out in full.")
    assert isinstance(target.element, Scalar)
    check_same_kind(result.element, target.element)
    if len(result.shape) > len(target.shape):
        raise Refusal(f"the result has more axes than {describe(target)}", "Store it in another.")
    write(frame, target, result)


def updated(frame: Frame, name: str, old: FusedArray, result: Value) -> Value:
    """What `name += ...` leaves in a fused function, where no array is ever changed."""
    kind = ir.scalar_type(old.element)
    if kind.python or not isinstance(result, FusedArray):
        return result
    if may_have_another_name(frame.definition.node, name):
        raise Refusal(
            f"this would change {name!r} in place, and so an argument or another variable too",
            f"Write {name} = {name} + ..., with the operator that you need.",
        )
    check_same_kind(result.element, kind)
    if result.arrays != old.arrays and not frame.unit.tested:  # Else it is a matter of elements.
        frame.unit.updates.append((old.arrays, result.arrays))
    return replace(result, element=cast(result.element, kind))


def check_same_kind(value: ir.Expr, kind: Scalar) -> None:
    given = ir.scalar_type(value)
    source = promote([given, kind]).dtype if given.python else given.dtype
    if not np.can_cast(source, kind.dtype, "same_kind"):
        raise Refusal(
            f"an array of {kind} cannot take a result of {source} in place",
            "Convert one side with .astype() first.",
        )

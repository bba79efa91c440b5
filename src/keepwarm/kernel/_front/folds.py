"""Reductions of arrays: NumPy's types for them, and their loops in a kernel."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arithmetic, elementwise, mixed, reductions, sweeps
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.conversions import cast, is_finite
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.values import (
    NONE,
    Deferred,
    Each,
    Fold,
    Mixed,
    Value,
    View,
    describe,
    number,
)
from keepwarm.kernel._logic import all_of, integer, plus, select, test, times
from keepwarm.kernel._types import FLOAT16, FLOAT32, INT, Scalar, scalar_of

_OPERATIONS = {"sum": "add", "mean": "add", "prod": "mul", "any": "or", "all": "and"}
_OPERATIONS |= {"min": "minimum", "max": "maximum"}
_BLOCK = integer(128)  # The most floats that are added with no care for rounding, as in NumPy.


def identity_of(name: str, kind: Scalar) -> ir.Const:
    return reductions.identity(_OPERATIONS[name], kind)


def combined(name: str, total: ir.Expr, term: ir.Expr) -> ir.Expr:
    operation = _OPERATIONS[name]
    if operation in arithmetic.OPERATORS:
        return arithmetic.as_numpy(Builder(), operation, total, term)
    return arithmetic.operation(operation, ir.scalar_type(total), total, term)


def reduce(
    frame: Frame, name: str, array: Value, axis: Value, keepdims: Value, result: Scalar | None
) -> Value:
    terms = elementwise.apply(
        frame, mixed.as_element if isinstance(array, Mixed) else number, array
    )
    if not isinstance(terms, Each | Deferred):
        terms = Each(number(terms), frozenset())
    given = ir.scalar_type(terms.element)
    result = result or scalar_of(getattr(np, name)(np.ones(1, given.dtype)).dtype)
    if result.kind == "c" and name in ("min", "max"):
        raise Refusal("complex numbers have no order", "Compare their abs().")
    if name == "mean" and result.kind not in "fc":
        raise Refusal(f"a mean cannot be taken in {result}", "Leave dtype= out.")
    element = cast(cast(terms.element, result), FLOAT32 if result == FLOAT16 else result)
    if isinstance(terms, Each) and frame.unit.is_fused:
        return Each(element, terms.arrays, Fold(name, result, axis, keepdims))
    if axis != NONE or keepdims != ir.FALSE:
        raise Refusal(f"in a kernel, {name} takes no axis", "Reduce each row in a loop.")
    if isinstance(terms, Each):
        return cast(element, result)
    return cast(_total(frame.builder, name, replace(terms, element=element)), result)


def dot(frame: Frame, a: Value, b: Value) -> Value:
    if frame.unit.is_fused:
        raise Refusal(
            "a fused function has no matrix products", "For vectors, write np.sum(a * b)."
        )
    lengths = []
    for each in (a, b):
        if not isinstance(each, View | Deferred) or len(each.shape) != 1:
            raise Refusal(f"this needs a vector, and has {describe(each)}", "Write it as a loop.")
        lengths.append(each.shape[0])
    if lengths[0] != lengths[1]:
        text = "shapes ({},) and ({},) not aligned"
        frame.builder.check(test("eq", *lengths), ValueError, text, *lengths)
    products = elementwise.operate(frame, "mul", a, b)
    assert isinstance(products, Deferred)
    return reduce(frame, "sum", products, NONE, ir.FALSE, ir.scalar_type(products.element))


def _total(builder: Builder, name: str, terms: Deferred) -> ir.Expr:
    kind = ir.scalar_type(terms.element)
    if name in ("min", "max"):
        text = f"zero-size array to reduction operation {_OPERATIONS[name]} which has no identity"
        builder.check(all_of(*(test("gt", n, ir.ZERO) for n in terms.shape)), ValueError, text)
    if kind.kind in "fc" and _OPERATIONS[name] == "add":
        result = _accurate_sum(builder, terms)
    else:
        result = total = builder.variable(identity_of(name, kind), "total")

        def row(counter: ir.Var, length: ir.Expr, steps: list[ir.Stmt]) -> None:
            body = [*steps, ir.Assign(total, combined(name, total, terms.element))]
            builder.emit(ir.For(counter, ir.ZERO, length, 1, body, ir.Label()))

        sweeps.sweep(builder, terms, row)
    if name == "mean":
        return arithmetic.as_numpy(builder, "div", result, times(*terms.shape))
    return result


def _accurate_sum(builder: Builder, terms: Deferred) -> ir.Expr:
    """Short blocks are added in any order, and their sums with the rounding errors kept apart."""
    kind = ir.scalar_type(terms.element)
    zero = identity_of("sum", kind)
    total, lost = builder.variable(zero, "total"), builder.variable(zero, "lost")
    add, sub = (functools.partial(arithmetic.operation, name, kind) for name in ("add", "sub"))

    def row(counter: ir.Var, length: ir.Expr, steps: list[ir.Stmt]) -> None:
        first = ir.Var("first", INT)
        with builder.into([]) as block:
            part = builder.variable(zero, "part")
            last = builder.variable(ir.Op("min", (plus(first, _BLOCK), length), INT), "last")
            body = [*steps, ir.Assign(part, add(part, terms.element))]
            loop = ir.For(counter, first, last, 1, body, ir.Label())
            if kind.kind == "f" and all(isinstance(step, ir.Assign) for step in steps):
                reduction = ir.Reduction(part, "add", zero, part, [])
                loop = replace(loop, reductions=(reduction,), may_reorder=True)
            builder.emit(loop)
            rounded = builder.variable(add(total, part), "rounded")
            taken = builder.variable(sub(rounded, total), "taken")
            error = add(sub(total, sub(rounded, taken)), sub(part, taken))
            builder.emit(ir.Assign(lost, add(lost, error)), ir.Assign(total, rounded))
        builder.emit(ir.For(first, ir.ZERO, length, _BLOCK.value, block, ir.Label()))

    sweeps.sweep(builder, terms, row)
    size = ir.Op("abs", (lost,), kind.part)
    return builder.variable(select(is_finite(size), add(total, lost), total), "sum")

"""Reductions of arrays: NumPy's types for them, and their loops in a kernel."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arithmetic, arrays, elementwise, mixed, reductions, sweeps
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.conversions import cast, is_finite
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.values import (
    ArrayExpression,
    FusedArray,
    UnionNumber,
    Value,
    View,
    number,
)
from keepwarm.kernel._logic import all_of, integer, item, load, minus, plus, select, test, times
from keepwarm.kernel._types import FLOAT16, FLOAT32, INT, Scalar, scalar_of

_OPERATIONS = {"sum": "add", "mean": "add", "prod": "mul", "any": "or", "all": "and"}
_OPERATIONS |= {"min": "minimum", "max": "maximum"}
_BLOCK = integer(128)  # The most floats that are added with no care for rounding, as in NumPy.
_LANES = integer(32)


def identity_of(name: str, kind: Scalar) -> ir.Const:
    return reductions.identity(_OPERATIONS[name], kind)


def combined(name: str, total: ir.Expr, term: ir.Expr) -> ir.Expr:
    operation = _OPERATIONS[name]
    if operation in arithmetic.OPERATORS:
        return arithmetic.as_numpy(Builder(), operation, total, term)
    return arithmetic.operation(operation, ir.scalar_type(total), total, term)


def terms_of(
    frame: Frame, name: str, array: Value, result: Scalar | None
) -> tuple[FusedArray | ArrayExpression, Scalar]:
    """The elements in the type that they are combined in, and the type of the result."""
    terms = elementwise.apply(
        frame, mixed.as_element if isinstance(array, UnionNumber) else number, array
    )
    if not isinstance(terms, FusedArray | ArrayExpression):
        terms = FusedArray(number(terms), frozenset())
    given = ir.scalar_type(terms.element)
    result = result or scalar_of(getattr(np, name)(np.ones(1, given.dtype)).dtype)
    if result.kind == "c" and name in ("min", "max"):
        raise Refusal("complex numbers have no order", "Compare their abs().")
    if name == "mean" and result.kind not in "fc":
        raise Refusal(f"a mean cannot be taken in {result}", "Leave dtype= out.")
    element = cast(cast(terms.element, result), FLOAT32 if result == FLOAT16 else result)
    return replace(terms, element=element), result


def reduce(
    builder: Builder, name: str, terms: ArrayExpression, axes: Sequence[int], result: Scalar
) -> Value:
    """Over these axes, which the result lacks."""
    lengths = [terms.shape[axis] for axis in axes]
    if name in ("min", "max"):
        text = f"zero-size array to reduction operation {_OPERATIONS[name]} which has no identity"
        builder.check(all_of(*(test("gt", n, ir.ZERO) for n in lengths)), ValueError, text)

    def finished(total: ir.Expr) -> ir.Expr:
        if name == "mean":
            total = arithmetic.as_numpy(builder, "div", total, times(*lengths))
        return cast(total, result)

    kept = [axis for axis in range(len(terms.shape)) if axis not in axes]
    if not kept:
        return finished(_total(builder, name, terms))
    kind, order = ir.scalar_type(terms.element), sweeps.order_of(terms)
    totals = arrays.allocate(builder, [terms.shape[k] for k in kept], kind, order, zeroed=False)
    in_memory = list(range(len(terms.shape)))[:: 1 if order == "C" else -1]
    spread = arrays.with_axes(totals, axes)
    is_by_rows: ir.Expr = ir.TRUE
    for axis in reversed(in_memory):  # Axes of length 1 do not count, as in NumPy.
        if axis in axes:
            break
        is_by_rows = all_of(is_by_rows, test("eq", terms.shape[axis], ir.ONE))
    if is_by_rows != ir.TRUE and not _is_float_sum(name, kind):
        is_by_rows = ir.FALSE
    branch = ir.If(is_by_rows, [], [])
    with builder.into(branch.body):
        if is_by_rows != ir.FALSE:
            _one_at_a_time(builder, name, terms, spread, [k for k in in_memory if k in kept])
    with builder.into(branch.orelse):
        if is_by_rows != ir.TRUE:
            arrays.fill(builder, totals, identity_of(name, kind))
            _side_by_side(builder, name, terms, spread, in_memory)
    builder.emit(branch)
    if name != "mean" and kind == result:
        return totals
    value = sweeps.elements_of(totals)
    value = replace(value, element=finished(value.element))
    if kind != result:
        return sweeps.in_new_memory(builder, value)
    sweeps.store(builder, totals, value)
    return totals


def _is_float_sum(name: str, kind: Scalar) -> bool:
    return kind.kind in "fc" and _OPERATIONS[name] == "add"


def _one_at_a_time(
    builder: Builder, name: str, terms: ArrayExpression, totals: View, kept: list[int]
) -> None:
    """Finish each total before the next, for terms that lie side by side."""
    counters = {axis: ir.Var("k", INT) for axis in kept}

    def at_counters(view: View) -> View:
        view = sweeps.stretched(builder, view, terms.shape)
        offset = functools.reduce(plus, (times(counters[k], view.strides[k]) for k in kept))
        shape, strides = (
            tuple(n for k, n in enumerate(each) if k not in kept)
            for each in (view.shape, view.strides)
        )
        return replace(
            view,
            data=arrays.advance(view.data, offset, view.has_byte_strides),
            shape=shape,
            strides=strides,
        )

    place = at_counters(totals)
    moved = {view: at_counters(view) for view in terms.sources.values()}
    row = replace(
        terms, sources={v: moved[view] for v, view in terms.sources.items()}, shape=place.shape
    )
    with builder.into([]) as body:
        builder.emit(ir.Store(place.data, None, _total(builder, name, row)))
    for axis in reversed(kept):
        body = [ir.For(counters[axis], ir.ZERO, terms.shape[axis], 1, body, ir.Label())]
    builder.emit(*body)


def _side_by_side(
    builder: Builder, name: str, terms: ArrayExpression, totals: View, axes: list[int]
) -> None:
    """Add a row of terms to a row of totals, in the order in which NumPy does."""
    place = sweeps.place_in(totals)
    update = ir.Store(place, None, combined(name, load(place), terms.element))
    whole = replace(terms, sources=terms.sources | {place: totals})
    sweeps.each_element(builder, whole, [update], axes, is_independent=True)


def _total(builder: Builder, name: str, terms: ArrayExpression) -> ir.Expr:
    kind = ir.scalar_type(terms.element)
    if _is_float_sum(name, kind):
        return _accurate_sum(builder, terms)
    if kind.kind == "f" and name in ("min", "max"):
        return _extreme_of_floats(builder, name, terms)
    # C compilers make vector code of a running byte, and not of a running bool.
    running = Scalar("u", 1) if kind.kind == "b" else kind
    total = builder.variable(cast(identity_of(name, kind), running), "total")
    name = {"sum": "any", "prod": "all"}.get(name, name) if kind.kind == "b" else name
    update = ir.Assign(total, combined(name, total, cast(terms.element, running)))
    sweeps.each_element(builder, terms, [update])
    return cast(total, kind)


def _extreme_of_floats(builder: Builder, name: str, terms: ArrayExpression) -> ir.Expr:
    """In lanes, since for the sake of NaN a C compiler would take one element at a time."""
    kind = ir.scalar_type(terms.element)
    start = identity_of(name, kind)
    total = builder.variable(start, "total")
    lanes = arrays.allocate(builder, [_LANES], kind, "C", zeroed=False).data

    def row(counter: ir.Var, start_at: ir.Expr, stop: ir.Expr, steps: list[ir.Stmt]) -> None:
        lane, first = ir.Var("lane", INT), ir.Var("first", INT)
        place = item(lanes, lane)

        def each_lane(*body: ir.Stmt) -> ir.For:
            return ir.For(
                lane,
                ir.ZERO,
                _LANES,
                1,
                list(body),
                ir.Label(),
                may_reorder=not ir.contains(body, ir.Check) and isinstance(body[-1], ir.Store),
            )

        rest = builder.variable(
            minus(stop, ir.Op("mod", (minus(stop, start_at), _LANES), INT)), "rest"
        )
        block = each_lane(
            ir.Assign(counter, plus(first, lane)),
            *steps,
            ir.Store(place, None, combined(name, load(place), terms.element)),
        )
        in_lanes: list[ir.Stmt] = [
            each_lane(ir.Store(place, None, start)),
            ir.For(first, start_at, rest, _LANES.value, [block], ir.Label()),
            each_lane(ir.Assign(total, combined(name, total, load(place)))),
        ]
        last = ir.Var("k", INT)
        tail = [
            ir.Assign(counter, last),
            *steps,
            ir.Assign(total, combined(name, total, terms.element)),
        ]
        builder.emit(
            ir.If(test("gt", rest, start_at), in_lanes),
            ir.For(last, rest, stop, 1, tail, ir.Label()),
        )

    sweeps.sweep(builder, terms, row)
    return total


def _accurate_sum(builder: Builder, terms: ArrayExpression) -> ir.Expr:
    """Short blocks are added in any order, and their sums with the rounding errors kept apart."""
    kind = ir.scalar_type(terms.element)
    zero = identity_of("sum", kind)
    total, lost = builder.variable(zero, "total"), builder.variable(zero, "lost")
    add, sub = (functools.partial(arithmetic.operation, name, kind) for name in ("add", "sub"))

    def row(counter: ir.Var, start: ir.Expr, stop: ir.Expr, steps: list[ir.Stmt]) -> None:
        first = ir.Var("first", INT)
        with builder.into([]) as block:
            part = builder.variable(zero, "part")
            last = builder.variable(ir.Op("min", (plus(first, _BLOCK), stop), INT), "last")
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
        builder.emit(ir.For(first, start, stop, _BLOCK.value, block, ir.Label()))

    sweeps.sweep(builder, terms, row)
    parts = (
        [ir.Op(part, (lost,), kind.part) for part in ("real", "imag")]
        if kind.kind == "c"
        else [lost]
    )
    return builder.variable(select(all_of(*map(is_finite, parts)), add(total, lost), total), "sum")

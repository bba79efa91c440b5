"""New arrays of one value, or of the values in tuples, lists and other arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arrays, elementwise, iteration, lists, mixed
from keepwarm.kernel._front.conversions import cast, coerce, named_type, promote, unmixed
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.operands import computed
from keepwarm.kernel._front.reshaping import shape_of
from keepwarm.kernel._front.values import (
    NONE,
    ArrayExpression,
    CompileTimeObject,
    DynamicList,
    FusedArray,
    Group,
    Number,
    Range,
    UnionNumber,
    Value,
    View,
    describe,
    lists_arrays,
    within,
)
from keepwarm.kernel._library.intrinsics import constant_int
from keepwarm.kernel._logic import all_of, integer, test
from keepwarm.kernel._registry import Topic
from keepwarm.kernel._types import FLOAT, Array, Element, Scalar, scalar_of

NEW = Topic("New arrays")
_C, _F, _KEEP = CompileTimeObject("C"), CompileTimeObject("F"), CompileTimeObject("K")


def _require_memory(frame: Frame) -> None:
    if frame.unit.is_fused:
        raise Refusal("a fused function cannot make an array", "Make it outside, and pass it in.")
    if frame.unit.target != "c":
        raise Refusal("an OpenCL kernel cannot make an array", "Make it outside, and pass it in.")


def _make(frame: Frame, shape: Value, dtype: Value, order: Value, fill: Value | None) -> View:
    _require_memory(frame)
    if order not in (_C, _F):
        raise Refusal("the order must be 'C' or 'F'", "Leave it out.")
    assert isinstance(order, CompileTimeObject)
    lengths, is_zero = shape_of(frame, shape), fill == ir.ZERO
    fresh = arrays.allocate(frame.builder, lengths, named_type(dtype), order.value, zeroed=is_zero)
    if isinstance(fill, View | Group | DynamicList):
        elementwise.write(frame, fresh, fill)
    elif fill and not is_zero:
        arrays.fill(frame.builder, fresh, fill)
    return fresh


def _filled(fill: Value | None) -> Callable[..., Value]:
    return lambda frame, shape, dtype=NONE, order=_C: _make(frame, shape, dtype, order, fill)


@NEW.primitive(np.full)
def _full(
    frame: Frame, shape: Value, fill_value: Value, dtype: Value = NONE, order: Value = _C
) -> Value:
    dtype = CompileTimeObject(_element_for(fill_value).dtype) if dtype == NONE else dtype
    return _make(frame, shape, dtype, order, fill_value)


@NEW.primitive(np.full_like, is_lazy=True, is_fusable=True)
def _like(
    frame: Frame,
    a: Value,
    fill_value: Value | None,
    dtype: Value = NONE,
    order: Value = _KEEP,
    *,
    shape: Value = NONE,
) -> Value:
    if isinstance(a, FusedArray):
        kind = (
            ir.scalar_type(a.element).numpy if dtype == NONE else scalar_of(named_type(dtype).dtype)
        )
        return elementwise.on_numbers(
            frame, lambda _, value: coerce(frame.builder, value, kind), a, fill_value or ir.ZERO
        )
    _require_memory(frame)
    model = a if isinstance(a, View | ArrayExpression) else _array(frame, a)
    assert isinstance(model, View | ArrayExpression)
    if order == _KEEP:
        is_fortran = isinstance(model, View) and model.strides == arrays.dense_strides(
            model.shape, "F"
        )
        order = _F if is_fortran and len(model.shape) > 1 else _C
    dtype = CompileTimeObject(_element_for(model).dtype) if dtype == NONE else dtype
    fill = fill_value and computed(frame.builder, fill_value)
    return _make(frame, Group(model.shape) if shape == NONE else shape, dtype, order, fill)


def _filled_like(fill: Value | None) -> Callable[..., Value]:
    return lambda frame, a, dtype=NONE, order=_KEEP, *, shape=NONE: _like(
        frame, a, fill, dtype, order, shape=shape
    )


for _plain, _similar, _fill in (
    (np.empty, np.empty_like, None),
    (np.zeros, np.zeros_like, ir.ZERO),
    (np.ones, np.ones_like, ir.ONE),
):
    NEW.enter(_plain, handler=_filled(_fill))
    NEW.enter(_similar, handler=_filled_like(_fill), is_lazy=True, is_fusable=True)
NEW.enter(
    np.ndarray,
    handler=lambda frame, shape, dtype=NONE, *, order=_C: _make(frame, shape, dtype, order, None),
)


def _element_for(value: Value) -> Element:
    """The dtype that `np.array` gives it."""
    if isinstance(value, View):
        return value.element
    kinds: list[Scalar] = []
    doubtful: list[UnionNumber] = []
    for each in within(value):
        if isinstance(each, UnionNumber):
            doubtful.append(each)
        elif isinstance(each, View):
            kinds.append(scalar_of(each.element.dtype))
        elif isinstance(each, ArrayExpression):
            kinds.append(ir.scalar_type(each.element).numpy)
        elif isinstance(each, DynamicList):
            kind = each.kind.element if isinstance(each.kind, Array) else each.kind
            kinds += [scalar_of(kind.dtype)] if kind else []
        else:
            kinds.append(ir.scalar_type(mixed.as_element(each)))
    for each in doubtful:
        outcomes = {promote([*kinds, kind.numpy]) for kind in each.kinds}
        kinds.append(
            outcomes.pop() if len(outcomes) == 1 else ir.scalar_type(mixed.as_element(each))
        )
    return promote(kinds or [FLOAT.numpy])


def _shape_for(frame: Frame, value: Value) -> tuple[ir.Expr, ...]:
    if isinstance(value, DynamicList):
        return (lists.length(value),)
    if not isinstance(value, Group):
        return value.shape if isinstance(value, View | ArrayExpression) else ()
    first, *others = [_shape_for(frame, each) for each in value.members] or [()]
    for other in others:
        if len(other) != len(first):
            raise Refusal(
                "the members of this array differ in their number of axes", "Make them alike."
            )
        is_same = all_of(*(test("eq", a, b) for a, b in zip(first, other, strict=True) if a != b))
        frame.builder.check(is_same, ValueError, "setting an array element with a sequence")
    return integer(len(value.members)), *first


def _places(fresh: View, value: Value) -> Iterator[tuple[View, Value]]:
    if isinstance(value, Group):
        for position, member in enumerate(value.members):
            yield from _places(arrays.view_of_row(fresh, integer(position)), member)
    elif value != DynamicList(None):
        yield fresh, value


def _stacked(items: Any) -> Any:
    if not len(items):
        raise ValueError("a kernel cannot tell the shape of an empty list of arrays")
    result = np.empty((len(items), *items[0].shape), items[0].dtype)
    for k, each in enumerate(items):
        if each.shape != result.shape[1:]:
            raise ValueError("setting an array element with a sequence")
        result[k] = each[()]
    return result


def _with_lists_stacked(frame: Frame, value: Value) -> Value:
    if isinstance(value, Group):
        return Group(tuple(_with_lists_stacked(frame, each) for each in value.members))
    if lists_arrays(value):
        return frame.invoke_function(_stacked, [value], {})
    return iteration.as_list(frame, value) if isinstance(value, Range) else value


@NEW.primitive(np.array, is_lazy=True)
def _array(
    frame: Frame,
    object: Value,
    dtype: Value = NONE,
    *,
    order: Value = _KEEP,
    ndmin: Value = ir.ZERO,
    copy: Value = ir.TRUE,
) -> Value:
    from keepwarm.kernel._front import sweeps

    if copy != ir.TRUE:
        raise Refusal("np.array always copies in a kernel", "Use np.asarray.")
    _require_memory(frame)
    builder = frame.builder
    value = _with_lists_stacked(frame, object)
    kind = _element_for(value) if dtype == NONE else named_type(dtype)
    if not isinstance(kind, Scalar):
        raise Refusal(f"{describe(value)} cannot be copied as a whole", "Copy each field.")
    if order == _KEEP:
        order = _C
        if isinstance(value, View | ArrayExpression):
            order = CompileTimeObject(sweeps.order_of(sweeps.deferred(frame, value)))
    if isinstance(value, View) and lists_arrays(object) and (kind, order) == (value.element, _C):
        fresh, places = value, []  # It is a copy already.
    else:
        shape = Group(_shape_for(frame, value))
        fresh = _make(frame, shape, CompileTimeObject(kind.dtype), order, None)
        places = list(_places(fresh, value))
    for place, each in places:
        if isinstance(each, DynamicList) and each.items and isinstance(own := each.kind, Scalar):
            # Python's ints are checked against the dtype, as in NumPy.
            each = elementwise.on_numbers(
                frame, lambda item, own=own: coerce(builder, cast(item, own), kind), each.items
            )
        if isinstance(each, View | ArrayExpression):
            sweeps.store(builder, place, sweeps.deferred(frame, each))
        else:
            stored = unmixed(builder, each, kind, lambda one: coerce(builder, one, kind))
            builder.emit(ir.Store(place.data, None, stored))
    extra = max(constant_int(frame, ndmin, "ndmin") - len(fresh.shape), 0)
    return replace(
        fresh, shape=(ir.ONE,) * extra + fresh.shape, strides=(ir.ZERO,) * extra + fresh.strides
    )


@NEW.primitive(np.asarray, np.asanyarray, is_fusable=True)
def _asarray(frame: Frame, a: Value, dtype: Value = NONE) -> Value:
    if frame.unit.is_fused and dtype != NONE:
        return elementwise.on_numbers(
            frame, functools.partial(cast, kind=scalar_of(named_type(dtype).dtype)), a
        )
    is_same = isinstance(a, View) and (dtype == NONE or named_type(dtype) == a.element)
    return a if is_same or frame.unit.is_fused else _array(frame, a, dtype)


@NEW.primitive(np.copy, is_lazy=True, is_fusable=True)
def _copy(frame: Frame, a: Value, order: Value = _KEEP) -> Value:
    if frame.unit.is_fused:
        return elementwise.on_numbers(frame, lambda element: element, a)
    return _array(frame, a, order=order)


@NEW.primitive(np.ndarray.copy, is_lazy=True, is_fusable=True)
def _copy_in_c_order(frame: Frame, a: Value, /, order: Value = _C) -> Value:
    return a if isinstance(a, Number | UnionNumber) else _copy(frame, a, order)


@NEW.primitive(np.ndarray.fill, changes_first=True)
def _fill_with(frame: Frame, a: Value, value: Value, /) -> Value:
    if not isinstance(a, View):
        raise Refusal(f"fill changes an array, and has {describe(a)}", "Assign the value instead.")
    elementwise.write(frame, a, mixed.as_element(value) if isinstance(value, View) else value)
    return NONE

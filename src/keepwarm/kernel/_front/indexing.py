"""Indexing with masks and with arrays of integers."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import (
    arrays,
    elementwise,
    folds,
    operands,
    reshaping,
    sweeps,
)
from keepwarm.kernel._front.arrays import Selection
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.conversions import cast, nonzero
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.operands import computed
from keepwarm.kernel._front.values import (
    NONE,
    ArrayExpression,
    CompileTimeObject,
    DynamicList,
    Group,
    Number,
    UnionNumber,
    Value,
    View,
    describe,
    number,
)
from keepwarm.kernel._logic import (
    all_of,
    any_of,
    item,
    load,
    negation,
    plus,
    select,
    test,
    times,
)
from keepwarm.kernel._types import INT, INT64, Scalar

Key = Value | arrays.Slice
_WHOLE = arrays.Slice(None, None, None)


def select_from(frame: Frame, view: View, keys: Sequence[Key]) -> Selection | View | arrays.Place:
    sweeps.require_c(frame)
    given = [_as_key(frame, key) for key in keys]
    if not any(isinstance(key, View | ArrayExpression) for key in given):
        return arrays.subscript(frame.builder, view, given)
    sweeps.deferred(frame, view)  # It refuses records.
    return Selection(view, given)


def _as_key(frame: Frame, key: Key) -> Key:
    if isinstance(key, Group | DynamicList):
        is_empty = key in (Group(()), Group((), is_list=True), DynamicList(None))
        key = frame.apply(np.array, key, CompileTimeObject(np.intp) if is_empty else NONE)
    if not isinstance(key, View | ArrayExpression):
        return key
    if _kind_of(frame, key).kind not in "biu":
        raise Refusal(f"an index cannot be {describe(key)}", "Convert it with .astype(int).")
    return key if key.shape else load(operands.as_view(frame, key).data)


def _kind_of(frame: Frame, key: View | ArrayExpression) -> Scalar:
    return ir.scalar_type(sweeps.deferred(frame, key).element)


def _is_mask(frame: Frame, key: Key) -> bool:
    return isinstance(key, View | ArrayExpression) and _kind_of(frame, key).kind == "b"


def settled(frame: Frame, selection: Selection) -> Selection:
    """For one that is both read and written: its keys are worked out once."""
    keys = [
        computed(frame.builder, k) if isinstance(k, ArrayExpression) else k for k in selection.keys
    ]
    return Selection(selection.view, keys)


def _whole_mask(frame: Frame, selection: Selection) -> ArrayExpression | None:
    """The one key, if it is a mask for every axis."""
    view, (key, *others) = selection
    if (
        others
        or not isinstance(key, View | ArrayExpression)
        or not _is_mask(frame, key)
        or len(key.shape) != len(view.shape)
    ):
        return None
    _check_mask(frame.builder, key.shape, view.shape)
    return replace(sweeps.deferred(frame, key), shape=view.shape)


def _check_mask(builder: Builder, shape: Sequence[ir.Expr], lengths: Sequence[ir.Expr]) -> None:
    text = "boolean index did not match indexed array: the axis has size {} and the mask {}"
    for own, wanted in zip(shape, lengths, strict=False):
        if own != wanted:
            builder.check(test("eq", own, wanted), IndexError, text, wanted, own)


def _count(builder: Builder, mask: ArrayExpression) -> ir.Expr:
    ones = replace(mask, element=cast(mask.element, INT64))
    total = number(folds.reduce(builder, "sum", ones, range(len(mask.shape)), INT64))
    return builder.as_length(cast(total, INT))


def _beside(mask: ArrayExpression, view: View, source: ir.Var) -> ArrayExpression:
    return replace(mask, sources=mask.sources | {source: view})


def read(frame: Frame, selection: Selection) -> Value:
    builder, view = frame.builder, selection.view
    mask = _whole_mask(frame, selection)
    if mask is None:
        places = _places(frame, selection, is_written=False)
        return replace(places, element=load(places.element))
    if not sweeps.is_cheap(mask):
        mask = sweeps.elements_of(sweeps.in_new_memory(builder, mask))
    count, place = _count(builder, mask), sweeps.place_in(view)
    # Each element is stored, and kept only if it is wanted: a branch would often be guessed wrong.
    result = arrays.allocate(builder, [plus(count, ir.ONE)], view.element, "C", zeroed=False)
    kept = builder.variable(ir.ZERO, "kept")
    body: list[ir.Stmt] = [
        ir.Store(item(result.data, ir.Op("min", (kept, count), INT)), None, load(place)),
        ir.Assign(kept, plus(kept, cast(mask.element, INT))),
    ]
    sweeps.each_element(builder, _beside(mask, view, place), body, range(len(view.shape)))
    return replace(result, shape=(count,))


def write(frame: Frame, selection: Selection, given: Value) -> None:
    builder, view = frame.builder, selection.view
    kind = view.element
    assert isinstance(kind, Scalar)
    builder.check(view.writable, ValueError, "assignment destination is read-only")
    if isinstance(given, Group | DynamicList):
        given = frame.apply(np.array, given, CompileTimeObject(kind.dtype))
    mask = _whole_mask(frame, selection)
    if mask and not isinstance(given, View | ArrayExpression):
        filler = sweeps.as_assigned(frame, given, kind, ()).element
        sweeps.assign(frame, view, elementwise.on_numbers(frame, select, mask, filler, view))
        return
    if isinstance(given, View | ArrayExpression):
        given = _apart_from(frame, view, given)
    if mask and isinstance(given, View):
        _write_through(frame, view, _apart_from(frame, view, selection.keys[0]), given)
        return
    places = _places(frame, selection, is_written=True)
    value = sweeps.as_assigned(frame, given, kind, places.shape)
    storing = ir.Store(places.element, None, cast(value.element, kind))
    whole = replace(places, sources=places.sources | value.sources)
    sweeps.each_element(builder, whole, [storing], range(len(places.shape)))


def _apart_from(frame: Frame, target: View, array: Key) -> View:
    """The array in memory that no store to the target can change."""
    assert isinstance(array, View | ArrayExpression)
    if isinstance(array, ArrayExpression):
        return sweeps.in_new_memory(frame.builder, array)
    return reshaping.or_a_copy(frame, arrays.are_apart(array, target), array, array)


def _write_through(frame: Frame, view: View, key: View, values: View) -> None:
    builder, mask = frame.builder, replace(sweeps.elements_of(key), shape=view.shape)
    if len(values.shape) > 1:
        raise Refusal(
            f"a mask takes a vector of values, and has {describe(values)}",
            "Index them with it too.",
        )
    count, values = _count(builder, mask), values if values.shape else arrays.with_axes(values, [0])
    (length,) = values.shape
    text = "cannot assign {} input values to the {} output values where the mask is true"
    builder.check(
        any_of(test("eq", length, count), test("eq", length, ir.ONE)),
        ValueError,
        text,
        length,
        count,
    )
    values = sweeps.stretched(builder, values, (count,))
    taken, place = builder.variable(ir.ZERO, "taken"), sweeps.place_in(view)
    value = cast(load(arrays.view_of_row(values, taken).data), load(place).type)
    steps: list[ir.Stmt] = [ir.Store(place, None, value), ir.Assign(taken, plus(taken, ir.ONE))]
    body: list[ir.Stmt] = [ir.If(nonzero(mask.element), steps)]
    sweeps.each_element(builder, _beside(mask, view, place), body, range(len(view.shape)))


def _spelled_out(frame: Frame, view: View, keys: list[Key]) -> list[Key]:
    """With the indices of its true elements for a mask, and a key for every axis."""
    widths = [int(key not in (NONE, CompileTimeObject(...))) for key in keys]
    for position, key in enumerate(keys):
        if isinstance(key, View | ArrayExpression) and _is_mask(frame, key):
            widths[position] = len(key.shape)
    spare = len(view.shape) - sum(widths)
    if spare < 0 or keys.count(CompileTimeObject(...)) > 1:
        raise Refusal(f"{describe(view)} is given too many indices", "Give one for each axis.")
    spelled: list[Key] = []
    axis = 0
    for key, width in zip(keys, widths, strict=True):
        if key == CompileTimeObject(...):
            spelled += [_WHOLE] * spare
            axis += spare
        elif isinstance(key, View | ArrayExpression) and _is_mask(frame, key):
            _check_mask(frame.builder, key.shape, view.shape[axis:])
            indices = frame.apply(np.nonzero, key)
            assert isinstance(indices, Group)
            spelled += indices.members
        else:
            spelled.append(key)
        axis += width
    return spelled


def _places(frame: Frame, selection: Selection, is_written: bool) -> ArrayExpression:
    """The address of each element that is picked."""
    builder = frame.builder
    is_advanced = [not isinstance(key, arrays.Slice | CompileTimeObject) for key in selection.keys]
    first, last = is_advanced.index(True), len(is_advanced) - is_advanced[::-1].index(True)
    keys = _spelled_out(frame, selection.view, selection.keys)
    basic = [_WHOLE if isinstance(key, View | ArrayExpression) else key for key in keys]
    view = builder.snapshot(arrays.read(arrays.subscript(builder, selection.view, basic)), "picked")
    assert isinstance(view, View)
    remaining = [
        key
        for key in keys
        if isinstance(key, View | ArrayExpression | arrays.Slice | CompileTimeObject)
    ]
    indices = {k: key for k, key in enumerate(remaining) if isinstance(key, View | ArrayExpression)}
    rest = [k for k in range(len(view.shape)) if k not in indices]
    # The axes of the indices take their place, or if slices stand between them, come first.
    at = min(indices) if all(is_advanced[first:last]) else 0
    common = functools.reduce(
        functools.partial(sweeps.broadcast, builder, error=IndexError),
        (each.shape for each in indices.values()),
    )
    others = replace(
        view, shape=tuple(view.shape[k] for k in rest), strides=tuple(view.strides[k] for k in rest)
    )
    place = sweeps.place_in(view)
    offset: ir.Expr = ir.ZERO
    sources = {place: arrays.with_axes(others, range(at, at + len(common)))}
    for axis, key in indices.items():
        stored = _apart_from(frame, view, key) if is_written else operands.as_view(frame, key)
        _check_bounds(builder, stored, view.shape[axis], times(*common))
        trailing = range(len(stored.shape), len(stored.shape) + len(rest) - at)
        index = sweeps.elements_of(arrays.with_axes(stored, trailing))
        sources |= index.sources
        position = ir.Op("wrap", (cast(index.element, INT), view.shape[axis]), INT)
        offset = plus(offset, times(position, view.strides[axis]))
    shape = (*others.shape[:at], *common, *others.shape[at:])
    return ArrayExpression(
        arrays.advance(place, offset, view.has_byte_strides), [], sources, shape, (view,)
    )


def _check_bounds(builder: Builder, indices: View, length: ir.Expr, count: ir.Expr) -> None:
    """All of them before any is used, as in NumPy. Only a failure takes the slow loop."""
    each = sweeps.elements_of(indices)
    index = cast(each.element, INT)
    is_inside = test("in_bounds", index, length)
    failed = folds.reduce(
        builder,
        "any",
        replace(each, element=cast(negation(is_inside), INT64)),
        range(len(each.shape)),
        INT64,
    )
    with builder.into([]) as slowly:
        with builder.into([]) as body:
            builder.check(
                is_inside,
                IndexError,
                "index {} is out of bounds for an axis with size {}",
                index,
                length,
            )
        sweeps.each_element(builder, each, body, range(len(each.shape)))
    builder.emit(ir.If(all_of(nonzero(number(failed)), test("gt", count, ir.ZERO)), slowly))


def concatenation(
    frame: Frame, maker: object, keys: Sequence[Key], are_slices: Sequence[bool]
) -> Value:
    """`np.r_[...]`, or `np.c_[...]`."""
    parts = []
    for key, is_slice in zip(keys, are_slices, strict=True):
        assert not isinstance(key, arrays.Slice)
        if isinstance(key, CompileTimeObject):
            raise Refusal("np.r_ and np.c_ take no options in a kernel", "Use np.concatenate.")
        if is_slice:
            assert isinstance(key, Group)
            start, stop, step = key.members
            if isinstance(step, Number) and ir.scalar_type(step).kind == "c":
                key = frame.apply(
                    np.linspace, start, stop, frame.apply(int, frame.apply(abs, step))
                )
            else:
                key = frame.apply(np.arange, start, stop, step)
        elif len(keys) == 1 and isinstance(key, Group) and not key.is_list:
            return concatenation(frame, maker, key.members, [False] * len(key.members))
        is_number = isinstance(key, Number | UnionNumber)
        parts.append(key if is_number else operands.as_view(frame, key))
    return frame.apply(type(maker), Group(tuple(parts)))


def grid(frame: Frame, keys: Sequence[Key], is_open: bool) -> Value:
    """`np.mgrid[...]`, or `np.ogrid[...]`."""
    slices = [key for key in keys if isinstance(key, Group)]
    dtype = frame.apply(
        np.result_type,
        CompileTimeObject(np.intp),
        *(frame.apply(np.real, v) for key in slices for v in key.members),
    )
    axes = []
    for position, key in enumerate(slices):
        given = [*key.members, dtype, ir.TRUE if len(slices) == 1 else ir.FALSE]
        axis = frame.apply(type(np.mgrid), *given)
        assert isinstance(axis, View)
        axes.append(arrays.with_axes(axis, [k for k in range(len(slices)) if k != position]))
    if len(axes) == 1:
        return axes[0]
    if is_open:
        return Group(tuple(axes))
    shape = Group(tuple(axis.shape[k] for k, axis in enumerate(axes)))
    return frame.apply(
        np.array,
        Group(tuple(frame.apply(np.broadcast_to, each, shape) for each in axes)),
    )

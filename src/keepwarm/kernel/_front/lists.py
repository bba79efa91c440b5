"""Lists of numbers or arrays that change.

A list that changes its length lives in the variables of one name, so it may have no other.
"""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arrays, listed_arrays, mixed
from keepwarm.kernel._front.builder import Builder, Unreachable
from keepwarm.kernel._front.conversions import as_index, cast
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.joins import common_kind, empty_list
from keepwarm.kernel._front.operands import computed
from keepwarm.kernel._front.values import (
    DynamicList,
    Group,
    Number,
    UnionNumber,
    Value,
    View,
    describe,
    lists_arrays,
)
from keepwarm.kernel._logic import item, load, plus, times
from keepwarm.kernel._types import INT, Array, Scalar


def length(value: DynamicList) -> ir.Expr:
    return value.items.shape[0] if value.items else ir.ZERO


def as_piece(frame: Frame, item: Value) -> Value:
    """An item in the form in which it is added to a list: a number, or a list of one array."""
    item = computed(frame.builder, item)
    if isinstance(item, View):
        return listed_arrays.list_of(frame.builder, item)
    if isinstance(item, Number | UnionNumber):
        return item
    raise Refusal(
        f"a list whose length is not fixed holds numbers or arrays, and this is {describe(item)}",
        "Make each item an array, with np.array.",
    )


def pieces_of(frame: Frame, part: Value) -> list[Value]:
    """The numbers, vectors and lists that add up to the items of a tuple, a list or an array."""
    if isinstance(part, Group):
        return [as_piece(frame, each) for each in part.members]
    if isinstance(part, View) and len(part.shape) > 1:
        return [gathered(frame, part.shape[0], functools.partial(arrays.row, part))]
    if isinstance(part, View) and part.shape and isinstance(part.element, Scalar):
        return [part]
    if not isinstance(part, DynamicList):
        raise Refusal(f"a list cannot be made of {describe(part)}", "Give it a list or an array.")
    return [part] if part.kind else []


def _kind_with(kind: Scalar | Array | None, piece: Value) -> Scalar | Array:
    kinds: list[Any] = [kind] if kind else []
    if isinstance(piece, DynamicList | View):
        kinds.append(piece.kind if isinstance(piece, DynamicList) else piece.element)
    else:
        kinds += mixed.kinds_of(piece)
    common: Scalar | Array = kinds[0]
    for other in kinds:
        wider = common_kind(common, other)
        if not wider:
            raise Refusal(
                f"this list would hold both {common} and {other}",
                "Give its items one type, for example with float() or .astype().",
            )
        common = wider
    return common


def size_of(piece: Value) -> ir.Expr:
    if isinstance(piece, DynamicList):
        return length(piece)
    return piece.shape[0] if isinstance(piece, View) else ir.ONE


def put(frame: Frame, piece: Value, data: ir.Expr) -> None:
    """Store the items of a piece, from this place in a list on."""
    source = piece.items if isinstance(piece, DynamicList) else piece
    if not isinstance(source, View):
        frame.builder.emit(ir.Store(data, None, mixed.as_element(piece)))
    elif lists_arrays(piece):
        listed_arrays.copy_items(frame.builder, source, data)
    else:
        from keepwarm.kernel._front import sweeps

        goal = View(data, source.shape, (ir.ONE,), False, ir.TRUE, arrays.NO_ORIGIN)
        sweeps.store(frame.builder, goal, sweeps.elements_of(source))


def new(frame: Frame, count: ir.Expr, kind: Scalar | Array) -> DynamicList:
    if frame.unit.is_fused or frame.unit.target != "c":
        raise Refusal("a list can change only in a kernel for C", "Use a tuple, or pass an array.")
    if isinstance(kind, Array):
        items = listed_arrays.new_items(frame.builder, count)
    else:
        items = arrays.allocate(frame.builder, [count], kind.numpy, "C", zeroed=False)
    return DynamicList(items, items.shape[0], kind)


def gathered(frame: Frame, count: ir.Expr, item_at: Callable[[ir.Expr], Value]) -> DynamicList:
    """A new list of the items at each index."""
    builder, index = frame.builder, ir.Var("k", INT)
    with builder.into([]) as body:
        piece = as_piece(frame, item_at(index))
    result = new(frame, count, _kind_with(None, piece))
    assert result.items
    with builder.into(body):
        put(frame, piece, item(result.items.data, index))
    builder.emit(ir.For(index, ir.ZERO, count, 1, body, ir.Label()))
    return result


def joined(frame: Frame, *parts: Value) -> DynamicList:
    """A new list of the items of some lists, tuples and arrays."""
    pieces = [each for part in parts for each in pieces_of(frame, part)]
    kind = None
    for piece in pieces:
        kind = _kind_with(kind, piece)
    if kind is None:
        return DynamicList(None)
    starts = list(itertools.accumulate([ir.ZERO, *map(size_of, pieces)], plus))
    result = new(frame, starts[-1], kind)
    assert result.items
    for piece, start in zip(pieces, starts, strict=False):
        put(frame, piece, item(result.items.data, start))
    return result


def repeated(frame: Frame, values: Value, count: Value) -> DynamicList:
    """`[0.0] * n`."""
    once, builder = joined(frame, values), frame.builder
    if not once.items or not once.kind:
        return once
    copies = builder.variable(
        ir.Op("max", (as_index(builder, count, "a count"), ir.ZERO), INT), "copies"
    )
    builder.check(
        arrays.is_small_enough([copies, length(once)], 16), MemoryError, "the list is too long"
    )
    result, turn = new(frame, times(copies, length(once)), once.kind), ir.Var("k", INT)
    assert result.items
    with builder.into([]) as body:
        put(frame, once, item(result.items.data, times(turn, length(once))))
    builder.emit(ir.For(turn, ir.ZERO, copies, 1, body, ir.Label()))
    return result


def element(builder: Builder, value: DynamicList, index: ir.Expr) -> Value:
    """For an index that is known to be in bounds."""
    if not value.items or not value.kind:
        raise Unreachable
    slot = item(value.items.data, index)
    if isinstance(value.kind, Array):
        return listed_arrays.array_at(builder, slot, value.kind)
    return cast(load(slot), value.kind)


def subscript(frame: Frame, value: DynamicList, key: Value | arrays.Slice) -> Value:
    if isinstance(key, arrays.Slice):
        if not value.items:
            return value
        part = arrays.subscript(frame.builder, value.items, [key])
        assert isinstance(part, View)
        return joined(frame, replace(value, items=part))
    return element(frame.builder, value, _position(frame, value, key))


def _position(frame: Frame, value: DynamicList, key: Value) -> ir.Expr:
    index = frame.builder.share(as_index(frame.builder, key), "index")
    return arrays.position(frame.builder, index, length(value), "list index out of range")


def place(
    frame: Frame, target: ast.Subscript, value: DynamicList, key: Value | arrays.Slice
) -> arrays.Place:
    """For `values[i] = ...`."""
    if isinstance(key, arrays.Slice) or not isinstance(target.value, ast.Name):
        raise Refusal("a list is assigned to by its name, one element at a time", "Use an array.")
    if not value.items or not value.kind:
        _position(frame, value, key)
        raise Unreachable
    _require_own(value)
    found = arrays.subscript(frame.builder, value.items, [as_index(frame.builder, key)])
    assert isinstance(found, arrays.Place)
    return found._replace(list_name=target.value.id, list_kind=value.kind)


def assign(frame: Frame, slot: arrays.Place, value: Value) -> None:
    piece = as_piece(frame, value)
    admit(frame, slot.list_name, piece)
    put(frame, piece, slot.pointer)


def _require_own(value: DynamicList) -> None:
    if value.items and value.items.writable == ir.FALSE:
        raise Refusal("a kernel cannot change a list that is passed to it", "Pass an array.")


def admit(frame: Frame, name: str, given: Value) -> DynamicList:
    """Make the named list one of a type that this value has too."""
    held = frame.read(name)
    assert isinstance(held, DynamicList)
    kind = _kind_with(held.kind, given)
    if kind != held.kind and name in frame.names:
        frame.bind(
            name,
            replace(held, kind=kind) if held.kind else empty_list(kind),
            frame.names[name].line,
        )
    return frame.read(name)  # type: ignore[return-value]

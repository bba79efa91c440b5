"""Lists of numbers that change.

A list that changes its length lives in the variables of one name, so it may have no other.
"""

from __future__ import annotations

import ast
from dataclasses import replace

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arrays, mixed
from keepwarm.kernel._front.builder import Unreachable
from keepwarm.kernel._front.conversions import as_index, cast
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.joins import empty_list
from keepwarm.kernel._front.values import (
    DynamicList,
    Group,
    Number,
    UnionNumber,
    Value,
    View,
    describe,
)
from keepwarm.kernel._logic import item, load, plus, times
from keepwarm.kernel._types import INT, Scalar


def length(value: DynamicList) -> ir.Expr:
    return value.items.shape[0] if value.items else ir.ZERO


def require_number(value: Value) -> Value:
    if isinstance(value, Number | UnionNumber):
        return value
    raise Refusal(
        f"a list whose length is not fixed holds numbers, and this is {describe(value)}",
        "Make an array with np.empty, and fill its rows.",
    )


def _kind_with(kind: Scalar | None, value: Value) -> Scalar:
    """A float among float64s is one of them, and so is an int among int64s."""
    if isinstance(value, DynamicList):
        kinds = [value.kind] if value.kind else []
    elif isinstance(value, View) and len(value.shape) == 1 and isinstance(value.element, Scalar):
        kinds = [value.element]
    else:
        kinds = list(mixed.kinds_of(require_number(value)))
    first, *others = dict.fromkeys([kind, *kinds] if kind else kinds)
    if stranger := next((each for each in others if each.numpy != first.numpy), None):
        raise Refusal(
            f"this list would hold both {first} and {stranger}",
            "Give its numbers one type, for example with float().",
        )
    return first.numpy if others else first


def copy_items(frame: Frame, source: View, data: ir.Expr) -> None:
    from keepwarm.kernel._front import sweeps

    goal = View(data, source.shape, (ir.ONE,), False, ir.TRUE, arrays.NO_ORIGIN)
    sweeps.store(frame.builder, goal, sweeps.elements_of(source))


def new(frame: Frame, count: ir.Expr, kind: Scalar) -> DynamicList:
    if frame.unit.is_fused or frame.unit.target != "c":
        raise Refusal("a list can change only in a kernel for C", "Use a tuple, or pass an array.")
    items = arrays.allocate(frame.builder, [count], kind.numpy, "C", zeroed=False)
    return DynamicList(items, items.shape[0], kind)


def joined(frame: Frame, *parts: Value) -> DynamicList:
    """A new list of the numbers in some lists, tuples and vectors."""
    pieces = [
        each
        for part in parts
        for each in (part.members if isinstance(part, Group) else [part])
        if each != DynamicList(None)
    ]
    kind = None
    for piece in (each for part in parts if isinstance(part, Group) for each in part.members):
        require_number(piece)
    for piece in pieces:
        kind = _kind_with(kind, piece)
    if kind is None:
        return DynamicList(None)
    vectors = [each.items if isinstance(each, DynamicList) else each for each in pieces]
    starts: list[ir.Expr] = [ir.ZERO]
    for each in vectors:
        starts.append(plus(starts[-1], each.shape[0] if isinstance(each, View) else ir.ONE))
    result = new(frame, starts[-1], kind)
    assert result.items
    for each, start in zip(vectors, starts, strict=False):
        place = item(result.items.data, start)
        if isinstance(each, View):
            copy_items(frame, each, place)
        elif each:
            frame.builder.emit(ir.Store(place, None, mixed.as_element(each)))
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
        copy_items(frame, once.items, item(result.items.data, times(turn, length(once))))
    builder.emit(ir.For(turn, ir.ZERO, copies, 1, body, ir.Label()))
    return result


def element(value: DynamicList, index: ir.Expr) -> ir.Expr:
    """For an index that is known to be in bounds."""
    if not value.items or not value.kind:
        raise Unreachable
    return cast(load(item(value.items.data, index)), value.kind)


def subscript(frame: Frame, value: DynamicList, key: Value | arrays.Slice) -> Value:
    if isinstance(key, arrays.Slice):
        if not value.items:
            return value
        part = arrays.subscript(frame.builder, value.items, [key])
        assert isinstance(part, View)
        return replace(joined(frame, part), kind=value.kind)
    return element(value, _position(frame, value, key))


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

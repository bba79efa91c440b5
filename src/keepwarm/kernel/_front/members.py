"""Attributes, and the items of what is not an array."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arrays, flat, mixed
from keepwarm.kernel._front.conversions import as_index, cast
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.joins import conform, join
from keepwarm.kernel._front.operands import computed
from keepwarm.kernel._front.values import (
    ArrayExpression,
    CompileTimeObject,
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
from keepwarm.kernel._logic import integer, select, test, times
from keepwarm.kernel._types import INT, Scalar, Struct

_OF_ARGUMENTS = (
    "Take slices, views and shapes of the arguments, in the fused function itself or before the "
    "call."
)


def attribute(frame: Frame, owner: Value, name: str) -> Value | arrays.Place:
    match owner, name:
        case CompileTimeObject(live), _:
            try:
                return frame.unit.value_of(getattr(live, name))
            except AttributeError as cause:
                raise Refusal(str(cause), "Check the spelling.") from None
        case Group(members, names), _ if name in names:
            return members[names.index(name)]
        case ArrayExpression(element), "real" | "imag":
            return replace(owner, element=part_of(element, name))
        case ArrayExpression(), _:
            return attribute(frame, computed(frame.builder, owner), name)
        case View(), "real" | "imag" if isinstance(owner.element, Scalar):
            return part_of_array(frame, owner, name)
        case View(), "flat" if owner.shape or isinstance(owner.element, Scalar):
            return flat.elements(frame.builder, owner)
        case View(), _:
            return _of_array(owner, name)
        case UnionNumber(), _:
            return mixed.for_each_type(
                frame.builder, lambda each: arrays.read(attribute(frame, each, name)), owner
            )
        case FusedArray(element, fold=None), "real" | "imag":
            return replace(owner, element=number(arrays.read(attribute(frame, element, name))))
        case FusedArray(element, fold=None), "dtype":
            return CompileTimeObject(ir.scalar_type(element).dtype)
        case FusedArray(), _:
            raise Refusal(f"{describe(owner)} has no attribute {name!r} here", _OF_ARGUMENTS)
    if isinstance(owner, Number):
        kind = ir.scalar_type(owner)
        if name in ("real", "imag") and kind.kind != "b":
            return part_of(owner, name)
        if name == "dtype" and not kind.python:
            return CompileTimeObject(kind.dtype)
        if name in ("shape", "ndim", "size") and not kind.python:
            return Group(()) if name == "shape" else integer(int(name == "size"))
    raise Refusal(
        f"{describe(owner)} has no attribute {name!r} in a kernel",
        "Use an operator or a function of math or NumPy. To collect values, fill an array.",
    )


def part_of(value: ir.Expr, name: str) -> ir.Expr:
    """Its "real" or its "imag"."""
    kind = ir.scalar_type(value)
    if kind.kind == "c":
        return ir.Op(name, (value,), kind.part)
    return value if name == "real" else cast(ir.ZERO, kind)


def part_of_array(frame: Frame, view: View, name: str) -> Value:
    kind, pointer = view.element, ir.pointer_type(view.data)
    if not isinstance(kind, Scalar):
        raise Refusal(f"{describe(view)} has no {name} part", "Take one field first.")
    if kind.kind != "c":
        zeros = view if name == "real" else frame.apply(np.zeros_like, view)
        assert isinstance(zeros, View)
        return view if name == "real" else replace(zeros, writable=ir.FALSE)
    data = ir.Op("cast", (view.data,), pointer._replace(element=kind.part))
    strides = (
        view.strides
        if view.has_byte_strides
        else tuple(times(each, integer(2)) for each in view.strides)
    )
    return replace(
        view,
        data=arrays.advance(data, integer(int(name == "imag")), in_bytes=False),
        strides=strides,
    )


def _of_array(view: View, name: str) -> Value | arrays.Place:
    fields = view.element.fields if isinstance(view.element, Struct) else ()
    is_field = any(each.name == name for each in fields)
    match name:
        case _ if is_field and not view.shape:
            pass
        case "shape":
            return Group(view.shape)
        case "size":
            return times(*view.shape)
        case "ndim":
            return integer(len(view.shape))
        case "dtype":
            return CompileTimeObject(view.element.dtype)
        case "itemsize":
            return integer(view.element.size)
        case "T":
            return arrays.transposed(view)
        case "nbytes":
            return times(*view.shape, integer(view.element.size))
    if is_field:
        return arrays.field(view, name)
    raise Refusal(
        f"{describe(view)} has no attribute {name!r} in a kernel",
        "Arrays have .shape, .size, .ndim, .dtype, .T, .flat, .real, .imag and some methods.",
    )


def item(frame: Frame, owner: Value, keys: Sequence[Value | arrays.Slice]) -> Value:
    key = keys[0] if len(keys) == 1 else None
    if isinstance(key, Number):
        key = frame.settled(key)
    match owner, key:
        case Group(members), arrays.Slice() as ends:
            known: list[Any] = [end.value if isinstance(end, ir.Const) else end for end in ends]
            if any(isinstance(end, Number) for end in known) or known[2] == 0:
                raise Refusal("a tuple's slice must be constant", "Index it in a loop.")
            return Group(members[slice(*known)], is_list=owner.is_list)
        case Group(members), ir.Const() | ir.Var() | ir.Op() | ir.Load() | UnionNumber() as given:
            index = frame.builder.share(as_index(frame.builder, given), "index")
            is_outside = isinstance(index, ir.Const) and not -len(members) <= index.value < len(
                members
            )
            if is_outside or not members:
                raise Refusal(f"the index is outside {describe(owner)}", "Count from 0.")
            text = f"{'list' if owner.is_list else 'tuple'} index out of range"
            place = arrays.position(frame.builder, index, integer(len(members)), text)
            return member_at(frame, owner, place)
        case FusedArray(), _:
            raise Refusal(f"{describe(owner)} cannot be indexed here", _OF_ARGUMENTS)
        case CompileTimeObject(Mapping() as mapping), CompileTimeObject(name) | ir.Const(name):
            if name not in mapping:
                raise Refusal(f"there is no key {name!r}", "Check the spelling.")
            return frame.unit.value_of(mapping[name])
    raise Refusal(
        f"{describe(owner)} cannot be indexed like this",
        "Index an array or a tuple with integers, or a global dict with a constant.",
    )


def member_at(frame: Frame, group: Group, index: ir.Expr) -> Value:
    """For an index from the front. Where it is not a constant, the members get one type."""
    if isinstance(index, ir.Const):
        return group.members[int(index.value)]
    model = join(group.members, "member", frame.unit.is_fused)
    rows = [conform(frame.builder, member, model) for member in group.members]
    columns = iter(zip(*rows, strict=True))
    place = index if isinstance(index, ir.Var) else frame.builder.variable(index, "index")
    return map_leaves(model, lambda name, leaf: _bisect(place, next(columns), 0))


def _bisect(index: ir.Expr, choices: Sequence[ir.Expr], first: int) -> ir.Expr:
    half = len(choices) // 2
    if not half:
        return choices[0]
    lower, upper = (
        _bisect(index, choices[:half], first),
        _bisect(index, choices[half:], first + half),
    )
    return select(test("lt", index, ir.Const(first + half, INT)), lower, upper)

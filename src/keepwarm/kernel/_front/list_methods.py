"""The methods that change a list."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import elementwise, iteration
from keepwarm.kernel._front.conversions import truth
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.joins import move
from keepwarm.kernel._front.lists import admit, element, length, new, pieces_of, put, size_of
from keepwarm.kernel._front.names import LIST_METHODS, calls_that_read, is_only_name_of_list
from keepwarm.kernel._front.values import (
    NONE,
    CompileTimeObject,
    DynamicList,
    Group,
    Iteration,
    Number,
    Range,
    UnionNumber,
    Value,
    View,
    lists_arrays,
    within,
)
from keepwarm.kernel._logic import integer, item, minus, plus, test, times

_LEAST_ROOM = integer(8)


def sort(frame: Frame, value: DynamicList, *, reverse: Value = ir.FALSE) -> None:
    if lists_arrays(value):
        raise Refusal("a list of arrays cannot be sorted", "Sort their keys with np.argsort.")
    if value.items:
        is_reversed = truth(reverse)
        has_nan = frame.apply(np.any, frame.apply(np.isnan, value.items))
        frame.builder.check(
            test("not", truth(has_nan)), ValueError, "a kernel sorts no list with NaN in it"
        )
        for is_sorted in (False, True):  # Equal numbers keep their order either way.
            with frame.builder.into([]) as reversing:
                _reverse(frame, value.items)
            frame.builder.emit(ir.If(is_reversed, reversing))
            if not is_sorted:
                frame.apply(np.ndarray.sort, value.items, kind=CompileTimeObject("stable"))


def _reverse(frame: Frame, items: View) -> None:
    elementwise.write(frame, items, frame.apply(np.flip, items))


def call_method(
    frame: Frame, node: ast.Attribute, args: Sequence[Value], keywords: dict[str, Value]
) -> Value:
    name, method = getattr(node.value, "id", ""), node.attr
    if method not in LIST_METHODS:
        raise Refusal(f"a list has no {method}() in a kernel", f"It has {', '.join(LIST_METHODS)}.")
    held = frame.names[name].value if name in frame.names else None
    if not isinstance(held, DynamicList) or not is_only_name_of_list(frame.definition.body, name):
        raise Refusal(
            "a list can change only in the function that makes it, and under one name",
            "Make it with [] or list(), and assign it to no other name.",
        )
    heads = (
        frame.definition.liveness.at_head[turn.loop]
        for turn in frame.turns
        if turn.is_parallel and turn.loop
    )
    if any(name in live for live in heads):
        raise Refusal("the turns of a prange cannot share a list", "Use range, or fill an array.")
    if method == "sort" and not args and set(keywords) <= {"reverse"}:
        sort(frame, held, **keywords)
        return NONE
    match method, list(args) if not keywords else None:
        case "append", [given]:
            extend(frame, name, Group((_as_item(frame, name, given),)))
        case "extend", [given]:
            extend(frame, name, given)
        case "reverse", []:
            if held.items:
                _reverse(frame, held.items)
        case "clear", []:
            move(frame.builder, ir.ZERO, length(held))
        case "pop", [] | [ir.Const(-1)]:
            frame.builder.check(
                test("gt", length(held), ir.ZERO), IndexError, "pop from empty list"
            )
            move(frame.builder, minus(length(held), ir.ONE), length(held))
            return frame.builder.snapshot(element(frame.builder, held, length(held)), "last")
        case _:
            raise Refusal(
                f"a list's {method}() does not take these arguments", "Use its plain form."
            )
    return NONE


def _as_item(frame: Frame, name: str, given: Value) -> Value:
    """A tuple of numbers may be kept as an array, if nothing can tell but by making it one."""
    if isinstance(given, Group) and all(isinstance(v, Number | UnionNumber) for v in within(given)):
        readers = calls_that_read(frame.definition.body, name)
        is_hidden = readers is not None and all(
            frame.global_value(each) in (len, np.array, np.asarray, np.stack, np.vstack)
            for each in readers
        )
        return frame.apply(np.array, given) if is_hidden else given
    return given


def extend(frame: Frame, name: str, given: Value) -> None:
    builder = frame.builder
    given = builder.snapshot(
        iteration.as_list(frame, given) if isinstance(given, Range | Iteration) else given
    )
    for piece in pieces_of(frame, given):
        held = admit(frame, name, piece)
        assert held.items and held.kind
        needed = plus(length(held), size_of(piece))
        with builder.into([]) as growing:
            larger = new(frame, plus(times(integer(2), needed), _LEAST_ROOM), held.kind)
            assert larger.items
            put(frame, held, larger.items.data)
            move(
                builder, replace(larger, items=replace(larger.items, shape=held.items.shape)), held
            )
        builder.emit(ir.If(test("gt", needed, held.capacity), growing))
        put(frame, piece, item(held.items.data, length(held)))
        move(builder, needed, length(held))

"""Assigns to names, elements and tuples of them."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import (
    arrays,
    elementwise,
    expressions,
    lists,
    members,
)
from keepwarm.kernel._front.arrays import Selection
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.names import is_only_name_of_array
from keepwarm.kernel._front.operands import in_order
from keepwarm.kernel._front.values import (
    NONE,
    DynamicList,
    FusedArray,
    Group,
    Value,
    View,
    describe,
)
from keepwarm.kernel._logic import integer, test

Target = View | arrays.Place | Selection


def write(frame: Frame, place: Target, value: Value) -> None:
    if isinstance(place, Selection):
        from keepwarm.kernel._front import indexing

        indexing.write(frame, place, value)
        return
    if isinstance(place, arrays.Place) and place.list_name:
        lists.assign(frame, place, value)
    else:
        elementwise.write(frame, place, value)


def _set_shape(frame: Frame, name: str, shape: Value) -> None:
    """`a.shape = ...` changes the array for all its names, so it may have only this one."""
    from keepwarm.kernel._front import reshaping

    view = frame.read(name)
    if (
        not isinstance(view, View)
        or name not in frame.names
        or not is_only_name_of_array(frame.definition.node, name)
    ):
        raise Refusal(
            f"the shape of {name!r} can be set only if it is a new array with no other name",
            f"Write {name} = {name}.reshape(...).",
        )
    frame.bind(
        name,
        reshaping.reshape(frame, view, reshaping.shape_of(frame, shape), in_place=True),
        frame.names[name].line,
    )


def assign_all(frame: Frame, targets: Sequence[ast.expr], value: Value) -> None:
    if len(targets) > 1 or isinstance(targets[0], ast.Tuple | ast.List):
        assign_each(frame, targets, value)
    elif isinstance(targets[0], ast.Name) or getattr(targets[0], "attr", "") == "shape":
        assign(frame, targets[0], value)
    else:
        # The right side comes first, and working out the place may change what it read.
        places: list[Target] = []

        def find_place() -> Value:
            places.append(place_of(frame, targets[0]))
            return NONE

        value, _ = in_order(frame.builder, [lambda: value, find_place])
        with frame.at(targets[0]):
            write(frame, places[0], value)


def assign_each(frame: Frame, targets: Sequence[ast.expr], value: Value) -> None:
    """Assign a value that the assignments themselves may change."""
    nodes = [node for target in targets for node in ast.walk(target)]
    is_plain = not any(isinstance(node, ast.Subscript | ast.Attribute) for node in nodes)
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    if not is_plain or frame.is_read_by(names, value):
        value = frame.builder.snapshot(value)
    for target in targets:
        assign(frame, target, value)


def assign(frame: Frame, target: ast.expr, value: Value) -> None:
    with frame.at(target):
        match target:
            case ast.Name(name):
                frame.bind(name, value, target.lineno)
            case ast.Tuple(parts) | ast.List(parts):
                for part, member in zip(parts, _members_for(frame, parts, value), strict=True):
                    assign(frame, part.value if isinstance(part, ast.Starred) else part, member)
            case ast.Attribute(ast.Name(name), "shape"):
                _set_shape(frame, name, value)
            case _:
                write(frame, place_of(frame, target), value)


def _members_for(frame: Frame, parts: Sequence[ast.expr], value: Value) -> Sequence[Value]:
    star = next((k for k, each in enumerate(parts) if isinstance(each, ast.Starred)), None)
    if star is None:
        return _unpack(frame, value, len(parts))
    if not isinstance(value, Group) or len(value.members) < len(parts) - 1:
        raise Refusal(f"{describe(value)} cannot be unpacked with this *", "Index and slice it.")
    end = len(value.members) - len(parts) + star + 1
    rest = Group(value.members[star:end], is_list=True)
    return *value.members[:star], rest, *value.members[end:]


def _unpack(frame: Frame, value: Value, count: int) -> Sequence[Value]:
    if isinstance(value, DynamicList):
        text = f"cannot unpack {{}} values into {count}"
        frame.builder.check(
            test("eq", lists.length(value), integer(count)), ValueError, text, lists.length(value)
        )
        return [lists.element(frame.builder, value, integer(k)) for k in range(count)]
    if isinstance(value, View) and value.shape:
        length = value.shape[0]
        text = f"cannot unpack {{}} values into {count}"
        frame.builder.check(test("eq", length, integer(count)), ValueError, text, length)
        return [arrays.row(value, integer(k)) for k in range(count)]
    if isinstance(value, Group) and len(value.members) == count:
        return value.members
    advice = (
        "Take each row, as in x = a[0]."
        if isinstance(value, FusedArray)
        else "Give each member one name."
    )
    raise Refusal(f"{describe(value)} cannot be unpacked into {count} names", advice)


def place_of(frame: Frame, target: ast.expr, is_update: bool = False) -> Target:
    with frame.at(target):
        if frame.unit.is_fused:
            raise Refusal("a fused function cannot assign to elements", "Use np.where, or out=.")
        found: Value | Target = NONE
        if isinstance(target, ast.Subscript):
            found = expressions.subscript(frame, target, replaces=not is_update)
        elif isinstance(target, ast.Attribute):
            found = members.attribute(frame, frame.evaluate(target.value), target.attr)
        if isinstance(found, Target):
            return found
        raise Refusal(
            "only the elements of an array can be assigned to",
            "Keep what changes in an array, such as np.zeros(n).",
        )

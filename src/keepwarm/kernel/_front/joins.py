"""Where paths meet, the values that they bring get one set of variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front.arrays import NO_ORIGIN, dense_strides, with_byte_strides
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.conversions import (
    cast,
    convert,
    has_kind,
    holds,
    is_exact,
    option,
    promote,
    unmixed,
)
from keepwarm.kernel._front.values import (
    DynamicList,
    FusedArray,
    Generator,
    Group,
    Number,
    Range,
    UnionNumber,
    Value,
    View,
    describe,
    leaves_of,
    map_leaves,
    number,
    variable_for,
)
from keepwarm.kernel._logic import integer, select
from keepwarm.kernel._types import INT, INT64, Array, Scalar

Slots = Callable[[str, ir.Type], ir.Var]
"""Gives the variable for a leaf's name and type."""


class Mismatch(Refusal):
    def __init__(self, first: Value, second: Value) -> None:
        super().__init__(
            f"this is {describe(first)} on one path and {describe(second)} on another",
            "Give every path a value of the same kind.",
        )


def common_type(values: Sequence[ir.Expr]) -> Scalar:
    """NumPy's promotion, but wide enough for a constant such as the -1 of "not found"."""
    kinds = [ir.scalar_type(value) for value in values]
    kind = promote(kinds)
    known = [value.value for value in values if isinstance(value, ir.Const)]
    if kind.is_integer and not kind.python and not all(holds(kind, each) for each in known):
        return INT64
    return kind


def join(values: Sequence[Value], name: str, promotes: bool, slots: Slots = variable_for) -> Value:
    """A value that each of these can be moved into. What they all agree on stays as it is.

    `promotes` gives numbers one type, as the elements of an array need. Else each keeps its own.
    """
    first = values[0]
    if all(value == first for value in values):
        return first
    if all(isinstance(value, DynamicList) for value in values):
        return _join_lists([each for each in values if isinstance(each, DynamicList)], name, slots)
    for other in values:
        if not _are_alike(first, other):
            raise Mismatch(first, other)
    if arrays := [value for value in values if isinstance(value, FusedArray)]:
        element = join([leaves_of(value)[0] for value in values], name, True, slots)
        assert isinstance(element, Number)
        return FusedArray(
            element, frozenset().union(*(each.arrays for each in arrays)), arrays[0].fold
        )
    if isinstance(first, Group):
        columns = zip(*(value.members for value in values if isinstance(value, Group)), strict=True)
        labelled = zip(first.labels, columns, strict=True)
        members = (join(column, f"{name}_{label}", promotes, slots) for label, column in labelled)
        return replace(first, members=tuple(members))
    if isinstance(first, Number) and promotes:
        return slots(name, common_type([value for value in values if isinstance(value, Number)]))
    if isinstance(first, Number | UnionNumber):
        return _join_numbers(values, name, slots)
    if any(isinstance(value, View) and value.has_byte_strides for value in values):
        values = [with_byte_strides(value) for value in values if isinstance(value, View)]
    rows = iter(zip(*map(leaves_of, values), strict=True))

    def choose(label: str, leaf: ir.Expr) -> ir.Expr:
        row = next(rows)
        if all(each == leaf for each in row):
            return leaf
        if isinstance(leaf.type, ir.Pointer):
            aligned = all(ir.pointer_type(each).aligned for each in row)
            return slots(label, leaf.type._replace(aligned=aligned))
        return slots(label, leaf.type)

    joined = map_leaves(values[0], choose, name)
    return kept_dense(joined, [value for value in values if isinstance(value, View)])


def kept_dense(home: Value, sources: Sequence[View]) -> Value:
    """If these arrays are all contiguous in one order, their new home is known to be."""
    for order in "CF":
        is_dense = all(each.strides == dense_strides(each.shape, order) for each in sources)
        if isinstance(home, View) and is_dense and not home.has_byte_strides:
            return replace(home, strides=dense_strides(home.shape, order))
    return home


def options_of(value: Value) -> list[ir.Expr]:
    """The number in each type that it may have."""
    if isinstance(value, UnionNumber):
        return [option(value, position) for position in range(len(value.kinds))]
    return leaves_of(value)


def _join_numbers(values: Sequence[Value], name: str, slots: Slots) -> Value:
    brought: dict[Scalar, list[ir.Expr]] = {}
    for each in (each for value in values for each in options_of(value)):
        brought.setdefault(ir.scalar_type(each), []).append(each)
    kinds = sorted(brought, key=lambda kind: (not kind.python, "biufc".index(kind.kind), kind.size))
    promoted = slots(name, promote(kinds))
    if len(kinds) == 1:
        return promoted

    def apart(kind: Scalar) -> ir.Expr | None:
        if is_exact(kind, ir.scalar_type(promoted)):
            return None
        first, *others = brought[kind]
        is_constant = isinstance(first, ir.Const) and all(each == first for each in others)
        return first if is_constant else slots(name, kind)

    cause = next((each.cause for each in values if isinstance(each, UnionNumber)), "")
    tag = slots(f"{name}_type", INT)
    return UnionNumber(tag, tuple(kinds), promoted, tuple(map(apart, kinds)), cause)


def _join_lists(values: Sequence[DynamicList], name: str, slots: Slots) -> DynamicList:
    first, *others = (each for each in values if each.kind)
    assert first.kind
    kind = first.kind
    for other in others:
        common = common_kind(kind, other.kind or kind)
        if not common:
            raise Mismatch(first, other)
        kind = common
    typed = [each if each.kind else empty_list(kind) for each in values]
    items = join([each.items for each in typed if each.items], name, False, slots)
    capacity = join([each.capacity for each in typed], f"{name}_room", False, slots)
    assert isinstance(items, View)
    return DynamicList(items, number(capacity), kind)


def common_kind(first: Scalar | Array, second: Scalar | Array) -> Scalar | Array | None:
    """For the items of a list. A float among float64s is one of them, as is an int among int64s."""
    if first == second:
        return first
    if isinstance(first, Scalar) and isinstance(second, Scalar) and first.numpy == second.numpy:
        return first.numpy
    return None


def empty_list(kind: Scalar | Array) -> DynamicList:
    nowhere = ir.Const(None, ir.Pointer(kind.numpy if isinstance(kind, Scalar) else INT64))
    return DynamicList(
        View(nowhere, (ir.ZERO,), (ir.ONE,), False, ir.TRUE, NO_ORIGIN), ir.ZERO, kind
    )


def _as_mixed(builder: Builder, value: Value, model: UnionNumber) -> list[ir.Expr]:
    goal = ir.scalar_type(model.promoted)
    options = {each.type: each for each in options_of(value)}
    places = [integer(model.kinds.index(ir.scalar_type(each))) for each in options.values()]
    tag: ir.Expr = places[-1]
    if isinstance(value, UnionNumber) and places == [integer(k) for k in range(len(places))]:
        tag = value.tag
    elif isinstance(value, UnionNumber):
        for position, place in enumerate(places[:-1]):
            tag = select(has_kind(value, position), place, tag)
    apart = (
        options.get(kind) or cast(ir.ZERO, kind)
        for kind, held in zip(model.kinds, model.apart, strict=True)
        if held
    )
    if isinstance(value, UnionNumber) and value.promoted.type == goal:
        return [tag, value.promoted, *apart]
    return [tag, unmixed(builder, value, goal, lambda each: cast(each, goal)), *apart]


def _are_alike(first: Value, second: Value) -> bool:
    match first, second:
        case Group(), Group():
            return len(first.members) == len(second.members) and first.names == second.names
        case View(), View():
            spaces = {ir.pointer_type(view.data).space for view in (first, second)}
            is_same = first.element == second.element and len(first.shape) == len(second.shape)
            return is_same and len(spaces) == 1
        case Generator(), Generator():
            return True
        case Range(), Range():
            return first.is_parallel == second.is_parallel
    if isinstance(first, Number | UnionNumber | FusedArray) and isinstance(
        second, Number | UnionNumber | FusedArray
    ):
        return getattr(first, "fold", None) == getattr(second, "fold", None)
    return first == second


def conform(builder: Builder, value: Value, model: Value) -> list[ir.Expr]:
    """The leaves of a value, in the types of a model that `join` made."""
    if isinstance(value, Group) and isinstance(model, Group):
        pairs = zip(value.members, model.members, strict=True)
        return [leaf for member, goal in pairs for leaf in conform(builder, member, goal)]
    if isinstance(model, DynamicList) and model.kind and value == DynamicList(None):
        return leaves_of(empty_list(model.kind))
    if isinstance(model, UnionNumber):
        return _as_mixed(builder, value, model)
    if isinstance(value, Number | FusedArray) and isinstance(model, Number | FusedArray):
        return [convert(builder, leaves_of(value)[0], ir.scalar_type(leaves_of(model)[0]))]
    if isinstance(value, View) and isinstance(model, View):
        value = with_byte_strides(value) if model.has_byte_strides else value
        if value.data.type != model.data.type:
            value = replace(value, data=ir.Op("cast", (value.data,), model.data.type))
    return leaves_of(value)


def move(builder: Builder, value: Value, into: Value) -> None:
    """Assign all the leaves as if at once."""
    if value == into:
        return
    pairs = zip(leaves_of(into), conform(builder, value, into), strict=True)
    # A variable may be both a length and a stride. It is set as the length, which comes first.
    firsts = dict(reversed([(to, leaf) for to, leaf in pairs if isinstance(to, ir.Var)]))
    moves = [(to, leaf) for to, leaf in reversed(firsts.items()) if to != leaf and not to.is_fixed]
    assignments, assigned = [], set[ir.Var]()
    for target, leaf in moves:
        is_overwritten = assigned & ir.variables_in(leaf)
        assignments.append(ir.Assign(target, builder.variable(leaf) if is_overwritten else leaf))
        assigned.add(target)
    builder.emit(*assignments)


def with_own_variables(model: Value, name: str) -> Value:
    """A model for `conform` in which every leaf is a new variable."""
    return map_leaves(model, lambda label, leaf: variable_for(label, leaf.type), name)

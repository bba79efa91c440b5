"""Gets values ready to be operated on: in Python's order, and as arrays where those are needed."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.sweeps import new_array
from keepwarm.kernel._front.values import (
    ArrayExpression,
    Value,
    View,
    map_leaves,
)


def computed(builder: Builder, value: Value) -> Value:
    """The value, with an array expression worked out into a new array."""
    if not isinstance(value, ArrayExpression):
        return value
    return new_array(builder, value)


def in_order(builder: Builder, steps: Iterable[Callable[[], Value]]) -> list[Value]:
    """Work out values from left to right, so that no later one changes an earlier one."""
    done = [(step(), builder.gap(), len(builder.body)) for step in steps]
    values = []
    for value, gap, end in done:
        later = builder.body[end:]
        stores, assigned = _changes_memory(later), ir.assigned_in(later)

        def save(
            name: str, leaf: ir.Expr, stores: bool = stores, assigned: set[ir.Var] = assigned
        ) -> ir.Expr:
            changed = [each for each in assigned & ir.variables_in(leaf) if not each.is_fixed]
            is_lost = changed or (stores and ir.reads_memory(leaf))
            return builder.variable(leaf, name) if is_lost else leaf

        with builder.into(gap):
            value = computed(builder, value) if stores else value
            # Of the names that an array expression reads, only a := could change one.
            is_safe = isinstance(value, ArrayExpression) and assigned.isdisjoint(builder.named)
            is_safe |= not (stores or assigned)
            values.append(value if is_safe else map_leaves(value, save, "tmp"))
    return values


def _changes_memory(body: list[ir.Stmt]) -> bool:
    """But for that of the arrays which it makes."""
    statements = list(ir.walk(body))
    written = [pointer for each in statements for pointer in ir.pointers_written_by(each)]
    outside = ir.with_origins(written, body) - ir.assigned_in(body) if written else None
    return bool(outside) or any(isinstance(each, ir.Barrier) for each in statements)


def as_array(frame: Frame, value: Value) -> View | ArrayExpression:
    """As `np.asarray`, but an array expression stays one."""
    array = value if isinstance(value, View | ArrayExpression) else frame.apply(np.asarray, value)
    assert isinstance(array, View | ArrayExpression)
    return array


def as_view(frame: Frame, value: Value) -> View:
    array = frame.apply(np.asarray, computed(frame.builder, value))
    assert isinstance(array, View)
    return array

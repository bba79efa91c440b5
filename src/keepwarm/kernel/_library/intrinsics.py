"""What functions that are written in the kernel language can ask of the compiler."""

from __future__ import annotations

from typing import Any, NoReturn

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.values import (
    ArrayExpression,
    CompileTimeObject,
    DynamicList,
    Group,
    Value,
    View,
    describe,
)
from keepwarm.kernel._logic import integer
from keepwarm.kernel._registry import Topic
from keepwarm.kernel._types import BOOL, Array

INTRINSICS = Topic("")


def refuse(problem: str) -> NoReturn:
    """Reaching this at compile time refuses the call, or leaves it to NumPy."""
    raise NotImplementedError


def axis_of(axis: Any, rank: int) -> Any:
    """A constant axis, counted from the front."""
    raise NotImplementedError


def is_tuple(value: Any) -> bool:
    """Whether it is a tuple, or a list of a fixed length."""
    raise NotImplementedError


def by_numpy(path: str, *args: Any) -> Any:
    """Have NumPy itself call this function of its own."""
    raise NotImplementedError


@INTRINSICS.primitive(by_numpy)
def _by_numpy(frame: Frame, path: CompileTimeObject, *args: Value) -> Value:
    from keepwarm.kernel._front import delegation

    return delegation.call(frame, path.value, args, {})


@INTRINSICS.primitive(refuse)
def _refuse(frame: Frame, problem: CompileTimeObject) -> Value:
    raise Refusal(problem.value, "Call it outside the kernel, and pass the result in.")


@INTRINSICS.primitive(is_tuple, is_lazy=True)
def _is_tuple(frame: Frame, value: Value) -> Value:
    return ir.Const(isinstance(value, Group), BOOL)


@INTRINSICS.primitive(axis_of)
def _axis_of(frame: Frame, axis: Value, rank: ir.Const) -> Value:
    return integer(one_axis(frame, axis, rank.value))


def constant_int(frame: Frame, value: Value, role: str) -> int:
    known = frame.settled(value) if isinstance(value, ir.Var) else value
    if not isinstance(known, ir.Const) or ir.scalar_type(known).kind not in "biu":
        raise Refusal(f"{role} must be a constant int, and is {describe(value)}", "Write it out.")
    return int(known.value)


def one_axis(frame: Frame, axis: Value, rank: int) -> int:
    known = constant_int(frame, axis, "an axis")
    if not -rank <= known < rank:
        raise Refusal(f"axis {known} is out of bounds for a {rank}-d array", "Count from 0.")
    return known % rank


def axes_of(frame: Frame, axis: Value, rank: int) -> list[int]:
    """For None, an axis or a tuple of them."""
    if axis == CompileTimeObject(None):
        return list(range(rank))
    given = axis.members if isinstance(axis, Group) else (axis,)
    axes = [one_axis(frame, each, rank) for each in given]
    if len(set(axes)) < len(axes):
        raise Refusal("an axis is given twice", "Name each once.")
    return axes


def rank_of(value: Value) -> int:
    if isinstance(value, Group):
        return 1 + (rank_of(value.members[0]) if value.members else 0)
    if isinstance(value, DynamicList) and isinstance(value.kind, Array):
        return 1 + value.kind.ndim
    return (
        len(value.shape)
        if isinstance(value, View | ArrayExpression)
        else int(isinstance(value, DynamicList))
    )

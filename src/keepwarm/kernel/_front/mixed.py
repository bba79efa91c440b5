"""Arithmetic on a number whose type depends on the path: once for each type that it may have."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arithmetic
from keepwarm.kernel._front.builder import Builder, Unreachable
from keepwarm.kernel._front.conversions import (
    cast,
    convert,
    has_kind,
    option,
    promote,
    promotion_serves,
    survives,
    truth,
    unmixed,
)
from keepwarm.kernel._front.joins import conform, join, move
from keepwarm.kernel._front.values import (
    FusedArray,
    Group,
    Number,
    UnionNumber,
    Value,
    map_leaves,
    needs_one_type,
    number,
)
from keepwarm.kernel._logic import select, test
from keepwarm.kernel._types import INT, Scalar


class Arm(NamedTuple):
    condition: ir.Expr
    """That of the last arm is not tested."""
    steps: list[ir.Stmt]
    value: Value | None
    """None if the steps always fail."""


def kinds_of(value: Value) -> tuple[Scalar, ...]:
    return value.kinds if isinstance(value, UnionNumber) else (ir.scalar_type(number(value)),)


def for_each_type(builder: Builder, function: Callable[..., Value], *values: Value) -> Value:
    """`function` of the values, which it gets with a plain number for each mixed one."""
    shared = {id(v): _shared(builder, v) for v in values if isinstance(v, UnionNumber)}
    if not shared:
        return function(*values)
    given = [
        shared.get(id(v)) or (builder.share(v) if isinstance(v, Number) else v) for v in values
    ]
    first = next(each for each in given if isinstance(each, UnionNumber))
    arms, refusals = [], []
    for position in range(len(first.kinds)):
        plain = (option(first, position) if each == first else each for each in given)
        result = None
        with builder.into([]) as steps:
            try:
                result = for_each_type(builder, function, *plain)
            except Unreachable:
                pass
            except Refusal as refusal:  # As with a shift of a float, which may never come.
                refusals.append(refusal)
                builder.check(ir.FALSE, TypeError, refusal.problem)
        arms.append(Arm(has_kind(first, position), steps, result))
    if len(refusals) == len(arms):
        raise refusals[0]
    result = merged(builder, arms, promotes=False)
    return replace(result, cause=first.cause) if isinstance(result, UnionNumber) else result


def _shared(builder: Builder, value: UnionNumber) -> Value:
    return map_leaves(value, lambda name, leaf: builder.share(leaf, name), "tmp")


def merged(builder: Builder, arms: Sequence[Arm], promotes: bool) -> Value:
    """The value of the first arm whose condition holds."""
    reached = [(arm, arm.value) for arm in arms if arm.value is not None]
    result = join([value for _, value in reached], "choice", promotes) if reached else None
    with builder.into([]) as conversions:
        rows = [conform(builder, value, result or value) for _, value in reached]
    steps = [step for arm in arms for step in ir.walk(arm.steps)]
    only_checks = all(isinstance(step, ir.Check | ir.Block | ir.If) for step in steps)
    # A load must stay right behind its check, so that both can leave a loop together.
    if (
        only_checks
        and not (ir.contains(steps, ir.Check) and any(ir.reads_memory(*row) for row in rows))
        and not conversions
        and result
        and _is_numeric(result)
    ):
        columns = iter(zip(*rows, strict=True))
        conditions = [arm.condition for arm, _ in reached]
        result = map_leaves(result, lambda name, leaf: _chosen(conditions, next(columns)))
    elif result:
        for arm, value in reached:
            with builder.into(arm.steps):
                move(builder, value, result)
    body = arms[-1].steps
    for arm in reversed(arms[:-1]):
        body = [ir.If(arm.condition, arm.steps, body)]
    if any(not isinstance(step, ir.Block | ir.If) for step in ir.walk(body)):
        builder.emit(*body)
    if result is None:
        raise Unreachable
    return result


def _is_numeric(value: Value) -> bool:
    return isinstance(value, Number | UnionNumber | FusedArray)


def _chosen(conditions: Sequence[ir.Expr], choices: Sequence[ir.Expr]) -> ir.Expr:
    result = choices[-1]
    for condition, choice in reversed(list(zip(conditions, choices[:-1], strict=False))):
        is_same = isinstance(choice, ir.Op) and _as_in_c(choice) == _as_in_c(result)
        result = result if is_same else select(condition, choice, result)
    return result


def _as_in_c(value: ir.Expr) -> ir.Expr:
    """With no difference between Python's types and NumPy's."""

    def plain(part: ir.Expr) -> ir.Expr:
        if not isinstance(part, ir.Op | ir.Const) or not isinstance(part.type, Scalar):
            return part
        if isinstance(part, ir.Op) and part.name == "cast":
            (source,) = part.operands
            if ir.scalar_type(source).numpy == part.type.numpy:
                return source
        return replace(part, type=part.type.numpy)

    return ir.rewrite(value, plain)


def binary(
    builder: Builder, function: Callable[[ir.Expr, ir.Expr], Value], left: Value, right: Value
) -> Value:
    """For an operation that promotes its operands."""
    operands = _as_promoted(left, right), _as_promoted(right, left)
    return for_each_type(builder, lambda a, b: function(number(a), number(b)), *operands)


def _as_promoted(value: Value, other: Value) -> Value:
    """Beside one of NumPy's numbers, each kind may come to the same type."""
    if not isinstance(value, UnionNumber) or not isinstance(other, Number):
        return value
    beside = ir.scalar_type(other)
    goal, *others = {promote([kind, beside]) for kind in value.kinds}
    is_settled = not beside.python and not others and promotion_serves(value, goal)
    return cast(value.promoted, goal) if is_settled else value


def extreme(builder: Builder, name: str, left: Value, right: Value) -> Value:
    """Python's min or max, which gives one of its operands and converts neither."""

    def pick(first: Value, second: Value) -> Value:
        a, b = builder.share(number(first)), builder.share(number(second))
        is_better = truth(arithmetic.compare(builder, "lt" if name == "min" else "gt", b, a))
        if isinstance(is_better, ir.Const):
            return b if is_better.value else a
        return merged(builder, [Arm(is_better, [], b), Arm(ir.TRUE, [], a)], promotes=False)

    return for_each_type(builder, pick, left, right)


def as_element(value: Value) -> ir.Expr:
    """The number as an array made from it would hold it."""
    if isinstance(value, UnionNumber) and len({kind.numpy for kind in value.kinds}) > 1:
        raise needs_one_type(value)
    plain = value.promoted if isinstance(value, UnionNumber) else number(value)
    return cast(plain, ir.scalar_type(plain).numpy)


def in_one_type(builder: Builder, value: Value, model: Value) -> Value:
    """For a caller in C, which takes each result in one type. `model` is the join of all."""
    if isinstance(value, Group) and isinstance(model, Group):
        members = map(functools.partial(in_one_type, builder), value.members, model.members)
        return replace(value, members=tuple(members))
    if not isinstance(model, UnionNumber):
        return value
    goal = ir.scalar_type(model.promoted)
    if not all(survives(each, goal) for each in model.apart if each):
        goal = promote(kind.numpy for kind in model.kinds)

    def unchanged(each: ir.Expr) -> ir.Expr:
        if ir.scalar_type(each).is_integer and not survives(each, goal):
            is_small = test("within", convert(builder, each, INT), ir.Const(2**53, INT))
            builder.check(is_small, OverflowError, f"the result does not fit in a {goal}")
        return cast(each, goal)

    return unmixed(builder, value, goal, unchanged)

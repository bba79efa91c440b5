"""Runs over statements, keeping track of what each name holds."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from contextlib import suppress

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arrays, calls, elementwise, expressions, loops, members, texts
from keepwarm.kernel._front.builder import Unreachable
from keepwarm.kernel._front.frame import Edge, Frame
from keepwarm.kernel._front.unsupported import refusal_of
from keepwarm.kernel._front.values import NONE, Each, Group, Value, View, describe
from keepwarm.kernel._logic import integer, negation, test


def run(frame: Frame, body: Sequence[ast.stmt]) -> list[Edge]:
    """Gives the path that leaves at the end, if there is one."""
    try:
        for node in body:
            with frame.at(node):
                _statement(frame, node)
    except Unreachable:
        return []
    return [frame.edge()]


def _statement(frame: Frame, node: ast.stmt) -> None:
    match node:
        case ast.Pass() | ast.AnnAssign(value=None):
            pass
        case ast.Expr(value):
            expressions.evaluate(frame, value)
        case ast.Assign(targets, value):
            is_store = len(targets) == 1 and isinstance(targets[0], ast.Subscript)
            _assign_all(frame, targets, expressions.evaluate(frame, value, defer=is_store))
        case ast.AnnAssign(target, value=ast.expr() as value):
            _assign_all(frame, [target], expressions.evaluate(frame, value))
        case ast.AugAssign():
            _update(frame, node)
        case ast.If():
            _branch(frame, node)
        case ast.While():
            loops.run_while(frame, node)
        case ast.For():
            loops.run_for(frame, node)
        case ast.Break() | ast.Continue():
            _leave_turn(frame, is_break=isinstance(node, ast.Break))
        case ast.Return(value):
            if any(turn.is_parallel for turn in frame.turns):
                raise Refusal("a prange loop cannot return", "Use range, or set a flag with max().")
            returned = expressions.evaluate(frame, value) if value else NONE
            frame.returns.append((frame.as_declared("return", returned), frame.builder.gap(), node))
            raise Unreachable
        case ast.Raise(ast.expr() as exception, None):
            texts.raise_exception(frame, exception)
            raise Unreachable
        case ast.Raise():
            raise Refusal("this form of raise needs a try", 'Write raise ValueError("why").')
        case ast.Assert(claim, text):
            _assert(frame, claim, text)
        case ast.FunctionDef(name, decorator_list=[]):
            frame.bind(name, calls.closure(frame, node), node.lineno)
        case _:
            raise refusal_of(node)


def _assign_all(frame: Frame, targets: Sequence[ast.expr], value: Value) -> None:
    if len(targets) > 1 or isinstance(targets[0], ast.Tuple | ast.List):
        assign_each(frame, targets, value)
    elif isinstance(targets[0], ast.Name):
        assign(frame, targets[0], value)
    else:
        # The right side comes first, and working out the place may change what it read.
        places: list[View | arrays.Place] = []

        def find_place() -> Value:
            places.append(_place(frame, targets[0]))
            return NONE

        value, _ = frame.builder.in_order([lambda: value, find_place])
        with frame.at(targets[0]):
            elementwise.write(frame, places[0], value)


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
                for part in parts:
                    if isinstance(part, ast.Starred):
                        raise refusal_of(part)
                for part, member in zip(parts, _unpack(frame, value, len(parts)), strict=True):
                    assign(frame, part, member)
            case _:
                elementwise.write(frame, _place(frame, target), value)


def _unpack(frame: Frame, value: Value, count: int) -> Sequence[Value]:
    if isinstance(value, View) and value.shape:
        length = value.shape[0]
        text = f"cannot unpack {{}} values into {count}"
        frame.builder.check(test("eq", length, integer(count)), ValueError, text, length)
        return [arrays.row(value, integer(k)) for k in range(count)]
    if isinstance(value, Group) and len(value.members) == count:
        return value.members
    advice = (
        "Take each row, as in x = a[0]."
        if isinstance(value, Each)
        else "Give each member one name."
    )
    raise Refusal(f"{describe(value)} cannot be unpacked into {count} names", advice)


def _place(frame: Frame, target: ast.expr) -> View | arrays.Place:
    with frame.at(target):
        if frame.unit.is_fused:
            raise Refusal("a fused function cannot assign to elements", "Use np.where, or out=.")
        found: Value | arrays.Place = NONE
        if isinstance(target, ast.Subscript):
            found = expressions.subscript(frame, target)
        elif isinstance(target, ast.Attribute):
            found = members.attribute(frame, expressions.evaluate(frame, target.value), target.attr)
        if isinstance(found, View | arrays.Place):
            return found
        raise Refusal(
            "only the elements of an array can be assigned to",
            "Keep what changes in an array, such as np.zeros(n).",
        )


def _update(frame: Frame, node: ast.AugAssign) -> None:
    builder, name = frame.builder, expressions.OPERATORS[type(node.op)]
    operand = functools.partial(expressions.evaluate, frame, node.value, defer=True)
    if isinstance(node.target, ast.Name):
        old = functools.partial(expressions.evaluate, frame, node.target)
        left, right = builder.in_order([old, operand])
        if isinstance(left, Group) and left.is_list:
            raise Refusal("a list cannot grow in a kernel", "Fill an array, and keep a count.")
        result = expressions.combine(frame, name, left, right)
        if isinstance(left, View):
            elementwise.update(frame, left, result)
            return
        if isinstance(left, Each):
            result = elementwise.updated(frame, node.target.id, left, result)
        frame.bind(node.target.id, builder.computed(result), node.lineno)
        return
    place = _place(frame, node.target)
    if isinstance(place, View):
        whole, right = builder.in_order([lambda: place, operand])
        assert isinstance(whole, View)
        elementwise.update(frame, whole, expressions.combine(frame, name, whole, right))
        return
    steps: list[expressions.Lazy] = [lambda: place.pointer, lambda: arrays.read(place), operand]
    pointer, left, right = builder.in_order(steps)
    assert isinstance(pointer, ir.Expr)
    result = expressions.combine(frame, name, left, right)
    arrays.write(builder, place._replace(pointer=pointer), result)


def _branch(frame: Frame, node: ast.If) -> None:
    taken = expressions.condition(frame, node.test)
    live = frame.definition.liveness.after[node]
    if isinstance(taken, ir.Const):  # The other arm may make no sense for these types.
        frame.meet(run(frame, node.body if taken.value else node.orelse), live)
        return
    branch, before, edges = ir.If(taken, [], []), frame.names, []
    frame.builder.emit(branch)
    for body, source in (branch.body, node.body), (branch.orelse, node.orelse):
        frame.names = dict(before)
        with frame.builder.into(body):
            edges += run(frame, source)
    frame.meet(edges, live)


def _leave_turn(frame: Frame, is_break: bool) -> None:
    turn = frame.turns[-1]
    if is_break and turn.is_parallel:
        raise Refusal("a prange loop cannot break", "Use range, or skip turns with continue.")
    (turn.breaks if is_break else turn.continues).append(frame.edge())
    frame.builder.emit(ir.Exit(turn.after if is_break else turn.end))
    raise Unreachable


def _assert(frame: Frame, claim: ast.expr, text: ast.expr | None) -> None:
    if not __debug__:
        return
    failed = negation(expressions.condition(frame, claim))
    with frame.builder.into([]) as body, suppress(Unreachable):
        texts.fail(frame, "AssertionError", [text] if text else [])
    frame.builder.emit(ir.If(failed, body))
    if failed == ir.TRUE:
        raise Unreachable

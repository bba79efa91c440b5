"""Runs over statements, keeping track of what each name holds."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from contextlib import suppress

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import (
    arrays,
    calls,
    elementwise,
    expressions,
    lists,
    loops,
    members,
    recovery,
    texts,
)
from keepwarm.kernel._front.arrays import Selection
from keepwarm.kernel._front.builder import Unreachable
from keepwarm.kernel._front.frame import Edge, Frame, Spoilt
from keepwarm.kernel._front.names import assigned_names, is_only_name_of_array, makes_list
from keepwarm.kernel._front.unsupported import refusal_of
from keepwarm.kernel._front.values import (
    NONE,
    Closure,
    Deferred,
    Each,
    Group,
    Growing,
    Mixed,
    Number,
    Value,
    View,
    describe,
    leaves_of,
    within,
)
from keepwarm.kernel._logic import integer, negation, test
from keepwarm.kernel._types import Scalar

Target = View | arrays.Place | Selection

_FARTHEST_READER = 24  # How many statements later an array expression may still be worked out.


def run(frame: Frame, body: Sequence[ast.stmt]) -> list[Edge]:
    """Gives the path that leaves at the end, if there is one."""
    try:
        for position, node in enumerate(body):
            start, before = len(frame.builder.body), frame.names
            following = body[position + 1 : position + 1 + _FARTHEST_READER]
            try:
                with recovery.noting(frame), frame.at(node):
                    _statement(frame, node, following)
            except Spoilt:
                if frame.definition.is_library:
                    raise
                frame.is_spoilt = True
                recovery.look_further(frame, node, before)
            else:
                _release(frame, node, start)
    except Unreachable:
        return []
    return [frame.edge()]


def _release(frame: Frame, node: ast.stmt, start: int) -> None:
    """Free the arrays that will not be read again. In a loop they stay, for the next turn."""
    builder = frame.builder
    if builder.loop_depth or frame.outer:
        return
    targets = (each for step in ir.walk(builder.body[start:]) for each in ir.targets_of(step))
    frame.held |= dict.fromkeys(each for each in targets if each.type == ir.Owner())
    if not frame.held:
        return
    live = frame.definition.liveness.after[node]
    values = [held.value for name, held in frame.names.items() if name in live]
    closures = [each for value in values for each in within(value) if isinstance(each, Closure)]
    values += (default for each in closures for _, default in each.defaults)
    values += (held.value for each in closures for held in each.frame.names.values())
    needed = ir.variables_in(*(leaf for value in values for leaf in leaves_of(value)))
    builder.emit(*(ir.Assign(each, ir.NO_OWNER) for each in frame.held if each not in needed))
    frame.held = {each: None for each in frame.held if each in needed}


def _statement(frame: Frame, node: ast.stmt, following: Sequence[ast.stmt]) -> None:
    match node:
        case ast.Pass() | ast.AnnAssign(value=None):
            pass
        case ast.Delete(targets) if all(isinstance(each, ast.Name) for each in targets):
            frame.names = {
                n: held for n, held in frame.names.items() if n not in assigned_names(targets)
            }
        case ast.Expr(value):
            expressions.evaluate(frame, value)
        case ast.Assign([ast.Name() as target], value) | ast.AnnAssign(
            ast.Name() as target, value=ast.expr() as value
        ):
            _name(frame, target, value, following)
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


def _name(frame: Frame, target: ast.Name, node: ast.expr, following: Sequence[ast.stmt]) -> None:
    value = expressions.evaluate(frame, node, defer=True)
    if isinstance(value, Deferred):
        from keepwarm.kernel._front import fusing

        if not fusing.may_wait(frame, target.id, value, following):
            value = frame.builder.computed(value)
    elif isinstance(value, Group) and value.is_list and makes_list(node):
        is_flat = all(isinstance(each, Number | Mixed) for each in value.members)
        if is_flat and target.id in frame.definition.changed_in_place:
            value = lists.joined(frame, value)
    assign(frame, target, value)


def _write(frame: Frame, place: Target, value: Value) -> None:
    if isinstance(place, Selection):
        from keepwarm.kernel._front import indexing

        indexing.write(frame, place, value)
        return
    if isinstance(place, arrays.Place) and place.list_name:
        lists.admit(frame, place.list_name, lists.require_number(value))
    elementwise.write(frame, place, value)


def _set_shape(frame: Frame, name: str, shape: Value) -> None:
    """`a.shape = ...` changes the array for all its names, so it may have only this one."""
    from keepwarm.kernel._front import reshaping
    from keepwarm.kernel._library.filled import shape_of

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
        reshaping.reshape(frame, view, shape_of(frame, shape), in_place=True),
        frame.names[name].line,
    )


def _assign_all(frame: Frame, targets: Sequence[ast.expr], value: Value) -> None:
    if len(targets) > 1 or isinstance(targets[0], ast.Tuple | ast.List):
        assign_each(frame, targets, value)
    elif isinstance(targets[0], ast.Name) or getattr(targets[0], "attr", "") == "shape":
        assign(frame, targets[0], value)
    else:
        # The right side comes first, and working out the place may change what it read.
        places: list[Target] = []

        def find_place() -> Value:
            places.append(_place(frame, targets[0]))
            return NONE

        value, _ = frame.builder.in_order([lambda: value, find_place])
        with frame.at(targets[0]):
            _write(frame, places[0], value)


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
            case ast.Attribute(ast.Name(name), "shape"):
                _set_shape(frame, name, value)
            case _:
                _write(frame, _place(frame, target), value)


def _unpack(frame: Frame, value: Value, count: int) -> Sequence[Value]:
    if isinstance(value, Growing):
        text = f"cannot unpack {{}} values into {count}"
        frame.builder.check(
            test("eq", lists.length(value), integer(count)), ValueError, text, lists.length(value)
        )
        return [lists.element(value, integer(k)) for k in range(count)]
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


def _place(frame: Frame, target: ast.expr) -> Target:
    with frame.at(target):
        if frame.unit.is_fused:
            raise Refusal("a fused function cannot assign to elements", "Use np.where, or out=.")
        found: Value | Target = NONE
        if isinstance(target, ast.Subscript):
            found = expressions.subscript(frame, target)
        elif isinstance(target, ast.Attribute):
            found = members.attribute(frame, expressions.evaluate(frame, target.value), target.attr)
        if isinstance(found, Target):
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
        if isinstance(left, Growing) or (isinstance(left, Group) and left.is_list):
            method = ast.Attribute(node.target, "extend" if name == "add" else name)
            lists.call_method(frame, method, [builder.computed(right)], {})
            return
        result = expressions.combine(frame, name, left, right)
        if isinstance(left, View):
            elementwise.update(frame, left, result)
            return
        if isinstance(left, Each):
            result = elementwise.updated(frame, node.target.id, left, result)
        frame.bind(node.target.id, builder.computed(result), node.lineno)
        return
    place = _place(frame, node.target)
    if isinstance(place, Selection):
        from keepwarm.kernel._front import indexing

        picked = indexing.settled(frame, place)
        left, right = builder.in_order([lambda: indexing.read(frame, picked), operand])
        result = expressions.combine(frame, name, left, right)
        assert isinstance(result, Deferred) and isinstance(place.view.element, Scalar)
        elementwise.check_same_kind(result.element, place.view.element)
        indexing.write(frame, picked, result)
        return
    if isinstance(place, View):
        whole, right = builder.in_order([lambda: place, operand])
        assert isinstance(whole, View)
        elementwise.update(frame, whole, expressions.combine(frame, name, whole, right))
        return
    steps: list[expressions.Lazy] = [lambda: place.pointer, lambda: arrays.read(place), operand]
    pointer, left, right = builder.in_order(steps)
    assert isinstance(pointer, ir.Expr)
    result = expressions.combine(frame, name, left, right)
    _write(frame, place._replace(pointer=pointer), builder.computed(result))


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

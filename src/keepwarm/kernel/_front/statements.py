"""Runs over statements, keeping track of what each name holds."""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import (
    arrays,
    calls,
    elementwise,
    expressions,
    list_methods,
    listed_arrays,
    lists,
    loops,
    recovery,
    texts,
)
from keepwarm.kernel._front.arrays import Selection
from keepwarm.kernel._front.assignments import assign, assign_all, place_of, write
from keepwarm.kernel._front.builder import Unreachable
from keepwarm.kernel._front.frame import AlreadyReported, Edge, Frame
from keepwarm.kernel._front.names import (
    assigned_names,
    assignments_in,
    changed_in_place,
    makes_list,
)
from keepwarm.kernel._front.operands import computed, in_order
from keepwarm.kernel._front.unsupported import refusal_of
from keepwarm.kernel._front.values import (
    NONE,
    ArrayExpression,
    Closure,
    DynamicList,
    FusedArray,
    Group,
    Number,
    UnionNumber,
    Value,
    View,
    leaves_of,
    within,
)
from keepwarm.kernel._logic import negation
from keepwarm.kernel._types import Array, Scalar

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
            except AlreadyReported:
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
            frame.evaluate(value)
        case ast.Assign([ast.Name() as target], value) | ast.AnnAssign(
            ast.Name() as target, value=ast.expr() as value
        ):
            _name(frame, target, value, following)
        case ast.Assign(targets, value):
            is_store = len(targets) == 1 and isinstance(targets[0], ast.Subscript)
            given = frame.evaluate(value, defer=is_store)
            assign_all(frame, targets, _changeable(frame, node, given))
        case ast.AnnAssign(target, value=ast.expr() as value):
            assign_all(frame, [target], frame.evaluate(value))
        case ast.AugAssign():
            _update(frame, node)
        case ast.If():
            _branch(frame, node)
        case ast.With():
            _quietly(frame, node)
        case ast.While():
            loops.run_while(frame, node)
        case ast.For():
            loops.run_for(frame, node)
        case ast.Break() | ast.Continue():
            _leave_turn(frame, is_break=isinstance(node, ast.Break))
        case ast.Return(value):
            if any(turn.is_parallel for turn in frame.turns):
                raise Refusal("a prange loop cannot return", "Use range, or set a flag with max().")
            returned = frame.evaluate(value) if value else NONE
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
    value = frame.evaluate(node, defer=True)
    if isinstance(value, ArrayExpression):
        from keepwarm.kernel._front import fusing

        if not fusing.may_wait(frame, target.id, value, following):
            value = computed(frame.builder, value)
    assign(frame, target, _changeable(frame, ast.Assign([target], node), value))


def _changeable(frame: Frame, assignment: ast.AST, value: Value) -> Value:
    """A list that is written out needs memory of its own, if its name is used to change it."""
    match assignment, value:
        case ast.Assign([ast.Name(name)], source), Group(items, is_list=True) if makes_list(source):
            if all(isinstance(each, Number | UnionNumber) for each in items):
                is_changed = name in frame.definition.changed_in_place
            else:
                is_changed = all(isinstance(each, View) for each in items) and (
                    name in changed_in_place(frame.definition.body, by_updates=False)
                )
            return lists.joined(frame, value) if is_changed else value
        case ast.Assign(), Group(items) if (parts := assignments_in(assignment)) != [assignment]:
            members = map(functools.partial(_changeable, frame), parts, items)
            return Group(tuple(members))
    return value


def _quietly(frame: Frame, node: ast.With) -> None:
    """A kernel gives none of NumPy's warnings, so `np.errstate` has none to turn off."""
    for item in node.items:
        match item:
            case ast.withitem(ast.Call(function, [], modes), None) if (
                frame.global_value(function) is np.errstate
                and all(getattr(each.value, "value", "") in ("ignore", "warn") for each in modes)
                and not frame.unit.is_fused
            ):
                continue
        raise refusal_of(node)
    frame.meet(run(frame, node.body), frame.definition.liveness.after[node])


def _update(frame: Frame, node: ast.AugAssign) -> None:
    builder, name = frame.builder, expressions.OPERATORS[type(node.op)]
    operand = functools.partial(frame.evaluate, node.value, defer=True)
    if isinstance(node.target, ast.Name):
        old = functools.partial(frame.evaluate, node.target)
        left, right = in_order(builder, [old, operand])
        if isinstance(left, DynamicList) or (isinstance(left, Group) and left.is_list):
            method = ast.Attribute(node.target, "extend" if name == "add" else name)
            list_methods.call_method(frame, method, [computed(builder, right)], {})
            return
        result = frame.combine(name, left, right)
        if isinstance(left, View):
            elementwise.update(frame, left, result)
            return
        if isinstance(left, FusedArray):
            result = elementwise.updated(frame, node.target.id, left, result)
        frame.bind(node.target.id, computed(builder, result), node.lineno)
        return
    place = place_of(frame, node.target, is_update=True)
    if isinstance(place, arrays.Place) and isinstance(place.list_kind, Array):
        place = listed_arrays.array_at(builder, place.pointer, place.list_kind)
    if isinstance(place, Selection):
        from keepwarm.kernel._front import indexing

        picked = indexing.settled(frame, place)
        left, right = in_order(builder, [lambda: indexing.read(frame, picked), operand])
        result = frame.combine(name, left, right)
        assert isinstance(result, ArrayExpression) and isinstance(place.view.element, Scalar)
        elementwise.check_same_kind(result.element, place.view.element)
        indexing.write(frame, picked, result)
        return
    if isinstance(place, View):
        whole, right = in_order(builder, [lambda: place, operand])
        assert isinstance(whole, View)
        elementwise.update(frame, whole, frame.combine(name, whole, right))
        return
    steps: list[expressions.Lazy] = [lambda: place.pointer, lambda: arrays.read(place), operand]
    pointer, left, right = in_order(builder, steps)
    assert isinstance(pointer, ir.Expr)
    result = frame.combine(name, left, right)
    write(frame, place._replace(pointer=pointer), computed(builder, result))


def _branch(frame: Frame, node: ast.If) -> None:
    taken = frame.condition(node.test)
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
    failed = negation(frame.condition(claim))
    with frame.builder.into([]) as body, suppress(Unreachable):
        texts.fail(frame, "AssertionError", [text] if text else [])
    frame.builder.emit(ir.If(failed, body))
    if failed == ir.TRUE:
        raise Unreachable

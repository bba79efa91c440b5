"""The loop over one block of adjacent elements, on C.

It is cut in two at each function that has a vector form, and that form is called on the whole block
in between. Left to the C compiler, the last few elements would get the scalar form, which rounds
differently.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._front.maths import TRIGONOMETRY
from keepwarm.kernel._fuse.lowering import Element
from keepwarm.kernel._logic import all_of, any_of, item, load, negation, pointer_for, select
from keepwarm.kernel._passes.dead_code import live_before
from keepwarm.kernel._passes.uniform import split_uniform
from keepwarm.kernel._types import BOOL, INT, Scalar

_HAVE_VECTOR_FORMS = {*TRIGONOMETRY, "cbrt", "erf", "erfc", "pow", "atan2", "hypot"}
_HAVE_VECTOR_FORMS |= {"exp", "exp2", "expm1", "log", "log2", "log10", "log1p"}
_SLOW = _HAVE_VECTOR_FORMS | {"floordiv", "mod", "fmod", "logaddexp", "tgamma", "lgamma"}


class Strip(NamedTuple):
    function: ir.Function
    """Takes a count, pointers to the inputs and outputs, the buffers, and then the numbers."""
    buffers: list[ir.Var]
    vectors: dict[ir.Function, ir.Op]
    """The functions that it calls on a block, and an example of what each does."""
    cost: int
    """Of an element, in about the time that it takes to copy one."""


class _Vector(NamedTuple):
    target: ir.Var
    call: ir.Op
    is_needed: ir.Expr


def strip_of(element: Element, numbers: list[ir.Var], is_exact: bool) -> Strip:
    body = element.body if is_exact else _straightened(element.body)
    once, body = split_uniform(body, {*element.inputs})
    varying = ir.assigned_in(body) | {*element.inputs}
    steps = list(body) if is_exact else [s for each in body for s in _extracted(each, varying)]
    count = ir.Var("count", INT, is_fixed=True)
    inputs = {each: pointer_for(f"{each.name}_items", each.type) for each in element.inputs}
    outputs = {each: pointer_for("results", each.type) for each in element.outputs}
    homes = dict(inputs)

    def home_of(variable: ir.Var) -> ir.Var:
        return homes.setdefault(variable, pointer_for(f"{variable.name}_block", variable.type))

    index = ir.Var("k", INT)
    ending: list[ir.Stmt] = [ir.Store(item(to, index), None, v) for v, to in outputs.items()]
    varying |= {step.target for step in steps if isinstance(step, _Vector)}
    varying |= ir.assigned_in(step for step in steps if not isinstance(step, _Vector))
    vectors: dict[ir.Function, ir.Op] = {}
    loops: list[ir.Stmt] = []
    live: set[ir.Var] = set()
    for turn, vector in reversed(_cut([*steps, *ending])):
        if vector:
            operands = [each for each in vector.call.operands if isinstance(each, ir.Var)]
            live = live.difference([vector.target]).union(operands)
            pointers = tuple(map(home_of, (vector.target, *operands)))
            function = _on_block(count, pointers)
            vectors[function] = vector.call
            call = ir.Call((), function, (count, *pointers))
            loops.insert(
                0, call if vector.is_needed == ir.TRUE else ir.If(vector.is_needed, [call])
            )
        saved = ir.in_order_of_use(live & ir.assigned_in(turn), turn)
        turn += [ir.Store(item(home_of(each), index), None, each) for each in saved]
        read = ir.in_order_of_use(varying & live_before(turn), turn)
        live = live.difference(saved).union(read)
        turn[:0] = (ir.Assign(each, load(item(home_of(each), index))) for each in read)
        if turn:
            loops.insert(0, ir.For(index, ir.ZERO, count, 1, turn, ir.Label(), may_reorder=True))
    buffers = [pointer for variable, pointer in homes.items() if variable not in inputs]
    parameters = count, *inputs.values(), *outputs.values(), *buffers, *numbers
    function = ir.Function("strip", parameters, (), once + loops)
    return Strip(function, buffers, vectors, _cost(loops) + 8 * len(vectors))


def _on_block(count: ir.Var, pointers: tuple[ir.Var, ...]) -> ir.Function:
    """Stands for a function of strip.h. Its body only tells the emitter which pointer it writes."""
    own = tuple(replace(each) for each in pointers)
    return ir.Function("vector", (count, *own), (), [ir.Store(own[0], None, load(own[1]))])


def _cut(steps: list[ir.Stmt | _Vector]) -> list[tuple[list[ir.Stmt], _Vector | None]]:
    """Stretches of statements, each with the vector call that follows it."""
    found: list[tuple[list[ir.Stmt], _Vector | None]] = []
    stretch: list[ir.Stmt] = []
    for step in steps:
        if isinstance(step, _Vector):
            found.append((stretch, step))
            stretch = []
        else:
            stretch.append(step)
    return [*found, (stretch, None)]


def _has_vector_form(part: ir.Expr) -> bool:
    is_float = isinstance(part.type, Scalar) and part.type.kind == "f"
    return isinstance(part, ir.Op) and part.name in _HAVE_VECTOR_FORMS and is_float


def _extracted(statement: ir.Stmt, varying: set[ir.Var]) -> list[ir.Stmt | _Vector]:
    """The statement, after the vector calls that were in it."""
    steps: list[ir.Stmt | _Vector] = []
    done: dict[tuple[ir.Expr, ir.Expr], ir.Var] = {}

    def take(value: ir.Expr, is_needed: ir.Expr) -> ir.Expr:
        if not isinstance(value, ir.Op) or varying.isdisjoint(ir.variables_in(value)):
            return value
        if (value, is_needed) in done:
            return done[value, is_needed]
        needs = [is_needed] * len(value.operands)
        if value.name == "select" and varying.isdisjoint(ir.variables_in(value.operands[0])):
            chosen = value.operands[0]
            needs[1:] = all_of(is_needed, chosen), all_of(is_needed, negation(chosen))
        call = replace(value, operands=tuple(map(take, value.operands, needs)))
        if not _has_vector_form(call):
            return call
        result = done[value, is_needed] = ir.Var(call.name, call.type)
        operands = tuple(map(in_block, call.operands))
        steps.append(_Vector(result, replace(call, operands=operands), is_needed))
        return result

    def in_block(value: ir.Expr) -> ir.Var:
        if isinstance(value, ir.Var) and (value in varying or value in done.values()):
            return value
        argument = ir.Var("argument", value.type)
        steps.append(ir.Assign(argument, value))
        return argument

    if isinstance(statement, ir.Assign):
        statement = replace(statement, value=take(statement.value, ir.TRUE))
    return [*steps, statement]


def _straightened(body: list[ir.Stmt]) -> list[ir.Stmt]:
    """With both arms of a branch worked out, where that lets a vector form be used in one."""
    straight: list[ir.Stmt] = []
    assigned: set[ir.Var] = set()
    exits: dict[ir.Label, ir.Expr] = {}

    def named(condition: ir.Expr) -> ir.Expr:
        if isinstance(condition, ir.Const):
            return condition
        straight.append(ir.Assign(flag := ir.Var("is_reached", BOOL), condition))
        return flag

    def follow(statements: list[ir.Stmt], active: ir.Expr) -> ir.Expr:
        """Gives the condition under which their end is reached."""
        for each in statements:
            match each:
                case ir.Assign(target, value):
                    otherwise = target if target in assigned else value
                    straight.append(ir.Assign(target, select(active, value, otherwise)))
                    assigned.add(target)
                case ir.Check(condition):
                    straight.append(replace(each, condition=any_of(negation(active), condition)))
                case ir.If(condition, then, orelse):
                    taken = named(all_of(active, condition))
                    other = named(all_of(active, negation(taken)))
                    active = named(any_of(follow(then, taken), follow(orelse, other)))
                case ir.Block(inner, label):
                    active = follow(inner, active)
                    active = named(any_of(active, exits.pop(label, ir.FALSE))) if label else active
                case ir.Exit(label):
                    exits[label] = any_of(exits.get(label, ir.FALSE), active)
                    active = ir.FALSE
        return active

    for statement in body:
        inner = list(ir.walk([statement]))
        is_simple = not ir.contains(inner, ir.For, ir.Loop, ir.Call)
        parts = ir.parts_of(*(value for each in inner for value in ir.expressions_of(each)))
        if is_simple and any(map(_has_vector_form, parts)):
            follow([statement], ir.TRUE)
        else:
            straight.append(statement)
            assigned |= ir.assigned_in([statement])
    return straight


def _cost(loops: list[ir.Stmt]) -> int:
    inner = [each for loop in loops if isinstance(loop, ir.For) for each in ir.walk(loop.body)]
    parts = list(ir.parts_of(*(value for each in inner for value in ir.expressions_of(each))))
    return (
        1
        + sum(isinstance(part, ir.Load) for part in parts)
        + sum(isinstance(part, ir.Op) for part in parts) // 8
        + 30 * sum(isinstance(part, ir.Op) and part.name in _SLOW for part in parts)
        + 200 * sum(isinstance(each, ir.For | ir.Loop) for each in inner)
    )

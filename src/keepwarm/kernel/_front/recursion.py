"""A function that calls itself. It is compiled again until its types have settled."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import bodies
from keepwarm.kernel._front.builder import Unreachable
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.joins import conform, join, with_own_variables
from keepwarm.kernel._front.values import NONE, Group, Value, leaves_of, map_leaves
from keepwarm.kernel._logic import integer, plus, test
from keepwarm.kernel._passes.dead_code import live_before
from keepwarm.kernel._types import INT

if TYPE_CHECKING:
    from keepwarm.kernel._front.bodies import Callee

_DEEPEST = integer(3000)  # Past Python's own limit, and well within a thread's stack.
_MOST_ROUNDS = 16


@dataclass
class Recursion:
    parameters: Value
    """A tuple, with a variable for each leaf."""
    depth: ir.Var
    result: Value | None = None


def _types(value: Value | None) -> Value | None:
    return value and map_leaves(value, lambda name, leaf: ir.Const(None, leaf.type))


def _variables(value: Value | None) -> tuple[ir.Var, ...]:
    return tuple(leaf for leaf in leaves_of(value or NONE) if isinstance(leaf, ir.Var))


def _widened(name: str, *values: Value) -> Value:
    return with_own_variables(join(values, name, promotes=False), name)


def call_within(frame: Frame, state: Recursion, arguments: dict[str, Value]) -> Value:
    given = Group(tuple(arguments.values()), tuple(arguments))
    wider = _widened("given", state.parameters, given)
    if _types(wider) != _types(state.parameters):
        state.parameters = wider
    leaves = conform(frame.builder, given, state.parameters)
    result = state.result and with_own_variables(state.result, "returned")
    frame.builder.emit(ir.Recurse(_variables(result), (plus(state.depth, ir.ONE), *leaves)))
    if result is None:
        raise Unreachable
    return result


def call(frame: Frame, callee: Callee, arguments: dict[str, Value], identity: object) -> Value:
    if frame.unit.target != "c" or frame.unit.is_fused:
        raise Refusal(
            f"{callee.definition.name} calls itself, which only a kernel for C can",
            "Write it as a loop, with an array as a stack.",
        )
    given = Group(tuple(arguments.values()), tuple(arguments))
    state = Recursion(with_own_variables(given, "given"), ir.Var("depth", INT))
    frame.unit.recursions.append((identity, state))
    try:
        for _ in range(_MOST_ROUNDS):
            assumed = _types(state.parameters), _types(state.result)
            function = _compiled(frame, callee, state)
            if assumed == (_types(state.parameters), _types(state.result)):
                break
        else:
            raise Refusal(
                f"the types in {callee.definition.name} keep changing", "Give each value one type."
            )
    finally:
        frame.unit.recursions.pop()
    function, captured = _closed(function)
    result = state.result and with_own_variables(state.result, function.name)
    leaves = conform(frame.builder, given, state.parameters)
    frame.builder.emit(ir.Call(_variables(result), function, (ir.ZERO, *leaves, *captured)))
    if result is None:
        raise Unreachable
    return result


def _compiled(frame: Frame, callee: Callee, state: Recursion) -> ir.Function:
    builder, taken = frame.builder, state.parameters
    assert isinstance(taken, Group)
    inner = type(frame)(frame.unit, builder, callee.definition, callee.declared, callee.outer)
    was_parallel, builder.is_parallel = builder.is_parallel, True  # A prange in it is a range.
    try:
        with builder.into([]) as body:
            builder.check(
                test("lt", state.depth, _DEEPEST),
                RecursionError,
                "maximum recursion depth exceeded",
            )
            bodies.enter(inner, dict(zip(taken.names, taken.members, strict=True)), are_own=False)
            model = bodies.run_body(inner)
    finally:
        builder.is_parallel = was_parallel
    if model is not None:
        state.result = _widened("result", model, state.result or model)
    for value, gap, node in inner.returns:
        with builder.into(gap), inner.at(node):
            builder.emit(ir.Return(tuple(conform(builder, value, state.result or NONE))))
    return ir.Function(
        callee.definition.name, (state.depth, *_variables(taken)), _variables(state.result), body
    )


def _closed(function: ir.Function) -> tuple[ir.Function, list[ir.Var]]:
    """With what it reads of global arrays and outer functions as more parameters."""
    captured = ir.in_order_of_use(
        set(live_before(function.body)) - set(function.parameters), function.body
    )
    stored = [
        each for statement in ir.walk(function.body) for each in ir.pointers_written_by(statement)
    ]
    writes = not ir.with_origins(stored, function.body).isdisjoint(
        [*function.parameters, *captured]
    )

    def passing_on(statement: ir.Stmt) -> list[ir.Stmt]:
        if not isinstance(statement, ir.Recurse):
            return [statement]
        arguments = (*statement.arguments, *captured)
        written = (each for each in arguments if writes and isinstance(each.type, ir.Pointer))
        return [ir.Recurse(statement.targets, arguments, tuple(written))]

    parameters = (*function.parameters, *captured)
    return replace(
        function, parameters=parameters, body=ir.transform(function.body, passing_on)
    ), captured

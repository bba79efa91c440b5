"""The variables that the turns of a prange share. Each must be a reduction."""

from __future__ import annotations

import ast
import math

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arithmetic, elementwise, maths, mixed
from keepwarm.kernel._front.conversions import cast, constant
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.names import assigned_names, own_nodes
from keepwarm.kernel._front.values import Value, View, number
from keepwarm.kernel._types import Scalar

_BY_OPERATOR: dict[type, str] = {ast.Add: "add", ast.Sub: "add", ast.Mult: "mul"}
_BY_OPERATOR |= {ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor"}
_BY_FUNCTION = {
    id(min): "min",
    id(max): "max",
    id(np.minimum): "minimum",
    id(np.maximum): "maximum",
}
_ADVICE = (
    "Turns can share only a total: update it with +=, *=, min() or max(), and read it after the "
    "loop. Otherwise give the variable a name of its own, store it in an array, or use range."
)


def find(frame: Frame, loop: ast.For) -> dict[str, str]:
    """The operation for each name that outlives a turn. Refuses any other use of such a name."""
    liveness = frame.definition.liveness
    nodes = list(own_nodes([loop.target, *loop.body]))
    shared = assigned_names([loop.target, *loop.body]) & liveness.at_head[loop]
    shared -= _updated_in_place(frame, nodes)
    operations: dict[str, str] = {}
    explained: set[ast.AST] = set()
    for node in nodes:
        if update := _as_update(frame, node):
            name, operation, mentions = update
            is_sound = name in shared and name in frame.names and name not in liveness.captured
            if is_sound and operations.setdefault(name, operation) == operation:
                explained.update(mentions)
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in shared and node not in explained:
            problem = f"{node.id!r} is set in a prange, and read in another turn or after the loop"
            raise frame.definition.error(Refusal(problem, _ADVICE), node)
    return operations


def _is_array(frame: Frame, name: str) -> bool:
    return name in frame.names and isinstance(frame.names[name].value, View)


def _updated_in_place(frame: Frame, nodes: list[ast.AST]) -> set[str]:
    """The arrays whose names are assigned by nothing but `+=` and its like."""
    targets = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    names = [n for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)]
    rebound = {node.id for node in names if node not in targets}
    return {node.id for node in names if _is_array(frame, node.id)} - rebound


def find_arrays(frame: Frame, loop: ast.For) -> dict[str, str]:
    """The operation for each array that the turns only add to as a whole, as `total += row`."""
    nodes = [node for statement in loop.body for node in ast.walk(statement)]
    updates: dict[ast.AST, str] = {}
    for node in nodes:
        match node:
            case ast.AugAssign(
                (ast.Name() as name)
                | ast.Subscript(ast.Name() as name, ast.Slice(None, None, None)),
                op,
            ):
                updates[name] = _BY_OPERATOR.get(type(op), "")
    uses: dict[str, set[str]] = {}
    for node in nodes:
        if isinstance(node, ast.Name) and _is_array(frame, node.id):
            uses.setdefault(node.id, set()).add(updates.get(node, ""))
    captured = frame.definition.liveness.captured
    only = {name: min(found) for name, found in uses.items() if len(found) == 1}
    return {
        name: operation for name, operation in only.items() if operation and name not in captured
    }


def _as_update(frame: Frame, node: ast.AST) -> tuple[str, str, list[ast.expr]] | None:
    """The name, the operation, and the mentions of the name that belong to it."""
    match node:
        case ast.AugAssign(ast.Name(name) as target, op) if type(op) in _BY_OPERATOR:
            return name, _BY_OPERATOR[type(op)], [target]
        case ast.Assign([ast.Name(name) as target], ast.BinOp(op=op) as value):
            operation = _BY_OPERATOR.get(type(op), "")
            terms = _terms(value, operation) if operation else []
        case ast.Assign([ast.Name(name) as target], ast.Call(function, terms, [])):
            operation = _BY_FUNCTION.get(id(frame.global_value(function)), "")
        case _:
            return None
    own = [term for term in terms if isinstance(term, ast.Name) and term.id == name]
    return (name, operation, [target, own[0]]) if operation and own else None


def _terms(node: ast.expr, operation: str) -> list[ast.expr]:
    """The operands of a chain such as a + b - c, but for those that are subtracted."""
    if not isinstance(node, ast.BinOp) or _BY_OPERATOR.get(type(node.op)) != operation:
        return [node]
    right = [] if isinstance(node.op, ast.Sub) else _terms(node.right, operation)
    return _terms(node.left, operation) + right


def combined(frame: Frame, operation: str, first: Value, second: Value) -> Value:
    if operation in arithmetic.OPERATORS:
        return frame.combine(operation, first, second)
    if operation in ("min", "max") and mixed.kinds_of(first) != mixed.kinds_of(second):
        return mixed.extreme(frame.builder, operation, first, second)
    return elementwise.on_numbers(
        frame, lambda *both: maths.extreme(frame.builder, operation, both), first, second
    )


def describe(frame: Frame, operation: str, total: ir.Var) -> ir.Reduction:
    part = ir.Var(f"{total.name}_part", total.type)
    with frame.builder.into([]) as combine:
        frame.builder.emit(ir.Assign(total, number(combined(frame, operation, total, part))))
    return ir.Reduction(total, operation, identity(operation, ir.scalar_type(total)), part, combine)


def identity(operation: str, kind: Scalar) -> ir.Const:
    low, high = kind.limits if kind.kind in "biu" else (-math.inf, math.inf)
    values = {"add": 0, "mul": 1, "and": -1, "or": 0, "xor": 0, "min": high, "max": low}
    value = cast(constant(values[operation[:3]]), kind)
    assert isinstance(value, ir.Const)
    return value

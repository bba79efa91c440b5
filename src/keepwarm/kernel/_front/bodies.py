"""Compiles the body of a function that is called."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any, NamedTuple

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._annotations import Declared
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front.frame import AlreadyReported, Binding, Frame
from keepwarm.kernel._front.joins import Mismatch, join
from keepwarm.kernel._front.sources import Definition
from keepwarm.kernel._front.values import (
    NONE,
    Value,
    leaves_of,
)
from keepwarm.syntax._nodes import parameters as parameter_nodes


class Callee(NamedTuple):
    definition: Definition
    declared: Mapping[str, Declared]
    defaults: Mapping[str, Any]
    """Live objects, or for a closure, values."""
    outer: Frame | None = None


def enter(frame: Frame, arguments: dict[str, Value], are_own: bool) -> None:
    """Give the parameters their values. `are_own` says that these are the function's to change."""
    definition = frame.definition
    nodes = {each.arg: each for each in parameter_nodes(definition.node.args)}
    if definition.node.args.kwarg:
        refusal = Refusal("kernels have no ** parameters", "Name each parameter.")
        raise definition.error(refusal, definition.node.args.kwarg)
    for name, given in arguments.items():
        with frame.at(nodes[name]):
            value = frame.as_declared(name, given)
            if are_own and isinstance(value, ir.Var) and not value.is_fixed:
                frame.adopt(name, value)
            is_plain = all(isinstance(leaf, ir.Var | ir.Const) for leaf in leaves_of(value))
            if is_plain and name not in definition.assigned:
                frame.names[name] = Binding(value, nodes[name].lineno)
            else:
                frame.bind(name, value, nodes[name].lineno)


def run_body(frame: Frame) -> Value | None:
    """Compile the body. Gives a model of what it returns, or None if it never does."""
    for edge in frame.run(frame.definition.body):
        frame.returns.append((NONE, edge.gap, frame.definition.node))
    if frame.is_spoilt:
        raise AlreadyReported
    values = [value for value, _, _ in frame.returns]
    try:
        return join(values, "result", frame.unit.is_fused) if values else None
    except Mismatch as mismatch:
        raise _unlike_returns(frame, mismatch) from None


def _unlike_returns(frame: Frame, mismatch: Mismatch) -> Exception:
    problem = mismatch.problem.replace("this is", f"{frame.definition.name} returns", 1)
    written = [node for _, _, node in frame.returns if isinstance(node, ast.Return)]
    advice = "Return values of the same kind on every path, to the end of the function."
    return frame.definition.error(Refusal(problem, advice), written[-1])

"""The front end's way in: a function and the types of a call give a function of the IR."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import KernelError, Refusal
from keepwarm.kernel._front import arrays, calls
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.frame import Frame, Unit
from keepwarm.kernel._front.values import NONE, Group, Known, Number, Value, View, describe, within
from keepwarm.kernel._reach import Request
from keepwarm.kernel._types import Array, Frozen, Kind, Scalar, Tuple


class Input(NamedTuple):
    """A number or an array in the call, and the parameters that it arrives in."""

    path: tuple[int, ...]
    """Indices into the arguments and then into tuples. The arrays of globals come first."""
    kind: Scalar | Array
    parameters: list[ir.Var]


class Program(NamedTuple):
    function: ir.Function
    inputs: list[Input]
    result: Value
    """Its leaves are the function's results."""


def lower(request: Request) -> Program:
    with shallow(request):
        return _lower(request)


@contextmanager
def shallow(request: Request) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise KernelError(
            f"{request.name} has code or a constant that is nested too deeply\n"
            "Split it into several statements or functions, and keep a table in an array."
        ) from None


def _lower(request: Request) -> Program:
    unit = Unit(request.options.target, request.reach, request.is_launched)
    callee = calls.callee_of(unit, request.reach.kernel)
    frame = Frame(unit, Builder(), callee.definition, callee.declared)
    header, inputs = callee.definition.node.args, list[Input]()

    def receive(name: str, kind: Kind, path: tuple[int, ...], is_fixed: bool) -> Value:
        match kind:
            case Scalar():
                unit.admit(kind)
                inputs.append(Input(path, kind, [ir.Var(name, kind, is_fixed)]))
                return inputs[-1].parameters[0]
            case Array():
                unit.admit(kind.element)
                view, parameters = arrays.parameter(name, kind, origin=len(inputs))
                inputs.append(Input(path, kind, parameters))
                return view
            case Tuple(members, names):
                labels = names or range(len(members))
                parts = enumerate(zip(labels, members, strict=True))
                taken = (receive(f"{name}_{n}", each, (*path, k), True) for k, (n, each) in parts)
                return Group(tuple(taken), names)
            case Frozen(position):
                return unit.value_of(request.reach.frozen[position])
        return NONE

    arguments: dict[str, Value] = {header.vararg.arg: Group(())} if header.vararg else {}
    with frame.at(callee.definition.node):
        for position, held in enumerate(request.reach.arrays):
            view = receive(held.name, held.kind, (position,), True)
            assert isinstance(view, View)
            unit.arrays[id(held.array)] = view
        for position, (name, kind) in enumerate(request.signature, len(request.reach.arrays)):
            is_fixed = name not in callee.definition.assigned
            arguments[name] = receive(name, kind, (position,), is_fixed)
        for name, default in callee.defaults.items():
            if name not in arguments:
                arguments[name] = unit.value_of(default)
    calls.enter(frame, arguments, are_own=True)
    function, result = calls.as_function(frame, [v for each in inputs for v in each.parameters])
    for value, _, node in frame.returns:
        _check_returned(frame, value, node)
    return Program(function, inputs, result or NONE)


def _check_returned(frame: Frame, value: Value, node: ast.AST) -> None:
    with frame.at(node):
        if frame.unit.is_launched and value != NONE:
            raise Refusal("a launched kernel cannot return a value", "Store it in an array.")
        for part in within(value):
            if isinstance(part, View) and frame.unit.target != "c":
                raise Refusal("an OpenCL kernel cannot return an array", "Fill an argument.")
            is_text = isinstance(part, Known) and type(part.value) is str
            if not (isinstance(part, Number | View) or part == NONE or is_text):
                raise Refusal(
                    f"a kernel cannot return {describe(part)}", "Return numbers, arrays or tuples."
                )

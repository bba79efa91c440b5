"""The front end's way in: a function and the types of a call give a function of the IR."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import KernelError, Refusal
from keepwarm.kernel._front import arrays, bodies, calls
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.compiler import CompilingFrame
from keepwarm.kernel._front.frame import AlreadyReported, Frame, Unit
from keepwarm.kernel._front.recovery import TooManyErrors
from keepwarm.kernel._front.values import (
    NONE,
    CompileTimeObject,
    DynamicList,
    Generator,
    Group,
    Number,
    UnionNumber,
    Value,
    View,
    describe,
    within,
)
from keepwarm.kernel._reach import Request
from keepwarm.kernel._types import INT, Array, Frozen, Kind, Random, Scalar, Tuple


class Input(NamedTuple):
    """A number or an array in the call, and the parameters that it arrives in."""

    path: tuple[int, ...]
    """Indices into the arguments and then into tuples. The arrays of globals come first."""
    kind: Scalar | Array | Random
    parameters: list[ir.Var]


class Program(NamedTuple):
    function: ir.Function
    inputs: list[Input]
    result: Value
    """Its leaves are the function's results."""


def lower(request: Request, stands_alone: bool = False) -> Program:
    """`stands_alone` is for C that other programs use, with no Python around it."""
    unit = Unit(request.options.target, request.reach, request.is_launched)
    try:
        with shallow(request):
            return _lower(request, unit, stands_alone)
    except KernelError as error:
        unit.errors.setdefault(str(error))
    except (AlreadyReported, TooManyErrors):
        pass
    raise KernelError("\n\n".join(unit.errors))


@contextmanager
def shallow(request: Request) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise KernelError(
            f"{request.name} has code or a constant that is nested too deeply\n"
            "Split it into several statements or functions, and keep a table in an array."
        ) from None


def _lower(request: Request, unit: Unit, stands_alone: bool) -> Program:
    callee, is_c = calls.callee_of(unit, request.reach.kernel), unit.target == "c"
    frame = CompilingFrame(
        unit, Builder(is_c, has_numpy=is_c and not stands_alone), callee.definition, callee.declared
    )
    inputs: list[Input] = []

    def take(name: str, kind: Scalar | Array | Random, path: tuple[int, ...]) -> Value:
        if isinstance(kind, Scalar):
            unit.admit(kind)
            is_fixed = len(path) > 1 or name not in callee.definition.assigned
            inputs.append(Input(path, kind, [ir.Var(name, kind, is_fixed)]))
            return inputs[-1].parameters[0]
        if isinstance(kind, Random):
            if not frame.builder.has_numpy:
                raise Refusal(
                    "only a kernel for C, within Python, takes a random generator",
                    "Pass an array of random numbers.",
                )
            state = ir.Var(name, ir.Pointer(Scalar("u", 1)), is_fixed=True)
            inputs.append(Input(path, kind, [state, ir.Var(f"{name}_object", INT, is_fixed=True)]))
            return Generator(*inputs[-1].parameters)
        unit.admit(kind.element)
        stored = (
            kind._replace(element=kind.element.numpy) if isinstance(kind.element, Scalar) else kind
        )
        view, parameters = arrays.parameter(name, stored, origin=len(inputs))
        inputs.append(Input(path, stored, parameters))
        if kind.is_list and isinstance(kind.element, Scalar):
            return DynamicList(view, view.shape[0], kind.element)
        return view

    with frame.at(callee.definition.node):
        arguments = arguments_of(unit, request, callee, take)
    bodies.enter(frame, arguments, are_own=True)
    parameters = [v for each in inputs for v in each.parameters]
    function, result = calls.as_function(frame, parameters, is_for_c=stands_alone)
    if unit.errors:
        raise AlreadyReported
    for value, _, node in frame.returns:
        _check_returned(frame, value, node)
    return Program(function, inputs, result or NONE)


def arguments_of(
    unit: Unit,
    request: Request,
    callee: bodies.Callee,
    take: Callable[[str, Any, tuple[int, ...]], Value],
) -> dict[str, Value]:
    """`take` gives the value of each number and array of the call, from its name, type and path."""

    def receive(name: str, kind: Kind, path: tuple[int, ...]) -> Value:
        match kind:
            case Scalar() | Array() | Random():
                return take(name, kind, path)
            case Tuple(members, names):
                parts = enumerate(zip(names or range(len(members)), members, strict=True))
                taken = (receive(f"{name}_{label}", each, (*path, k)) for k, (label, each) in parts)
                return Group(tuple(taken), names)
            case Frozen(position):
                return unit.value_of(request.reach.frozen[position])
        return NONE

    for position, held in enumerate(request.reach.arrays):
        if isinstance(held.kind.element, Scalar) or not unit.is_fused:
            unit.arrays[id(held.array)] = take(held.name, held.kind, (position,))
    vararg = callee.definition.node.args.vararg
    arguments: dict[str, Value] = {vararg.arg: Group(())} if vararg else {}
    for position, (name, kind) in enumerate(request.signature, len(request.reach.arrays)):
        arguments[name] = receive(name, kind, (position,))
    for name, default in callee.defaults.items():
        if name not in arguments:
            arguments[name] = unit.value_of(default)
    return arguments


def _check_returned(frame: Frame, value: Value, node: ast.AST) -> None:
    with frame.at(node):
        if frame.unit.is_launched and value != NONE:
            raise Refusal("a launched kernel cannot return a value", "Store it in an array.")
        for part in within(value):
            if isinstance(part, View) and frame.unit.target != "c":
                raise Refusal("an OpenCL kernel cannot return an array", "Fill an argument.")
            is_text = isinstance(part, CompileTimeObject) and type(part.value) is str
            if not (
                isinstance(part, Number | UnionNumber | View | DynamicList)
                or part == NONE
                or is_text
            ):
                raise Refusal(
                    f"a kernel cannot return {describe(part)}",
                    "Return numbers, arrays, lists or tuples.",
                )

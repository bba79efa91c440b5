"""Makes the OpenCL C for a kernel, and the host's plan. It needs no device."""

from __future__ import annotations

from typing import Any

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._emit.opencl import OpenCL, packs_numbers
from keepwarm.kernel._front.program import Program, lower
from keepwarm.kernel._front.values import CompileTimeObject, Group, UnionNumber, Value, number
from keepwarm.kernel._opencl.host import can_evaluate
from keepwarm.kernel._opencl.plan import Argument, DeviceFunction, Plan, Shape
from keepwarm.kernel._passes import optimise
from keepwarm.kernel._passes.offload import plan_for_host, plan_for_launch
from keepwarm.kernel._passes.races import in_order
from keepwarm.kernel._reach import Request
from keepwarm.kernel._results import OneOf


def make_plan(request: Request, is_serial: bool = False) -> Plan:
    """`is_serial` is for a call whose arrays overlap, so that the turns must go in order."""
    program, warnings = lower(request), list[str]()
    function = optimise(
        in_order(program.function) if is_serial else program.function,
        request.options.boundscheck,
        warnings,
    )
    return plan_of(program._replace(function=function), request.is_launched, warnings)


def plan_of(program: Program, is_launched: bool, warnings: list[str]) -> Plan:
    """For a program whose parallel loops have been outlined."""
    function = program.function
    body = plan_for_launch(function) if is_launched else plan_for_host(function, can_evaluate)
    dialect, kernels = OpenCL(), {}
    for statement in ir.walk(body):
        if isinstance(statement, ir.Call | ir.Launch):
            started = statement.function
            name = dialect.add(started, _share_of(statement))
            kernels[started] = DeviceFunction(
                name, dialect.needs_report(started), ir.can_print(started), packs_numbers(started)
            )
    written = ir.written_pointers(function)
    arguments = [Argument(*each, each.parameters[0] in written) for each in program.inputs]
    result = _shape_of(program.result)
    return Plan(
        dialect.source(), arguments, body, kernels, list(dialect.messages), result, warnings
    )


def _share_of(statement: ir.Call | ir.Launch) -> str:
    if isinstance(statement, ir.Call):
        return ""
    return "piece" if statement.reductions else "turn"


def _shape_of(value: Value) -> Any:
    if isinstance(value, Group):
        return Shape([_shape_of(member) for member in value.members], value.names, value.is_list)
    if isinstance(value, UnionNumber):
        return OneOf(value.kinds, tuple(each is not None for each in value.apart))
    return value.value if isinstance(value, CompileTimeObject) else number(value).type

"""Comparing recompiled code with the original. Everything that is returned has passed this.

Two code objects match if they have the same parameters and free variables, the same instructions
with the same operands, and the same exception handlers. They may differ in padding and in the
order of their tables of constants and names, which follow the layout of the source in lines.
"""

import opcode
from bisect import bisect_left
from types import CodeType
from typing import Any, NamedTuple

from keepwarm._introspection import exception_table, slot_names
from keepwarm.syntax._decompiler import versions
from keepwarm.syntax._decompiler.bytecode import JUMPS, decode
from keepwarm.syntax._identical import identical, interface, same_constant

_CONSTANTS = frozenset(opcode.opname[op] for op in opcode.hasconst)
_VARIABLES = frozenset(opcode.opname[op] for op in opcode.haslocal + opcode.hasfree)
_NAMES = {opcode.opname[op]: versions.name_shift(opcode.opname[op]) for op in opcode.hasname}


class Difference(NamedTuple):
    progress: tuple[int, ...]  # greater, the more of the code agrees
    line: int


class _Listing(NamedTuple):
    operations: list[tuple[str, Any]]
    flow: list[tuple[int | None, tuple[int, int] | None]]  # jump target; handler
    offsets: list[int]


def first_difference(original: CodeType, recompiled: CodeType) -> Difference | None:
    if identical(original, recompiled):
        return None
    expected, actual = _listing(original), _listing(recompiled)

    def found(stage: int, index: int, *inner: int) -> Difference:
        offset = 2 * expected.offsets[min(index, len(expected.offsets) - 1)]
        lines = [line for start, _, line in original.co_lines() if start <= offset and line]
        return Difference((stage, index, *inner), lines[-1] if lines else original.co_firstlineno)

    # Operations come first: one that is missing moves the target of every jump across it.
    pairs = zip(expected.operations, actual.operations, strict=False)
    for index, ((name, operand), (other_name, other)) in enumerate(pairs):
        if name != other_name:
            return found(0, index)
        if type(operand) is CodeType and type(other) is CodeType:
            if operand.co_name != other.co_name:
                return found(0, index)
            if inner := first_difference(operand, other):
                return Difference((0, index, *inner.progress), inner.line)
        elif not same_constant(operand, other):
            return found(0, index)
    if len(expected.operations) != len(actual.operations):
        return found(0, min(len(expected.operations), len(actual.operations)))
    for index, (one, another) in enumerate(zip(expected.flow, actual.flow, strict=True)):
        if one != another:
            return found(1, index)
    return None if interface(original) == interface(recompiled) else found(2, 0)


def _listing(code: CodeType) -> _Listing:
    variables = slot_names(code)
    # An inlined comprehension can give a function a local and a free variable of one name.
    first_free = len(variables) - len(code.co_freevars)
    operations: list[tuple[str, Any]] = []
    offsets: list[int] = []
    jumps: dict[int, int] = {}
    for name, arg, offset in decode(code):
        if name in versions.PADDING:
            continue
        if name in versions.FUSED:
            first, name = versions.FUSED[name]
            operations.append((first, (variables[arg >> 4], False)))
            offsets.append(offset)
            arg &= 15
        operand: Any = arg
        if name in JUMPS:
            jumps[len(operations)], operand = arg, None
        elif name in _CONSTANTS:
            operand = code.co_consts[arg]
        elif name in _VARIABLES:
            operand = variables[arg], arg >= first_free
        elif name in _NAMES:
            index, flags = divmod(arg, 1 << _NAMES[name])
            operand = code.co_names[index], flags
        elif name == "END_ASYNC_FOR":  # its argument is a distance that only tracing uses
            operand = None
        operations.append((versions.ALIASES.get(name, name), operand))
        offsets.append(offset)

    handlers: list[tuple[int, int] | None] = [None] * len(offsets)
    for start, end, handler, stack in exception_table(code):
        for index in range(bisect_left(offsets, start), bisect_left(offsets, end)):
            handlers[index] = bisect_left(offsets, handler), stack
    flow = [
        (bisect_left(offsets, jumps[index]) if index in jumps else None, handler)
        for index, handler in enumerate(handlers)
    ]
    return _Listing(operations, flow, offsets)

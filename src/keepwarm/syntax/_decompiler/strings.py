"""f-strings, t-strings, and the `%` formats that the compiler turns into f-strings."""

import ast
from typing import Any

from keepwarm.syntax._decompiler.instructions import Instr
from keepwarm.syntax._decompiler.machine import operation, pop
from keepwarm.syntax._decompiler.reader import Reader
from keepwarm.syntax._decompiler.values import Converted, Stack
from keepwarm.syntax._nodes import LOAD, at

_CONVERSIONS = -1, ord("s"), ord("r"), ord("a")


@operation("CONVERT")
def _convert(r: Reader, stack: Stack, node: Instr) -> None:
    stack[-1] = Converted(stack[-1], node.arg)


@operation("FORMAT")
def _format(r: Reader, stack: Stack, node: Instr) -> None:
    conversion, has_spec = node.arg
    spec = _joined([stack.pop()], node) if has_spec else None
    value = stack[-1]
    if type(value) is Converted:
        conversion, value = value.conversion, value.value
    field = ast.FormattedValue(value, _CONVERSIONS[conversion], spec, **at(node.line))
    stack[-1] = ast.JoinedStr([field], **at(node.line))
    # A field of an f-string spans its braces too; one that was `%s` spans only its value.
    spans_value = node.span[3] and node.span == node.operand
    if conversion and spans_value and r.choose(node, "%", True, everywhere=True):
        stack[-1] = _percent_format([stack[-1]], node)


@operation("BUILD_STRING")
def _string(r: Reader, stack: Stack, node: Instr) -> None:
    parts = pop(stack, node.arg)
    was_percent = any(type(part) is ast.BinOp for part in parts)
    stack.append(_percent_format(parts, node) if was_percent else _joined(parts, node))


def _percent_format(parts: list[Any], node: Instr) -> ast.expr:
    template, values = "", []
    for part in parts:
        if type(part) is ast.Constant:
            template += str(part.value).replace("%", "%%")
        elif type(part) is ast.JoinedStr:
            field: Any = part.values[0]
            spec = field.format_spec.values[0].value if field.format_spec else ""
            flags = "-" + spec if spec[:1].isdigit() else spec.removeprefix(">")
            template += f"%{flags}{chr(field.conversion)}"
            values.append(field.value)
        else:
            template += part.left.value
            values += part.right.elts
    where = at(node.line)
    left, right = ast.Constant(template, **where), ast.Tuple(values, LOAD, **where)
    return ast.BinOp(left, ast.Mod(), right, **where)


def _joined(parts: list[ast.expr], node: Instr) -> ast.JoinedStr:
    values = [v for part in parts for v in (part.values if type(part) is ast.JoinedStr else [part])]
    return ast.JoinedStr(values, **at(node.line))


@operation("BUILD_INTERPOLATION")
def _interpolation(r: Reader, stack: Stack, node: Instr) -> None:
    spec = _joined([stack.pop()], node) if node.arg & 1 else None
    value, text = pop(stack, 2)
    conversion = _CONVERSIONS[node.arg >> 2]
    stack.append(vars(ast)["Interpolation"](value, text.value, conversion, spec, **at(node.line)))


@operation("BUILD_TEMPLATE")
def _template(r: Reader, stack: Stack, node: Instr) -> None:
    strings, fields = pop(stack, 2)
    parts = []
    for string, field in zip(strings.elts, [*fields.elts, None], strict=True):
        parts += [part for part in (string.value and string, field) if part]
    stack.append(vars(ast)["TemplateStr"](parts, **at(node.line)))

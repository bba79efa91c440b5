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
    # A field of an f-string spans its braces too; one that was `%s` spans only its value.
    if conversion and node.span[3] and node.span == node.operand and r.choose(node, "%", True, -1):
        template = _percent_flags(spec) + chr(_CONVERSIONS[conversion])
        stack[-1] = _percent_format(template, [value], node)
        return
    field = ast.FormattedValue(value, _CONVERSIONS[conversion], spec, **at(node.line))
    stack[-1] = ast.JoinedStr([field], **at(node.line))


@operation("BUILD_STRING")
def _string(r: Reader, stack: Stack, node: Instr) -> None:
    parts = pop(stack, node.arg)
    formats = [part for part in parts if type(part) is ast.BinOp]
    if formats:
        template = "".join(
            part.left.value if part in formats else part.value.replace("%", "%%") for part in parts
        )
        values = [part.right.elts[0] for part in parts if part in formats]
        stack.append(_percent_format(template, values, node))
    else:
        stack.append(_joined(parts, node))


def _percent_flags(spec: Any) -> str:
    text: str = spec.values[0].value if spec else ""
    return "%-" + text if text[:1].isdigit() else "%" + text.removeprefix(">")


def _percent_format(template: str, values: list[ast.expr], node: Instr) -> ast.expr:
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

"""print, raise and assert: text with blanks for numbers."""

from __future__ import annotations

import ast
import builtins
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import mixed
from keepwarm.kernel._front.conversions import python_value
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.operands import in_order
from keepwarm.kernel._front.values import (
    NONE,
    CompileTimeObject,
    Group,
    Number,
    UnionNumber,
    Value,
    describe,
    number,
)
from keepwarm.kernel._messages import FAILURE_WORDS, Blank, Message


class _Pending(NamedTuple):
    """A number that is shown in its own way for each type that it may have."""

    value: UnionNumber
    conversion: str
    spec: str


Piece = str | tuple[Blank, ir.Expr] | _Pending


def print_call(frame: Frame, node: ast.Call) -> None:
    options = {"sep": " ", "end": "\n"}
    for keyword in node.keywords:
        value = frame.evaluate(keyword.value)
        if (
            keyword.arg in options
            and isinstance(value, CompileTimeObject)
            and isinstance(value.value, str)
        ):
            options[keyword.arg] = value.value
        elif keyword.arg != "flush":
            raise Refusal("print takes only constant strings as sep= and end=", "Leave it out.")
    stretches: list[list[Piece]] = [[]]
    for piece in [*_pieces(frame, node.args, options["sep"]), options["end"]]:
        stretches[-1].append(piece)
        if isinstance(piece, _Pending):
            stretches.append([])
    for stretch in stretches:
        _emit(frame, stretch, lambda pieces: ir.Report(*_message(pieces, "")))


def _emit(frame: Frame, pieces: list[Piece], make: Callable[[list[Piece]], ir.Stmt]) -> None:
    def emit(*numbers: Value) -> Value:
        left, plain = iter(numbers), list[Piece]()
        for each in pieces:
            plain += _shown(next(left), *each[1:]) if isinstance(each, _Pending) else [each]
        frame.builder.emit(make(plain))
        return NONE

    pending = (each.value for each in pieces if isinstance(each, _Pending))
    mixed.for_each_type(frame.builder, emit, *pending)


def raise_exception(frame: Frame, node: ast.expr) -> None:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    raised = frame.evaluate(call.func)
    kind = raised.value if isinstance(raised, CompileTimeObject) else None
    if isinstance(kind, type) and issubclass(kind, BaseException):
        is_builtin = getattr(builtins, kind.__name__, None) is kind
        name = kind.__name__ if is_builtin else frame.unit.reach.name_of(kind)
        if name and len(call.args) <= 1 and not call.keywords:
            fail(frame, name, call.args)
            return
    raise Refusal("a kernel raises a class with one text", 'Write raise ValueError("why").')


def fail(frame: Frame, exception: str, arguments: Sequence[ast.expr]) -> None:
    def failure(pieces: list[Piece]) -> ir.Stmt:
        message, values = _message(pieces, exception)
        if message.word_count > FAILURE_WORDS:
            raise Refusal(
                f"an exception's text can hold only {FAILURE_WORDS} numbers", "Print the others."
            )
        return ir.Check(ir.FALSE, message, values)

    _emit(frame, _pieces(frame, arguments, ""), failure)


def _message(pieces: Sequence[Piece], exception: str) -> tuple[Message, tuple[ir.Expr, ...]]:
    plain = [piece for piece in pieces if not isinstance(piece, _Pending)]
    text = tuple(piece if isinstance(piece, str) else piece[0] for piece in plain)
    values = tuple(piece[1] for piece in plain if not isinstance(piece, str))
    return Message(text, exception), values


def _pieces(frame: Frame, arguments: Sequence[ast.expr], separator: str) -> list[Piece]:
    fields: list[ast.FormattedValue] = []
    for position, argument in enumerate(arguments):
        parts = argument.values if isinstance(argument, ast.JoinedStr) else [argument]
        for part in [ast.Constant(separator)] * bool(position) + parts:
            is_field = isinstance(part, ast.FormattedValue)
            fields.append(part if is_field else ast.FormattedValue(part, ord("s"), None))  # type: ignore[arg-type]
    steps = (functools.partial(frame.evaluate, field.value) for field in fields)
    return [
        piece
        for field, value in zip(fields, in_order(frame.builder, steps), strict=True)
        for piece in _shown(
            value, "" if field.conversion < 0 else chr(field.conversion), _spec(field)
        )
    ]


def _spec(field: ast.FormattedValue) -> str:
    parts = getattr(field.format_spec, "values", [field.format_spec] if field.format_spec else [])
    if not all(isinstance(part, ast.Constant) for part in parts):
        raise Refusal("a format must be constant", "Write the width and precision out.")
    return "".join(part.value for part in parts)


def _shown(value: Value, conversion: str, spec: str) -> Iterator[Piece]:
    if isinstance(value, Group) and not value.names and not spec:
        yield "[" if value.is_list else "("
        for position, member in enumerate(value.members):
            yield ", " if position else ""
            yield from _shown(member, "r", "")
        yield "]" if value.is_list else ",)" if len(value.members) == 1 else ")"
        return
    if isinstance(value, UnionNumber):
        yield _Pending(value, conversion, spec)
        return
    if not isinstance(value, Number | CompileTimeObject):
        raise Refusal(f"{describe(value)} cannot be shown", "Print its elements in a loop.")
    try:
        if isinstance(value, ir.Const | CompileTimeObject):
            live = value.value if isinstance(value, CompileTimeObject) else python_value(value)
            yield format(
                {"s": str, "r": repr, "a": ascii}[conversion](live) if conversion else live, spec
            )
        else:
            blank = Blank(ir.scalar_type(value), conversion, spec)
            blank.fill([0, 0])
            yield blank, number(value)
    except (TypeError, ValueError) as cause:
        raise Refusal(str(cause), "Use a format that suits the value.") from None

"""Goes on after an error, so that the user hears of all of a function's errors at once."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import KernelError
from keepwarm.kernel._front.builder import Unreachable
from keepwarm.kernel._front.frame import (
    MOST_STEPS,
    UNKNOWN,
    AlreadyReported,
    Binding,
    Frame,
    LoopBody,
)
from keepwarm.kernel._front.names import Comprehension, assigned_names

_MOST_ERRORS = 20


@contextmanager
def noting(frame: Frame) -> Iterator[None]:
    errors = frame.unit.errors
    try:
        yield
    except KernelError as error:
        if frame.unit.is_fused:
            raise
        errors.setdefault(str(error))
        if len(errors) >= _MOST_ERRORS or frame.unit.steps > MOST_STEPS:
            raise TooManyErrors from None
        raise AlreadyReported from None


class TooManyErrors(Exception):
    """There are too many errors to look for more."""


def look_further(frame: Frame, node: ast.stmt, before: dict[str, Binding]) -> None:
    """Find the other errors in a statement that has failed, and make what it assigns unknown."""
    unknown = dict.fromkeys(assigned_names([node]), Binding(UNKNOWN, node.lineno))
    with frame.builder.into([]):
        frame.names = dict(before)
        if isinstance(
            node,
            ast.Assign
            | ast.AugAssign
            | ast.AnnAssign
            | ast.Expr
            | ast.Return
            | ast.If
            | ast.While
            | ast.For,
        ):
            _try_parts(frame, node)
        if isinstance(node, ast.If | ast.While | ast.For):
            for body in node.body, node.orelse:
                frame.names = before | unknown
                frame.turns.append(LoopBody(ir.Label(), ir.Label()))
                frame.run(body)
                frame.turns.pop()
    frame.names = before | unknown


def _try_parts(frame: Frame, node: ast.AST) -> None:
    for part in _parts(node):
        is_read = isinstance(getattr(part, "ctx", ast.Load()), ast.Load)
        if (
            not isinstance(part, ast.expr)
            or isinstance(part, ast.Slice | ast.Starred | ast.JoinedStr | ast.GeneratorExp)
            or not is_read
        ):
            _try_parts(frame, part)
            continue
        try:
            with suppress(Unreachable), noting(frame):
                if not (
                    isinstance(part, ast.Tuple)
                    and any(isinstance(each, ast.Slice) for each in part.elts)
                ):
                    frame.evaluate(part, defer=True)
        except AlreadyReported:
            _try_parts(frame, part)


def _parts(node: ast.AST) -> list[ast.AST]:
    """Those that are sure to be worked out, with the names as they are."""
    match node:
        case ast.Call(function, args, keywords):
            return [
                *([function.value] if isinstance(function, ast.Attribute) else []),
                *args,
                *keywords,
            ]
        case (
            ast.IfExp(first) | ast.BoolOp(_, [first, *_]) | ast.AnnAssign(value=ast.expr() as first)
        ):
            return [first]
        case ast.Lambda() | ast.SetComp() | ast.DictComp() | ast.FormattedValue():
            return []
    if isinstance(node, Comprehension):
        return []
    return [each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.stmt)]

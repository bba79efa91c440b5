"""The text of a tree: cut from its file, or written afresh. Either way it is parsed to check it."""

import ast
import sys
from types import CodeType

from keepwarm.syntax._errors import refusal
from keepwarm.syntax._nodes import Def, FunctionNode, clone, first_line, starts_with_string
from keepwarm.syntax._recompile import parse_or_none

_DOCSTRINGS_LOSE_MARGIN = sys.version_info >= (3, 13)


def cut(text: str, node: FunctionNode) -> str | None:
    """The text of `node`, moved to the left margin; None unless it parses back to `node`."""
    if isinstance(node, ast.Lambda):
        segment = ast.get_source_segment(text, node) or ""
        attempts = [segment, f"({segment})"]
    else:
        attempts = [_dedented(text, node)]
    return next((attempt for attempt in attempts if _parses_to(attempt, node)), None)


def write(node: FunctionNode | ast.Module, code: CodeType) -> str:
    """New text for the tree of `code`."""
    try:
        if _DOCSTRINGS_LOSE_MARGIN:
            node = _with_docstrings_indented(clone(node))
        text = ast.unparse(node)
    except RecursionError:
        raise refusal(code, "it is nested too deeply to be written as text") from None
    except ValueError as error:
        raise refusal(code, f"its tree cannot be written as text: {error}") from None
    if not _parses_to(text, node):
        raise refusal(code, "no text parses to its tree, which get_ast can give instead")
    return text


def _dedented(text: str, node: FunctionNode) -> str:
    # The margin of a line inside a string is part of the string.
    inside_strings = {
        line
        for child in ast.walk(node)
        if isinstance(child, ast.Constant | ast.JoinedStr)
        for line in range(child.lineno + 1, (child.end_lineno or 0) + 1)
    }
    start = first_line(node)
    lines = text.split("\n")[start - 1 : node.end_lineno]
    margin = lines[node.lineno - start][: node.col_offset]
    return "\n".join(
        line if number in inside_strings else line.removeprefix(margin)
        for number, line in enumerate(lines, start)
    )


def _with_docstrings_indented(tree: FunctionNode | ast.Module) -> FunctionNode | ast.Module:
    """Put back the margin that the compiler takes from a docstring, and will take again."""
    pending: list[tuple[ast.AST, str]] = [(tree, "" if isinstance(tree, ast.Module) else "    ")]
    while pending:
        node, margin = pending.pop()
        if isinstance(node, Def | ast.ClassDef) and starts_with_string(node.body):
            string = vars(node.body[0])["value"]
            first, *rest = string.value.split("\n")
            if any(line and not line[0].isspace() for line in rest):
                inner = (line and margin + line for line in rest[:-1])
                string.value = "\n".join([first, *inner, margin + rest[-1]])
        pending += ((child, margin + "    ") for child in ast.iter_child_nodes(node))
    return tree


def _parses_to(text: str, node: FunctionNode | ast.Module) -> bool:
    parsed: ast.AST | None = parse_or_none(text)
    match parsed:
        case ast.Module([ast.Expr(only)] | [only]) if not isinstance(node, ast.Module):
            parsed = only
    return parsed is not None and _outline(parsed) == _outline(node)


def _outline(tree: ast.AST) -> list[object]:
    """Everything about a tree that bears on its meaning, in a flat list."""
    outline: list[object] = []
    pending: list[object] = [tree]
    while pending:
        item = pending.pop()
        if isinstance(item, ast.JoinedStr):
            pending.append(_fields_of_string(item))
        elif isinstance(item, ast.Constant):
            outline.append((type(item.value), item.value))
        elif isinstance(item, ast.AST):
            outline.append(type(item))
            pending += (getattr(item, field, None) or None for field in item._fields)
        elif isinstance(item, list):
            outline.append(len(item))
            pending += item
        else:
            outline.append(item)
    return outline


def _fields_of_string(string: ast.JoinedStr) -> list[object]:
    """How the plain text of an f-string is divided into constants makes no difference."""
    parts: list[object] = [""]
    for part in string.values:
        if isinstance(part, ast.Constant):
            parts[-1] = f"{parts[-1]}{part.value!s}"
        else:
            parts += [part, ""]
    return parts

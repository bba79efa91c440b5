"""A function's own text, cut from its file, with comments and layout intact."""

import ast

from keepwarm.syntax._nodes import FunctionNode, first_line


def cut(text: str, node: FunctionNode) -> str | None:
    """The text of `node`, moved to the left margin; None unless it parses back to `node`."""
    if isinstance(node, ast.Lambda):
        segment = ast.get_source_segment(text, node) or ""
        attempts = [segment, f"({segment})"]
    else:
        attempts = [_dedented(text, node)]
    return next((attempt for attempt in attempts if _parses_to(attempt, node)), None)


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


def _parses_to(text: str, node: FunctionNode) -> bool:
    try:
        [statement] = ast.parse(text).body
    except (SyntaxError, ValueError):
        return False
    return ast.dump(statement.value if isinstance(statement, ast.Expr) else statement) == ast.dump(
        node
    )

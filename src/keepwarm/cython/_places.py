"""From a line of generated Cython to a line of the user's file.

Line numbers are no part of a key, so stored code knows only which statement a line came from.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from types import CodeType, FunctionType

from keepwarm.syntax import DecompileError, get_ast
from keepwarm.syntax._nodes import Def

Places = dict[int, tuple[int, int]]
"""For a line of Cython: the function's number, and the statement's in `statements_of`."""


def tree_of(code: CodeType) -> Def:
    tree = get_ast(code, lambda_as_def=True, decorators=False, docstring=False)
    assert not isinstance(tree, ast.Lambda)
    return tree


def statements_of(tree: Def) -> list[ast.stmt]:
    """The function itself, and then those that leave a trace in its bytecode."""
    return [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.stmt)
        and not isinstance(node, ast.Pass | ast.Global | ast.Nonlocal)
        and not (isinstance(node, ast.AnnAssign) and node.value is None)
        and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
    ]


class Locator:
    """Compiled code asks it for each entry of a traceback."""

    def __init__(self, places: Places, functions: Sequence[FunctionType]) -> None:
        self._places = places
        self._codes = [function.__code__ for function in functions]
        self._lines: dict[int, list[int]] = {}

    def __call__(self, line: int) -> tuple[str, str, int] | None:
        if line not in self._places:
            return None
        unit, statement = self._places[line]
        code = self._codes[unit]
        if unit not in self._lines:
            try:
                self._lines[unit] = [node.lineno for node in statements_of(tree_of(code))]
            except DecompileError:
                self._lines[unit] = []
        lines = self._lines[unit]
        found = lines[statement] if statement < len(lines) else code.co_firstlineno
        return code.co_filename, code.co_name, found

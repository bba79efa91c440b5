"""Turns the index checks of an innermost loop into one test before it.

If that test fails, a second copy of the loop runs with every check in place.
"""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from keepwarm.cython._translate.scopes import assigned_by
from keepwarm.cython._translate.values import Value, as_wide
from keepwarm.cython._types import INT

if TYPE_CHECKING:
    from keepwarm.cython._translate.expressions import Expressions

_POLYNOMIAL = (ast.Name, ast.Load, ast.Constant, ast.BinOp, ast.Add, ast.Sub, ast.Mult)
_HAS_A_BODY = (ast.For, ast.AsyncFor, ast.While, ast.FunctionDef, ast.AsyncFunctionDef)


def is_innermost(loop: ast.For) -> bool:
    inner = (node for statement in loop.body for node in ast.walk(statement))
    return not loop.orelse and not any(isinstance(node, _HAS_A_BODY) for node in inner)


class Bounds:
    def __init__(self, frame: Expressions, loop: ast.For, variable: str, ends: list[Value]) -> None:
        """`ends` has the first and the last value of the loop's variable."""
        self.tests: dict[str, None] = {}
        self._frame, self._variable, self._ends = frame, variable, ends
        self._changing = set[str]().union(*map(assigned_by, loop.body))

    def covers(self, array: Value, axis: int, index: Value) -> bool:
        """Whether the index is within the array at every turn, if the tests pass."""
        frame = self._frame
        if index.written is None or frame.shadows or index.kind != INT:
            return False
        nodes = list(ast.walk(index.written))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        turning = sum(name.id == self._variable for name in names)
        # With one mention of the variable it is linear, and so lies between its ends.
        if turning > 1 or not all(isinstance(node, _POLYNOMIAL) for node in nodes):
            return False
        if any(name.id in self._changing or name in frame.scope.unsure for name in names):
            return False
        if any(frame.view_of(name) == array.view for name in self._changing):
            return False
        found = [self._at(index.written, end) for end in self._ends[: 1 + turning]]
        if any(each.kind != INT for each in found):
            return False
        for wide in map(as_wide, found):
            self.tests[f"kw_within({wide}, {array.view}.shape[{axis}])"] = None
        return True

    def _at(self, index: ast.expr, end: Value) -> Value:
        self._frame.stand_ins[self._variable] = end
        value = self._frame.expression(index)
        self._frame.stand_ins.clear()
        return value

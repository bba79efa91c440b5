"""What is known of a function from its tree, and errors that point into it."""

from __future__ import annotations

import ast
import linecache
import os
from types import FunctionType

from keepwarm._events import printable
from keepwarm.kernel._arguments import tree_of
from keepwarm.kernel._errors import KernelError, Refusal
from keepwarm.kernel._front.liveness import Liveness, assigned_names


class Definition:
    """What is worked out once for a def or a lambda, whatever it is called with."""

    def __init__(self, node: ast.FunctionDef | ast.Lambda, home: FunctionType) -> None:
        self.node = node
        self.home = home
        """The function itself, or for one that is defined within a kernel, that kernel."""
        if isinstance(node, ast.Lambda):
            self.name = "lambda"
            self.body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
        else:
            self.name, self.body = node.name, node.body
        parameters = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        self.assigned = assigned_names(self.body)
        self.local_names = self.assigned | parameters
        self.liveness = Liveness(self.body)

    @classmethod
    def of(cls, function: FunctionType) -> Definition:
        return cls(tree_of(function), function)

    def error(self, refusal: Refusal, node: ast.AST) -> KernelError:
        file = self.home.__code__.co_filename
        number = getattr(node, "lineno", self.node.lineno)
        line = linecache.getline(file, number, self.home.__globals__).rstrip()
        line, start, end = _span_in_source(line, node) or self._span_in_rebuilt(node)
        indent = len(line) - len(line.lstrip())
        return KernelError(
            f"{printable(os.path.basename(file))}:{number}: {printable(refusal.problem)}\n"
            f"    {printable(line[indent:].replace(chr(9), ' '))}\n"
            f"    {' ' * (start - indent)}{'^' * max(end - start, 1)}\n"
            f"{printable(refusal.advice)}"
        )

    def _span_in_rebuilt(self, node: ast.AST) -> tuple[str, int, int]:
        """With no source, the line is written out again from the tree."""
        holders = (
            each
            for outer in self.body
            for each in ast.walk(outer)
            if isinstance(each, ast.stmt) and node in ast.walk(each)
        )
        statement = [node, *holders][-1]
        line, part = (ast.unparse(each).partition("\n")[0] for each in (statement, node))
        start = max(line.rfind(part), 0)
        return line, start, min(start + len(part), len(line))


def _span_in_source(line: str, node: ast.AST) -> tuple[str, int, int] | None:
    """None if the node was decompiled, and so has no columns in the line."""
    start, end = getattr(node, "col_offset", 0), getattr(node, "end_col_offset", None)
    encoded = line.encode()  # Columns count bytes.
    if not end or start >= len(encoded):
        return None
    if getattr(node, "end_lineno", None) != getattr(node, "lineno", None):
        end = len(encoded)
    return line, *(len(encoded[:at].decode(errors="replace")) for at in (start, end))  # type: ignore[return-value]

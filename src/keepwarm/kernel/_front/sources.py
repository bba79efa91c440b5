"""What is known of a function from its tree, and errors that point into it."""

from __future__ import annotations

import ast
import functools
import linecache
import os
from types import FunctionType

from keepwarm._events import printable
from keepwarm.kernel._errors import KernelError, Refusal
from keepwarm.kernel._front.liveness import Liveness
from keepwarm.kernel._front.names import assigned_names, changed_in_place
from keepwarm.kernel._tree import Function, body_of, parameters_in, tree_of


class Definition:
    """What is worked out once for a def or a lambda, whatever it is called with."""

    def __init__(self, node: Function, home: FunctionType) -> None:
        self.node = node
        self.home = home
        """The function itself, or for one that is defined within a kernel, that kernel."""
        self.name = getattr(node, "name", "lambda")
        self.body = body_of(node)
        self.assigned = assigned_names(self.body)
        self.local_names = self.assigned | parameters_in(node)
        self.liveness = Liveness(self.body)
        self.is_library = is_library(home)

    @functools.cached_property
    def changed_in_place(self) -> frozenset[str]:
        return changed_in_place(self.body)

    @classmethod
    def of(cls, function: FunctionType) -> Definition:
        return _of_library(function) if is_library(function) else cls(tree_of(function), function)

    def error(self, refusal: Refusal, node: ast.AST) -> Exception:
        if self.is_library:  # The place is that of the user's call.
            return refusal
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


def is_library(function: object) -> bool:
    return str(getattr(function, "__module__", "")).startswith("keepwarm.kernel._library.")


@functools.cache
def _of_library(function: FunctionType) -> Definition:
    return Definition(tree_of(function), function)


def _span_in_source(line: str, node: ast.AST) -> tuple[str, int, int] | None:
    """None if the node was decompiled, and so has no columns in the line."""
    start, end = getattr(node, "col_offset", 0), getattr(node, "end_col_offset", None)
    encoded = line.encode()  # Columns count bytes.
    if not end or start >= len(encoded):
        return None
    if getattr(node, "end_lineno", None) != getattr(node, "lineno", None):
        end = len(encoded)
    first, last = (len(encoded[:at].decode(errors="replace")) for at in (start, end))
    return line, first, last

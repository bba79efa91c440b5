"""Finds the named array expressions that need no array, since their readers can work them out.

In `t = a * b` and `return np.sum(t + c)`, there is one loop, as long as nothing between the two
statements can change an array.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel import _registry as registry
from keepwarm.kernel._front import sweeps
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.names import Comprehension, assigned_names
from keepwarm.kernel._front.values import ArrayExpression, View

_MOST_READERS = 4


def may_wait(
    frame: Frame, name: str, value: ArrayExpression, following: Sequence[ast.stmt]
) -> bool:
    liveness = frame.definition.liveness
    if not value.shape or ir.contains(value.steps, ir.Check):
        return False
    if name in liveness.captured or name in frame.declared:
        return False
    readers: list[ast.AST] = []
    for statement in following:
        if not isinstance(statement, ast.Assign | ast.AugAssign | ast.Return):
            return False
        nodes = list(ast.walk(statement))
        if not all(_is_harmless(frame, name, node) for node in nodes):
            return False
        readers += (
            node for node in nodes for each in ast.iter_child_nodes(node) if _reads(each, name)
        )
        if isinstance(statement, ast.Return) or name not in liveness.after[
            statement
        ] - assigned_names([statement]):
            is_arithmetic = all(
                isinstance(each, ast.BinOp | ast.UnaryOp | ast.Compare)
                and not isinstance(getattr(each, "op", None), ast.MatMult)
                for each in readers
            )
            return len(readers) == 1 or (
                len(readers) <= _MOST_READERS and is_arithmetic and sweeps.is_cheap(value)
            )
        if not isinstance(statement, ast.Assign) or not all(
            isinstance(each, ast.Name) for each in statement.targets
        ):
            return False
    return False


def _reads(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)


def _is_harmless(frame: Frame, name: str, node: ast.AST) -> bool:
    """Whether it changes no array while it is worked out, and reads the name at most once."""
    match node:
        case ast.AugAssign(ast.Name(target)) | ast.Attribute(ast.Name(target), ctx=ast.Store()):
            return target != name
        case ast.Tuple(ctx=ast.Store()) | ast.Assign([_, _, *_]):  # One store may precede a read.
            return False
        case ast.Call(function, args, keywords):
            entry = registry.entry_of(_function(frame, name, function))
            has_out = any(each.arg == "out" for each in keywords) or any(
                isinstance(each, ast.Starred) for each in args
            )
            if not entry or entry.changes_first or has_out:
                return False
            return not isinstance(entry.function, np.ufunc) or len(args) <= entry.function.nin
    return not isinstance(node, ast.Lambda | ast.NamedExpr | Comprehension)


def _function(frame: Frame, name: str, node: ast.expr) -> object:
    if isinstance(node, ast.Attribute):
        owner = getattr(node.value, "id", None)
        is_array = owner == name or isinstance(node.value, ast.BinOp | ast.Compare)
        if is_array or (
            owner in frame.names and isinstance(frame.names[owner].value, View | ArrayExpression)
        ):
            return registry.method(node.attr)
    return frame.global_value(node)

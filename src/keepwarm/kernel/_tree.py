"""A function's syntax tree. A kernel's warm start does not import this."""

from __future__ import annotations

import ast
from types import FunctionType

from keepwarm.kernel._errors import KernelError
from keepwarm.syntax import DecompileError, get_ast
from keepwarm.syntax._nodes import parameters

Function = ast.FunctionDef | ast.Lambda

_MOST_BYTECODE = 500_000
# Deeper code would run into Python's own limit of recursion.
_DEEPEST_BLOCK, _DEEPEST_EXPRESSION = 150, 100


def tree_of(function: FunctionType) -> Function:
    if len(function.__code__.co_code) > _MOST_BYTECODE:
        raise KernelError(
            f"{function.__qualname__} has over {_MOST_BYTECODE:,} bytes of bytecode\n"
            "Split it into several functions, and keep tables in arrays."
        )
    try:
        # The code, since a decorator's wrapper must not be taken for what it wraps.
        node = get_ast(function.__code__)
    except DecompileError as cause:
        raise KernelError(f"{cause}\nDefine the function in a file.") from None
    if isinstance(node, ast.AsyncFunctionDef):
        raise KernelError(f"{function.__qualname__} is async.\nMake it a plain def.")
    _limit_nesting(node, function.__qualname__)
    return node


def _limit_nesting(function: Function, name: str) -> None:
    pending: list[tuple[ast.AST, int, int]] = [(function, -1, 0)]
    while pending:
        node, blocks, brackets = pending.pop()
        if blocks > _DEEPEST_BLOCK or brackets > _DEEPEST_EXPRESSION:
            line = getattr(node, "lineno", function.lineno)
            raise KernelError(
                f"{name} is nested too deeply on line {line}: a kernel takes {_DEEPEST_BLOCK} "
                f"levels of statements and {_DEEPEST_EXPRESSION} of expressions\n"
                "Split it into several statements or functions."
            )
        for child in ast.iter_child_nodes(node):
            is_chain = isinstance(node, ast.BinOp) and child is node.left  # As in a + b + c.
            is_deeper = isinstance(child, ast.expr) and not is_chain
            pending.append((child, blocks + isinstance(child, ast.stmt), brackets + is_deeper))


def body_of(function: Function) -> list[ast.stmt]:
    if isinstance(function, ast.Lambda):
        return [ast.copy_location(ast.Return(function.body), function.body)]
    return function.body


def parameters_in(function: Function) -> set[str]:
    return {each.arg for each in parameters(function.args)}

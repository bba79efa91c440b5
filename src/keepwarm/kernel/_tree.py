"""A function's syntax tree. A kernel's warm start does not import this."""

from __future__ import annotations

import ast
from types import FunctionType

from keepwarm.kernel._errors import KernelError
from keepwarm.syntax import DecompileError, get_ast
from keepwarm.syntax._nodes import parameters

Function = ast.FunctionDef | ast.Lambda


def tree_of(function: FunctionType) -> Function:
    try:
        # The code, since a decorator's wrapper must not be taken for what it wraps.
        node = get_ast(function.__code__)
    except DecompileError as cause:
        raise KernelError(f"{cause}\nDefine the function in a file.") from None
    if isinstance(node, ast.AsyncFunctionDef):
        raise KernelError(f"{function.__qualname__} is async.\nMake it a plain def.")
    return node


def body_of(function: Function) -> list[ast.stmt]:
    if isinstance(function, ast.Lambda):
        return [ast.copy_location(ast.Return(function.body), function.body)]
    return function.body


def parameters_in(function: Function) -> set[str]:
    return {each.arg for each in parameters(function.args)}

"""The public functions. Each route is imported when it is first taken."""

import ast
import os
from functools import cache
from types import CodeType, FunctionType, MethodType

from keepwarm.syntax._errors import NotAFunctionError
from keepwarm.syntax._nodes import FunctionNode, at, make_def, starts_with_string

_MAX_WRAPPERS = 100


def get_ast(
    fn: object, *, lambda_as_def: bool = False, decorators: bool = True, docstring: bool = True
) -> FunctionNode:
    """The syntax tree of the code that `fn` runs, with the line numbers of its file.

    The source is used if it compiles to the live bytecode. If it is missing or has changed, the
    bytecode is decompiled. The tree is new at each call and is the caller's to change.

    Args:
        fn: A function, a method, anything with `__wrapped__`, or a function's code object.
        lambda_as_def: Give a lambda as `def _lambda(...): return ...`.
        decorators: Keep the decorators. Bytecode has none to keep.
        docstring: Keep the docstring.

    Raises:
        DecompileError: There is no matching source, and the bytecode could not be decompiled.
        TypeError: `fn` is not a Python function.
    """
    node, _ = _recover(fn)
    return _reshape(node, lambda_as_def, decorators, docstring)


def get_source(
    fn: object, *, lambda_as_def: bool = False, decorators: bool = True, docstring: bool = True
) -> str:
    """The text of `get_ast(fn, ...)`: the file's own, with its comments, where that is the same."""
    from keepwarm.syntax._text import cut

    node, text = _recover(fn)
    node = _reshape(node, lambda_as_def, decorators, docstring)
    return (text and cut(text, node)) or ast.unparse(node)


def decompile(fn_or_code: object) -> FunctionNode:
    """A syntax tree that compiles to the bytecode of `fn_or_code`. No source is read."""
    from keepwarm.syntax._decompiler import decompile_code

    function, code = _unwrap(fn_or_code)
    node: FunctionNode = decompile_code(code)
    if function:
        from keepwarm.syntax._header import restore_header

        restore_header(node, function)
    return node


def _recover(fn: object) -> tuple[FunctionNode, str | None]:
    """The tree, and the text of the file if that is where the tree came from."""
    import copy

    from keepwarm.syntax._header import restore_header
    from keepwarm.syntax._source import find_definition

    function, code = _unwrap(fn)
    if os.environ.get("KEEPWARM_FORCE_DECOMPILE", "0") in ("", "0"):
        definition = find_definition(code, function.__globals__ if function else None)
        if definition:
            node = copy.deepcopy(definition.node)
            if function:
                restore_header(node, function, cache(definition.local_names))
            return node, definition.text
    return decompile(fn), None


def _unwrap(target: object) -> tuple[FunctionType | None, CodeType]:
    if isinstance(target, CodeType):
        return None, target
    inner = target
    for _ in range(_MAX_WRAPPERS):
        if isinstance(inner, MethodType):
            inner = inner.__func__
        elif isinstance(inner, property):
            inner = inner.fget
        elif not isinstance(inner, type) and hasattr(inner, "__wrapped__"):
            inner = inner.__wrapped__
        elif isinstance(inner, FunctionType):
            return inner, inner.__code__
        else:
            break
    name = getattr(inner, "__qualname__", None)
    what = f"{name} is a" if isinstance(name, str) else "got a"
    raise NotAFunctionError(f"expected a Python function, but {what} {type(inner).__name__} object")


def _reshape(
    node: FunctionNode, lambda_as_def: bool, decorators: bool, docstring: bool
) -> FunctionNode:
    if isinstance(node, ast.Lambda):
        if not lambda_as_def:
            return node
        result = ast.copy_location(ast.Return(node.body), node.body)
        return ast.copy_location(make_def("_lambda", node.args, [result], node.lineno), node)
    if not decorators:
        node.decorator_list = []
    if not docstring and starts_with_string(node.body):
        node.body = node.body[1:] or [ast.Pass(**at(node.body[0].lineno))]
    return node

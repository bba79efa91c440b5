"""The public functions. Each route is imported when it is first taken."""

import ast
from collections.abc import Callable
from functools import cache, cached_property, singledispatchmethod
from types import CodeType, FunctionType, MethodType
from typing import Any, overload

from keepwarm._config import parse_flag
from keepwarm.syntax._errors import NotAFunctionError
from keepwarm.syntax._nodes import FunctionNode, at, clone, make_def, starts_with_string

_MAX_WRAPPERS = 100
_CO_OPTIMIZED = 0x01  # the flag of a function, as against a module or a class body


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
    from keepwarm.syntax._text import cut, write

    node, text = _recover(fn)
    node = _reshape(node, lambda_as_def, decorators, docstring)
    return (text and cut(text, node)) or write(node, _unwrap(fn)[1])


@overload
def decompile(fn_or_code: CodeType) -> FunctionNode | ast.Module: ...
@overload
def decompile(fn_or_code: Callable[..., object] | property) -> FunctionNode: ...
def decompile(fn_or_code: object) -> FunctionNode | ast.Module:
    """A syntax tree that has been checked to compile to the bytecode of `fn_or_code`.

    No source is read. A function gets back its defaults, annotations and docstring; a bare code
    object has only the docstring. The code of a whole module gives an `ast.Module`.

    Raises:
        DecompileError: No tree was found that passes the check.
        TypeError: The argument is neither a Python function nor a code object.
    """
    tree: FunctionNode | ast.Module = _decompile(*_unwrap(fn_or_code))
    return tree


def decompile_to_text(fn_or_code: object) -> str:
    """The text of `decompile(fn_or_code)`, for the command line."""
    from keepwarm.syntax._text import write

    function, code = _unwrap(fn_or_code)
    return write(_decompile(function, code), code)


def _decompile(function: FunctionType | None, code: CodeType) -> Any:
    from keepwarm.syntax._decompiler import decompile_code

    node = decompile_code(code)
    if function and isinstance(node, FunctionNode):
        from keepwarm.syntax import _header

        _header.restore_header(node, function, _header.LambdaReader(get_ast, get_source))
        _header.restore_docstring(node, function)
    return node


def _recover(fn: object) -> tuple[FunctionNode, str | None]:
    """The tree, and the text of the file if that is where the tree came from."""
    from keepwarm.syntax._header import LambdaReader, restore_header
    from keepwarm.syntax._source import find_definition

    function, code = _unwrap(fn)
    if not code.co_flags & _CO_OPTIMIZED:
        raise NotAFunctionError(f"expected a Python function, but got the code of {code.co_name}")
    if not parse_flag("KEEPWARM_FORCE_DECOMPILE", default=False):
        definition = find_definition(code, function.__globals__ if function else None)
        if definition:
            node = clone(definition.node)
            if function:
                restore_header(
                    node, function, LambdaReader(get_ast, get_source), cache(definition.local_names)
                )
            return node, definition.text
    return _decompile(function, code), None


def _unwrap(target: object) -> tuple[FunctionType | None, CodeType]:
    if isinstance(target, CodeType):
        return None, target
    inner, innermost = target, None
    for _ in range(_MAX_WRAPPERS):
        if isinstance(inner, FunctionType):
            innermost = inner
        if isinstance(inner, MethodType):
            inner = inner.__func__
        elif isinstance(inner, property):
            inner = inner.fget
        elif isinstance(inner, cached_property | singledispatchmethod):
            inner = inner.func
        elif (
            not isinstance(inner, type)
            and (wrapped := _attribute(inner, "__wrapped__")) is not None
        ):
            inner = wrapped
        else:
            break
    if innermost:
        return innermost, innermost.__code__
    name, kind = _attribute(inner, "__qualname__"), type(inner).__name__
    what = f"{name} is of type {kind}" if isinstance(name, str) else f"got an object of type {kind}"
    raise NotAFunctionError(f"expected a Python function, but {what}")


def _attribute(target: object, name: str) -> object:
    try:
        return getattr(target, name)
    except Exception:  # a proxy or a dict with attribute access raises what it likes
        return None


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
    while not docstring and starts_with_string(node.body):
        node.body = node.body[1:] or [ast.Pass(**at(node.body[0].lineno))]
    return node

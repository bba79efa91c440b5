"""Compiling a tree in a scope like the one that a code object came from."""

import __future__

import ast
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import CodeType

from keepwarm.syntax._nodes import (
    FunctionNode,
    at,
    first_line,
    make_arguments,
    make_class,
    make_def,
)

FUTURE_ANNOTATIONS = __future__.annotations.compiler_flag

# Two threads that save and restore the warning filters at once would leave them changed.
_FILTERS = threading.RLock()


def recompile(
    node: FunctionNode, like: CodeType, imported: Iterable[str], optimize: int = 0
) -> CodeType:
    """The code of `node`, compiled within the classes and functions that enclosed `like`.

    `imported` names what the module binds by import: calls on those compile differently.
    """
    statement = _without_header(node)
    depth = 1
    for scope, is_function in reversed(_enclosing_scopes(like)):
        depth += 1
        if is_function:
            statement = make_def(scope, make_arguments(), [statement], 1)
        else:
            statement = make_class(scope, [statement], 1)
    free = [name for name in like.co_freevars if name != "__class__" or not owner_of(like)]
    if free:
        depth += 1
        statement = _binding(free, statement)
    body = [statement]
    if aliases := [ast.alias(name, **at(1)) for name in imported]:
        body.append(ast.Import(aliases, **at(1)))
    code = compile_like(ast.Module(body, []), like, optimize)
    for _ in range(depth):
        code = next(const for const in code.co_consts if type(const) is CodeType)
    return code


def compile_like(module: ast.Module, like: CodeType, optimize: int = 0) -> CodeType:
    flags = like.co_flags & FUTURE_ANNOTATIONS | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with quietly():
        code: CodeType = compile(module, like.co_filename, "exec", flags, True, optimize)
    return code


def parse_or_none(text: str) -> ast.Module | None:
    try:
        with quietly():
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


@contextmanager
def quietly() -> Iterator[None]:
    """Whatever the compiler has to say about this code, it said when it first compiled it."""
    with _FILTERS, warnings.catch_warnings(action="ignore"):
        yield


def _enclosing_scopes(code: CodeType) -> list[tuple[str, bool]]:
    """The name of each scope around `code`, outermost first, and whether it is a function."""
    scopes: list[tuple[str, bool]] = []
    for part in code.co_qualname.split(".")[:-1]:
        if part == "<locals>" and scopes:
            scopes[-1] = scopes[-1][0], True
        else:
            scopes.append((part, part.startswith("<")))
    return scopes


def owner_of(code: CodeType) -> str | None:
    """The class whose name mangles the private names in `code`."""
    classes = [name for name, is_function in _enclosing_scopes(code) if not is_function]
    return classes[-1] if classes else None


def _binding(free: list[str], statement: ast.stmt) -> ast.stmt:
    """A function around `statement` that binds its free variables."""
    body = [statement]
    name = getattr(statement, "name", None)
    if name and name not in free:
        body.insert(0, ast.Global([name], **at(1)))  # keeps the wrapper out of qualified names
    return make_def("<closure>", make_arguments(free), body, 1)


def _without_header(node: FunctionNode) -> ast.stmt:
    """`node` without decorators, defaults and annotations, which the enclosing code evaluates."""

    def bare(arg: ast.arg) -> ast.arg:
        return ast.arg(arg.arg, **at(arg.lineno)) if arg.annotation else arg

    old = node.args
    args = ast.arguments(
        [bare(arg) for arg in old.posonlyargs],
        [bare(arg) for arg in old.args],
        old.vararg and bare(old.vararg),
        [bare(arg) for arg in old.kwonlyargs],
        [None] * len(old.kwonlyargs),
        old.kwarg and bare(old.kwarg),
        [],
    )
    if isinstance(node, ast.Lambda):
        return ast.Expr(ast.Lambda(args, node.body, **at(node.lineno)), **at(node.lineno))
    is_async = type(node) is ast.AsyncFunctionDef
    return make_def(node.name, args, node.body, first_line(node), is_async=is_async)

"""Whole code objects: functions, lambdas, class bodies and modules."""

import ast
import inspect
from types import CodeType

from keepwarm.syntax._decompiler import annotations, branches, exits, versions
from keepwarm.syntax._decompiler.instructions import Unstructured
from keepwarm.syntax._decompiler.private_names import unmangle
from keepwarm.syntax._decompiler.reader import Attempt, Reader
from keepwarm.syntax._nodes import (
    LOAD,
    STORE,
    Def,
    at,
    make_arguments,
    make_def,
    starts_with_string,
)

_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


def _read_body(r: Reader) -> list[ast.stmt]:
    block = r.attempt.read_block(r, r.graph.entry, 0, entered=True)
    if block.next and block.next.op != "END":
        exits.leave(r, block, r.code.co_firstlineno)
    return block.body


def read_arguments(code: CodeType, line: int) -> ast.arguments:
    where = at(line)
    named = code.co_argcount + code.co_kwonlyargcount
    args = [ast.arg(name, **where) for name in code.co_varnames[:named]]
    rest = iter(code.co_varnames[named:])
    vararg = ast.arg(next(rest), **where) if code.co_flags & inspect.CO_VARARGS else None
    kwarg = ast.arg(next(rest), **where) if code.co_flags & inspect.CO_VARKEYWORDS else None
    only, positional = code.co_posonlyargcount, code.co_argcount
    defaults: list[ast.expr | None] = [None] * code.co_kwonlyargcount
    return ast.arguments(
        args[:only], args[only:positional], vararg, args[positional:], defaults, kwarg, []
    )


def read_def(code: CodeType, attempt: Attempt) -> Def:
    r, line = Reader(code, attempt), code.co_firstlineno
    body = _read_body(r)
    body = _declarations(r, line) + _dead_code(r, line) + body
    if (docstring := versions.docstring(code)) is not None:
        body = [] if len(body) == 1 and type(body[0]) is ast.Pass else body
        body.insert(0, ast.Expr(ast.Constant(docstring, **at(line)), **at(line)))
    body = branches.filled(body, line)
    is_async = bool(code.co_flags & _ASYNC)
    function = make_def(code.co_name, read_arguments(code, line), body, line, is_async=is_async)
    function.end_lineno = max(line, r.graph.last_line)
    return function


def _dead_code(r: Reader, line: int) -> list[ast.stmt]:
    """Code that never runs is dropped, but what it made of the function and its names stays."""
    code, where = r.code, at(line)
    dead: list[ast.stmt] = []
    if unbound := r.graph.translation.unbound_locals():
        targets: list[ast.expr] = [ast.Name(name, STORE, **where) for name in unbound]
        dead.append(ast.Assign(targets, ast.Constant(None, **where), **where))
    if cells := [name for name in code.co_cellvars if name not in r.captured]:
        names = ast.Tuple([ast.Name(name, LOAD, **where) for name in cells], LOAD, **where)
        dead.append(ast.Expr(ast.Lambda(make_arguments(), names, **where), **where))
    if code.co_flags & _GENERATOR and not r.yields:
        dead.append(ast.Expr(ast.Yield(None, **where), **where))
    return [ast.If(ast.Constant(False, **where), dead, [], **where)] if dead else []


def _declarations(r: Reader, line: int) -> list[ast.stmt]:
    code, translation = r.code, r.graph.translation
    declarations: list[ast.stmt] = []
    if translation.global_stores:
        declarations.append(ast.Global(sorted(translation.global_stores), **at(line)))
    if not code.co_freevars:
        return declarations
    # A variable that only dead code mentions is still free, and a declaration keeps it so.
    used = {node.arg for node in r.graph.nodes if node.op == "LOAD"} | {"__class__"}
    kept = (
        name for name in code.co_freevars if name in translation.cell_stores or name not in used
    )
    if free := [name for name in kept if name.isidentifier()]:
        declarations.append(ast.Nonlocal(free, **at(line)))
    return declarations


def read_lambda(code: CodeType, attempt: Attempt) -> ast.Lambda:
    r, line = Reader(code, attempt), code.co_firstlineno
    return ast.Lambda(read_arguments(code, line), _as_expression(_read_body(r), line), **at(line))


def _as_expression(body: list[ast.stmt], line: int) -> ast.expr:
    match body:
        case [] | [ast.Pass()] | [ast.Return(None)]:
            return ast.Constant(None, **at(line))
        case [ast.Return(ast.expr() as value)] | [ast.Expr(value), *_]:
            return value
        case [ast.If(test, then, orelse), *rest]:
            options = _as_expression(then, line), _as_expression(orelse or rest, line)
            return ast.IfExp(test, *options, **at(options[0].lineno))
    raise Unstructured(None, "the body of a lambda is not one expression")


def read_class_body(code: CodeType, attempt: Attempt) -> list[ast.stmt]:
    r, line = Reader(code, attempt), code.co_firstlineno
    body = _read_body(r)
    for name in versions.CLASS_PROLOGUE:
        if body and _assigns(body[0], name):
            del body[0]
    _restore_docstring(body)
    annotations.annotate_scope(r, body)
    # An inlined comprehension reads globals in this way too, with no declaration.
    if r.graph.translation.global_loads and r.choose(r.graph.entry, "global", False):
        r.graph.translation.global_stores |= r.graph.translation.global_loads
    start = int(starts_with_string(body))
    body[start:start] = _declarations(r, line)
    unmangle(body, code.co_name)
    return branches.filled(body, line)


def read_module(code: CodeType, attempt: Attempt) -> ast.Module:
    r = Reader(code, attempt)
    body = [each for each in _read_body(r) if not _assigns(each, "__conditional_annotations__")]
    annotations.annotate_scope(r, body)
    _restore_docstring(body)
    # A declaration in a function also changes how the module treats the name.
    if names := r.graph.translation.global_stores:
        nodes = ast.walk(ast.Module(body, []))
        names -= {name for node in nodes if type(node) is ast.Global for name in node.names}
    if names:
        start = sum(starts_with_string([each]) or _is_future(each) for each in body)
        body.insert(start, ast.Global(sorted(names), **at(1)))
    return ast.Module(body, [])


def _is_future(statement: ast.stmt) -> bool:
    return type(statement) is ast.ImportFrom and statement.module == "__future__"


def _assigns(statement: ast.stmt, name: str) -> bool:
    match statement:
        case ast.Assign([ast.Name(target)]):
            return target == name
    return False


def _restore_docstring(body: list[ast.stmt]) -> None:
    match body:
        case [ast.Assign([ast.Name("__doc__")], ast.Constant(str()) as text), *_]:
            body[0] = ast.Expr(text, **at(text.lineno))

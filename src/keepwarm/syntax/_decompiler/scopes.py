"""Whole code objects: functions, lambdas, class bodies and modules."""

import ast
import inspect
from types import CodeType

from keepwarm.syntax._decompiler import annotations, exits, statements, versions
from keepwarm.syntax._decompiler.instructions import Unstructured
from keepwarm.syntax._decompiler.private_names import unmangle
from keepwarm.syntax._decompiler.reader import Attempt, Reader
from keepwarm.syntax._nodes import Def, at, make_def, starts_with_string

_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_GENERATOR = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR

# What the compiler stores before a class's own statements, and after them.
_PROLOGUE = (
    *("__module__", "__qualname__", "__firstlineno__", "__type_params__", "__classdict__"),
    "__conditional_annotations__",
)
_EPILOGUE = "__classcell__", "__classdictcell__", "__static_attributes__"


def _read_body(r: Reader) -> list[ast.stmt]:
    block = statements.read_block(r, r.graph.entry, 0, entered=True)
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
    if code.co_flags & _GENERATOR and not r.yields:
        _add_unreachable_yield(body, line)
    body = _declarations(r, line) + body
    if (docstring := versions.docstring(code)) is not None:
        body = [] if len(body) == 1 and type(body[0]) is ast.Pass else body
        body.insert(0, ast.Expr(ast.Constant(docstring, **at(line)), **at(line)))
    body = statements.filled(body, line)
    is_async = bool(code.co_flags & _ASYNC)
    return make_def(code.co_name, read_arguments(code, line), body, line, is_async=is_async)


def _add_unreachable_yield(body: list[ast.stmt], line: int) -> None:
    where = at(body[-1].lineno if body else line)
    if not body or not isinstance(body[-1], ast.Return | ast.Raise):
        body.append(ast.Return(None, **where))
    body.append(ast.Expr(ast.Yield(None, **where), **where))


def _declarations(r: Reader, line: int) -> list[ast.stmt]:
    code, translation = r.code, r.graph.translation
    declarations: list[ast.stmt] = []
    if translation.global_stores:
        declarations.append(ast.Global(sorted(translation.global_stores), **at(line)))
    if free := [name for name in code.co_freevars if name in translation.cell_stores]:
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
    for name in _PROLOGUE:
        if body and _assigns(body[0], name):
            del body[0]
    _strip_epilogue(body)
    _restore_docstring(body)
    annotations.annotate_scope(r, body)
    r.graph.translation.global_stores |= r.graph.translation.global_loads
    start = int(starts_with_string(body))
    body[start:start] = _declarations(r, line)
    unmangle(body, code.co_name)
    return statements.filled(body, line)


def _strip_epilogue(body: list[ast.stmt]) -> None:
    if body and isinstance(body[-1], ast.Return):
        body.pop()
    for name in _EPILOGUE:
        if body and _assigns(body[-1], name):
            body.pop()


def read_module(code: CodeType, attempt: Attempt) -> ast.Module:
    r = Reader(code, attempt)
    body = [each for each in _read_body(r) if not _assigns(each, "__conditional_annotations__")]
    annotations.annotate_scope(r, body)
    _restore_docstring(body)
    return ast.Module(body, [])


def _assigns(statement: ast.stmt, name: str) -> bool:
    match statement:
        case ast.Assign([ast.Name(target)]):
            return target == name
    return False


def _restore_docstring(body: list[ast.stmt]) -> None:
    match body:
        case [ast.Assign([ast.Name("__doc__")], ast.Constant(str()) as text), *_]:
            body[0] = ast.Expr(text, **at(text.lineno))

"""Annotations: stored as they are met before 3.14, and kept in functions of their own since."""

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

from keepwarm.syntax._decompiler.conditions import evaluate
from keepwarm.syntax._decompiler.instructions import Instr, Unstructured
from keepwarm.syntax._decompiler.machine import operation
from keepwarm.syntax._decompiler.reader import Reader
from keepwarm.syntax._decompiler.values import Closure, Stack
from keepwarm.syntax._nodes import STORE, Def, at, parameters, parse_on_line
from keepwarm.syntax._recompile import FUTURE_ANNOTATIONS

# The names under which a module and a class keep their annotation function.
HOLDERS = frozenset({"__annotate__", "__annotate_func__"})


class _Deferred(NamedTuple):
    number: int | None  # among those that count only if their statement is reached
    name: str
    value: ast.expr
    line: int


@operation("SETUP_ANNOTATIONS")
def _set_up(r: Reader, stack: Stack, node: Instr) -> None:
    r.hidden[".annotated"] = True


@operation("LOAD_LOCALS")
def _locals(r: Reader, stack: Stack, node: Instr) -> None:
    """A class keeps its namespace in a cell, for its annotations to look names up in."""
    stack.append(ast.Constant(None, **at(node.line)))


def is_on_top(r: Reader, stack: Stack) -> bool:
    """Whether the value on top is an annotation: one that follows the name of its parameter."""
    follows_name = len(stack) > 1 and isinstance(stack[-2], ast.Constant)
    return r.hidden.get(".lazy", False) or (follows_name and isinstance(stack[-2].value, str))


def _as_written(r: Reader, value: ast.expr) -> ast.expr:
    is_text = r.code.co_flags & FUTURE_ANNOTATIONS and isinstance(value, ast.Constant)
    return parse_on_line(value.value, value.lineno) if is_text else value  # type: ignore[attr-defined]


def _open(r: Reader, closure: Closure) -> tuple[Reader, Instr]:
    inner = Reader(closure.code, r.attempt)
    inner.hidden[".lazy"] = True
    node = inner.graph.entry
    if closure.code.co_argcount:  # it starts by refusing formats that it does not know
        node = node.expect("LOAD", "CONST", "COMPARE").successor(False)
    return inner, node


def read_lazy_value(r: Reader, closure: Closure) -> Any:
    """The expression that a function of the compiler's making returns."""
    inner, node = _open(r, closure)
    stack: Stack = []
    evaluate(inner, node.past_mark(), stack)
    return stack.pop() if stack else ast.Constant(None, **at(closure.line))


def annotate_function(r: Reader, function: Def, attributes: dict[str, Any]) -> None:
    if pairs := attributes.get("annotations"):
        names, values = pairs.elts[::2], pairs.elts[1::2]
    elif closure := attributes.get("annotate"):
        mapping = read_lazy_value(r, closure)
        names, values = mapping.keys, mapping.values
    else:
        return
    found = {name.value: _as_written(r, value) for name, value in zip(names, values, strict=True)}
    for arg in parameters(function.args):
        arg.annotation = found.get(arg.arg)
    function.returns = found.get("return")


def _read_deferred(r: Reader, closure: Closure) -> Iterator[_Deferred]:
    inner, node = _open(r, closure)
    node = node.expect("BUILD_MAP")
    while node.op != "RETURN":
        number = None
        if node.op == "CONST" and node.next.arg == "__conditional_annotations__":
            number, node = node.arg, node.expect("CONST", "LOAD", "COMPARE").successor(True)
        stack: Stack = []
        node, _ = evaluate(inner, node, stack)
        if node.op != "COPY" or len(stack) != 1:
            raise Unstructured(node)
        yield _Deferred(number, node.next.arg, stack[0], node.next.line)
        node = node.expect("COPY", "CONST", "STORE_SUBSCR")


def annotate_scope(r: Reader, body: list[ast.stmt]) -> None:
    """Turn the stores that record the annotations of a class or a module into `name: type`."""
    deferred: list[_Deferred] = []
    for statement in body:
        if isinstance(statement, ast.Assign) and isinstance(statement.value, Closure):
            deferred = list(_read_deferred(r, statement.value))
            body.remove(statement)
            break
    if deferred or ".annotated" in r.hidden:
        _restore_in_place(r, body, {each.number: each for each in deferred})
    position = 0
    for each in deferred:
        if each.number is None:
            while position < len(body) and body[position].lineno <= each.line:
                position += 1
            position = _insert(body, position, each)


def _restore_in_place(r: Reader, body: list[ast.stmt], deferred: dict[Any, _Deferred]) -> None:
    statements, body[:] = list(body), []
    for statement in statements:
        match statement:
            case ast.Assign(
                [ast.Subscript(ast.Name("__annotations__"), ast.Constant(str(name))) as target]
            ) if ".annotated" in r.hidden:
                value = _as_written(r, statement.value)
                _insert(body, len(body), _Deferred(None, name, value, target.lineno))
            case ast.Expr(ast.Subscript(ast.Name("__conditional_annotations__"), ast.Constant(i))):
                if i in deferred:
                    _insert(body, len(body), deferred[i])
            case _:
                body.append(statement)
                for block in _blocks(statement):
                    _restore_in_place(r, block, deferred)


def _insert(body: list[ast.stmt], position: int, annotation: _Deferred) -> int:
    """Add an annotation, to the assignment before `position` if that is its own."""
    _, name, value, line = annotation
    statement = ast.AnnAssign(ast.Name(name, STORE, **at(line)), value, None, 1, **at(line))
    match body[position - 1] if position else None:
        case ast.Assign([ast.Name(id=stored, lineno=on)], assigned) if (stored, on) == (name, line):
            statement.value = assigned
            body[position - 1] = statement
            return position
    body.insert(position, statement)
    return position + 1


def _blocks(statement: ast.AST) -> Iterator[list[ast.stmt]]:
    if isinstance(statement, Def | ast.ClassDef):
        return
    for field in ("body", "orelse", "finalbody"):
        if block := getattr(statement, field, None):
            yield block
    for clause in getattr(statement, "handlers", None) or getattr(statement, "cases", ()):
        yield clause.body

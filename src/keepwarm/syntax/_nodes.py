"""Small facts about syntax trees, and makers of nodes that carry a line."""

import ast
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeVar

Def = ast.FunctionDef | ast.AsyncFunctionDef
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Node = TypeVar("_Node", bound=ast.AST)

LOAD, STORE, DELETE = ast.Load(), ast.Store(), ast.Del()


@lru_cache(maxsize=4096)
def at(line: int) -> dict[str, Any]:
    """The keywords that put a new node on a line."""
    return {"lineno": line, "col_offset": 0, "end_lineno": line, "end_col_offset": 0}


def _no_type_params() -> dict[str, Any]:
    """Generic functions and classes arrived in 3.12; before that the field does not exist."""
    return {"type_params": []} if "type_params" in ast.FunctionDef._fields else {}


def make_def(
    name: str, args: ast.arguments, body: list[ast.stmt], line: int, *, is_async: bool = False
) -> Def:
    kind = ast.AsyncFunctionDef if is_async else ast.FunctionDef
    return kind(name, args, body, [], None, None, **_no_type_params(), **at(line))


def make_arguments(names: Iterable[str] = ()) -> ast.arguments:
    return ast.arguments([], [ast.arg(name, **at(1)) for name in names], None, [], [], None, [])


def make_class(name: str, body: list[ast.stmt], line: int) -> ast.ClassDef:
    return ast.ClassDef(name, [], [], body, [], **_no_type_params(), **at(line))


def parse_on_line(text: str, line: int) -> ast.expr:
    if text.startswith("*"):
        return ast.Starred(parse_on_line(text[1:], line), LOAD, **at(line))
    tree = ast.parse(text, mode="eval").body
    for node in ast.walk(tree):
        if "lineno" in node._attributes:
            vars(node).update(at(line))
    return tree


def clone(tree: _Node) -> _Node:
    """A deep copy. It does not recurse, since a long sum or `elif` chain is a deep tree."""
    pending: list[ast.AST] = []

    def copied(value: Any) -> Any:
        if isinstance(value, ast.AST):
            pending.append(type(value).__new__(type(value)))
            vars(pending[-1]).update(vars(value))
            return pending[-1]
        return [copied(item) for item in value] if type(value) is list else value

    root: _Node = copied(tree)
    while pending:
        fields = vars(pending.pop())
        fields.update({name: copied(value) for name, value in fields.items()})
    return root


def parameters(args: ast.arguments) -> list[ast.arg]:
    every = [*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg]
    return [arg for arg in every if arg]


def first_line(node: FunctionNode) -> int:
    """The line that a code object gives as its first: that of the first decorator."""
    decorators = getattr(node, "decorator_list", None)
    return decorators[0].lineno if decorators else node.lineno


def starts_with_string(body: list[ast.stmt]) -> bool:
    match body:
        case [ast.Expr(ast.Constant(str())), *_]:
            return True
    return False


def mangle(name: str, owner: str | None) -> str:
    """The name under which class `owner` stores `name`."""
    prefix = (owner or "").lstrip("_")
    private = name.startswith("__") and not name.endswith("__") and "." not in name
    return f"_{prefix}{name}" if prefix and private else name

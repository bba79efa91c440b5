"""What a syntax tree does with its names."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from keepwarm.kernel._tree import Function

Names = frozenset[str]


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all within them, but for the insides of functions."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, ast.Name | Function):
            pending += list(ast.iter_child_nodes(node))[::-1]


def assigned_names(nodes: Iterable[ast.AST]) -> Names:
    return frozenset(
        node.id if isinstance(node, ast.Name) else node.name
        for node in own_nodes(nodes)
        if isinstance(node, ast.FunctionDef)
        or (isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load))
    )


def read_names(*nodes: ast.AST) -> Names:
    found = set()
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            found.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.add(node.target.id)
    return frozenset(found)


def names_computed_with(body: Iterable[ast.AST]) -> Names:
    """The names that may reach arithmetic, where the width of an integer decides how it wraps."""
    nodes = [inner for outer in body for inner in ast.walk(outer)]
    by_value: set[ast.AST | None] = set()
    for node in nodes:
        match node:
            case ast.Compare(left, _, rights):
                by_value.update([left, *rights])
            case ast.Subscript(slice=key):
                by_value.update(key.elts if isinstance(key, ast.Tuple) else [key])
            case ast.Return(value) | ast.Assign([ast.Subscript()], value):
                by_value.update(value.elts if isinstance(value, ast.Tuple) else [value])
            case ast.Call(ast.Name("int" | "float" | "range" | "print"), arguments):
                by_value.update(arguments)
    updated = (node.target for node in nodes if isinstance(node, ast.AugAssign))
    read = (node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
    return frozenset(
        n.id for n in (*updated, *read) if isinstance(n, ast.Name) and n not in by_value
    )


def may_have_another_name(function: ast.AST, name: str) -> bool:
    def bare(node: ast.AST | None) -> list[str]:
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("asarray"):
            return [each for inner in node.args for each in bare(inner)]
        if isinstance(node, ast.Attribute) and node.attr in ("real", "imag"):
            return bare(node.value)
        if isinstance(node, ast.Tuple | ast.List | ast.IfExp | ast.Starred | ast.NamedExpr):
            return [each for inner in ast.iter_child_nodes(node) for each in bare(inner)]
        if isinstance(node, ast.Subscript):
            return bare(node.value)
        return [node.id] if isinstance(node, ast.Name) else []

    is_own = _is_assigned_first(function, name)
    for node in ast.walk(function):
        if isinstance(node, ast.arg) and node.arg == name and not is_own:
            return True
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr | ast.For):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            copied = bare(node.iter if isinstance(node, ast.For) else node.value)
            names = copied + [each for target in targets for each in bare(target)]
            if name in names and (copied or len(targets) > 1):
                return True
    return False


def _is_assigned_first(function: ast.AST, name: str) -> bool:
    """Whether something like `name = name.copy()` comes before every update of it."""
    for statement in ast.iter_child_nodes(function):
        match statement:
            case ast.Assign([ast.Name(target)]) if target == name:
                return True
        updates = (each for each in ast.walk(statement) if isinstance(each, ast.AugAssign))
        if any(getattr(each.target, "id", None) == name for each in updates):
            break
    return False

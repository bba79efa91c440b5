"""Which of a function's names may still be read, at each place where paths meet."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

Names = frozenset[str]
_FUNCTIONS = (ast.FunctionDef, ast.Lambda)


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all within them, but for the insides of functions."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, (ast.Name, *_FUNCTIONS)):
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


def _free_names(function: ast.FunctionDef | ast.Lambda) -> Names:
    parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    body: list[ast.AST] = [*function.body] if isinstance(function.body, list) else [function.body]
    return read_names(*body) - parameters - assigned_names(body)


class Liveness:
    def __init__(self, body: list[ast.stmt]) -> None:
        self.after: dict[ast.AST, Names] = {}
        self.at_head: dict[ast.AST, Names] = {}
        """For a loop: before it tests its condition or takes its next item."""
        self.before_else: dict[ast.AST, Names] = {}
        functions = [node for node in own_nodes(body) if isinstance(node, _FUNCTIONS)]
        self.captured: Names = frozenset().union(*map(_free_names, functions))
        """What inner functions read. They may be called at any time."""
        self._before(body, self.captured, frozenset(), frozenset())

    def _before(self, body: list[ast.stmt], live: Names, broken: Names, continued: Names) -> Names:
        for node in reversed(body):
            self.after[node] = live
            match node:
                case ast.If():
                    branches = (self._before(b, live, broken, continued) for b in _arms(node))
                    live = read_names(node.test).union(*branches)
                case ast.While() | ast.For():
                    ended = self._before(node.orelse, live, broken, continued)
                    self.before_else[node] = ended
                    live = self._before_loop(node, ended, live)
                case ast.Break():
                    live = broken
                case ast.Continue():
                    live = continued
                case ast.Return() | ast.Raise():
                    live = read_names(node)
                case ast.Assign(targets):
                    live = live - assigned_names(targets) | read_names(node)
                case ast.AnnAssign(target, value=value) if value:
                    live = live - assigned_names([target]) | read_names(node)
                case _:
                    live |= read_names(node)
            live |= self.captured
        return live

    def _before_loop(self, loop: ast.While | ast.For, ended: Names, broken: Names) -> Names:
        head = ended | read_names(loop.test if isinstance(loop, ast.While) else loop.target)
        while True:
            entering = self._before(loop.body, head, broken, head)
            if isinstance(loop, ast.For):
                entering -= assigned_names([loop.target])
            if entering <= head:
                break
            head |= entering
        self.at_head[loop] = head | self.captured
        return head | read_names(loop.iter) if isinstance(loop, ast.For) else head


def _arms(node: ast.If) -> tuple[list[ast.stmt], list[ast.stmt]]:
    return node.body, node.orelse

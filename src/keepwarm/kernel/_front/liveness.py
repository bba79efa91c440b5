"""Which of a function's names may still be read, at each place where paths meet."""

from __future__ import annotations

import ast

from keepwarm.kernel._front.names import Names, assigned_names, own_nodes, read_names
from keepwarm.kernel._tree import Function, body_of, parameters_in


def _free_names(function: Function) -> Names:
    body = body_of(function)
    return read_names(*body) - parameters_in(function) - assigned_names(body)


class Liveness:
    def __init__(self, body: list[ast.stmt]) -> None:
        self.after: dict[ast.AST, Names] = {}
        self.at_head: dict[ast.AST, Names] = {}
        """For a loop: before it tests its condition or takes its next item."""
        self.before_else: dict[ast.AST, Names] = {}
        functions = [node for node in own_nodes(body) if isinstance(node, Function)]
        self.captured: Names = frozenset().union(*map(_free_names, functions))
        """What inner functions read. They may be called at any time."""
        self._before(body, self.captured, frozenset(), frozenset())

    def _before(self, body: list[ast.stmt], live: Names, broken: Names, continued: Names) -> Names:
        for node in reversed(body):
            self.after[node] = live
            match node:
                case ast.If(test, then, orelse):
                    arms = (self._before(arm, live, broken, continued) for arm in (then, orelse))
                    live = read_names(test).union(*arms)
                case ast.While() | ast.For():
                    ended = self._before(node.orelse, live, broken, continued)
                    self.before_else[node] = ended
                    live = self._before_loop(node, ended, live)
                case ast.With(items, inner):
                    live = self._before(inner, live, broken, continued) | read_names(*items)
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
        head |= self.at_head.get(loop, frozenset())  # Else a nest would take 2**depth rounds.
        while True:
            entering = self._before(loop.body, head, broken, head)
            if isinstance(loop, ast.For):
                entering -= assigned_names([loop.target])
            if entering <= head:
                break
            head |= entering
        self.at_head[loop] = head | self.captured
        return head | read_names(loop.iter) if isinstance(loop, ast.For) else head

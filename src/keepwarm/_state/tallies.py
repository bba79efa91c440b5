"""Ints that a key leaves out as call counters, but that count something else.

`correct += 1` in a loop or under a branch is a result, so a call that moves it has changed state.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Collection, Iterator
from types import CodeType, FunctionType

from keepwarm._introspection import code_of
from keepwarm._state.changes import Change
from keepwarm._state.counters import Counting, count_of, writes_in
from keepwarm._state.lazy_tables import Loader
from keepwarm._state.walk import StateWalk

_ONCE = (ast.With, ast.AsyncWith, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@functools.lru_cache(maxsize=1024)
def _lines_of_tallies(code: CodeType) -> frozenset[int]:
    """Those that may run more or less than once for a call, or for an item that is yielded."""
    from keepwarm._state.lazy.idioms import analysis_of, blocks_of

    if not (analysis := analysis_of(code)):
        return frozenset()
    lines: set[int] = set()
    for node in ast.walk(analysis.tree):
        if not isinstance(node, ast.stmt) or isinstance(node, _ONCE):
            continue
        for block in blocks_of(node):
            is_sure = isinstance(node, ast.Try) and (block is node.body or block is node.finalbody)
            if not is_sure and not any(
                isinstance(getattr(s, "value", 0), ast.Yield) for s in block
            ):
                lines.update(range(block[0].lineno, (block[-1].end_lineno or 0) + 1))
    return frozenset(lines)


def _tallies_in(walk: StateWalk) -> Iterator[tuple[FunctionType, Counting]]:
    for function, summary in walk.all_functions():
        code = code_of(function)
        for counting in writes_in(code).countings if summary.sets_beyond_locals else ():
            if counting.line in _lines_of_tallies(code):
                yield function, counting


def _spans(source: Loader, line: int | None) -> bool:
    statements = source.site.statements if source.site else []
    return any(line in range(each.lineno, (each.end_lineno or 0) + 1) for each in statements)


class CounterWatch:
    """Make it before the call."""

    def __init__(self, walk: StateWalk) -> None:
        self._before = [(*each, count_of(*each)) for each in _tallies_in(walk)]

    def changes(self, sources: Collection[Loader]) -> Iterator[Change]:
        """A count inside one of these lazy loads is skipped with the load."""
        for function, counting, before in self._before:
            if count_of(function, counting) != before and not any(
                each.loader() is function and _spans(each, counting.line) for each in sources
            ):
                variable, *path = counting.path
                kind = "global" if counting.is_global else "closure"
                inside = "".join(f".{name}" for name in path)
                yield Change(kind, f"{function.__module__}.{variable}", inside)

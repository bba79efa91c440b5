"""Finding a function in its file, and proving that it is the one that runs."""

import ast
import linecache
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

from keepwarm.syntax._identical import identical
from keepwarm.syntax._nodes import FunctionNode, clone, first_line, mangle
from keepwarm.syntax._recompile import parse_or_none, quietly, recompile

_LARGEST_FILE = 8 << 20  # Parsing takes some 100 times its size in memory.
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class Definition:
    """A function in a parsed file. The nodes are shared, so they must not be changed."""

    node: FunctionNode
    enclosing: tuple[ast.AST, ...]  # scopes, outermost first
    text: str  # of the whole file

    def local_names(self) -> set[str]:
        """Names that might not mean a global in the function's defaults and annotations."""
        names: set[str] = set()
        for scope in self.enclosing:
            names.update(each.name for each in getattr(scope, "type_params", ()))
            # What a class binds cannot be seen from the scopes within it.
            if not isinstance(scope, ast.ClassDef) or scope is self.enclosing[-1]:
                names.update(_bound_in(scope))
        classes = [scope for scope in self.enclosing if isinstance(scope, ast.ClassDef)]
        for owner in classes[-1:]:  # a private name means another one here
            every = (node.id for node in ast.walk(self.node) if isinstance(node, ast.Name))
            names.update(name for name in every if mangle(name, owner.name) != name)
        return names


def _bound_in(scope: ast.AST) -> Iterator[str]:
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        node = pending.pop()
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.MatchMapping(rest=str(name)):
                yield name
            case ast.alias(name, asname):
                yield asname or name.partition(".")[0]
            case _ if isinstance(bound := getattr(node, "name", None), str):
                yield bound
        if not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


@dataclass(frozen=True)
class _File:
    definitions: dict[str, list[Definition]]
    imported: frozenset[str]


def find_definition(code: CodeType, namespace: dict[str, Any] | None) -> Definition | None:
    """The definition that compiles to `code`, if its file still holds one."""
    text = _read(code, namespace)
    file = _index(text) if text else None
    if file is None:
        return None
    matches = []
    for definition in _candidates(file, code):
        node = _as_compiled(definition, code, namespace)
        # A notebook compiles each statement alone, blind to the imports of its cell.
        if any(_compiles_to(node, code, imported) for imported in (file.imported, frozenset())):
            matches.append(definition)
    closest = max((_overlap(each.node, code) for each in matches), default=0)
    matches = [each for each in matches if _overlap(each.node, code) == closest]
    # Where columns are missing, lambdas that differ only in their defaults cannot be told apart.
    if len(matches) > 1 and len({ast.dump(each.node) for each in matches}) > 1:
        return None
    return matches[0] if matches else None


def _read(code: CodeType, namespace: dict[str, Any] | None) -> str:
    filename = code.co_filename
    # Frozen modules and cloudpickle both replace the file's name, but keep `__file__`.
    if filename.startswith(("<frozen ", "<dynamic-code>")) and namespace:
        filename = namespace.get("__file__") or filename
    if os.path.isfile(filename) and os.path.getsize(filename) > _LARGEST_FILE:
        return ""
    linecache.checkcache(filename)
    lines = linecache.getlines(filename, namespace)
    if not lines and (typed_in := getattr(linecache, "_getlines_from_code", None)):
        lines = typed_in(code)  # the REPL and -c, since 3.13
    return "".join(lines)


@lru_cache(maxsize=16)
def _index(text: str) -> _File | None:
    tree = parse_or_none(text)
    if tree is None:
        return None
    definitions: dict[str, list[Definition]] = {}
    imported: set[str] = set()
    pending: list[tuple[ast.AST, tuple[ast.AST, ...]]] = [(tree, ())]
    while pending:
        node, enclosing = pending.pop()
        if isinstance(node, FunctionNode):
            name = getattr(node, "name", "<lambda>")
            definitions.setdefault(name, []).append(Definition(node, enclosing, text))
        elif isinstance(node, ast.alias) and not enclosing and node.name != "*":
            imported.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Name) and not enclosing and node.id == "super":
            imported.add("super")  # any mention of it here turns off its special instruction
        if isinstance(node, _SCOPES + _COMPREHENSIONS):
            enclosing = (*enclosing, node)
        pending += ((child, enclosing) for child in ast.iter_child_nodes(node))
    return _File(definitions, frozenset(imported))


def _candidates(file: _File, code: CodeType) -> Iterator[Definition]:
    named = file.definitions.get(code.co_name, [])
    in_place = [each for each in named if first_line(each.node) == code.co_firstlineno]
    yield from in_place
    # An edit above the function moves it without changing it.
    moved = [each for each in named if _qualified_name(each) == code.co_qualname]
    if len(moved) == 1 and not in_place:
        yield moved[0]


def _overlap(node: FunctionNode, code: CodeType) -> int:
    """How many instructions lie in the body of a lambda: tells apart twins on one line."""
    if not isinstance(node, ast.Lambda):
        return 0
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return sum(
        start <= (line, column or 0) and (end_line or line, end_column) <= end
        for line, end_line, column, end_column in code.co_positions()
        if line and end_column
    )


def _qualified_name(definition: Definition) -> str:
    parts = [
        getattr(scope, "name", "<lambda>") + ("" if type(scope) is ast.ClassDef else ".<locals>")
        for scope in definition.enclosing
    ]
    return ".".join([*parts, getattr(definition.node, "name", "<lambda>")])


def _as_compiled(
    definition: Definition, code: CodeType, namespace: dict[str, Any] | None
) -> FunctionNode:
    """The tree that the compiler was given: under pytest, one with its asserts rewritten."""
    rewrite = sys.modules.get("_pytest.assertion.rewrite")
    if not rewrite or isinstance(definition.node, ast.Lambda) or not _calls_pytest(code):
        return definition.node
    node = clone(definition.node)
    config = getattr((namespace or {}).get("__loader__"), "config", None)
    with quietly():
        module = ast.Module([node], [])
        rewrite.rewrite_asserts(module, definition.text.encode(), code.co_filename, config)
    return node


def _calls_pytest(code: CodeType) -> bool:
    nested = (const for const in code.co_consts if isinstance(const, CodeType))
    return "@pytest_ar" in code.co_names or any(map(_calls_pytest, nested))


def _compiles_to(node: FunctionNode, code: CodeType, imported: frozenset[str]) -> bool:
    if _calls_pytest(code):
        imported |= {"@pytest_ar", "@py_builtins"}
    try:
        return identical(recompile(node, code, imported, sys.flags.optimize), code)
    except (SyntaxError, RecursionError):
        return False

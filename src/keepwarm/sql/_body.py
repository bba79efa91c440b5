"""A function as one expression, with what can be worked out once for each code object."""

import ast
import copy
import itertools
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from keepwarm.sql._errors import TranslationError
from keepwarm.syntax import get_ast
from keepwarm.syntax._nodes import mangle
from keepwarm.syntax._recompile import owner_of

_MARK = "\0"
_MAX_CODE_BYTES = 100_000
_MAX_NODES_SHOWN = 2000


class Body:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self._owner = owner_of(code)
        self._compiled: dict[tuple[ast.expr, tuple[str, ...]], CodeType] = {}
        if len(code.co_code) > _MAX_CODE_BYTES:
            raise TranslationError(
                f"{code.co_filename}:{code.co_firstlineno}: this is too long for a predicate. "
                "Put its constants in a list or a set"
            )
        tree = get_ast(code, lambda_as_def=True, docstring=False)
        if not isinstance(tree, ast.FunctionDef):
            raise TranslationError(f"{code.co_qualname} is async, so it is not a predicate")
        self.expression = self._returned(tree.body, ast.copy_location(ast.Constant(None), tree))
        self.names: dict[ast.AST, frozenset[str]] = {}
        self._index(self.expression)

    def _returned(self, statements: list[ast.stmt], otherwise: ast.expr) -> ast.expr:
        """Bytecode does not tell `if` statements from conditional expressions, so both serve."""
        match statements:
            case []:
                return otherwise
            case [ast.Return(value) as first, *_]:
                return value or ast.copy_location(ast.Constant(None), first)
            case [ast.Pass(), *rest]:
                return self._returned(rest, otherwise)
            case [ast.If(test, body, orelse) as first, *rest]:
                after = self._returned(rest, otherwise)
                choice = ast.IfExp(test, self._returned(body, after), self._returned(orelse, after))
                return ast.copy_location(choice, first)
        line = ast.unparse(statements[0]).splitlines()[0]
        raise self._located(statements[0], "only `return` and `if` are supported", line, 0, line)

    def _index(self, node: ast.AST) -> frozenset[str]:
        """Note the variables that each node takes from outside, with private names as they run."""
        if node in self.names:
            return self.names[node]
        if isinstance(node, ast.Attribute):
            node.attr = mangle(node.attr, self._owner)
        elif isinstance(node, ast.arg):
            node.arg = mangle(node.arg, self._owner)
        names: frozenset[str] = frozenset().union(*map(self._index, ast.iter_child_nodes(node)))
        if isinstance(node, ast.Name):
            node.id = mangle(node.id, self._owner)
            names = frozenset([node.id])
        elif isinstance(node, ast.Lambda):
            own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
            names = (names - own) | self.names[node.args]
        elif isinstance(node, ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp):
            own = {name for loop in node.generators for name in self.names[loop.target]}
            names = (names - own) | self.names[node.generators[0].iter]
        elif isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom):
            raise self.error(node, "this syntax is not supported")
        elif isinstance(node, ast.Call) and not node.args and ast.unparse(node) == "super()":
            raise self.error(node, "super() is not supported. Write Base.method(self, ...)")
        self.names[node] = names
        return names

    def evaluate(self, node: ast.expr, variables: dict[str, Any], module: dict[str, Any]) -> Any:
        """Let Python compute a part that does not involve the row."""
        names = tuple(name for name in self.names[node] if name in variables)
        code = self._compiled.get((node, names))
        if code is None:
            # A function, so that comprehensions in the expression can see the variables.
            tree: Any = ast.parse(f"lambda {', '.join(names)}: 0", mode="eval")
            tree.body.body = node
            code = eval(compile(tree, self.code.co_filename, "eval")).__code__
            self._compiled[node, names] = code
        return FunctionType(code, module)(*[variables[name] for name in names])

    def error(self, node: ast.expr, reason: str) -> TranslationError:
        """The predicate as text, with carets under `node`."""
        if next(itertools.islice(ast.walk(self.expression), _MAX_NODES_SHOWN, None), None):
            return TranslationError(self.placed(node, reason))
        line, part = ast.unparse(self.expression), ast.unparse(node)
        marked = copy.deepcopy(self.expression, {id(node): ast.Name(_MARK)})
        start = line.find(part, max(ast.unparse(marked).find(_MARK), 0))
        return self._located(node, reason, line, max(start, 0), part)

    def _located(
        self, node: ast.expr | ast.stmt, reason: str, line: str, start: int, part: str
    ) -> TranslationError:
        marks = " " * start + "^" * len(part)
        return TranslationError(f"{self.placed(node, reason)}\n    {line}\n    {marks}")

    def placed(self, node: ast.expr | ast.stmt, reason: str) -> str:
        return f"{self.code.co_filename}:{node.lineno}: {reason}"


@lru_cache(maxsize=1024)
def body_of(code: CodeType, filename: str) -> Body:
    """The file name is part of the key, since equal code objects may differ in it."""
    return Body(code)

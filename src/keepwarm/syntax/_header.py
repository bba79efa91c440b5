"""Defaults and annotations, which live on the function and not in its bytecode."""

import ast
import builtins
import sys
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from keepwarm.syntax._nodes import FunctionNode, at, mangle, parameters, starts_with_string
from keepwarm.syntax._recompile import FUTURE_ANNOTATIONS, owner_of
from keepwarm.syntax._spelling import spell_annotation, spell_value

_ABSENT: Any = object()
_UNKNOWN: Any = object()
_SCALARS = (bool, int, float, complex, str, bytes, type(None))
# Evaluating these runs no statement of the user's; a call might.
_INERT = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.List),
    *(ast.UnaryOp, ast.BinOp, ast.unaryop, ast.operator, ast.expr_context),
)


def restore_header(
    node: FunctionNode, function: FunctionType, local_names: Callable[[], set[str]] = set
) -> None:
    """Make the defaults and annotations in `node` agree with `function`.

    An expression that is already there stays, unless the live value contradicts it.
    """
    header = _Header(node, function, local_names)
    header.restore_defaults()
    header.restore_annotations()


def restore_docstring_and_type_params(node: FunctionNode, function: FunctionType) -> None:
    """Give a decompiled function the rest of what only the live one knows."""
    if isinstance(node, ast.Lambda):
        return
    where = at(node.lineno)
    if type(function.__doc__) is str:
        text = ast.Expr(ast.Constant(function.__doc__, **where), **where)
        node.body[: starts_with_string(node.body)] = [text]
    for live in getattr(function, "__type_params__", ()):
        parameter = vars(ast)[type(live).__name__](live.__name__, **where)
        if bound := getattr(live, "__constraints__", None) or getattr(live, "__bound__", None):
            parameter.bound = spell_annotation(bound, function, node.lineno)
        if hasattr(live, "has_default") and live.has_default():
            parameter.default_value = spell_annotation(live.__default__, function, node.lineno)
        vars(node)["type_params"].append(parameter)


@dataclass
class _Header:
    node: FunctionNode
    function: FunctionType
    local_names: Callable[[], set[str]]

    def restore_defaults(self) -> None:
        args, function = self.node.args, self.function
        positional = args.posonlyargs + args.args
        values = (function.__defaults__ or ())[-len(positional) :] if positional else ()
        written = dict(zip(reversed(positional), reversed(args.defaults), strict=False))
        args.defaults = [
            self._default(arg, written.get(arg), value)
            for arg, value in zip(positional[len(positional) - len(values) :], values, strict=True)
        ]
        by_name = function.__kwdefaults__ or {}
        args.kw_defaults = [
            self._default(arg, old, by_name[name]) if name in by_name else None
            for arg, old in zip(args.kwonlyargs, args.kw_defaults, strict=True)
            for name in [self._stored_name(arg)]
        ]

    def _default(self, arg: ast.arg, written: ast.expr | None, value: object) -> ast.expr:
        if written and not self._contradicts(written, value):
            return written
        return spell_value(value, self.function, arg.arg, arg.lineno)

    def restore_annotations(self) -> None:
        live = _live_annotations(self.function)
        if live is None:
            return
        for name, written, line, put in self._annotation_sites():
            value = live.get(name, _ABSENT)
            if value is _ABSENT:
                put(None)
            elif not written or self._contradicts_annotation(written, value):
                put(spell_annotation(value, self.function, line))

    def _annotation_sites(
        self,
    ) -> Iterator[tuple[str, ast.expr | None, int, Callable[[ast.expr | None], None]]]:
        node = self.node
        if isinstance(node, ast.Lambda):
            return
        for arg in parameters(node.args):
            put = partial(setattr, arg, "annotation")
            yield self._stored_name(arg), arg.annotation, arg.lineno, put
        yield "return", node.returns, node.lineno, partial(setattr, node, "returns")

    def _contradicts_annotation(self, written: ast.expr, value: object) -> bool:
        if self.function.__code__.co_flags & FUTURE_ANNOTATIONS and isinstance(value, str):
            spelled = spell_annotation(value, self.function, written.lineno)
            return ast.dump(spelled) != ast.dump(written)
        if "ForwardRef(" in repr(value):
            return False
        return self._contradicts(written, value)

    def _stored_name(self, arg: ast.arg) -> str:
        return mangle(arg.arg, owner_of(self.function.__code__))

    def _contradicts(self, written: ast.expr, value: object) -> bool:
        expected = self._evaluate(written)
        if expected is _UNKNOWN or expected is value:
            return False
        if expected is _ABSENT:
            return isinstance(value, _SCALARS)
        if type(expected) is not type(value):
            return True
        if typing.get_origin(value):  # typing's cache hands out equal unions in either order
            return bool(expected != value and repr(expected) != repr(value))
        if isinstance(value, list):
            return False  # a mutable default drifts from what was written
        if isinstance(value, FunctionType | ModuleType):
            return getattr(expected, "__name__", None) != value.__name__
        return " at 0x" not in repr(value) and repr(expected) != repr(value)

    def _evaluate(self, written: ast.expr) -> Any:
        """What `written` means in the function's module today, where that is safe to learn."""
        if isinstance(written, ast.Constant):
            return written.value
        nodes = list(ast.walk(written))
        if not all(isinstance(node, _INERT) for node in nodes):
            return _UNKNOWN
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        if names and not names.isdisjoint(self.local_names()):
            return _UNKNOWN
        visible = vars(builtins) | self.function.__globals__
        if not names <= visible.keys():
            return _ABSENT
        try:
            code = compile(ast.Expression(written), "<header>", "eval")
            return eval(code, {name: visible[name] for name in names})
        except Exception:  # whatever went wrong, it proves nothing about the source
            return _UNKNOWN


def _live_annotations(function: FunctionType) -> dict[str, Any] | None:
    """None where they cannot be had, or are another function's, copied by functools.wraps."""
    if hasattr(function, "__wrapped__"):
        return None
    if sys.version_info >= (3, 14):
        import annotationlib

        try:
            return annotationlib.get_annotations(function, format=annotationlib.Format.FORWARDREF)
        except Exception:  # lazy annotations run the user's expressions only now
            return None
    return function.__annotations__

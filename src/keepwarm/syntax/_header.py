"""Defaults and annotations, which live on the function and not in its bytecode."""

import ast
import builtins
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType
from typing import Any, NamedTuple

from keepwarm.syntax._agreement import Verdict, compare
from keepwarm.syntax._nodes import Def, FunctionNode, at, mangle, parameters, starts_with_string
from keepwarm.syntax._recompile import FUTURE_ANNOTATIONS, owner_of
from keepwarm.syntax._spelling import Scope, Unevaluated, spell, spell_annotation, spell_default

_ABSENT: Any = object()


class LambdaReader(NamedTuple):
    """Reads a default that is a lambda, whose own header is restored in turn."""

    tree_of: Callable[[FunctionType], ast.AST]
    source_of: Callable[[FunctionType], str]


def restore_header(
    node: FunctionNode,
    function: FunctionType,
    lambdas: LambdaReader,
    local_names: Callable[[], set[str]] = set,
) -> None:
    """Make the defaults, type parameters and annotations in `node` agree with `function`.

    An expression that is already there stays, unless the live value contradicts it.
    """
    header = _Header(function, lambdas, local_names)
    header.restore_defaults(node.args)
    # functools.wraps replaces these with another function's.
    if not isinstance(node, ast.Lambda) and not hasattr(function, "__wrapped__"):
        header.restore_type_params(node)
        header.restore_annotations(node)


def restore_docstring(node: FunctionNode, function: FunctionType) -> None:
    if not isinstance(node, ast.Lambda) and type(function.__doc__) is str:
        where = at(node.lineno)
        text = ast.Expr(ast.Constant(function.__doc__, **where), **where)
        node.body[: starts_with_string(node.body)] = [text]


@dataclass
class _Header:
    function: FunctionType
    lambdas: LambdaReader
    local_names: Callable[[], set[str]]

    def restore_defaults(self, args: ast.arguments) -> None:
        function = self.function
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
        if written and not self._contradicts(written, value, self._globals):
            return written
        return spell_default(value, self._scope, arg.arg, arg.lineno)

    def restore_type_params(self, node: Def) -> None:
        declared = getattr(node, "type_params", [])
        written = {(type(each).__name__, each.name): each for each in declared}
        declared.clear()
        for live in self._type_params:
            kind, name, line = type(live).__name__, live.__name__, node.lineno
            parameter = written.get((kind, name)) or vars(ast)[kind](name, **at(line))
            for field, value in _bound_and_default(live).items():
                if field in parameter._fields:
                    old = getattr(parameter, field, None)
                    setattr(parameter, field, self._annotation(old, value, line))
            declared.append(parameter)

    def restore_annotations(self, node: Def) -> None:
        live = _live_annotations(self.function)
        if live is None:
            return
        for arg in parameters(node.args):
            value = live.get(self._stored_name(arg), _ABSENT)
            arg.annotation = self._annotation(arg.annotation, value, arg.lineno)
        node.returns = self._annotation(node.returns, live.get("return", _ABSENT), node.lineno)

    def _annotation(self, written: ast.expr | None, value: object, line: int) -> ast.expr | None:
        if value is _ABSENT:
            return None
        if isinstance(value, Unevaluated):
            spelled = spell_annotation(value, self._scope, line)
            return written if written and ast.dump(spelled) == ast.dump(written) else spelled
        if written:
            visible = self._globals | {each.__name__: each for each in self._type_params}
            if not self._contradicts(written, value, visible):
                return written
        return spell_annotation(value, self._scope, line)

    def _stored_name(self, arg: ast.arg) -> str:
        return mangle(arg.arg, owner_of(self.function.__code__))

    def _contradicts(self, written: ast.expr, value: object, visible: dict[str, Any]) -> bool:
        verdict = compare(written, value, visible, self.local_names, self.lambdas.tree_of)
        if verdict is Verdict.UNBOUND:
            return spell(value, self._scope) is not None
        return verdict is Verdict.DISAGREES

    @property
    def _scope(self) -> Scope:
        return Scope(self.function.__globals__, self.lambdas.source_of)

    @cached_property
    def _globals(self) -> dict[str, Any]:
        return vars(builtins) | self.function.__globals__

    @property
    def _type_params(self) -> tuple[Any, ...]:
        return getattr(self.function, "__type_params__", ())


def _bound_and_default(parameter: Any) -> dict[str, Any]:
    """By the names of their fields in the tree. Empty where they cannot be had."""
    try:
        bound = getattr(parameter, "__constraints__", None) or getattr(parameter, "__bound__", None)
        has_default = hasattr(parameter, "has_default") and parameter.has_default()
        default = parameter.__default__ if has_default else _ABSENT
    except Exception:  # they are lazy, and run the user's expressions only now
        return {}
    return {"bound": _ABSENT if bound is None else bound, "default_value": default}


def _live_annotations(function: FunctionType) -> dict[str, Any] | None:
    """None where they cannot be had."""
    try:
        live = function.__annotations__
    except Exception:  # since 3.14 they are lazy, and may name what only a type checker imports
        return _unevaluated_annotations(function)
    if function.__code__.co_flags & FUTURE_ANNOTATIONS:
        return {key: Unevaluated(each) if type(each) is str else each for key, each in live.items()}
    return live


def _unevaluated_annotations(function: FunctionType) -> dict[str, Any] | None:
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        try:
            texts = get_annotations(function, format=Format.STRING)
            values = get_annotations(function, format=Format.FORWARDREF)
            return {
                key: Unevaluated(texts[key]) if "ForwardRef(" in repr(value) else value
                for key, value in values.items()
            }
        except Exception:  # the user's expressions again
            return None
    return None

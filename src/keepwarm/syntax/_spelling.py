"""Expressions for live objects: the defaults and annotations of a function without source."""

import ast
import builtins
import enum
import sys
import types
import typing
from collections.abc import Callable
from functools import reduce
from operator import or_
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from keepwarm.syntax._errors import DecompileError
from keepwarm.syntax._literals import literal
from keepwarm.syntax._nodes import at, parse_on_line

_MAX_DECIMAL_BITS = 2000  # Python can be set to refuse more than 640 decimal digits


class Unevaluated(str):
    """The text of an annotation that Python has not evaluated."""


class Scope(NamedTuple):
    names: dict[str, Any]
    source_of: Callable[[FunctionType], str]
    """For lambdas."""


def spell(value: object, scope: Scope) -> str | None:
    """Text that gives `value` in the scope, if there is any."""
    try:
        text = _spell(value, scope)
        return text if text and parse_on_line(text, 1) else None
    except Exception:  # it holds itself, is nested too deeply, or has attributes that raise
        return _global_name(value, scope.names)


def spell_default(value: object, scope: Scope, parameter: str, line: int) -> ast.expr:
    """One that has no spelling becomes a name that says so, and is bound nowhere."""
    return parse_on_line(spell(value, scope) or f"__default_of_{parameter}__", line)


def spell_annotation(value: object, scope: Scope, line: int) -> ast.expr:
    """One that has no spelling becomes a string that describes it."""
    text = str(value) if isinstance(value, Unevaluated) else spell(value, scope)
    if text is None:
        return ast.Constant(_describe(value), **at(line))
    try:
        return parse_on_line(text, line)
    except (SyntaxError, ValueError):
        return ast.Constant(text, **at(line))


def _describe(value: object) -> str:
    try:
        return repr(value)
    except Exception:  # the user's own __repr__
        return object.__repr__(value)


def _spell(value: Any, scope: Scope) -> str | None:
    """Source text that gives `value` when evaluated in the scope."""

    def each(values: Any) -> str | None:
        parts = [_spell(item, scope) for item in values]
        return None if None in parts else ", ".join(filter(None, parts))

    kind = type(value)
    if kind in (list, dict, set) and (name := _global_name(value, scope.names)):
        return name  # a display would make another object, and calls would no longer share it
    if kind is int and value.bit_length() > _MAX_DECIMAL_BITS:
        return hex(value)
    if kind is float and value - value != 0:
        return f"float('{value}')"
    if kind in (set, frozenset):
        items = each(sorted(value, key=repr))
        if items is None:
            return _global_name(value, scope.names)
        display = items and "{" + items + "}"
        return display if display and kind is set else f"{kind.__name__}({display})"
    if kind in (tuple, list):
        if (items := each(value)) is not None:
            return f"[{items}]" if kind is list else f"({items}{items and ','})"
    elif kind is dict:
        pairs = [(_spell(k, scope), _spell(v, scope)) for k, v in value.items()]
        if all(k and v for k, v in pairs):
            return "{" + ", ".join(f"{k}: {v}" for k, v in pairs) + "}"
    elif node := literal(value, 1):
        return ast.unparse(node)
    elif kind in (range, slice):
        return (
            items := each((value.start, value.stop, value.step))
        ) and f"{kind.__name__}({items})"
    elif isinstance(value, enum.Enum) and value.name in kind.__members__:
        return (owner := _spell(kind, scope)) and f"{owner}.{value.name}"
    elif isinstance(value, enum.Flag) and len(value) > 1 and reduce(or_, value) == value:
        members = [_spell(member, scope) for member in value]
        return None if None in members else " | ".join(filter(None, members))
    elif kind is FunctionType and value.__name__ == "<lambda>":
        return _global_name(value, scope.names) or _spell_lambda(value, scope)
    elif isinstance(value, typing.ForwardRef):
        return repr(value.__forward_arg__)
    elif typing.get_origin(value) and hasattr(value, "__args__"):
        return _spell_generic(value, scope) or _global_name(value, scope.names)
    return _path(value, scope.names)


def _spell_generic(value: Any, scope: Scope) -> str | None:
    origin = typing.get_origin(value)
    arguments = [None if arg is type(None) else arg for arg in typing.get_args(value)]
    parts = [text for arg in arguments if (text := _spell(arg, scope))]
    if len(parts) != len(arguments):
        return None
    if origin is types.UnionType and not any(part[0] in "'\"" for part in parts):
        return " | ".join(parts)
    if origin is typing.Union and len(parts) == 2 and parts[1] == "None":
        origin, parts = typing.Optional, parts[:1]
    elif type(value).__module__ == "typing":
        origin = getattr(typing, getattr(value, "_name", None) or "", origin)  # List, not list
    return (name := _path(origin, scope.names)) and f"{name}[{', '.join(parts) or '()'}]"


def _path(value: Any, namespace: dict[str, Any]) -> str | None:
    """A name or a dotted path, as short as the namespace allows."""
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if not isinstance(name, str) or not all(map(str.isidentifier, name.split("."))):
        return _global_name(value, namespace)
    head, *rest = name.split(".")

    def leads_to_value(names: dict[str, Any]) -> bool:
        root = names.get(head)
        return reduce(lambda owner, part: getattr(owner, part, None), rest, root) is value

    if leads_to_value(vars(builtins) | namespace):
        return name
    for alias, module in _modules(namespace):
        if leads_to_value(vars(module)) and all(value is not each for each in namespace.values()):
            return f"{alias}.{name}"
    if bound := _global_name(value, namespace):
        return bound
    if isinstance(value, typing.TypeVar | typing.ParamSpec | typing.TypeVarTuple):
        return name
    home = sys.modules.get(getattr(value, "__module__", None) or "")
    return f"{home.__name__}.{name}" if home and leads_to_value(vars(home)) else None


def _global_name(value: object, namespace: dict[str, Any]) -> str | None:
    """A name bound to this very object: in the namespace, or in a module that it imports."""
    scopes = [("", namespace), ("", vars(builtins))]
    scopes += [(f"{name}.", vars(module)) for name, module in _modules(namespace)]
    for prefix, names in scopes:
        for name, bound in list(names.items()):
            if bound is value and name.isidentifier() and name != "_":
                return prefix + name
    return None


def _modules(namespace: dict[str, Any]) -> list[tuple[str, ModuleType]]:
    found = [(name, value) for name, value in list(namespace.items()) if type(value) is ModuleType]
    return [(name, module) for name, module in found if name.isidentifier()]


def _spell_lambda(function: FunctionType, scope: Scope) -> str | None:
    if function.__closure__ or function.__globals__ is not scope.names:
        return None
    try:
        return f"({scope.source_of(function)})"
    except DecompileError:
        return None

"""Constants as the expressions that a person would have written for them."""

import ast
import math
from typing import Any

from keepwarm.syntax._nodes import LOAD, at

_ATOMS = frozenset({str, bytes, bool, type(None), type(...)})


def literal(value: Any, line: int) -> ast.expr | None:
    """A display that evaluates to `value`, or None if there is none.

    Negative numbers and tuples come out as the parser gives them, not as the compiler folds
    them. A frozenset becomes the set display that it was folded from.
    """
    kind, where = type(value), at(line)
    if kind in _ATOMS or (kind is int and value >= 0):
        return ast.Constant(value, **where)
    if kind is int or kind is float:
        return _real(value, line)
    if kind is complex:
        return _complex(value, line)
    if kind is tuple:
        items = _each(value, line)
        return None if items is None else ast.Tuple(items, LOAD, **where)
    if kind is frozenset:
        items = _each(_in_order(value), line)
        return ast.Set(items, **where) if items else None
    return None


def _each(values: Any, line: int) -> list[ast.expr] | None:
    nodes = [node for value in values if (node := literal(value, line))]
    return nodes if len(nodes) == len(values) else None


def _in_order(values: Any) -> list[Any]:
    """Sorted, so that the output does not depend on the hash seed."""
    if all(type(value) is int for value in values):
        return sorted(values)
    return sorted(values, key=repr)


def _real(value: float, line: int) -> ast.expr:
    where = at(line)
    if value != value:
        infinity = ast.Constant(math.inf, **where)
        return ast.BinOp(infinity, ast.Sub(), ast.Constant(math.inf, **where), **where)
    if value < 0 or (value == 0 and math.copysign(1, value) < 0):
        return ast.UnaryOp(ast.USub(), ast.Constant(-value, **where), **where)
    return ast.Constant(value, **where)


def _complex(value: complex, line: int) -> ast.expr | None:
    """The spelling that keeps the sign of each zero."""
    where, wanted = at(line), repr(value)
    size = complex(0, abs(value.imag))
    imaginary = ast.Constant(size, **where)
    if repr(size) == wanted:
        return imaginary
    if repr(-size) == wanted:
        return ast.UnaryOp(ast.USub(), imaginary, **where)
    whole = value.real.is_integer() and abs(value.real) < 2**53
    for real in (int(value.real), value.real) if whole else (value.real,):
        for operator, result in ((ast.Add(), real + size), (ast.Sub(), real - size)):
            if repr(result) == wanted:
                return ast.BinOp(_real(real, line), operator, imaginary, **where)
    return None

"""Whether an expression in a function's header gives the value that the live function holds."""

import ast
import enum
import typing
from collections.abc import Callable
from types import FunctionType
from typing import Any

from keepwarm.syntax._identical import identical, same_constant

_SCALARS = (bool, int, float, complex, str, bytes, type(None))
# Evaluating these runs no statement of the user's; a call might.
_INERT = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.expr_context),
    *(ast.Tuple, ast.List, ast.Set, ast.Dict, ast.JoinedStr, ast.FormattedValue, ast.IfExp),
    *(ast.UnaryOp, ast.BinOp, ast.BoolOp, ast.Compare),
    *(ast.unaryop, ast.operator, ast.boolop, ast.cmpop),
)


class Verdict(enum.Enum):
    AGREES = enum.auto()
    DISAGREES = enum.auto()
    UNBOUND = enum.auto()  # it uses a name that was deleted, left out of a pickle, or never there
    UNKNOWN = enum.auto()


def compare(
    written: ast.expr,
    value: object,
    visible: dict[str, Any],
    local_names: Callable[[], set[str]],
    tree_of: Callable[[FunctionType], ast.AST],
) -> Verdict:
    """Evaluate `written` among the `visible` names, where that is safe, and compare."""
    try:
        match written:
            case ast.Constant(constant):
                agrees = same_constant(constant, value)
            case ast.List([]) | ast.Dict([]):  # written empty so as to be filled
                agrees = type(value) is (list if isinstance(written, ast.List) else dict)
            case ast.Lambda():
                agrees = isinstance(value, FunctionType) and ast.dump(tree_of(value)) == ast.dump(
                    written
                )
            case _:
                return _evaluate_and_compare(written, value, visible, local_names)
    except Exception:  # the user's operators may raise anything, which proves nothing
        return Verdict.UNKNOWN
    return Verdict.AGREES if agrees else Verdict.DISAGREES


def _evaluate_and_compare(
    written: ast.expr, value: object, visible: dict[str, Any], local_names: Callable[[], set[str]]
) -> Verdict:
    nodes = list(ast.walk(written))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    if not all(isinstance(node, _INERT) for node in nodes) or (names and names & local_names()):
        return Verdict.UNKNOWN
    if not names <= visible.keys():
        return Verdict.UNBOUND
    code = compile(ast.Expression(written), "<header>", "eval")
    expected = eval(code, {name: visible[name] for name in names})
    agrees = _alike(expected, value, made_anew=not isinstance(written, ast.Name))
    return Verdict.AGREES if agrees else Verdict.DISAGREES


def _alike(expected: Any, value: Any, *, made_anew: bool) -> bool:
    """`made_anew` says that each evaluation may give another object, as `2 * array` does."""
    kind = type(value)
    if expected is value:
        return True
    if type(expected) is not kind:
        return False
    if kind in _SCALARS:
        return same_constant(expected, value)
    if kind is dict:
        return _alike([*expected.items()], [*value.items()], made_anew=made_anew)
    if kind is tuple or kind is list:
        return len(expected) == len(value) and all(
            _alike(one, other, made_anew=made_anew)
            for one, other in zip(expected, value, strict=True)
        )
    # A cell that is run again defines its functions and classes again.
    if kind is FunctionType:
        return identical(expected.__code__, value.__code__) and not value.__closure__
    if isinstance(value, type) or typing.get_origin(value):
        return expected == value or repr(expected) == repr(value)
    if _equal(expected, value):
        return True
    return made_anew and (" at 0x" in repr(value) or repr(expected) == repr(value))


def _equal(one: object, other: object) -> bool:
    try:
        return bool(one == other)
    except (ValueError, TypeError, RuntimeError):  # arrays have no single truth
        return False

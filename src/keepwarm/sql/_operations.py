"""Which translation an operator, an attribute, an index or a built-in function gets."""

import ast
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from keepwarm.sql import _dates, _json, _numbers, _text
from keepwarm.sql._equality import equal, identical
from keepwarm.sql._errors import Mismatch, Refused, Unsupported
from keepwarm.sql._forms import Condition, all_of, any_of, as_sql, negate
from keepwarm.sql._membership import contains, members_of
from keepwarm.sql._ordering import order
from keepwarm.sql._values import (
    RAISES,
    Choice,
    Dynamic,
    Items,
    Scalar,
    Symbolic,
    Untyped,
    assume,
    boolean,
    by_kind,
    choose,
    distribute,
    kind_of,
    mismatch,
    not_none,
    plain,
    presence_of,
    require_inherited,
    select,
    truth,
)

BINARY: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
}
_UNARY: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.USub: ("-", operator.neg),
    ast.UAdd: ("+", operator.pos),
    ast.Invert: ("~", operator.invert),
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: equal,
    ast.Is: identical,
    ast.In: lambda item, container: contains(container, item),
    ast.Lt: partial(order, "<"),
    ast.LtE: partial(order, "<="),
    ast.Gt: partial(order, ">"),
    ast.GtE: partial(order, ">="),
}
_OPPOSITES: dict[type, type] = {ast.NotEq: ast.Eq, ast.IsNot: ast.Is, ast.NotIn: ast.In}


def _apply(in_python: Callable[..., Any], in_sql: Callable[..., Any], *values: Any) -> Any:
    """Translate each case of the operands. Python does those in which all are constants."""

    def one_case(*operands: Any) -> Any:
        if any(isinstance(operand, Symbolic) for operand in operands):
            try:
                return in_sql(*operands)
            except Mismatch:
                if any(operand is None for operand in values):
                    return RAISES
                raise
        try:
            return plain(in_python(*operands))
        except (ArithmeticError, LookupError, ValueError):
            return RAISES
        except (TypeError, AttributeError) as error:
            raise Mismatch(str(error)) from None

    return by_kind(distribute(one_case, *values))


def compare(way: type, left: Any, right: Any) -> Condition:
    if way in _OPPOSITES:
        return negate(compare(_OPPOSITES[way], left, right))
    if way is ast.Eq and isinstance(left, _json.Document):
        left = left.as_comparand(right)
    if way is ast.In and isinstance(right, Iterator):
        right = list(right)  # each case of the left side needs all of it
    return truth(distribute(_COMPARISONS[way], left, right))


def binary(way: type, left: Any, right: Any) -> Any:
    symbol, in_python = BINARY[way]

    is_json = any(
        isinstance(x, Dynamic) or getattr(x, "dynamic", False) is True for x in (left, right)
    )

    def in_sql(a: Any, b: Any) -> Scalar:
        kinds = kind_of(a), kind_of(b)
        if symbol == "+" and str in kinds:
            joined = _text.CONCATENATE(_text.text(a, "+"), _text.text(b, "+"))
            return Scalar(joined, str, presence=_json.BOTH_SET(presence_of(a), presence_of(b)))
        if symbol == "+" and kinds == (list, list):
            return _json.concatenate(a, b)
        for sequence, count in ((a, b), (b, a)) if symbol == "*" and is_json else ():
            if kind_of(sequence) in (str, list) and kind_of(count) in (int, bool):
                return _json.repeat(sequence, count)
        return _numbers.arithmetic(symbol, a, b)

    operands = [left, right]
    if symbol not in ("&", "|"):
        operands = [x.as_operand() if isinstance(x, _json.Document) else x for x in operands]
    return _apply(in_python, in_sql, *operands)


def unary(way: type, value: Any, as_test: bool) -> Any:
    symbol, in_python = _UNARY[way]
    if symbol == "~" and (_may_be_bool(value) or (as_test and isinstance(value, Dynamic))):
        raise Refused("~True is -2 and ~False is -1 in Python, and both are true. Write `not`")
    return _apply(in_python, partial(_numbers.unary, symbol), value)


def _may_be_bool(value: Any) -> bool:
    if isinstance(value, Choice):
        return any(_may_be_bool(each) for _, each in value.branches)
    return kind_of(value) is bool


def attribute(value: Any, name: str) -> Any:
    if isinstance(value, _json.Document):
        return _json.member(value.sql, name)

    def in_sql(each: Any) -> Any:
        return _json.member(each.sql, name) if kind_of(each) is dict else _dates.part(name, each)

    return _apply(operator.attrgetter(name), in_sql, value)


def subscript(value: Any, key: Any) -> Any:
    if isinstance(value, _json.Document) and not isinstance(key, Symbolic):
        return _json.member(value.sql, key)
    return _apply(operator.getitem, _subscript, value, key)


def _subscript(value: Any, key: Any) -> Any:
    if isinstance(value, Scalar) and value.kind in (list, dict):
        return _json.member(value.sql, key)
    if not isinstance(value, Symbolic):
        require_inherited(value, "__getitem__")
    if isinstance(value, dict):
        return _look_up(value, key, RAISES)
    if isinstance(value, Items) and value.kind is not set and isinstance(key, int):
        if not -len(value.members) <= key < len(value.members):
            raise Mismatch(f"the index {key} is out of range")
        return value.members[key]
    if isinstance(value, list | tuple) and kind_of(key) in (int, bool):
        return _look_up({at: value[at] for at in range(-len(value), len(value))}, key, RAISES)
    if isinstance(key, slice) and key.step in (None, 1):
        return _cut(value, key.start, key.stop)
    if kind_of(value) is Untyped:
        raise mismatch("indexing", value)
    return _text.character(value, key)


def _look_up(table: dict[Any, Any], key: Any, default: Any) -> Any:
    if hasattr(table, "__missing__") and default is RAISES:
        raise Unsupported(f"a {type(table).__name__} makes up missing values. Use .get()")
    branches = [(compare(ast.Eq, key, plain(each)), plain(table[each])) for each in table]
    branches.append((compare(ast.NotIn, key, table), default))
    return select([(as_sql(test), value) for test, value in branches if value is not RAISES])


def cut(value: Any, start: Any, stop: Any) -> Any:
    return _apply(lambda each, a, b: each[a:b], _cut, value, start, stop)


def _cut(value: Any, start: Any, stop: Any) -> Scalar:
    is_list = isinstance(value, Scalar) and value.kind is list
    return (_json.cut if is_list else _text.cut)(value, start, stop)


def call_method(value: Any, name: str, *arguments: Any) -> Any:
    def in_sql(each: Any, *given: Any) -> Any:
        if name in _text.METHODS:
            return _text.call_method(name, each, *given)
        if name in _dates.METHODS and not given:
            return _dates.part(f"{name}()", each)
        if name == "get" and len(given) in (1, 2):
            return _get(each, *given)
        raise Unsupported(f"the method {name}() is not supported")

    return _apply(lambda each, *given: getattr(each, name)(*given), in_sql, value, *arguments)


def _get(value: Any, key: Any, default: Any = None) -> Any:
    if isinstance(value, dict):
        return _look_up(value, key, default)
    if kind_of(value) is not dict:
        raise mismatch("get()", value)
    if kind_of(key) is not str:
        raise Unsupported("the keys of JSON objects are strings")
    return _json.member_or(value.sql, key, default)


def _length(value: Any) -> Any:
    kind = kind_of(assume(value, str))
    if isinstance(value, Scalar) and kind in (str, bytes, list, dict):
        sql = _text.text(value, "len()") if kind is str else value.sql
        return Scalar(_json.LENGTHS.get(kind, _text.LENGTH)(sql), int)
    raise mismatch("len()", value)


def _extreme(way: type, first: Any, *others: Any) -> Any:
    values = [first, *others] if others else members_of(first)
    if len(values) == 1:
        return values[0]
    if any(kind_of(each) is str for each in values):
        values = [assume(each, str) for each in values]
    best = values[0]
    for value in values[1:]:  # In Python's order, which decides for NaN and for ties.
        best = by_kind(choose(compare(way, value, best), not_none(value), not_none(best)))
    return best


def _fold(join: Callable[..., Condition], values: Any) -> Any:
    if not isinstance(values, Items):
        raise Unsupported("any() and all() need a list, or a comprehension over constants")
    return boolean(join(map(truth, values.members)))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    len: lambda value: _apply(len, _length, value),
    abs: lambda value: _apply(abs, partial(_numbers.unary, "abs"), value),
    bool: lambda value: boolean(truth(value)),
    min: partial(_extreme, ast.Lt),
    max: partial(_extreme, ast.Gt),
    any: partial(_fold, any_of),
    all: partial(_fold, all_of),
    _text.like: lambda field, pattern: _apply(_text.like, _text.matches, field, pattern),
}

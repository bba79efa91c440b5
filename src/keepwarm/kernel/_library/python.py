"""Python's built-in functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from types import UnionType
from typing import Any, get_args

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import (
    arithmetic,
    elementwise,
    iteration,
    list_methods,
    lists,
    maths,
    mixed,
)
from keepwarm.kernel._front.conversions import cast, constant, convert, truth
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.values import (
    NONE,
    ArrayExpression,
    CompileTimeObject,
    DynamicList,
    Generator,
    Group,
    Iteration,
    Range,
    Value,
    View,
    describe,
    lists_arrays,
    number,
    within,
)
from keepwarm.kernel._logic import all_of, any_of, integer
from keepwarm.kernel._prange import prange
from keepwarm.kernel._registry import Topic
from keepwarm.kernel._types import BOOL, COMPLEX, FLOAT, INT, INT64, Struct

BUILT_IN = Topic("Python's", is_fusable=True)
_Iterable = View | DynamicList | Range | Iteration


@BUILT_IN.primitive(float, is_numeric=True)
def _float(frame: Frame, value: Value = ir.ZERO, /) -> Value:
    if isinstance(value, CompileTimeObject) and isinstance(value.value, str):
        try:
            return constant(float(value.value))
        except ValueError as cause:
            raise Refusal(str(cause), "Write the number itself.") from None
    return cast(number(value), FLOAT)


@BUILT_IN.primitive(complex, is_numeric=True)
def _complex(frame: Frame, real: Value = ir.ZERO, imag: Value | None = None) -> Value:
    if imag is None:
        return cast(number(real), COMPLEX)
    return ir.Op("complex", (cast(number(real), FLOAT), cast(number(imag), FLOAT)), COMPLEX)


@BUILT_IN.primitive(divmod, is_numeric=True)
def _divmod(frame: Frame, a: Value, b: Value, /) -> Value:
    operands = [frame.builder.share(number(each)) for each in (a, b)]
    return Group(tuple(arithmetic.apply(frame.builder, n, *operands) for n in ("floordiv", "mod")))


@BUILT_IN.primitive(len, is_lazy=True)
def _length(frame: Frame, value: Value, /) -> Value:
    match value:
        case View(shape=(length, *_)) | ArrayExpression(shape=(length, *_)):
            return length
        case Group():
            return integer(len(value.members))
        case DynamicList():
            return lists.length(value)
        case Range():
            return iteration.series_of(frame, value).length
    raise Refusal(f"{describe(value)} has no len()", "Only arrays, tuples and lists have one.")


def _members(value: Value) -> tuple[Value, ...]:
    if not isinstance(value, Group) or not value.members:
        raise Refusal(
            f"this needs a tuple of numbers, and has {describe(value)}", "Use NumPy's function."
        )
    return value.members


def _extreme_of(function: Any, values: Any) -> Any:
    if not len(values):
        raise ValueError("the iterable argument is empty")
    best = values[0]
    for value in values:
        best = function(best, value)
    return best


def _extreme_by(is_greatest: Any, values: Any, key: Any) -> Any:
    if not len(values):
        raise ValueError("the iterable argument is empty")
    best, record = 0, key(values[0])
    for k in range(1, len(values)):
        score = key(values[k])
        if score > record if is_greatest else score < record:
            best, record = k, score
    return values[best]


def _extreme(function: Any) -> Callable[..., Value]:
    def choose(frame: Frame, first: Value, /, *rest: Value, key: Value = NONE) -> Value:
        if key != NONE:
            values = Group((first, *rest)) if rest else first
            if isinstance(values, Range | Iteration):
                values = iteration.as_list(frame, values)
            is_greatest = ir.Const(function is max, BOOL)
            return frame.invoke_function(_extreme_by, [is_greatest, values, key], {})
        if not rest and isinstance(first, _Iterable):
            values = first if isinstance(first, View) else iteration.as_list(frame, first)
            return frame.invoke_function(_extreme_of, [CompileTimeObject(function), values], {})
        name, given = function.__name__, (first, *rest) if rest else _members(first)
        if frame.unit.is_fused:
            return elementwise.on_numbers(
                frame, functools.partial(_promoted_extreme, frame, name), *given
            )
        if len({kind for each in given for kind in mixed.kinds_of(each)}) > 1:
            return functools.reduce(functools.partial(mixed.extreme, frame.builder, name), given)
        return maths.extreme(frame.builder, name, [number(each) for each in given])

    return choose


def _promoted_extreme(frame: Frame, name: str, *values: ir.Expr) -> ir.Expr:
    if frame.would_narrow(values):  # They give one of their operands, and convert none.
        values = tuple(convert(frame.builder, value, INT64) for value in values)
    return maths.extreme(frame.builder, name, values)


def _sum_of(values: Any, total: Any) -> Any:
    for value in values:
        total = total + value
    return total


def _product_of(values: Any, total: Any) -> Any:
    for value in values:
        total = total * value
    return total


def _total_of_arrays(is_sum: Any, values: Any, start: Any) -> Any:
    if not len(values):
        raise ValueError("a kernel cannot tell the shape of an empty list of arrays")
    total = start + values[0] if is_sum else start * values[0]
    for k in range(1, len(values)):
        total = total + values[k] if is_sum else total * values[k]
    return total


def _fold(name: str, written: Any, identity: Value) -> Callable[..., Value]:
    def fold(frame: Frame, values: Value, /, start: Value = identity) -> Value:
        if isinstance(values, View) and len(values.shape) > 1 and not isinstance(start, View):
            shape = Group(values.shape[1:])
            dtype = frame.apply(np.result_type, values, start)
            start = frame.apply(np.full, shape, start, dtype)
        if isinstance(values, _Iterable):
            if isinstance(values, Range | Iteration):
                values = iteration.as_list(frame, values)
            if lists_arrays(values):
                is_sum = ir.Const(name == "add", BOOL)
                return frame.invoke_function(_total_of_arrays, [is_sum, values, start], {})
            return frame.invoke_function(written, [values, start], {})
        members = () if values == Group(()) else _members(values)
        return functools.reduce(functools.partial(elementwise.operate, frame, name), members, start)

    return fold


def _has(values: Any, wanted: Any) -> Any:
    for value in values:
        if bool(value) == wanted:
            return wanted
    return not wanted


def _quantifier(wanted: ir.Expr, connect: Callable[..., ir.Expr]) -> Callable[..., Value]:
    def quantify(frame: Frame, values: Value, /) -> Value:
        if isinstance(values, View | DynamicList):
            return frame.invoke_function(_has, [values, wanted], {})
        return connect(*map(truth, _members(values)))

    return quantify


@BUILT_IN.primitive(tuple)
def _tuple(frame: Frame, values: Value, /) -> Value:
    members = iteration.known_members(values)
    if members is None:
        raise Refusal(f"the length of {describe(values)} is not fixed", "Use a list or an array.")
    return Group(members)


@BUILT_IN.primitive(list, is_fusable=False)
def _list(frame: Frame, values: Value | None = None, /) -> Value:
    if values is None or isinstance(values, Group):
        return Group(values.members if values else (), is_list=True)
    return iteration.as_list(frame, values)


@BUILT_IN.primitive(sorted, is_fusable=False)
def _sorted(frame: Frame, values: Value, /, *, reverse: Value = ir.FALSE) -> Value:
    result = iteration.as_list(frame, values)
    list_methods.sort(frame, result, reverse=reverse)
    return result


def _class_of(value: Value) -> type:
    match value:
        case Group():
            return list if value.is_list else tuple
        case View(shape=()) if isinstance(value.element, Struct):
            return np.void
        case View() | ArrayExpression():
            return np.ndarray
        case DynamicList():
            return list
        case Generator():
            return np.random.Generator
    kind = ir.scalar_type(number(value))
    return type(kind.dtype.type(0).item()) if kind.python else kind.dtype.type


def _classes(given: Value) -> tuple[type, ...]:
    named = [each.value if isinstance(each, CompileTimeObject) else each for each in within(given)]
    found: list[Any] = [
        c for each in named for c in (get_args(each) if type(each) is UnionType else [each])
    ]
    if not all(isinstance(each, type) for each in found):
        raise Refusal("isinstance takes a class, or a tuple or union of them", "Name the class.")
    return tuple(found)


@BUILT_IN.primitive(isinstance, is_fusable=False)
def _isinstance(frame: Frame, value: Value, class_or_tuple: Value, /) -> Value:
    classes = _classes(class_or_tuple)
    if isinstance(value, CompileTimeObject):
        return ir.Const(isinstance(value.value, classes), BOOL)

    def is_among(each: Value) -> Value:
        own = _class_of(each)
        if issubclass(own, classes):
            return ir.TRUE
        for other in classes:  # An argument is known by the class that it derives from.
            if issubclass(other, own) and other not in (bool, np.float64, np.complex128):
                raise Refusal(
                    f"a kernel cannot tell a {other.__name__} from any other {own.__name__}",
                    "Test it outside the kernel, and pass the result in.",
                )
        return ir.FALSE

    return mixed.for_each_type(frame.builder, is_among, value)


@Topic("Of types").written(np.isscalar)
def _isscalar(element: Any) -> Any:
    return isinstance(element, (int, float, complex, str, bytes, np.generic))


_NUMERIC: dict[Any, Callable[..., Value]] = {
    int: lambda frame, x=ir.ZERO, /: convert(frame.builder, number(x), INT),
    bool: lambda frame, x=ir.FALSE, /: truth(x),
    round: lambda frame, x, /: maths.to_whole("rint")(frame.builder, number(x)),
}
_ELEMENTWISE: dict[Any, Callable[..., Value]] = {
    abs: lambda frame, x, /: arithmetic.apply(frame.builder, "abs", number(x)),
    pow: lambda frame, a, b, /: arithmetic.apply(frame.builder, "pow", number(a), number(b)),
}
_OTHERS: dict[Any, Callable[..., Value]] = {
    min: _extreme(min),
    max: _extreme(max),
    sum: _fold("add", _sum_of, ir.ZERO),
    math.prod: _fold("mul", _product_of, ir.ONE),
    any: _quantifier(ir.TRUE, any_of),
    all: _quantifier(ir.FALSE, all_of),
    range: lambda frame, first, /, *rest: iteration.make_range(frame, first, *rest),
    prange: lambda frame, first, /, *rest: iteration.make_range(
        frame, first, *rest, is_parallel=True
    ),
    enumerate: iteration.enumerated,
    zip: iteration.zipped,
    reversed: iteration.backwards,
}
for _function, _handler in (_NUMERIC | _ELEMENTWISE | _OTHERS).items():
    BUILT_IN.enter(
        _function,
        handler=_handler,
        is_numeric=_function in _NUMERIC,
        is_elementwise=_function in _ELEMENTWISE,
    )

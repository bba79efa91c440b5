"""The functions of single numbers. NumPy's apply to each element of an array too."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import elementwise, maths, members, mixed, operands
from keepwarm.kernel._front.conversions import cast, coerce, named_type, promote, truth
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.values import (
    NONE,
    ArrayExpression,
    CompileTimeObject,
    DynamicList,
    Group,
    Value,
    View,
    number,
)
from keepwarm.kernel._logic import select
from keepwarm.kernel._registry import Topic
from keepwarm.kernel._types import BOOL, scalar_of

MATH = Topic("Of numbers", is_numeric=True, is_fusable=True)
ELEMENTWISE = Topic("Of each element", is_lazy=True, is_fusable=True)
TYPES = Topic("Of types", is_fusable=True)
CASTS = Topic("", is_elementwise=True, is_fusable=True)


def _on_numbers(function: maths.Function, frame: Frame, /, *given: Value, **keywords: Any) -> Value:
    try:
        return function(frame.builder, *map(number, given), **keywords)
    except TypeError as cause:
        if cause.__traceback__ and cause.__traceback__.tb_next:
            raise
        problem = "too many arguments" if "were given" in str(cause) else "the wrong arguments"
        raise Refusal(f"this function is given {problem}", "Use its plain form.") from None


for _function, _compute in maths.FUNCTIONS.items():
    _handler = functools.partial(_on_numbers, _compute)
    if getattr(_function, "__module__", "") in ("math", "cmath"):
        MATH.enter(_function, handler=_handler)
    else:
        ELEMENTWISE.enter(_function, handler=_handler, is_elementwise=True)


def _cast(kind: type, frame: Frame, value: Value = ir.ZERO, /) -> Value:
    return coerce(frame.builder, number(value), scalar_of(np.dtype(kind)))


for _kind in np.sctypeDict.values():
    if issubclass(_kind, np.number | np.bool_):
        CASTS.enter(_kind, handler=functools.partial(_cast, _kind))


def _of_dtype(function: Any, frame: Frame, dtype: Value, /) -> Value:
    try:
        return CompileTimeObject(function(named_type(dtype).dtype))
    except ValueError as cause:
        raise Refusal(str(cause), "Use iinfo for integers and finfo for floats.") from None


for _query in np.iinfo, np.finfo, np.dtype:
    TYPES.enter(_query, handler=functools.partial(_of_dtype, _query))


@TYPES.primitive(np.result_type, np.promote_types, is_lazy=True)
def _result_type(frame: Frame, first: Value, /, *rest: Value) -> Value:
    def kind_of(value: Value) -> Any:
        if isinstance(value, View | CompileTimeObject):
            return value.element if isinstance(value, View) else named_type(value)
        if isinstance(value, ArrayExpression):
            return value.element.type
        kinds = mixed.kinds_of(value)
        return kinds[0] if len(kinds) == 1 else mixed.as_element(value).type

    return CompileTimeObject(
        promote(
            scalar_of(k.dtype) if not hasattr(k, "python") else k
            for k in map(kind_of, (first, *rest))
        ).dtype
    )


@TYPES.primitive(np.issubdtype)
def _issubdtype(frame: Frame, arg1: Value, arg2: Value) -> Value:
    first, second = (
        each.value
        if isinstance(each, CompileTimeObject) and isinstance(each.value, type)
        else named_type(each).dtype
        for each in (arg1, arg2)
    )
    return ir.Const(np.issubdtype(first, second), BOOL)


@TYPES.written(np.iscomplexobj, is_fusable=False)
def _iscomplexobj(x: Any) -> Any:
    return np.asarray(x).dtype.kind == "c"


@ELEMENTWISE.written(np.around, is_lazy=False, is_fusable=False)
def _around(a: Any, decimals: Any = 0) -> Any:
    return np.round(a, decimals=decimals)


@MATH.written(math.isclose, is_fusable=False)
def _are_close(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y = float(a), float(b)
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    if x == y or math.isinf(x) or math.isinf(y):
        return x == y
    gap = abs(x - y)
    return gap <= abs(float(rel_tol)) * max(abs(x), abs(y)) or gap <= float(abs_tol)


def _part(name: str, frame: Frame, val: Value, /) -> Value:
    if isinstance(val, View):
        return members.part_of_array(frame, val, name)
    return elementwise.on_numbers(frame, lambda each: members.part_of(each, name), val)


ELEMENTWISE.enter(np.real, handler=functools.partial(_part, "real"))
ELEMENTWISE.enter(np.imag, handler=functools.partial(_part, "imag"))


@ELEMENTWISE.primitive(np.where)
def _where(frame: Frame, condition: Value, /, *choices: Value) -> Value:
    if not choices and not frame.unit.is_fused:
        return frame.apply(np.nonzero, condition)
    if len(choices) != 2:
        raise Refusal("np.where takes a condition and two values here", "Give both.")

    def choose(is_first: ir.Expr, *both: ir.Expr) -> ir.Expr:
        kind = promote(map(ir.scalar_type, both)).numpy
        try:
            np.where(True, np.uint8(0), -1)
        except OverflowError:  # Some releases of NumPy refuse an int that others let wrap.
            return select(truth(is_first), *(coerce(frame.builder, each, kind) for each in both))
        return select(truth(is_first), *(cast(each, kind) for each in both))

    given = (
        operands.as_array(frame, v) if isinstance(v, Group | DynamicList) else v
        for v in (condition, *choices)
    )
    return elementwise.on_numbers(frame, choose, *given)


@ELEMENTWISE.primitive(np.clip)
def _clip(
    frame: Frame,
    a: Value,
    a_min: Value = NONE,
    a_max: Value = NONE,
    *,
    min: Value = NONE,
    max: Value = NONE,
) -> Value:
    def clip(element: Value, *bounds: Value) -> Value:
        low, high = (None if bound == NONE else number(bound) for bound in bounds)
        return maths.clip(frame.builder, number(element), low, high)

    each = functools.partial(mixed.for_each_type, frame.builder, clip)
    return elementwise.apply(
        frame, each, a, a_min if min == NONE else min, a_max if max == NONE else max
    )


@ELEMENTWISE.primitive(np.ndarray.astype)
def _astype(frame: Frame, x: Value, /, dtype: Value, *, copy: Value = ir.TRUE) -> Value:
    kind = scalar_of(named_type(dtype).dtype)
    if copy not in (ir.TRUE, ir.FALSE):
        raise Refusal("copy= must be True or False", "Write it out.")
    if copy == ir.FALSE and isinstance(x, View) and x.element == kind:
        return x
    return elementwise.on_numbers(frame, lambda element: cast(element, kind), x)


@ELEMENTWISE.written(np.divmod, is_lazy=False)
def _divmod(x1: Any, x2: Any, /) -> Any:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


@ELEMENTWISE.written(np.isclose, is_lazy=False)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    y = b * 1.0
    is_near = (np.abs(a - y) <= atol + rtol * abs(y)) & np.isfinite(y)
    return is_near | (a == y) | (np.isnan(a) & np.isnan(y) & equal_nan)


@ELEMENTWISE.written(np.nan_to_num, is_lazy=False)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind in ("b", "i", "u"):
        return x | np.False_
    high = np.finfo(x.dtype).max if posinf is None else posinf
    low = np.finfo(x.dtype).min if neginf is None else neginf
    kind = x.dtype.type
    finite = np.where(x > 0, kind(high), np.where(x < 0, kind(low), kind(nan)))
    return np.where(np.isfinite(x), x, finite)


@CASTS.primitive(complex.conjugate)
def _conjugate(frame: Frame, value: ir.Expr, /) -> Value:
    return ir.Op("conj", (value,), value.type) if ir.scalar_type(value).kind == "c" else value

"""Calls of the functions in the registry."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import elementwise, mixed
from keepwarm.kernel._front.builder import Unreachable
from keepwarm.kernel._front.conversions import as_index, cast, named_type, resolve, truth
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.operands import as_array, computed
from keepwarm.kernel._front.values import (
    NONE,
    ArrayExpression,
    CompileTimeObject,
    DynamicList,
    Group,
    Number,
    UnionNumber,
    Value,
    View,
    describe,
    number,
)
from keepwarm.kernel._logic import all_of, any_of, integer, select, test
from keepwarm.kernel._reach import is_kernel
from keepwarm.kernel._registry import Entry, entry_of
from keepwarm.kernel._types import scalar_of

_signature_of = functools.cache(inspect.signature)


def find(live: object, is_fused: bool) -> Entry | None:
    """None for a function of the user's. Refuses any other that kernels lack."""
    if isinstance(live, type) and issubclass(live, tuple) and hasattr(live, "_fields"):
        return Entry(live, "", functools.partial(_named_tuple, live))
    entry = entry_of(live)
    if entry and (entry.is_fusable or not is_fused):
        return entry
    module = str(getattr(live, "__module__", "")).partition(".")[0]
    is_users = isinstance(live, FunctionType | MethodType) and module not in ("numpy", "random")
    if is_users or is_kernel(live):
        return None
    advice = "Call it outside the kernel and pass the result in, or write it as a plain function."
    if is_fused:
        advice = "Call it before, and pass the result in. Or write it with operators and ufuncs."
    elif "random" in (module, *str(type(getattr(live, "__self__", None))).split(".")):
        advice = "Pass a numpy.random.Generator as an argument, and call its methods."
    raise Refusal(f"a kernel cannot call {describe(CompileTimeObject(live))}", advice)


def _named_tuple(kind: Any, frame: Frame, /, *args: Value, **keywords: Value) -> Value:
    defaults = {name: frame.unit.value_of(each) for name, each in kind._field_defaults.items()}
    given = defaults | dict(zip(kind._fields, args, strict=False)) | keywords
    if set(given) != set(kind._fields) or len(args) + len(keywords) > len(given):
        raise Refusal(f"{kind.__name__} takes {', '.join(kind._fields)}", "Give each once.")
    return Group(tuple(given[name] for name in kind._fields), kind._fields)


def apply(frame: Frame, function: object, /, *args: Value, **keywords: Value) -> Value:
    """For a handler that is made of other functions."""
    entry = entry_of(function)
    assert entry
    return call(frame, entry, list(args), keywords)


def call(frame: Frame, entry: Entry, args: list[Value], keywords: dict[str, Value]) -> Value:
    if isinstance(entry.function, np.ufunc) and entry.is_elementwise and not frame.unit.is_fused:
        return _call_ufunc(frame, entry, args, dict(keywords))
    if "out" in keywords and not frame.unit.is_fused:
        others = {name: each for name, each in keywords.items() if name != "out"}
        result = call(frame, entry, args, others)
        return _into(frame, keywords["out"], result, is_exact=True)
    if not entry.is_lazy and not entry.is_elementwise:
        args = [computed(frame.builder, each) for each in args]
        keywords = {name: computed(frame.builder, each) for name, each in keywords.items()}
    if entry.handler or entry.written:
        try:
            with frame.builder.into([]) as steps:
                result = _for_each_axis(frame, entry, args, keywords)
        except Refusal:
            if not (entry.path and frame.builder.has_numpy):
                raise
        except Unreachable:
            frame.builder.emit(*steps)
            raise
        else:
            frame.builder.emit(*steps)
            return result
    from keepwarm.kernel._front import delegation

    return delegation.call(frame, entry.path, args, keywords, entry.changes_first)


def _for_each_axis(
    frame: Frame, entry: Entry, args: list[Value], keywords: dict[str, Value]
) -> Value:
    """An axis that is known only at run time takes a copy of the code for each value."""
    implementation = entry.handler or entry.written
    assert implementation
    try:
        bound = _signature_of(implementation).bind(
            *[frame] * bool(entry.handler), *args, **keywords
        )
    except TypeError as cause:
        name = describe(CompileTimeObject(entry.function))
        raise Refusal(f"{name}() in a kernel: {cause}", "Use its plain form.") from None
    axis = bound.arguments.get("axis")
    axis = frame.settled(axis) if isinstance(axis, Number) else axis
    rank = len(args[0].shape) if args and isinstance(args[0], View | ArrayExpression) else 0

    rank += bool(rank and entry.function is np.expand_dims)  # Its axis is one of the result's.

    def run(known: Value | None) -> Value:
        if known is not None:
            bound.arguments["axis"] = known
        return _run(frame, entry, list(bound.args[bool(entry.handler) :]), bound.kwargs)

    if not isinstance(axis, Number | UnionNumber) or isinstance(axis, ir.Const) or not rank:
        return _run(frame, entry, args, keywords) if axis is None else run(axis)
    index, arms = frame.builder.share(as_index(frame.builder, axis, "an axis")), []
    is_inside = all_of(test("ge", index, integer(-rank)), test("lt", index, integer(rank)))
    frame.builder.check(is_inside, np.exceptions.AxisError, "axis {} is out of bounds", index)
    for each in range(rank):
        with frame.builder.into([]) as steps:
            result = computed(frame.builder, run(integer(each)))
        is_this = any_of(*(test("eq", index, integer(k)) for k in (each, each - rank)))
        arms.append(mixed.Arm(is_this, steps, result))
    return mixed.merged(frame.builder, arms, promotes=False)


def _run(frame: Frame, entry: Entry, args: list[Value], keywords: dict[str, Value]) -> Value:
    if entry.written:
        return frame.invoke_function(entry.written, args, keywords)
    handler, live = entry.handler, entry.function
    assert handler
    if entry.is_elementwise:
        args = [
            as_array(frame, v)
            if isinstance(v, Group | DynamicList) and not frame.unit.is_fused
            else v
            for v in args
        ]
    if live in (pow, np.power) and elementwise.has_array(*args) and len(args) == 2:
        return elementwise.operate(frame, "pow", args[0], args[1], is_operator=live is pow)

    def on_numbers(*given: Value) -> Value:
        result: Value = handler(frame, *given, **keywords)
        return result

    if not entry.is_numeric and not entry.is_elementwise:
        return on_numbers(*args)
    for_each_type: Callable[..., Value] = functools.partial(
        mixed.for_each_type, frame.builder, on_numbers
    )
    if entry.is_elementwise or frame.unit.is_fused:
        return elementwise.apply(frame, for_each_type, *args)
    return for_each_type(*args)


def _call_ufunc(frame: Frame, entry: Entry, args: list[Value], keywords: dict[str, Value]) -> Value:
    count = entry.function.nin
    out = args.pop() if len(args) == count + 1 else keywords.pop("out", NONE)
    where, dtype = keywords.pop("where", ir.TRUE), keywords.pop("dtype", NONE)
    if isinstance(out, Group) and len(out.members) == 1:
        (out,) = out.members
    if dtype != NONE:
        kind = scalar_of(named_type(dtype).dtype)
        if resolve(entry.function, *[ir.Const(0, kind)] * count)[-1] != kind:
            raise Refusal(f"{entry.function.__name__} does not give {kind}", "Use .astype().")

        def converted(each: ir.Expr) -> ir.Expr:
            elementwise.check_same_kind(each, kind)
            return cast(each, kind)

        args = [elementwise.on_numbers(frame, converted, each) for each in args]
    result = _for_each_axis(frame, entry, args, keywords)
    if where != ir.TRUE:
        if not isinstance(out, View):
            raise Refusal("where= leaves elements unset without out=", "Use np.where.")

        def masked(is_set: ir.Expr, new: ir.Expr, old: ir.Expr) -> ir.Expr:
            elementwise.check_same_kind(new, ir.scalar_type(old))
            return select(truth(is_set), cast(new, ir.scalar_type(old)), old)

        result = elementwise.on_numbers(frame, masked, where, result, out)
    return _into(frame, out, result, is_exact=False)


def _into(frame: Frame, out: Value, result: Value, is_exact: bool) -> Value:
    """For `out=`. A ufunc broadcasts and casts its result, and other functions do not."""
    if out == NONE:
        return result
    if not isinstance(out, View):
        raise Refusal(f"out= needs an array, and has {describe(out)}", "Assign the result instead.")
    value = (
        elementwise.apply(frame, lambda each, _: each, result, out)
        if isinstance(result, Number | UnionNumber)
        else result
    )
    if isinstance(value, View):
        value = elementwise.apply(frame, number, value)
    if not isinstance(value, ArrayExpression):
        raise Refusal(f"{describe(value)} cannot go into out=", "Assign the results instead.")
    if is_exact:
        if value.element.type != out.element or len(value.shape) != len(out.shape):
            raise Refusal(
                f"out= is {describe(out)}, and the result {describe(value)}",
                "Assign the result instead.",
            )
        is_same = all_of(*map(functools.partial(test, "eq"), value.shape, out.shape))
        frame.builder.check(is_same, ValueError, "out= has the wrong shape")
        value = replace(value, shape=out.shape)
    elementwise.update(frame, out, value)
    return out

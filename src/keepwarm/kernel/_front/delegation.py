"""Calls that NumPy itself makes for a running kernel, such as those of LAPACK and its sorts.

The types and ranks of the results are found by trying the call on small arrays. The kernel checks
them again at each call, and takes the shapes as they come.
"""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arrays, mixed, operands
from keepwarm.kernel._front.conversions import cast, is_oversized, python_value
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.operands import computed
from keepwarm.kernel._front.values import (
    NONE,
    CompileTimeObject,
    DynamicList,
    Generator,
    Group,
    Number,
    UnionNumber,
    Value,
    View,
    describe,
    lists_arrays,
)
from keepwarm.kernel._logic import integer, load
from keepwarm.kernel._messages import Message
from keepwarm.kernel._numpy_call import Argument, NumpyCall, flattened
from keepwarm.kernel._types import BOOL, INT, PYTHON_SCALARS, Scalar, scalar_of

_Given = View | Generator
# The length of each axis, and the value of each number. The first that NumPy accepts is used.
_TRIALS = ((3, 1), (3, 0), (3, 2), (2, 1), (1, 1), (4, 3), (8, 4), (64, 2))
_MOST_TRIAL_ELEMENTS = 2**20
# To these, a list of arrays is not the same as the one array that it would make.
_OF_SEQUENCES = ("block", "dstack", "select", "linalg.multi_dot")


def call(
    frame: Frame,
    path: str,
    args: Sequence[Value],
    keywords: dict[str, Value],
    changes_first: bool = False,
) -> Value:
    if not frame.builder.has_numpy:
        place = "C that stands alone" if frame.unit.target == "c" else "an OpenCL device"
        raise Refusal(
            f"np.{path} is left to NumPy, which {place} cannot call",
            "Call it outside the kernel, and pass the result in.",
        )
    first = next(
        (each for each in (*args, *keywords.values()) if not isinstance(each, Generator)), NONE
    )
    if changes_first and not isinstance(first, View):
        raise Refusal(f"np.{path} changes an array, and has {describe(first)}", "Pass an array.")
    given: list[_Given] = []

    def argument(value: Value) -> Argument:
        value = (
            frame.settled(value) if isinstance(value, Number) else computed(frame.builder, value)
        )
        if isinstance(value, Group):
            return Argument(
                "list" if value.is_list else "tuple", tuple(map(argument, value.members))
            )
        if isinstance(value, ir.Const | CompileTimeObject):
            return _constant(value)
        if isinstance(value, Number | UnionNumber):
            plain = mixed.as_element(value) if isinstance(value, UnionNumber) else value
            given.append(operands.as_view(frame, plain))
            return Argument("number", ir.scalar_type(plain).python)
        if isinstance(value, DynamicList) and not (lists_arrays(value) and path in _OF_SEQUENCES):
            value = operands.as_view(frame, value)
        if not isinstance(value, _Given) or not isinstance(getattr(value, "element", INT), Scalar):
            raise Refusal(f"np.{path} cannot be given {describe(value)}", "Pass arrays of numbers.")
        given.append(value)
        return Argument("given")

    request = NumpyCall(
        path, tuple(map(argument, args)), tuple((n, argument(v)) for n, v in keywords.items())
    )
    example = _tried(request, given, changes_first)
    results = tuple(
        (scalar_of(np.asarray(each).dtype), np.ndim(each)) for each in flattened(example)
    )
    written = [each.state for each in given if isinstance(each, Generator)]
    changed = (
        next((each for each in given if isinstance(each, View)), None) if changes_first else None
    )
    written += [changed.data] if changed else []
    views = _emit(frame, request._replace(results=results), given, changed, written)
    return _like(frame, example, iter(views))


def _constant(value: ir.Const | CompileTimeObject) -> Argument:
    live = value.value if isinstance(value, CompileTimeObject) else python_value(value)
    is_type = isinstance(live, np.dtype) or (isinstance(live, type) and np.dtype(live).kind != "O")
    if isinstance(value, CompileTimeObject) and not (is_type or live is None or type(live) is str):
        raise Refusal(f"NumPy cannot be given {describe(value)} from a kernel", "Leave it out.")
    return Argument("constant", live, type(live).__name__ if is_oversized(value) else repr(live))


def _sample(value: _Given, length: int, number: int) -> Any:
    if isinstance(value, Generator):
        return np.random.default_rng(0)
    assert isinstance(value.element, Scalar)
    shape = [each.value if isinstance(each, ir.Const) else length for each in value.shape]
    if np.prod(shape, dtype=float) > _MOST_TRIAL_ELEMENTS:
        raise MemoryError
    if not shape:
        return np.full(
            (), number / 2 if value.element.kind in "fc" else number, value.element.dtype
        )
    if len(shape) > 1:  # One that can be solved and factorised.
        return np.broadcast_to(np.eye(shape[-2], shape[-1]), shape).astype(value.element.dtype)
    if value.element.kind in "fc" and number == 1:  # Probabilities.
        return np.full(shape, 1 / max(shape[0], 1), value.element.dtype)
    return np.arange(shape[0]).astype(value.element.dtype)


def _tried(request: NumpyCall, given: Sequence[_Given], changes_first: bool) -> Any:
    problems: list[Exception] = []
    constants = [each.content for each in (*request.args, *dict(request.keywords).values())]
    needed = [(abs(each) + 2, 1) for each in constants if type(each) is int]
    for (length, number), step in itertools.product((*_TRIALS, *needed), (0, 1)):
        try:
            ordinals = itertools.accumulate(isinstance(v, View) and not v.shape for v in given)
            samples = [
                _sample(v, length, number + step * k) for v, k in zip(given, ordinals, strict=True)
            ]
            for sample in [each for each in samples if isinstance(each, np.ndarray)][
                changes_first:
            ]:
                sample.flags.writeable = False
            with warnings.catch_warnings(action="ignore"):
                return request.outcome(samples)
        except Exception as problem:  # Whatever NumPy has against these arguments.
            problems.append(problem)
    reason = str(problems[0]).partition("\n")[0]
    raise Refusal(
        f"np.{request.path} does not take these arguments: {reason}", "Check their types and ranks."
    )


def _emit(
    frame: Frame,
    request: NumpyCall,
    given: Sequence[_Given],
    changed: View | None,
    written: list[ir.Expr],
) -> list[View]:
    words: list[ir.Expr] = [integer(len(given))]
    for each in given:
        if isinstance(each, Generator):
            words += integer(-1), ir.ZERO, each.state, each.handle
        else:
            writable = each.writable if each is changed else ir.FALSE
            words += integer(each.element.dtype.num), integer(len(each.shape)), writable, each.data
            words += *each.shape, *arrays.with_byte_strides(each).strides
    is_done, owner = ir.Var("is_done", BOOL), ir.Var("result_owner", ir.Owner())
    views, targets = [], [is_done, owner]
    for kind, rank in request.results:
        data = ir.Var("result", ir.Pointer(kind))
        shape = tuple(ir.Var("length", INT, is_length=True) for _ in range(rank))
        targets += data, *shape
        views.append(
            View(data, shape, arrays.dense_strides(shape), False, ir.TRUE, arrays.NO_ORIGIN, owner)
        )
    message = Message((), call=request)
    frame.builder.emit(ir.External(tuple(targets), message, tuple(words), tuple(written)))
    frame.builder.check(is_done, RuntimeError, f"np.{request.path} failed")
    return views


def _like(frame: Frame, example: Any, views: Iterator[View]) -> Value:
    if isinstance(example, tuple | list):
        members = tuple(_like(frame, each, views) for each in example)
        return Group(members, getattr(example, "_fields", ()), isinstance(example, list))
    if example is None:
        return NONE
    view = next(views)
    if isinstance(example, np.ndarray):
        return view
    number = load(view.data)
    return frame.builder.variable(cast(number, PYTHON_SCALARS.get(type(example), number.type)))

"""Products of vectors and matrices. Large ones go to NumPy's BLAS, and small ones are loops."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import (
    arithmetic,
    arrays,
    delegation,
    elementwise,
    folds,
    library,
    operands,
    reshaping,
    sweeps,
)
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.conversions import cast, promote
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.values import ArrayExpression, CompileTimeObject, Value, View, describe
from keepwarm.kernel._library.intrinsics import rank_of
from keepwarm.kernel._logic import load, plus, test, times
from keepwarm.kernel._registry import Topic
from keepwarm.kernel._types import FLOAT, FLOAT16, FLOAT32, INT, Scalar, scalar_of

PRODUCTS = Topic("Products", is_lazy=True)

_MOST_INLINED = ir.Const(64.0, FLOAT)  # Multiplications. With more, a call of BLAS pays.


@PRODUCTS.primitive(np.dot)
def _dot(frame: Frame, a: Value, b: Value, /) -> Value:
    if not rank_of(a) or not rank_of(b):
        return frame.apply(np.multiply, operands.as_array(frame, a), operands.as_array(frame, b))
    if rank_of(b) > 2 and rank_of(a) > 1:
        raise Refusal("this dot is not a matrix product", "Use @, or np.tensordot.")
    return _matmul(frame, a, b)


@PRODUCTS.primitive(np.matmul)
def _matmul(frame: Frame, x1: Value, x2: Value, /) -> Value:
    for each in x1, x2:
        if not rank_of(each):
            raise Refusal(f"a matrix product needs arrays, and has {describe(each)}", "Use *.")
    sweeps.require_c(frame)
    builder, a, b = frame.builder, operands.as_array(frame, x1), operands.as_array(frame, x2)
    inner = a.shape[-1], b.shape[max(len(b.shape) - 2, 0)]
    if inner[0] != inner[1]:
        builder.check(test("eq", *inner), ValueError, "shapes not aligned: {} != {}", *inner)
    kind = promote(ir.scalar_type(sweeps.deferred(frame, each).element) for each in (a, b))
    wide = FLOAT32 if kind == FLOAT16 else kind
    is_stored = all(isinstance(each, View) and each.element == wide for each in (a, b))
    if len(a.shape) == len(b.shape) == 1 and not (is_stored and _has_blas(builder, wide)):
        terms = elementwise.operate(
            frame, "mul", _converted(frame, a, wide), _converted(frame, b, wide)
        )
        assert isinstance(terms, ArrayExpression)
        return folds.reduce(builder, "sum", terms, [0], kind)
    left, right = (_in_memory(frame, each, wide) for each in (a, b))
    if len(left.shape) > 2 >= len(right.shape):  # One large product, in the place of many.
        rows = reshaping.reshape(frame, left, [times(*left.shape[:-1]), left.shape[-1]])
        shape = (*left.shape[:-1], *right.shape[1:])
        result = replace(
            _product(builder, rows, right), shape=shape, strides=arrays.dense_strides(shape)
        )
    else:
        result = _product(builder, left, right)
    if not result.shape:
        return builder.variable(load(result.data), "product")
    return result if kind == wide else _converted(frame, result, kind)


def _has_blas(builder: Builder, kind: Scalar) -> bool:
    return builder.has_numpy and kind.kind in "fc"


def _converted(frame: Frame, array: Value, kind: Scalar) -> Value:
    return elementwise.on_numbers(frame, functools.partial(cast, kind=kind), array)


def _in_memory(frame: Frame, array: View | ArrayExpression, kind: Scalar) -> View:
    if isinstance(array, View) and array.data.type == ir.Pointer(kind):
        return array
    return operands.as_view(frame, _converted(frame, array, kind))


def _product(builder: Builder, a: View, b: View) -> View:
    """Of two arrays of one type. A vector has no axis in the result."""
    kind, missing = scalar_of(a.element.dtype), []
    if len(a.shape) == 1:
        a = arrays.with_axes(a, [0])
        missing.append(-2)
    if len(b.shape) == 1:
        b = arrays.with_axes(b, [1])
        missing.append(-1)
    batch = sweeps.broadcast(builder, a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    missing = [len(shape) + axis for axis in missing]
    result = arrays.allocate(
        builder, [n for k, n in enumerate(shape) if k not in missing], kind, "C", zeroed=False
    )
    counters = [ir.Var("k", INT) for _ in batch]
    stacks = (
        sweeps.stretched(builder, each, (*batch, *each.shape[-2:]))
        for each in (a, b, arrays.with_axes(result, missing))
    )
    matrices = [functools.reduce(arrays.view_of_row, counters, each) for each in stacks]
    with builder.into([]) as body:
        _multiply(builder, *matrices)
    for counter, length in reversed(list(zip(counters, batch, strict=True))):
        body = [ir.For(counter, ir.ZERO, length, 1, body, ir.Label())]
    builder.emit(*body)
    return result


def _multiply(builder: Builder, a: View, b: View, out: View) -> None:
    kind, (rows, inner), columns = scalar_of(a.element.dtype), a.shape, b.shape[1]
    i, j, k = (ir.Var(name, INT) for name in "ijk")

    def at(view: View, row: ir.Var, column: ir.Var) -> ir.Expr:
        offset = plus(times(row, view.strides[0]), times(column, view.strides[1]))
        return arrays.advance(view.data, offset, view.has_byte_strides)

    def loop(counter: ir.Var, length: ir.Expr, *body: ir.Stmt) -> ir.Stmt:
        return ir.For(counter, ir.ZERO, length, 1, list(body), ir.Label())

    term = arithmetic.as_numpy(builder, "mul", load(at(a, i, k)), load(at(b, k, j)))
    place, zero, total = at(out, i, j), cast(ir.ZERO, kind), ir.Var("total", kind)
    adding = ir.Assign(total, arithmetic.as_numpy(builder, "add", total, term))
    by_elements = loop(
        i,
        rows,
        loop(
            j, columns, ir.Assign(total, zero), loop(k, inner, adding), ir.Store(place, None, total)
        ),
    )
    if _has_blas(builder, kind):
        sizes = rows, inner, columns
        work = functools.reduce(
            functools.partial(arithmetic.operation, "mul", FLOAT), (cast(n, FLOAT) for n in sizes)
        )
        strides = (
            stride for each in (a, b, out) for stride in arrays.with_byte_strides(each).strides
        )
        arguments = (a.data, b.data, out.data, ir.ONE, *sizes, *[ir.ZERO] * 3, *strides)
        blas = ir.External((), ir.UfuncLoop("matmul", kind, 3, 4), arguments, (out.data,))
        builder.emit(ir.If(test("le", work, _MOST_INLINED), [by_elements], [blas]))
    elif columns == ir.ONE:
        builder.emit(by_elements)
    else:
        update = ir.Store(place, None, arithmetic.as_numpy(builder, "add", load(place), term))
        clearing = loop(j, columns, ir.Store(place, None, zero))
        builder.emit(loop(i, rows, clearing, loop(k, inner, loop(j, columns, update))))


@PRODUCTS.primitive(np.ufunc.outer)
def _ufunc_outer(frame: Frame, ufunc: CompileTimeObject, a: Value, b: Value, /) -> Value:
    left, right = operands.as_view(frame, a), operands.as_view(frame, b)
    spread = arrays.with_axes(left, range(len(left.shape), len(left.shape) + len(right.shape)))
    library.find(ufunc.value, is_fused=False)
    return frame.apply(ufunc.value, spread, right)


@PRODUCTS.primitive(np.outer)
def _outer(frame: Frame, a: Value, b: Value) -> Value:
    vectors = (v if rank_of(v) == 1 else frame.apply(np.ravel, v) for v in (a, b))
    return _ufunc_outer(frame, CompileTimeObject(np.multiply), *vectors)


def _left_to_numpy(
    method: str, frame: Frame, ufunc: CompileTimeObject, /, *args: Value, **keywords: Value
) -> Value:
    if not any(each is ufunc.value for each in vars(np).values()):
        raise Refusal(f"a kernel cannot call {ufunc.value.__name__}", "Use one of NumPy's ufuncs.")
    path = f"{ufunc.value.__name__}.{method}"
    return delegation.call(frame, path, args, keywords, changes_first=method == "at")


for _method in "reduce", "accumulate", "reduceat", "at":
    _handler: Any = functools.partial(_left_to_numpy, _method)
    Topic("Reductions").enter(
        getattr(np.ufunc, _method), handler=_handler, changes_first=_method == "at"
    )

"""The functions of `math`, `cmath` and NumPy that work on numbers."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arithmetic
from keepwarm.kernel._front.arithmetic import operation
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.conversions import (
    as_index,
    cast,
    coerce,
    convert,
    is_finite,
    is_not_negative,
    nonzero,
    promote,
    resolve,
)
from keepwarm.kernel._front.joins import common_type
from keepwarm.kernel._logic import all_of, any_of, negation, select, test
from keepwarm.kernel._types import BOOL, COMPLEX, FLOAT, INT, Scalar

Function = Callable[..., ir.Expr]
"""Takes a builder, and then numbers."""

TRIGONOMETRY: tuple[str, ...] = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
TRIGONOMETRY += tuple(f"a{name}" for name in TRIGONOMETRY)
_ALSO_COMPLEX = ("sqrt", "exp", "log", *TRIGONOMETRY)
_ROUNDING = ("floor", "ceil", "trunc", "rint")
_UNARY = (*_ALSO_COMPLEX, "cbrt", "exp2", "expm1", "log2", "log10", "log1p", "fabs")
_BINARY = ("atan2", "hypot", "copysign", "fmod", "nextafter")
_RARE = ("reciprocal", "float_power", "heaviside")
_CLASSES = ("isnan", "isinf", "isfinite")
_TOTAL = ("atan", "asinh", "tanh", "cbrt", "fabs", "erf", "erfc", "atan2", "copysign", "nextafter")
_OVERFLOWING = ("exp", "exp2", "expm1", "sinh", "cosh", "tgamma", "lgamma", "pow", "hypot")
_COMPARISONS = {np.less: "lt", np.less_equal: "le", np.greater: "gt", np.greater_equal: "ge"}
_COMPARISONS |= {np.equal: "eq", np.not_equal: "ne"}
_NUMPY_BOOL = BOOL.numpy


def extreme(builder: Builder, name: str, values: Sequence[ir.Expr]) -> ir.Expr:
    """Python's min and max, or NumPy's minimum and maximum."""
    kind = common_type(values)
    if kind.kind == "c":
        raise Refusal("complex numbers have no order", "Compare their abs().")
    converted = [
        convert(builder, each, kind) if kind.is_integer else cast(each, kind) for each in values
    ]
    return functools.reduce(lambda a, b: operation(name, kind, a, b), converted)


def _as_in_math(name: str, builder: Builder, *given: ir.Expr) -> ir.Expr:
    """Where C gives NaN or infinity for ordinary numbers, `math` raises."""
    values = [cast(value, FLOAT) for value in given]
    if name in _TOTAL:
        return ir.Op(name, tuple(values), FLOAT)
    values = [builder.share(value) for value in values]
    result: ir.Expr = ir.Op(name, tuple(values), FLOAT)
    x, domain = values[0], "math domain error"
    if name == "sqrt":
        builder.check(is_not_negative(x), ValueError, domain)
    elif name in ("log", "log2", "log10"):
        builder.check(negation(test("le", x, ir.Const(0.0, FLOAT))), ValueError, domain)
    elif name in ("sin", "cos", "tan"):
        builder.check(negation(test("isinf", x)), ValueError, domain)
    else:
        result = builder.variable(result, f"{name}_value")
        is_fine = any_of(
            negation(test("isinf", result)), *(negation(is_finite(value)) for value in values)
        )
        if name in ("pow", "tgamma", "lgamma"):  # They have poles too.
            at_pole = test("eq", x, ir.Op("floor", (x,), FLOAT))
            at_pole = all_of(
                at_pole, test("eq" if name == "pow" else "le", x, cast(ir.ZERO, FLOAT))
            )
            builder.check(any_of(is_fine, negation(at_pole)), ValueError, domain)
        if name in _OVERFLOWING:
            builder.check(is_fine, OverflowError, "math range error")
        else:
            builder.check(is_fine, ValueError, domain)
        if name not in _OVERFLOWING or name in ("pow", "tgamma"):
            is_number = negation(test("isnan", result))
            builder.check(
                any_of(is_number, *(test("isnan", v) for v in values)), ValueError, domain
            )
    return result


def _math_unary(name: str) -> Function:
    return lambda builder, x, /: _as_in_math(name, builder, x)


def _math_binary(name: str) -> Function:
    return lambda builder, x, y, /: _as_in_math(name, builder, x, y)


def _math_log(builder: Builder, x: ir.Expr, base: ir.Expr | None = None, /) -> ir.Expr:
    logs = [_as_in_math("log", builder, each) for each in (x, base) if each]
    return arithmetic.apply(builder, "div", *logs) if base else logs[0]


def _math_hypot(builder: Builder, x: ir.Expr, y: ir.Expr, /, *more: ir.Expr) -> ir.Expr:
    return functools.reduce(functools.partial(_as_in_math, "hypot", builder), (x, y, *more))


def to_whole(name: str) -> Function:
    def whole(builder: Builder, x: ir.Expr, /) -> ir.Expr:
        is_whole = ir.scalar_type(x).kind in "biu"
        return convert(builder, x if is_whole else ir.Op(name, (cast(x, FLOAT),), FLOAT), INT)

    return whole


def _math_class(name: str) -> Function:
    return lambda builder, x, /: test(name, cast(x, FLOAT))


def _scaled(factor: float) -> Function:
    return lambda builder, x, /: ir.Op("mul", (cast(x, FLOAT), ir.Const(factor, FLOAT)), FLOAT)


def _math_gcd(builder: Builder, a: ir.Expr, b: ir.Expr, /) -> ir.Expr:
    ints = (as_index(builder, each, "an argument of gcd") for each in (a, b))
    return ir.Op("gcd", tuple(arithmetic.apply(builder, "abs", each) for each in ints), INT)


def _math_isqrt(builder: Builder, n: ir.Expr, /) -> ir.Expr:
    n = builder.share(as_index(builder, n, "the argument of isqrt"))
    builder.check(is_not_negative(n), ValueError, "isqrt() argument must be nonnegative")
    return ir.Op("isqrt", (n,), INT)


def _cmath(name: str) -> Function:
    def apply(builder: Builder, z: ir.Expr, /) -> ir.Expr:
        z = builder.share(cast(z, COMPLEX))
        result = builder.variable(ir.Op(name, (z,), COMPLEX), f"{name}_value")
        is_fine = any_of(_classify("isfinite", result), negation(_classify("isfinite", z)))
        if name in _OVERFLOWING or name in ("sin", "cos"):
            builder.check(is_fine, OverflowError, "math range error")
        else:
            builder.check(is_fine, ValueError, "math domain error")
        return result

    return apply


def _classify(name: str, value: ir.Expr) -> ir.Expr:
    kind = ir.scalar_type(value)
    if kind.kind in "biu":
        return ir.Const(name == "isfinite", BOOL)
    if kind.kind == "f":
        return test(name, value)
    tests = (test(name, ir.Op(part, (value,), kind.part)) for part in ("real", "imag"))
    return all_of(*tests) if name == "isfinite" else any_of(*tests)


def _angle(builder: Builder, z: ir.Expr, /) -> ir.Expr:
    kind = ir.scalar_type(z) if ir.scalar_type(z).kind == "c" else COMPLEX
    z = builder.share(cast(z, kind))
    return ir.Op("atan2", tuple(ir.Op(p, (z,), kind.part) for p in ("imag", "real")), kind.part)


def _ufunc(function: np.ufunc, name: str) -> Function:
    def apply(builder: Builder, *given: ir.Expr) -> ir.Expr:
        if len(given) != function.nin:
            raise Refusal(f"{function.__name__} takes {function.nin} here", "Leave out= out.")
        if name in arithmetic.OPERATORS:
            return arithmetic.as_numpy(builder, name, *given)
        if name in _COMPARISONS.values():
            return cast(arithmetic.compare(builder, name, *given), _NUMPY_BOOL)
        if name.startswith("logical_"):
            truths = [cast(nonzero(each), _NUMPY_BOOL) for each in given]
            return operation(name.removeprefix("logical_"), _NUMPY_BOOL, *truths)
        *kinds, result = resolve(function, *given)
        values = [coerce(builder, each, kind) for each, kind in zip(given, kinds, strict=True)]
        return _on_converted(builder, name, result, values)

    return apply


def _on_converted(builder: Builder, name: str, result: Scalar, values: list[ir.Expr]) -> ir.Expr:
    kind = ir.scalar_type(values[0])
    if name in _CLASSES:
        return cast(_classify(name, builder.share(values[0])), result)
    if name == "square":
        return arithmetic.as_numpy(builder, "mul", *[builder.share(values[0])] * 2)
    if (name in _ROUNDING and kind.kind in "biu") or (name == "conj" and kind.kind != "c"):
        return values[0]
    if name in ("degrees", "radians"):
        factor = ir.Const(180 / math.pi if name == "degrees" else math.pi / 180, FLOAT)
        return arithmetic.as_numpy(builder, "mul", values[0], factor)
    if name in _RARE and kind.kind in "fc":
        return _rare(builder, name, kind, values)
    if (kind.kind == "c" and name not in (*_ALSO_COMPLEX, "conj")) or (
        name == "reciprocal" or (kind.size == 2 and name == "nextafter")
    ):
        raise Refusal(f"kernels have no {name} for {kind}", "Convert to float64 first.")
    if kind.kind in "biu" and name in ("fmin", "fmax"):
        name = name[1:]
    return operation(name, result, *values)


def clip(builder: Builder, a: ir.Expr, low: ir.Expr | None, high: ir.Expr | None) -> ir.Expr:
    kind = ir.scalar_type(a).numpy
    bounds = {}
    for name, bound, limit in zip(("maximum", "minimum"), (low, high), kind.limits, strict=True):
        if bound and bound.type == INT and kind.is_integer and limit <= INT.limits[1]:
            # An int beyond the type's range is no bound at all.
            pair = bound, ir.Const(limit, INT)
            bound = select(test("gt" if name == "maximum" else "lt", *pair), *pair)
        if bound:
            bounds[name] = bound
    kind = promote([kind, *map(ir.scalar_type, bounds.values())])
    a = cast(a, kind)
    for name, bound in bounds.items():
        a = extreme(builder, name, [a, coerce(builder, bound, kind)])
    return a


def _rare(builder: Builder, name: str, kind: Scalar, values: list[ir.Expr]) -> ir.Expr:
    """The ufuncs that are written with others."""
    x, y = (builder.share(each) for each in (values[0], values[-1]))
    zero, one = cast(ir.ZERO, kind), cast(ir.ONE, kind)
    if name == "reciprocal":
        return operation("div", kind, one, x)
    if name == "float_power":
        return operation("pow", kind, x, y)
    step = select(test("gt", x, zero), one, select(test("lt", x, zero), zero, x))
    return select(test("eq", x, zero), y, step)


def _numpy_round(builder: Builder, x: ir.Expr, /, decimals: ir.Expr = ir.ZERO) -> ir.Expr:
    kind, rint = ir.scalar_type(x).numpy, _ufunc(np.rint, "rint")
    if not isinstance(decimals, ir.Const) or decimals.type != INT or abs(decimals.value) > 22:
        raise Refusal("the decimals must be a small constant int", "Scale, and use np.rint.")
    if kind.is_integer and decimals.value >= 0:
        return cast(x, kind)
    if not decimals.value:
        return rint(builder, x)
    scale = ir.Const(10.0 ** abs(decimals.value), FLOAT)
    there, back = ("mul", "div") if decimals.value > 0 else ("div", "mul")
    whole = rint(builder, arithmetic.as_numpy(builder, there, x, scale))
    return cast(arithmetic.as_numpy(builder, back, whole, scale), kind)


def _table() -> dict[Any, Function]:
    table: dict[Any, Function] = {}
    for name in (*_UNARY, "erf", "erfc", "lgamma"):
        table[getattr(math, name)] = _math_unary(name)
    table |= {getattr(math, name): _math_binary(name) for name in (*_BINARY, "pow")}
    table |= {getattr(math, name): to_whole(name) for name in ("floor", "ceil", "trunc")}
    table |= {getattr(math, name): _math_class(name) for name in _CLASSES}
    table |= {math.gamma: _math_unary("tgamma"), math.log: _math_log, math.hypot: _math_hypot}
    table |= {math.degrees: _scaled(180 / math.pi), math.radians: _scaled(math.pi / 180)}
    table |= {math.gcd: _math_gcd, math.isqrt: _math_isqrt}
    table |= {getattr(cmath, name): _cmath(name) for name in _ALSO_COMPLEX}
    table |= {cmath.phase: _angle, np.angle: _angle, np.round: _numpy_round}
    names = (*_UNARY, *_BINARY, *_ROUNDING, *_CLASSES, "minimum", "maximum", "fmin", "fmax")
    names += ("sign", "signbit", "square", "conj", "degrees", "radians", "logaddexp", *_RARE)
    names += ("logical_and", "logical_or", "logical_xor", "logical_not")
    ufuncs = {getattr(np, name): name for name in names} | _COMPARISONS
    ufuncs |= {np.rad2deg: "degrees", np.deg2rad: "radians"}
    ufuncs |= {ufunc: name for name, (_, ufunc) in arithmetic.OPERATORS.items()}
    return table | {ufunc: _ufunc(ufunc, name) for ufunc, name in ufuncs.items()}


FUNCTIONS = _table()

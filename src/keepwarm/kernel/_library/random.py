"""The methods of a `numpy.random.Generator`. They draw the numbers that NumPy would.

The usual single numbers come straight from NumPy's C library, and all else by way of Python.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front.conversions import as_index, cast, is_finite, is_not_negative, unmixed
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.values import Generator, Value
from keepwarm.kernel._logic import all_of, test
from keepwarm.kernel._numpy_files import RANDOM_LIBRARIES
from keepwarm.kernel._registry import Topic
from keepwarm.kernel._types import FLOAT, INT, INT64, UINT64, Scalar

RANDOM = Topic("Random numbers")
_METHODS = """
    random uniform integers normal standard_normal exponential standard_exponential lognormal
    gamma standard_gamma beta chisquare standard_t standard_cauchy laplace logistic gumbel pareto
    weibull rayleigh triangular vonmises poisson binomial negative_binomial geometric multinomial
    dirichlet multivariate_normal choice permutation permuted
"""
RANDOM.delegated(" ".join(f"random.Generator.{name}" for name in _METHODS.split()))
RANDOM.delegated("random.Generator.shuffle", changes_first=True)


def _draw(frame: Frame, rng: Generator, name: str, kind: Scalar, *parameters: ir.Expr) -> ir.Expr:
    if not frame.builder.has_numpy or not all(each.is_file() for each in RANDOM_LIBRARIES):
        raise Refusal("random numbers come from NumPy", "Draw them outside, and pass them in.")
    drawn = ir.Var("drawn", kind)
    frame.builder.emit(
        ir.External((drawn,), f"random_{name}", (rng.state, *parameters), (rng.state,))
    )
    return drawn


def _real(frame: Frame, value: Value) -> ir.Expr:
    return frame.builder.share(
        unmixed(frame.builder, value, FLOAT, functools.partial(cast, kind=FLOAT))
    )


def _scale(frame: Frame, value: Value) -> ir.Expr:
    scale = _real(frame, value)
    frame.builder.check(is_not_negative(scale), ValueError, "scale < 0")
    return scale


def _uniform(frame: Frame, rng: Generator, low: Value = ir.ZERO, high: Value = ir.ONE) -> Value:
    start = _real(frame, low)
    span = frame.builder.variable(ir.Op("sub", (_real(frame, high), start), FLOAT), "span")
    frame.builder.check(is_finite(span), OverflowError, "high - low range exceeds valid bounds")
    frame.builder.check(is_not_negative(span), ValueError, "high - low < 0")
    return _draw(frame, rng, "uniform", FLOAT, start, span)


def _integers(frame: Frame, rng: Generator, low: Value, high: Value | None = None) -> Value:
    ends = (ir.ZERO, low) if high is None else (low, high)
    start, stop = (frame.builder.share(as_index(frame.builder, each, "a bound")) for each in ends)
    frame.builder.check(test("lt", start, stop), ValueError, "low >= high")
    first, last = cast(start, UINT64), cast(ir.Op("sub", (stop, ir.ONE), stop.type), UINT64)
    span, no_mask = ir.Op("sub", (last, first), UINT64), ir.Const(0, UINT64)
    return cast(_draw(frame, rng, "bounded_uint64", UINT64, first, span, no_mask, ir.FALSE), INT64)


def _poisson(frame: Frame, rng: Generator, lam: Value = ir.ONE) -> Value:
    mean = _real(frame, lam)
    is_sound = all_of(
        test("ge", mean, ir.Const(0.0, FLOAT)), test("le", mean, ir.Const(9.2e18, FLOAT))
    )
    frame.builder.check(is_sound, ValueError, "lam is negative, NaN or too large")
    return _draw(frame, rng, "poisson", INT, mean)


_SINGLE: dict[str, Callable[..., Any]] = {
    "random": lambda frame, rng: _draw(frame, rng, "standard_uniform", FLOAT),
    "standard_normal": lambda frame, rng: _draw(frame, rng, "standard_normal", FLOAT),
    "standard_exponential": lambda frame, rng: _draw(frame, rng, "standard_exponential", FLOAT),
    "normal": lambda frame, rng, loc=ir.ZERO, scale=ir.ONE: _draw(
        frame, rng, "normal", FLOAT, _real(frame, loc), _scale(frame, scale)
    ),
    "lognormal": lambda frame, rng, mean=ir.ZERO, sigma=ir.ONE: _draw(
        frame, rng, "lognormal", FLOAT, _real(frame, mean), _scale(frame, sigma)
    ),
    "exponential": lambda frame, rng, scale=ir.ONE: _draw(
        frame, rng, "exponential", FLOAT, _scale(frame, scale)
    ),
    "uniform": _uniform,
    "integers": _integers,
    "poisson": _poisson,
}
for _name, _handler in _SINGLE.items():
    RANDOM.enter(getattr(np.random.Generator, _name), handler=_handler)

"""Judges a kernel by the function that it was made from."""

import copy
import math
import warnings

import numpy as np

from keepwarm.kernel import jit, prange

RAISED = (ArithmeticError, IndexError, ValueError, TypeError, AssertionError, UnboundLocalError)


def outcome(function, args):
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return function(*args)
    except RAISED as error:
        return type(error)


def assert_same(got, wanted, rtol=0.0):
    """In type and value, and for floats without a tolerance, in the sign of zero."""
    assert type(got) is type(wanted) or hasattr(wanted, "_fields"), (got, wanted)
    if isinstance(wanted, tuple | list):
        for one, other in zip(got, wanted, strict=True):
            assert_same(one, other, rtol)
    elif isinstance(wanted, type) or wanted is None or callable(wanted):
        assert got is wanted
    elif rtol and np.asarray(wanted).dtype.kind in "fc":
        np.testing.assert_allclose(got, wanted, rtol=rtol, strict=True)
    else:
        np.testing.assert_array_equal(got, wanted, strict=True)
        if isinstance(wanted, float | np.floating) and wanted == 0:
            assert np.signbit(got) == np.signbit(wanted)


def agree(function, *calls, target="c", rtol=0.0):
    """Each call is its arguments, or a function that makes them. Errors and effects count too."""
    kernel = jit(function, target=target)
    for call in calls:
        ours, theirs = (call() if callable(call) else copy.deepcopy(call) for _ in range(2))
        assert_same(outcome(kernel, ours), outcome(function, theirs), rtol)
        assert_same(ours, theirs, rtol)
    return kernel


def defined(text, name="f"):
    """A function with no source file."""
    namespace = {"np": np, "math": math, "prange": prange, "__name__": "generated"}
    exec(text, namespace)
    return namespace[name]

"""What is stored beside a fused function's code: which passes give which results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keepwarm.kernel._arguments import is_device_array, refuse_subclass
from keepwarm.kernel._errors import KernelError, Refusal
from keepwarm.kernel._results import FieldNames
from keepwarm.kernel._types import Scalar


class Operand(NamedTuple):
    """An array or a number of the call."""

    path: tuple[int, ...]
    """Indices into the arguments and then into tuples. The arrays of globals come first."""
    type: Scalar

    def among(self, values: Sequence[Any]) -> Any:
        for index in self.path:
            values = values[index]
        return values


class Reduction(NamedTuple):
    name: str
    total: Scalar
    """The type that it is worked out in."""
    axis: Any
    """None, an int or an Operand, or a list of them."""
    keepdims: Any

    def settings(self, values: Sequence[Any]) -> tuple[Any, bool]:
        return _setting(self.axis, values), bool(_setting(self.keepdims, values))


def _setting(setting: Any, values: Sequence[Any]) -> Any:
    if type(setting) is list:
        return tuple(_setting(each, values) for each in setting)
    return setting.among(values) if type(setting) is Operand else setting


class Pass(NamedTuple):
    """One sweep over some of the arrays, for results of one shape."""

    arrays: tuple[int, ...]
    results: tuple[int, ...]
    reduction: Reduction | None


class Recipe(NamedTuple):
    arrays: list[Operand]
    numbers: list[Operand]
    results: list[Scalar]
    passes: list[Pass]
    updates: list[tuple[tuple[int, ...], tuple[int, ...]]]
    """For each `t += x`, the arrays that shape `t` before it and after. It must not grow."""
    is_tuple: bool
    names: tuple[str, ...]
    """Those of a named tuple."""
    differs_in_pandas: bool
    """Whether it has an operation for which pandas' rule is not always NumPy's."""

    def named(self, result: Any, classes: dict[str, type]) -> Any:
        if not self.names:
            return result
        return FieldNames(self.names).find_class(classes.values())._make(result)


def outs_of(out: Any, count: int) -> tuple[Any, ...]:
    """An array or None for each result."""
    outs = (None,) * count if out is None else out if isinstance(out, tuple) else (out,)
    if len(outs) != count:
        raise ValueError(f"out= must have one entry for each result, and there are {count}")
    return outs


def store_in(out: Any, result: Any) -> Any:
    """For a result that was made without regard to `out`."""
    if isinstance(out, tuple):
        results = result if isinstance(result, tuple) else (result,)
        stored = tuple(store_in(*pair) for pair in zip(out, results, strict=True))
        return stored if isinstance(result, tuple) else stored[0]
    if out is not None:
        np.copyto(out, result)
    return result if out is None else out


def check_out(out: Any) -> None:
    for each in out if isinstance(out, tuple) else (out,):
        if isinstance(each, np.ndarray):
            try:
                refuse_subclass(each)
            except Refusal as refusal:
                raise KernelError(f"out=: {refusal.problem}\n{refusal.advice}") from None
            if each.dtype.kind not in "biufc":
                raise TypeError(f"out= takes arrays of numbers, not of {each.dtype}")
        elif each is not None and not is_device_array(each):
            raise TypeError(f"out= takes arrays, not a {type(each).__name__}")

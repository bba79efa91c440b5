"""The plain Python that runs before a core at each call. staging.py writes it."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from keepwarm.kernel._arguments import is_array, is_device_array
from keepwarm.kernel._errors import KernelError
from keepwarm.kernel._fuse.call_path import Core


class Stage(NamedTuple):
    """A core, and the Python code that works out its arguments."""

    reader: CodeType
    core: Core
    is_eager: bool
    """Whether the reader evaluates something that the function might not."""

    def reader_for(self, function: FunctionType) -> Callable[..., tuple[Any, ...]]:
        reader = FunctionType(
            self.reader, function.__globals__, None, function.__defaults__, function.__closure__
        )
        reader.__kwdefaults__ = function.__kwdefaults__
        return reader

    def run(self, function: Any, reader: Any, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        try:
            values = reader(*args, **kwargs)
        except (ArithmeticError, AttributeError, LookupError, NameError, TypeError, ValueError):
            if not self.is_eager:
                raise
            return _stored(function(*args, **kwargs), out)
        return self.core(*values, out=out)


def _stored(result: Any, out: Any) -> Any:
    if isinstance(out, tuple):
        results = result if isinstance(result, tuple) else (result,)
        stored = tuple(_stored(*pair) for pair in zip(results, out, strict=True))
        return stored if isinstance(result, tuple) else stored[0]
    if out is not None:
        np.copyto(out, result)
    return result if out is None else out


def on_host(value: object, operation: str) -> object:
    """NumPy would take an array on a device for a sequence, and fetch each element by itself."""
    if is_device_array(value):
        raise KernelError(
            f"{operation} is left to NumPy, which cannot read an array on a device\n"
            "Write it with operators and reductions, as in (a * b).sum(), or pass x.get()."
        )
    return value


def verdict_of(test: Callable[..., Any], *values: Any) -> bool | None:
    """None if the test is one for each element."""
    if any(is_array(value) and value.ndim for value in values):
        return None
    result = test(*values)
    return None if is_array(result) and result.ndim else bool(result)

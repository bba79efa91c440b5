"""The plain Python that runs before a core at each call. staging.py writes it."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from keepwarm.kernel._arguments import is_array, is_device_array
from keepwarm.kernel._errors import KernelError
from keepwarm.kernel._fuse.call_path import FusedCore
from keepwarm.kernel._fuse.columns import is_column
from keepwarm.kernel._fuse.recipe import store_in


class Stage(NamedTuple):
    """A core, and the Python code that works out its arguments."""

    reader: CodeType
    core: FusedCore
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
            return store_in(out, function(*args, **kwargs))
        return self.core(*values, out=out)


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
    if any(map(_has_axes, values)):
        return None
    result = test(*values)
    return None if _has_axes(result) else bool(result)


def _has_axes(value: Any) -> bool:
    return is_column(value) or (is_array(value) and value.ndim > 0)

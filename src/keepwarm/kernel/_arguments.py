"""Matches a call's arguments to the parameters, and finds their types."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from keepwarm._binding import argument_places
from keepwarm._introspection import VARARGS
from keepwarm.kernel._errors import KernelError, Refusal
from keepwarm.kernel._types import (
    FLOAT,
    INT,
    PYTHON_SCALARS,
    Array,
    Frozen,
    Kind,
    Random,
    Scalar,
    Signature,
    Tuple,
    element_of,
    scalar_of,
)


class TypedArguments(NamedTuple):
    signature: Signature
    values: list[Any]
    frozen: list[Any]
    """The arguments that are compiled in."""
    order: tuple[int, ...] | None
    """Picks `values` from the positional and keyword arguments. None if that cannot be done,
    or if the types of the arguments do not tell enough."""


def bind(
    function: FunctionType,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    classify: Callable[[Any, list[Any]], Kind],
) -> TypedArguments:
    """`classify` is `kind_of`, or the like."""
    given, places = [*args, *kwargs.values()], argument_places(function, len(args), kwargs)
    signature, values, frozen = [], [], list[Any]()
    for name in filter(places.__contains__, parameters_of(function)):
        place = places[name]
        values.append(given[place] if isinstance(place, int) else tuple(given[k] for k in place))
        try:
            signature.append((name, classify(values[-1], frozen)))
        except Refusal as refusal:
            raise KernelError(
                f"argument {name!r} of {function.__qualname__}: {refusal.problem}\n{refusal.advice}"
            ) from None
    order = tuple(places[name] for name, _ in signature)
    is_plain = all(isinstance(k, int) for k in order) and not on_device(values)
    return TypedArguments(tuple(signature), values, frozen, order if is_plain else None)


def parameters_of(function: FunctionType) -> tuple[str, ...]:
    """But for `**kwargs`, which the compiler refuses."""
    code = function.__code__
    count = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & VARARGS)
    return code.co_varnames[:count]


def is_device_array(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("pyopencl.array"), "Array", ()))


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_device_array(value)


def device_arrays(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, tuple):
            yield from device_arrays(value)
        elif is_device_array(value):
            yield value


def on_device(values: Sequence[Any]) -> bool:
    return next(device_arrays(values), None) is not None


def is_aligned(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return array.flags.aligned
    return not any(each % array.dtype.alignment for each in (array.offset, *array.strides))


def kind_of(value: Any, frozen: list[Any], target: str) -> Kind:
    if value is None:
        return None
    if isinstance(value, np.ndarray):
        return kind_of_array(value)
    if isinstance(value, np.generic) and not isinstance(value, str):
        return scalar_of(value.dtype)
    if isinstance(value, int) and not INT.limits[0] <= value <= INT.limits[1]:
        raise Refusal("it does not fit in 64 bits", "Pass it as an np.uint64 or a float.")
    for python_type in (bool, int, float, complex):
        if isinstance(value, python_type):
            return PYTHON_SCALARS[python_type]
    if isinstance(value, tuple):
        members = tuple(kind_of(member, frozen, target) for member in value)
        return Tuple(members, getattr(value, "_fields", ()))
    if is_device_array(value):
        return _kind_of_device_array(value, target)
    if type(value) is getattr(sys.modules.get("numpy.random"), "Generator", None):
        return Random()
    if isinstance(value, list | dict | set | bytes | bytearray | memoryview) or hasattr(
        value, "__array__"
    ):
        raise Refusal(f"kernels take no {type(value).__name__}", "Pass a NumPy array or a tuple.")
    frozen.append(value)
    return Frozen(len(frozen) - 1)


def bind_with_lists(
    function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]
) -> TypedArguments:
    """`bind` for C, where a list of numbers arrives as an array that is only read."""

    def classify(value: Any, frozen: list[Any]) -> Kind:
        if type(value) is not list:
            return kind_of(value, frozen, "c")
        examples = list(dict(zip(map(type, value), value, strict=True)).values())
        if len(examples) == 1 and isinstance(examples[0], int):
            examples = [min(value), max(value)]
        kind, *others = {kind_of(each, [], "c") for each in examples} or [FLOAT]
        if others or not isinstance(kind, Scalar):
            raise Refusal("a list must hold numbers of one type", "Pass a NumPy array or a tuple.")
        return Array(kind, 1, "C", writable=False, is_list=True)

    call = bind(function, args, kwargs, classify)
    for position, (_, kind) in enumerate(call.signature):
        if isinstance(kind, Array) and kind.is_list:
            call.values[position] = np.array(call.values[position], kind.element.dtype)
            call = call._replace(order=None)
    return call


def refuse_subclass(array: np.ndarray[Any, Any]) -> None:
    kind = type(array)
    if kind is not np.ndarray and kind not in (np.memmap, np.recarray):
        raise Refusal(
            f"a {kind.__name__} has rules of its own, which a kernel would ignore",
            "Pass np.asarray(x) if that is what you want.",
        )


def kind_of_array(array: np.ndarray[Any, Any]) -> Array:
    refuse_subclass(array)
    return _kind_of_any_array(array, array.flags.writeable)


def _kind_of_device_array(array: Any, target: str) -> Array:
    if target != "opencl":
        raise Refusal("it is on an OpenCL device", 'Use target="opencl", or pass x.get().')
    read_only = sys.modules["pyopencl"].mem_flags.READ_ONLY
    writable = not getattr(array.base_data, "flags", 0) & read_only  # Shared memory has no flags.
    return _kind_of_any_array(array, writable)


def _kind_of_any_array(array: Any, writable: bool) -> Array:
    order: Any = "C" if array.flags.c_contiguous else "F" if array.flags.f_contiguous else "any"
    return Array(element_of(array.dtype), array.ndim, order, is_aligned(array), writable)

"""From a call to the values and the array types that compiled code takes."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

from keepwarm._introspection import parameter_names
from keepwarm._native.annotation_parser import Order
from keepwarm.cython._errors import ArgumentError
from keepwarm.cython._types import MAX_RANK, Array, Declared, DeclaredArray, Scalar, element_of

Signature = tuple[Array | None, ...]
"""For each parameter, the view that it gets, if any."""


def signature_of(
    function: FunctionType, declared: Mapping[str, Declared], values: Sequence[Any]
) -> Signature:
    signature = []
    for name, value in zip(parameter_names(function.__code__), values, strict=True):
        wanted, subject = declared.get(name), f"{function.__qualname__}() argument {name!r}"
        if isinstance(wanted, Scalar) and wanted.family != "b" and not wanted.takes(value):
            raise TypeError(
                f"{subject} is declared as {wanted}, and gets a value of type "
                f"{type(value).__name__}. Convert the value, or change the annotation."
            )
        signature.append(
            _view_of(value, wanted, subject) if isinstance(wanted, DeclaredArray) else None
        )
    return tuple(signature)


def declared_signature(function: FunctionType, declared: Mapping[str, Declared]) -> Signature:
    """For when there is no call."""
    signature: list[Array | None] = []
    for name in parameter_names(function.__code__):
        if not isinstance(wanted := declared.get(name), DeclaredArray):
            signature.append(None)
        elif wanted.element and wanted.rank:
            order = wanted.order or "C"
            signature.append(Array(wanted.element, wanted.rank, order, not wanted.is_const))
        else:
            raise TypeError(f"the dtype and rank of {name!r} come from a call: pass its arguments")
    return tuple(signature)


def _view_of(array: Any, wanted: DeclaredArray, subject: str) -> Array | None:
    numpy = sys.modules.get("numpy")
    # Other subclasses, such as masked arrays, index in their own ways.
    if numpy is None or type(array) not in (numpy.ndarray, numpy.memmap):
        return None
    dtype, flags = array.dtype, array.flags
    element = element_of(dtype if dtype.isnative else dtype.newbyteorder("="))
    orders: dict[Order | None, bool] = {"C": flags.c_contiguous, "F": flags.f_contiguous}
    is_same_type = wanted.element in (None, element)
    # Cython reads an array of bool as bytes.
    is_bytes = (
        element and wanted.element and (element.name, wanted.element.name) == ("bool", "uint8")
    )
    is_right_shape = wanted.rank in (None, array.ndim) and orders.get(wanted.order, True)
    if not (is_same_type or is_bytes) or not is_right_shape:
        layout = "" if orders.get(wanted.order, True) else ", with other strides"
        raise ArgumentError(
            f"{subject} must be: {wanted}. It is: {array.ndim}-d array of {dtype}{layout}. "
            "Convert it, or annotate the parameter as np.ndarray."
        )
    if not (element and dtype.isnative and flags.aligned and 0 < array.ndim <= MAX_RANK):
        return None
    order = wanted.order or ("C" if flags.c_contiguous else "any")
    return Array(element, array.ndim, order, flags.writeable and not wanted.is_const)

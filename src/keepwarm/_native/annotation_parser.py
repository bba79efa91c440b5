"""Parses an annotation for the compilers. Each of them says what the name of a number means."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Final, Literal, NamedTuple, Union, get_args, get_origin

from keepwarm._introspection import Unbound

Order = Literal["C", "F", "any"]

_VIEW = r"(const\s+)?([\w. ]+?)\s*\[([\s:,1]*:[\s:,1]*)\]"
_BUFFER = r"(?:\w+\.)?ndarray\s*\[\s*([\w. ]+?)\s*((?:,\s*\w+\s*=[^,\]]+|,\s*\d+\s*)*)\]"
_MOST_ALIASES = 20


class MisspeltError(Exception):
    """Its text ends a sentence about the annotation."""


class ArrayAnnotation(NamedTuple):
    element: Any = None
    """A class, the text of a name, or None where the annotation leaves it open."""
    rank: int | None = None
    order: Order | None = None
    is_const: bool = False
    may_be_none: bool = False


def parse(written: Any, resolve: Callable[[str], object]) -> object:
    """An ArrayAnnotation, or else the object that is left within aliases and wrappers.

    `resolve` gives what a text stands for: the compiler's own type, a value, or None.
    """
    for _ in range(_MOST_ALIASES):
        origin, arguments = get_origin(written), get_args(written)
        if isinstance(written, str):
            if array := _array_in_text(written.strip()):
                return array
            written = resolve(written.strip())
        elif origin is Annotated or origin is Final:
            written = arguments[0]
        elif origin is Union or origin is UnionType:
            others = [each for each in arguments if each is not type(None)]
            found = parse(others[0], resolve) if len(others) == 1 else None
            return found._replace(may_be_none=True) if isinstance(found, ArrayAnnotation) else None
        elif type(written).__name__ == "TypeAliasType":
            written = written.__value__
        elif type(written).__name__ == "ForwardRef":
            written = written.__forward_arg__
        elif type(written).__module__ == "Cython.Shadow":  # cython.int, cython.double[:, :]
            written = text if "[" in (text := repr(written)) else f"cython.{text}"
        else:
            return _array_in_object(written) or written
    return None


def _array_in_text(text: str) -> ArrayAnnotation | None:
    if view := re.fullmatch(_VIEW, text):
        axes = ["".join(axis.split()) for axis in view[3].split(",")]
        order: Order = "C" if axes[-1] == "::1" else "F" if axes[0] == "::1" else "any"
        if set(axes) - {":", "::1", "::"} or axes.count("::1") != (order != "any"):
            raise MisspeltError(f"has axes that Cython does not: {text!r}")
        return ArrayAnnotation(view[2], len(axes), order, bool(view[1]))
    if (buffer := re.fullmatch(_BUFFER, text)) and buffer[1] != "Any":
        rank = re.search(r"(?:ndim\s*=|^,)\s*(\d+)", buffer[2])
        mode = re.search(r"mode\s*=\s*['\"](c|f)", buffer[2])
        order = "any" if not mode else "C" if mode[1] == "c" else "F"
        return ArrayAnnotation(buffer[1], int(rank[1]) if rank else 1, order)
    return None


def _array_in_object(written: Any) -> ArrayAnnotation | None:
    """For `np.ndarray`, `np.ndarray[shape, dtype]` and `NDArray[scalar]`."""
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", Unbound)
    origin, arguments = get_origin(written), get_args(written)
    if getattr(origin, "__name__", "") == "NDArray":  # An alias of its own in newer NumPy.
        return ArrayAnnotation(arguments[0])
    if written is not ndarray and origin is not ndarray:
        return None
    shape, dtype = (*arguments, None, None)[:2]
    axes = get_args(shape)
    rank = len(axes) if axes and ... not in axes else None
    return ArrayAnnotation(next(iter(get_args(dtype)), None), rank)

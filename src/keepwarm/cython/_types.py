"""The kinds of value that have a form in C. All else is a Python object, spelled None."""

from __future__ import annotations

import sys
from typing import Any, Literal, NamedTuple

from keepwarm._native.annotation_parser import Order

# Cython's limit for a memoryview.
MAX_RANK = 7


class Scalar(NamedTuple):
    name: str
    family: Literal["b", "i", "u", "f", "c"]
    bits: int
    c: str
    is_numpy: bool = True

    def __repr__(self) -> str:
        return f"np.{self.name}" if self.is_numpy else self.name

    @property
    def is_whole(self) -> bool:
        return self.family in "biu"

    @property
    def limits(self) -> tuple[int, int]:
        half = 1 << (self.bits - 1)
        return (-half, half - 1) if self.family == "i" else (0, 2 * half - 1)

    def takes(self, value: object) -> bool:
        """Whether it is a number of a type that converts to this one."""
        given = type(value)
        if hasattr(given, "__index__") or (given.__module__, given.__name__) == ("numpy", "bool"):
            return True
        if is_more_exact(value):
            return False
        if self.family == "c" and hasattr(given, "__complex__"):
            return True
        return not self.is_whole and hasattr(given, "__float__")


def is_more_exact(value: object) -> bool:
    """Whether it is a number such as a Decimal or a Fraction, which a float would round."""
    numbers = sys.modules.get("numbers")
    is_number = numbers is not None and isinstance(value, numbers.Number)
    return is_number and not is_plain_number(value) and not isinstance(value, int | float | complex)


def is_plain_number(value: object) -> bool:
    return type(value) in PYTHON_SCALARS or type(value).__module__ == "numpy"


BOOL = Scalar("bool", "b", 1, "bint", False)
INT = Scalar("int", "i", 64, "long long", False)
FLOAT = Scalar("float", "f", 64, "double", False)
COMPLEX = Scalar("complex", "c", 128, "double complex", False)
PYTHON_SCALARS: dict[type, Scalar] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}

_WIDTHS = {8: "char", 16: "short", 32: "int", 64: "long long"}
NUMPY_SCALARS = {
    each.name: each
    for each in (
        Scalar("bool", "b", 1, "bint"),
        *(Scalar(f"int{n}", "i", n, "signed char" if n == 8 else c) for n, c in _WIDTHS.items()),
        *(Scalar(f"uint{n}", "u", n, f"unsigned {c}") for n, c in _WIDTHS.items()),
        Scalar("float32", "f", 32, "float"),
        Scalar("float64", "f", 64, "double"),
        Scalar("complex128", "c", 128, "double complex"),
    )
}
NUMPY_BOOL, INT64, UINT64 = (NUMPY_SCALARS[name] for name in ("bool", "int64", "uint64"))
FLOAT32, FLOAT64 = NUMPY_SCALARS["float32"], NUMPY_SCALARS["float64"]


class Array(NamedTuple):
    element: Scalar
    rank: int
    order: Order = "any"
    is_writable: bool = True

    def __repr__(self) -> str:
        """As Cython spells the memoryview."""
        axes = [":"] * self.rank
        if self.order != "any":
            axes[-1 if self.order == "C" else 0] = "::1"
        element = "unsigned char" if self.element.family == "b" else self.element.c
        return f"{'' if self.is_writable else 'const '}{element}[{', '.join(axes)}]"


class DeclaredArray(NamedTuple):
    """What an annotation asks of an array. None leaves that to the array."""

    element: Scalar | None = None
    rank: int | None = None
    order: Order | None = None
    is_const: bool = False

    def __str__(self) -> str:
        order = f"{self.order}-contiguous" if self.order in ("C", "F") else ""
        element = f"of {self.element.name}" if self.element else ""
        rank = f"{self.rank}-d" if self.rank else ""
        return " ".join(filter(None, (order, rank, "array", element)))

    def fitted(self, given: Array) -> Array | None:
        """The view that such an array gets, or None if it is not what is asked."""
        if self.element not in (None, given.element) or self.rank not in (None, given.rank):
            return None
        if self.order not in (None, "any", given.order):
            return None
        is_writable = given.is_writable and not self.is_const
        return given._replace(order=self.order or given.order, is_writable=is_writable)


Declared = Scalar | DeclaredArray
Kind = Scalar | Array


def element_of(dtype: Any) -> Scalar | None:
    # `dtype.name` imports a module and runs Python code.
    family = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}.get(dtype.kind)
    name = "bool" if family == "bool" else f"{family}{dtype.itemsize * 8}"
    return NUMPY_SCALARS.get(name) if dtype.isnative and dtype.char not in "gG" else None


def numpy_scalar(cls: object) -> Scalar | None:
    """For a class such as np.float32."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(cls, type) and cls in numpy.sctypeDict.values():
        return element_of(numpy.dtype(cls))
    return None

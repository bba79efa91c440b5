"""The types of the kernel language."""

from __future__ import annotations

import itertools
from typing import Any, Literal, NamedTuple

import numpy as np

from keepwarm.kernel._errors import Refusal

LONGEST_AXIS = 2**48
"""No kernel is given a longer one, so that sums of a few lengths cannot overflow."""

_KIND_NAMES = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}
_WIDTHS = {"b": (1,), "i": (1, 2, 4, 8), "u": (1, 2, 4, 8), "f": (2, 4, 8), "c": (8, 16)}


class Scalar(NamedTuple):
    """A number. `kind` is NumPy's letter for it."""

    kind: str
    size: int
    python: bool = False
    """Whether it is Python's own: weak in promotion, and raising where NumPy's give inf or wrap."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{self.kind}{self.size}")

    @property
    def numpy(self) -> Scalar:
        return Scalar(self.kind, self.size)

    @property
    def part(self) -> Scalar:
        """The type of its real part."""
        return Scalar("f", self.size // 2, self.python) if self.kind == "c" else self

    @property
    def is_integer(self) -> bool:
        return self.kind in "iu"

    @property
    def limits(self) -> tuple[int, int]:
        if self.kind == "b":
            return 0, 1
        span = 1 << 8 * self.size
        return (0, span - 1) if self.kind == "u" else (-span // 2, span // 2 - 1)

    def __str__(self) -> str:
        return _KIND_NAMES[self.kind] if self.python else self.dtype.name


BOOL, INT, FLOAT = Scalar("b", 1, True), Scalar("i", 8, True), Scalar("f", 8, True)
COMPLEX = Scalar("c", 16, True)
INT64, UINT64, FLOAT16, FLOAT32 = Scalar("i", 8), Scalar("u", 8), Scalar("f", 2), Scalar("f", 4)
PYTHON_SCALARS: dict[object, Scalar] = {bool: BOOL, int: INT, float: FLOAT, complex: COMPLEX}


class Field(NamedTuple):
    name: str
    offset: int
    element: Scalar | Struct
    shape: tuple[int, ...]


class Struct(NamedTuple):
    """An element of a structured array."""

    fields: tuple[Field, ...]
    size: int
    is_aligned: bool

    @property
    def dtype(self) -> np.dtype[Any]:
        layout: Any = {
            "names": [field.name for field in self.fields],
            "formats": [np.dtype((field.element.dtype, field.shape)) for field in self.fields],
            "offsets": [field.offset for field in self.fields],
            "itemsize": self.size,
        }
        dtype: np.dtype[Any] = np.dtype(layout, align=self.is_aligned)
        return dtype

    def __str__(self) -> str:
        return f"record({', '.join(field.name for field in self.fields)})"


Element = Scalar | Struct


class Array(NamedTuple):
    """What is known of an array argument before the call, or of a list that arrives as one."""

    element: Element
    ndim: int
    order: Literal["C", "F", "any"]
    aligned: bool = True
    writable: bool = True
    is_list: bool = False

    @property
    def has_byte_strides(self) -> bool:
        """Whether a stride may be other than a whole number of elements."""
        is_real = isinstance(self.element, Scalar) and self.element.kind != "c"
        return self.order == "any" and not (is_real and self.aligned)

    def __str__(self) -> str:
        axes = [":"] * self.ndim
        if axes and self.order != "any":
            axes[-1 if self.order == "C" else 0] = "::1"
        return f"{self.element}[{', '.join(axes)}]"


class Tuple(NamedTuple):
    members: tuple[Kind, ...]
    names: tuple[str, ...]
    """Those of a named tuple."""

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.members))})"


class Frozen(NamedTuple):
    """An argument that is compiled in, such as a function: its place among the call's like."""

    position: int

    def __str__(self) -> str:
        return "constant"


class Random(NamedTuple):
    """A `numpy.random.Generator`."""

    name: str = "Generator"

    def __str__(self) -> str:
        return self.name


Kind = Scalar | Array | Tuple | Frozen | Random | None
"""The type of an argument. None is the type of None."""

Signature = tuple[tuple[str, Kind], ...]
"""The parameters that a call gives a value, in the function's order."""


def element_of(dtype: np.dtype[Any]) -> Element:
    if dtype.names and dtype.fields:
        fields = []
        for name in dtype.names:
            member, offset = dtype.fields[name][:2]
            fields.append(Field(name, offset, element_of(member.base), member.shape))
        spans = sorted(
            (offset, offset + each.itemsize)
            for each, offset, *_ in map(dtype.fields.__getitem__, dtype.names)
        )
        if not dtype.itemsize or any(a[1] > b[0] for a, b in itertools.pairwise(spans)):
            raise Refusal(
                f"the fields of {dtype} overlap or are empty", "Pass each field as an array."
            )
        return Struct(tuple(fields), dtype.itemsize, dtype.isalignedstruct)
    if dtype.itemsize not in _WIDTHS.get(dtype.kind, ()):
        raise Refusal(
            f"kernels have no {dtype} values",
            "Convert it to bool, an integer, float16, float32, float64 or a complex type.",
        )
    if not dtype.isnative:
        raise Refusal(
            f"the byte order of {dtype} is not this machine's",
            "Convert it with x.astype(x.dtype.newbyteorder('=')).",
        )
    return Scalar(dtype.kind, dtype.itemsize)


def scalar_of(dtype: np.dtype[Any]) -> Scalar:
    element = element_of(dtype)
    if isinstance(element, Struct):
        raise Refusal("a record stands alone here", "Pass its array and an index instead.")
    return element

"""Arguments' Numba types, worked out without Numba.

A kind is plain data that stands for exactly one Numba type. `_internals.types` gives the same
kind for the type itself, so both routes look under one key. Where they disagree there is a miss.
"""

from __future__ import annotations

import enum
import functools
import sys
from collections.abc import Hashable, Sequence
from typing import Any

Kind = Any

_BY_TYPE: dict[type, Kind] = {
    bool: "bool",
    float: "float64",
    complex: "complex128",
    str: "unicode_type",
    type(None): "none",
}
REALS = frozenset(
    {
        "bool",
        "float32",
        "float64",
        *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)),
    }
)
NUMBERS = REALS | {"complex64", "complex128"}
GENERATOR = "NumPyRandomGeneratorType"


class UnknownKindError(Exception):
    """Only Numba can type this value."""


class Omitted:
    """The kind of an argument that was left out. Numba compiles the default in."""

    __slots__ = ("default",)

    def __init__(self, default: object) -> None:
        self.default = default

    def __eq__(self, other: object) -> bool:
        return type(other) is Omitted and other._identity() == self._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> Hashable:
        try:
            hash(self.default)
        except TypeError:
            return id(self.default)
        return type(self.default), self.default

    def __keepwarm_key__(self) -> object:
        return self.default


def kind_of(value: Any) -> Kind:
    cls = type(value)
    if cls in _BY_TYPE:
        return _BY_TYPE[cls]
    if cls is int and -(2**63) < value < 2**63:
        return "int64"
    if isinstance(value, tuple) and (cls is tuple or hasattr(cls, "_asdict")):
        return ("tuple", cls, *map(kind_of, value))
    if isinstance(value, enum.Enum) and cls.__bases__ in ((enum.Enum,), (enum.IntEnum,)):
        return ("enum", cls)
    if np := sys.modules.get("numpy"):
        if (cls is np.ndarray or cls is np.memmap) and value.flags.aligned:
            flags = value.flags
            layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
            return ("array", _element(value.dtype), value.ndim, layout, flags.writeable)
        if (
            isinstance(value, np.generic)
            and cls is value.dtype.type
            and value.dtype.kind in "biufcmM"
        ):
            return _element(value.dtype)
        if (random := sys.modules.get("numpy.random")) and cls is random.Generator:
            return GENERATOR
    raise UnknownKindError


def _element(dtype: Any) -> Kind:
    if not dtype.isnative:
        raise UnknownKindError
    if dtype.names is not None and len(dtype.fields) == len(dtype.names):
        fields = ((name, dtype.fields[name][1], _element(dtype[name])) for name in dtype.names)
        return ("record", dtype.itemsize, dtype.isalignedstruct, *fields)
    if dtype.subdtype:
        return ("nested", _element(dtype.base), dtype.shape)
    if dtype.kind in "SU":
        return (
            f"[char x {dtype.itemsize}]"
            if dtype.kind == "S"
            else f"[unichr x {dtype.itemsize // 4}]"
        )
    if dtype.kind in "mM":
        return str(dtype.name)
    if dtype.kind in "biufc" and (name := _name_of(dtype)) in NUMBERS:
        return name
    raise UnknownKindError


@functools.lru_cache(maxsize=64)
def _name_of(dtype: Any) -> str:
    return str(dtype.name)  # NumPy works it out in Python, each time.


def follows_from_shape(kind: Any) -> bool:
    """Whether every value of the same shape, as the call path sees it, has this kind."""
    if isinstance(kind, str):
        return not kind.startswith(("datetime", "timedelta"))  # A scalar's unit is not its type.
    if isinstance(kind, tuple):
        return kind[0] != "tuple" or all(map(follows_from_shape, kind[2:]))
    return isinstance(kind, Omitted)


def may_convert(given: Sequence[Kind], wanted: Sequence[Kind]) -> bool | None:
    """Whether Numba would pass such arguments to a declared signature. None if unsure."""
    verdicts = set(map(_may_convert, given, wanted))
    return (
        False
        if len(given) != len(wanted) or False in verdicts
        else None
        if None in verdicts
        else True
    )


def _may_convert(given: Any, wanted: Any) -> bool | None:
    if given == wanted:
        return True
    if given in REALS and wanted in REALS:
        return True if "bool" not in (given, wanted) else None
    arrays = [isinstance(kind, tuple) and kind[0] == "array" for kind in (given, wanted)]
    if all(arrays):
        if given[2] != wanted[2] or (given[1] != wanted[1] and given[1] in NUMBERS):
            return False
        fits = given[1] == wanted[1] and wanted[3] in ("A", given[3]) and given[4] >= wanted[4]
        return True if fits else None
    return False if any(arrays) and (given in NUMBERS or wanted in NUMBERS) else None


def spelled(kind: Any) -> str:
    """A kind for people to read. It holds no value of theirs."""
    if isinstance(kind, tuple):
        if kind[0] == "array":
            return f"{spelled(kind[1])}[{kind[2]}d {kind[3]}{'' if kind[4] else ', readonly'}]"
        if kind[0] == "tuple":
            return f"({', '.join(map(spelled, kind[2:]))})"
        return str(kind[0])
    return kind if isinstance(kind, str) else type(kind).__name__

"""The Python twin of _dispatch.c, and the description of both."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Hashable
from typing import Any

MAX_ENTRIES = 256
MAX_WORDS = 128
_ARRAY_FLAGS = 0x1 | 0x2 | 0x100 | 0x400  # C order, Fortran order, aligned, writeable.


class Dispatcher:
    """Sends a call to the target that was remembered for arguments of the same shape.

    A call's shape is its keywords' names and each argument's type, along with: whether an int
    fits in 64 bits, a tuple's members, and an array's dtype, rank, order, alignment and
    writability. Any other call goes to `self._resolve(*args, **kwargs)`, which a subclass defines.
    """

    def __init__(self) -> None:
        self.__table: dict[Hashable, tuple[Callable[..., Any], tuple[int, ...] | None]] = {}
        self.__guards: Any = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.__guards is not None and not self.__guards.hold():
            self._forget()
        entry = self.__table.get(_shape(args, kwargs))
        if entry is None:
            return self._resolve(*args, **kwargs)  # type: ignore[attr-defined]
        target, order = entry
        if order is None:
            return target(*args, **kwargs)
        given = (*args, *kwargs.values(), None)
        return target(*[given[index] for index in order])

    def _remember(
        self,
        target: Callable[..., Any],
        order: tuple[int, ...] | None,
        /,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """Send calls shaped like this one to `target`, if the table and the shape are small.

        `order` lists what to pass, as indices into the positional and then the keyword values,
        with -1 for None. Without it the call is passed on as it came.
        """
        if order and not all(-1 <= index < len(args) + len(kwargs) for index in order):
            raise IndexError("order names an argument that the call does not have")
        shape = _shape(args, kwargs)
        if shape is not None and len(self.__table) < MAX_ENTRIES:
            self.__table.setdefault(shape, (target, order))

    def _guard(self, guards: Any, /) -> None:
        """Check a fingerprint's `Guards` before each call, and forget all once they fail.

        What was remembered under other guards is forgotten now.
        """
        if guards is not self.__guards:
            self._forget()
            self.__guards = guards

    def _forget(self) -> None:
        self.__table.clear()
        self.__guards = None


def _shape(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Hashable:
    array = getattr(sys.modules.get("numpy"), "ndarray", ())
    words: list[object] = [len(args), *kwargs]
    pending = [*args, *kwargs.values()]
    while pending and len(words) <= MAX_WORDS:
        value = pending.pop()
        words.append(type(value))
        if type(value) is int:
            words.append(-(2**63) <= value < 2**63)
        elif isinstance(value, tuple):
            words.append(len(value))
            pending += value
        elif isinstance(value, array):
            dtype = value.dtype
            words += (dtype, (dtype.isalignedstruct, value.ndim, value.flags.num & _ARRAY_FLAGS))
    return tuple(words) if len(words) <= MAX_WORDS else None


_readers: list[object] = []


def constant_reader(read: Callable[[bytes, int], object], /) -> int:
    """The address of a C function `PyObject *(const char *data, int size, const void *tag)`.

    Machine code calls it for its Python constants. It gives `read(data[:size], tag)`, and asks
    only once for each `data`. A process has one reader.
    """
    known: dict[int, object] = {}

    def call(data: int, size: int, tag: int) -> object:
        if data not in known:
            known[data] = read(ctypes.string_at(data, size), tag)
        return known[data]

    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
    reader = prototype(call)
    _readers.append(reader)
    return ctypes.cast(reader, ctypes.c_void_p).value or 0

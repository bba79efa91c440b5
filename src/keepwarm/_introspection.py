"""What `inspect` could tell of code, functions and classes, without its time to import."""

from __future__ import annotations

import copyreg
import sys
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

# In a code object's co_flags.
VARARGS, VARKEYWORDS = 0x04, 0x08
GENERATOR, COROUTINE, ASYNC_GENERATOR = 0x20, 0x80, 0x200
# In a class's __flags__.
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


class Unbound:
    """Stands for the value of a name or a cell that has none."""


original_codes: dict[int, CodeType] = {}
"""By the id of code that keepwarm has put in its place, for as long as a call is watched."""


def code_of(function: FunctionType) -> CodeType:
    """The code that the function's author wrote."""
    code = function.__code__
    return original_codes.get(id(code), code)


def instance_dict(obj: object) -> dict[str, Any] | None:
    """An object's `__dict__`, found without running any of its code."""
    try:
        attributes = object.__getattribute__(obj, "__dict__")
    except AttributeError:
        return None
    return attributes if type(attributes) is dict else None


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and all that is nested in it."""
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from codes_in(constant)


def names_in(code: CodeType) -> set[str]:
    """The globals, attributes and cells that it or a nested function names."""
    return {name for each in codes_in(code) for name in each.co_names + each.co_freevars}


def slot_names(code: CodeType) -> tuple[str, ...]:
    """The names of a frame's variables, in the order that instructions count them."""
    cells = (name for name in code.co_cellvars if name not in code.co_varnames)
    return (*code.co_varnames, *cells, *code.co_freevars)


def exception_table(code: CodeType) -> Iterator[tuple[int, int, int, int]]:
    """The start, end and handler of each protected range, and what the handler expects."""
    numbers: list[int] = []
    value = 0
    for byte in code.co_exceptiontable:
        value = value << 6 | byte & 63
        if not byte & 64:
            numbers.append(value)
            value = 0
    for i in range(0, len(numbers) - 3, 4):
        start, length, handler, stack = numbers[i : i + 4]
        yield start, start + length, handler, stack


def cell_value(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return Unbound


def parameter_names(code: CodeType) -> tuple[str, ...]:
    """Positional, keyword-only, and then any `*args` and `**kwargs`."""
    variadic = (code.co_flags & (VARARGS | VARKEYWORDS)).bit_count()
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + variadic]


def defaults_of(function: FunctionType) -> dict[str, Any]:
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    positional = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return dict(positional) | (function.__kwdefaults__ or {})


def cells_of(function: FunctionType) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def closure_values(function: FunctionType) -> dict[str, Any]:
    """Of the cells that have one."""
    values = {name: cell_value(cell) for name, cell in cells_of(function).items()}
    return {name: value for name, value in values.items() if value is not Unbound}


def has_its_own_pickle(cls: Any) -> bool:
    """Whether its instances pickle in another way than by all of their attributes."""
    return (
        cls.__getstate__ is not object.__getstate__
        or cls.__reduce__ is not object.__reduce__
        or cls.__reduce_ex__ is not object.__reduce_ex__
        or cls in copyreg.dispatch_table
    )


def is_written_in_c(cls: type) -> bool:
    return cls.__flags__ & (_IMMUTABLE_TYPE | _HEAP_TYPE) != _HEAP_TYPE


def home_namespace(obj: object) -> dict[str, Any]:
    """The globals of the module that an object says it comes from. Empty if that is not loaded."""
    return getattr(sys.modules.get(getattr(obj, "__module__", None) or ""), "__dict__", {})


def is_importable(obj: object) -> bool:
    """Whether its module and qualified name lead back to it, as pickle needs."""
    found: object = sys.modules.get(getattr(obj, "__module__", None) or "")
    for name in getattr(obj, "__qualname__", "?").split("."):
        found = getattr(found, name, None)
    return found is obj

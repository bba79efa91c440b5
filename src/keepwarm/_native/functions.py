"""What a live function holds, by name."""

from __future__ import annotations

from types import CellType, CodeType, FunctionType
from typing import Any

from keepwarm._fingerprint.guards import Unbound, cell_value
from keepwarm._introspection import VARARGS, VARKEYWORDS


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

"""Matches a call's arguments to a function's parameters, as Numba's dispatcher does."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import FunctionType
from typing import Any, NamedTuple

from keepwarm._binding import argument_places
from keepwarm._introspection import VARARGS, VARKEYWORDS
from keepwarm.numba._kinds import Kind, Omitted, UnknownKindError, kind_of


class TypedArguments(NamedTuple):
    kinds: tuple[Kind, ...]
    values: list[Any]
    """One for each parameter. Compiled code ignores the None for one that was left out."""
    order: tuple[int, ...] | None
    """How to make `values` of the call's arguments, if they can be had by picking."""


def bind(function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]) -> TypedArguments:
    """Raises UnknownKindError where Numba has to judge, and so for a call that is wrong."""
    code, defaults = function.__code__, function.__defaults__ or ()
    names = code.co_varnames[: code.co_argcount]
    if code.co_kwonlyargcount or code.co_flags & VARKEYWORDS:
        raise UnknownKindError
    if code.co_flags & VARARGS:
        if kwargs or defaults or len(args) < len(names):
            raise UnknownKindError
        values = [*args[: len(names)], tuple(args[len(names) :])]
        return TypedArguments(tuple(map(kind_of, values)), values, None)
    try:
        places = argument_places(function, len(args), kwargs)
    except TypeError:
        raise UnknownKindError from None
    given, order = [*args, *kwargs.values(), None], tuple(places.get(name, -1) for name in names)
    kinds = tuple(
        Omitted(defaults[at - len(names)]) if index < 0 else _argument_kind(given[index])
        for at, index in enumerate(order)
    )
    return TypedArguments(kinds, [given[index] for index in order], order)


def bind_unmasked(
    function: FunctionType, args: Sequence[Any], kwargs: dict[str, Any]
) -> TypedArguments | None:
    """`bind`, with masked arrays typed as plain ones. None if that is not enough."""
    masked: Any = getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())
    given = [*args, *kwargs.values(), None]
    plain = [value.data if isinstance(value, masked) else value for value in given[:-1]]
    named = dict(zip(kwargs, plain[len(args) :], strict=True))
    try:
        call = bind(function, plain[: len(args)], named)
    except UnknownKindError:
        return None
    return call._replace(values=[given[index] for index in call.order]) if call.order else call


def _argument_kind(value: Any) -> Kind:
    # A jitted function is a type of its own.
    is_jitted = getattr(type(value), "__numba__", None) == "py_func"
    return getattr(value, "_keepwarm_wrapper", value) if is_jitted else kind_of(value)

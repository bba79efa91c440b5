"""Matches a call's arguments to a function's parameters.

Python does the matching, in a function that has the same parameters. That is faster than
`inspect`, needs no import of it, and gives the very TypeError that the real function would.
"""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType
from typing import Any

from keepwarm._introspection import VARARGS, VARKEYWORDS, parameter_names


def forwarder(function: FunctionType, target: Callable[..., Any] | None = None) -> FunctionType:
    """Takes arguments as `function` does, and gives one value for each parameter.

    The values go to `target` by position, or come back as a tuple if there is none.
    """
    code = function.__code__
    shape = code.co_posonlyargcount, code.co_argcount, code.co_kwonlyargcount
    template = _template(*shape, code.co_flags & (VARARGS | VARKEYWORDS), target is not None)
    # To a profiler or a debugger, binding alone must not look like a call of the function.
    name = template.co_name if target is None else code.co_name
    named = template.replace(co_varnames=parameter_names(code), co_name=name)
    # Compiled code has no frame, so an import that it makes looks in this one for the builtins.
    scope = {"target": target, "__builtins__": builtins}
    made = FunctionType(named, scope, None, function.__defaults__)
    made.__kwdefaults__, made.__qualname__ = function.__kwdefaults__, function.__qualname__
    return made


def mark_defaults(echo: FunctionType, function: FunctionType, mark: object) -> None:
    """Make a forwarder give `mark` for each parameter of `function` that a call leaves out."""
    echo.__defaults__ = (mark,) * len(function.__defaults__ or ())
    echo.__kwdefaults__ = dict.fromkeys(function.__kwdefaults__ or (), mark)


def argument_places(function: FunctionType, count: int, keywords: Iterable[str]) -> dict[str, Any]:
    """For each parameter that a call gives: its place among `[*args, *kwargs.values()]`.

    `*args` has a tuple of places, and `**kwargs` a dict. Raises TypeError for a wrong call.
    """
    echo = forwarder(function)
    mark_defaults(echo, function, None)
    places = echo(*range(count), **{name: count + k for k, name in enumerate(keywords)})
    pairs = zip(parameter_names(function.__code__), places, strict=True)
    return {name: place for name, place in pairs if place or place == 0}


@functools.cache
def _template(
    only_positional: int, positional: int, keywords: int, flags: int, has_target: bool
) -> CodeType:
    names = [f"p{number}" for number in range(positional + keywords)]
    listed = names[:positional]
    listed[only_positional:only_positional] = ["/"] * bool(only_positional)
    listed += ["*args"] if flags & VARARGS else ["*"] * bool(keywords)
    listed += names[positional:] + ["**kwargs"] * bool(flags & VARKEYWORDS)
    names += ["args"] * bool(flags & VARARGS) + ["kwargs"] * bool(flags & VARKEYWORDS)
    values = "".join(f"{name}," for name in names)
    text = f"lambda {', '.join(listed)}: {'target' * has_target}({values})"
    code: CodeType = eval(compile(text, "<keepwarm>", "eval")).__code__
    return code

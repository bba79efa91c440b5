"""The flags that a callee takes from whichever function is being compiled."""

from __future__ import annotations

from typing import Any

from numba.core import compiler, cpu_options, targetconfig

from keepwarm.numba._flags import INHERITED, Flags, own_flags
from keepwarm.numba._internals import hooks


def flags_in(flags: Any) -> Flags:
    return own_flags({name: getattr(flags, name.lstrip("_")) for name in INHERITED})


def passed_by_caller() -> Flags:
    caller = targetconfig.ConfigStack.top_or_none()
    return INHERITED if caller is None else flags_in(caller)


def passing(inherited: Flags) -> Any:
    """A context in which a function is compiled as if its caller had these flags."""
    flags = compiler.Flags()
    for name, value in (INHERITED | inherited).items():
        if name == "fastmath":
            assert isinstance(value, tuple)
            value = cpu_options.FastMathOptions(set(value))
        setattr(flags, name.lstrip("_"), value)
    return targetconfig.ConfigStack().enter(flags)


def add_loop(ufunc: Any, arguments: tuple[Any, ...], inherited: Flags) -> None:
    with hooks.installed(), passing(inherited):
        if ufunc.find_ewise_function(arguments)[0] is None:
            ufunc._compile_for_argtys(arguments)

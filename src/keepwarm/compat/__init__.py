"""Older projects' caching helpers, under their own names, so that a move takes one import.

Each back end is imported when its adapter is first used.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

import keepwarm

if TYPE_CHECKING:
    import ast

    from keepwarm.compat._easydel import (
        cache_compiles,
        cjit,
        compile_function,
        get_hash_of_lowering,
        is_jit_wrapped,
        load_compiled_fn,
        lower_function,
        save_compiled_fn,
        smart_compile,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'keepwarm.compat' has no attribute {name!r}")
        from keepwarm.compat import _easydel

        return getattr(_easydel, name)

    def __dir__() -> list[str]:
        return list(__all__)


__all__ = [
    "cache_compiles",
    "cached_njit",
    "cjit",
    "compile_function",
    "decompile_func",
    "get_hash_of_lowering",
    "hash_obj",
    "is_jit_wrapped",
    "jit_cython",
    "load_compiled_fn",
    "lower_function",
    "memoize",
    "save_compiled_fn",
    "smart_compile",
]

_P = ParamSpec("_P")
_R = TypeVar("_R")


@overload
def cached_njit(function: Callable[_P, _R], /, **njit_options: Any) -> Callable[_P, _R]: ...
@overload
def cached_njit(
    signature: str | list[Any] | None = None, /, **njit_options: Any
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]: ...
def cached_njit(signature_or_function: Any = None, /, **njit_options: Any) -> Any:
    """LiberTEM's. It is `keepwarm.numba.njit`, which accepts `cache=True` too."""
    from keepwarm.numba import njit

    return njit(signature_or_function, **njit_options)


def memoize(key: str, save_at_exit: bool = False) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """TVM's. Results are stored under the name KEY.FUNCTION."""
    if not isinstance(key, str):
        raise TypeError(f'memoize() takes a key, as in @memoize("tests.conv"), not {key!r}')

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        name = f"{key}.{getattr(function, '__name__', type(function).__name__)}"
        return keepwarm.memoize(function, name=name, save_at_exit=save_at_exit)

    return decorate


@overload
def jit_cython(
    f: Callable[_P, _R],
    *,
    name: str | None = None,
    force_update: bool = False,
    boundscheck: bool = True,
    wraparound: bool = True,
) -> Callable[_P, _R]: ...
@overload
def jit_cython(
    f: None = None,
    *,
    name: str | None = None,
    force_update: bool = False,
    boundscheck: bool = True,
    wraparound: bool = True,
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]: ...
def jit_cython(
    f: Any = None,
    *,
    name: str | None = None,
    force_update: bool = False,
    boundscheck: bool = True,
    wraparound: bool = True,
) -> Any:
    """Jacinle's. It is `keepwarm.cython.jit`, where `force_update` is called `force`."""
    from keepwarm.cython import jit

    return jit(f, name=name, force=force_update, boundscheck=boundscheck, wraparound=wraparound)


def decompile_func(fn: Callable[..., object]) -> ast.AST:
    """meta's. It is `keepwarm.syntax.decompile`."""
    from keepwarm.syntax import decompile

    return decompile(fn)


def hash_obj(obj: object) -> str:
    """For those who hashed functions by way of meta. It is `keepwarm.fingerprint`."""
    return keepwarm.fingerprint(obj)

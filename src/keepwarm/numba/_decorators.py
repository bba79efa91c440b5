"""The public decorators. Each takes what Numba's own of the same name takes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from keepwarm._engine import refuse
from keepwarm._errors import UncacheableError
from keepwarm._fingerprint.packages import note_shipped
from keepwarm.numba._function import Jitted
from keepwarm.numba._versions import has_config_file, tested_numba

if TYPE_CHECKING:
    from keepwarm.numba._typing import Callback, UFunc

P = ParamSpec("P")
R = TypeVar("R")

# Options that Numba does not look at until it compiles.
_DEFERRED_OPTIONS = {
    *("boundscheck", "debug", "error_model", "fastmath", "forceinline", "inline", "locals"),
    *("looplift", "no_cfunc_wrapper", "no_rewrites", "nogil", "parallel", "_nrt"),
}


@overload
def jit(
    signature_or_function: Callable[P, R], locals: Mapping[str, Any] = ..., **options: Any
) -> Jitted[P, R]: ...
@overload
def jit(
    signature_or_function: str | list[Any] | tuple[Any, ...] | None = None,
    locals: Mapping[str, Any] = ...,
    **options: Any,
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(signature_or_function: Any = None, locals: Any = (), **options: Any) -> Any:
    """`numba.jit`, cached. `cache=` is accepted and makes no difference."""
    return _jit("jit", signature_or_function, {"locals": dict(locals), **options})


@overload
def njit(
    signature_or_function: Callable[P, R], locals: Mapping[str, Any] = ..., **options: Any
) -> Jitted[P, R]: ...
@overload
def njit(
    signature_or_function: str | list[Any] | tuple[Any, ...] | None = None,
    locals: Mapping[str, Any] = ...,
    **options: Any,
) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def njit(signature_or_function: Any = None, locals: Any = (), **options: Any) -> Any:
    """`numba.njit`, cached. `cache=` is accepted and makes no difference."""
    return _jit("njit", signature_or_function, {"locals": dict(locals), **options})


def _jit(decorator: str, first: Any, options: dict[str, Any]) -> Any:
    note_shipped(sys._getframe(2))
    options.pop("cache", None)
    if decorator == "jit" and options.get("nopython") is True and "forceobj" not in options:
        del options["nopython"]
    is_signature = isinstance(first, str | tuple | list) or type(first).__name__ == "Signature"
    signatures = first if isinstance(first, list) else [first] if is_signature else None

    def decorate(function: Any) -> Any:
        if not _is_cacheable():
            import numba

            return getattr(numba, decorator)(signatures, **options)(function)
        if isinstance(function, FunctionType) and not _needs_numba_now(options):
            return Jitted(function, options, signatures)
        import numba

        # Numba checks the options, and may hand the function back as it is.
        dispatcher = getattr(numba, decorator)(**options)(function)
        if dispatcher is function:
            return function
        return Jitted(function, options, signatures, dispatcher)

    return decorate if first is None or is_signature else decorate(first)


def _needs_numba_now(options: dict[str, Any]) -> bool:
    config = sys.modules.get("numba.core.config")
    return bool(
        not _DEFERRED_OPTIONS.issuperset(options)
        or (config.DISABLE_JIT if config else os.environ.get("NUMBA_DISABLE_JIT", "0") != "0")
        or has_config_file()
    )


def _is_cacheable() -> bool:
    try:
        tested_numba()
    except UncacheableError as cause:
        refuse("Numba code", cause)
        return False
    return True


def _through_numba(
    name: str, arguments: tuple[Any, ...], options: dict[str, Any]
) -> Callable[..., Any]:
    """Apply one of Numba's decorators so that what it compiles, now or later, is cached."""
    import numba

    note_shipped(sys._getframe(2))
    options.pop("cache", None)
    if not _is_cacheable():
        return getattr(numba, name)(*arguments, **options)  # type: ignore[no-any-return]
    from keepwarm.numba._compiler import patches
    from keepwarm.numba._internals import hooks

    def decorate(function: Any) -> Any:
        patches.declare_hooks()
        patches.chosen.add(getattr(function, "py_func", function))
        with hooks.installed():
            made = getattr(numba, name)(*arguments, **options)(function)
        hooks.watch(made)
        return made

    if arguments and isinstance(arguments[0], FunctionType):
        function, arguments = arguments[0], ()
        return decorate(function)  # type: ignore[no-any-return]
    return decorate


@overload
def vectorize(function: Callable[P, R], /, **options: Any) -> UFunc[P, R]: ...
@overload
def vectorize(
    ftylist_or_function: str | Sequence[Any] = ..., **options: Any
) -> Callable[[Callable[P, R]], UFunc[P, R]]: ...
def vectorize(*arguments: Any, **options: Any) -> Any:
    """`numba.vectorize`, cached."""
    return _through_numba("vectorize", arguments, options)


def guvectorize(*arguments: Any, **options: Any) -> Callable[[Callable[P, R]], UFunc[P, R]]:
    """`numba.guvectorize`, cached."""
    return _through_numba("guvectorize", arguments, options)


def cfunc(*arguments: Any, **options: Any) -> Callable[[Callable[P, R]], Callback[P, R]]:
    """`numba.cfunc`, cached."""
    return _through_numba("cfunc", arguments, options)

"""The real dispatcher behind a `Jitted`."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import sigutils, typeinfer, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from keepwarm._engine import UnusableEntryError
from keepwarm._errors import UncacheableError
from keepwarm.numba._compiler import patches
from keepwarm.numba._compiler.result import load_result
from keepwarm.numba._history import FunctionHistory
from keepwarm.numba._internals import hooks
from keepwarm.numba._internals.types import kinds_of, signature_key
from keepwarm.numba._kinds import Kind


def realize(wrapper: Any, dispatcher: Any) -> None:
    with global_compiler_lock:
        if wrapper._real is not None:
            return
        if dispatcher is None:
            dispatcher = _plain(wrapper.py_func, wrapper._options)
        hooks.watch(dispatcher)
        dispatcher._keepwarm_wrapper = wrapper
        dispatcher._keepwarm_history = FunctionHistory.of(wrapper)
        for loaded in wrapper._loaded:
            with suppress(UnusableEntryError):  # Then it is looked up again, or compiled.
                result = load_result(loaded.segments, loaded.objects, loaded.kinds)
                patches.add_result(dispatcher, result)
                dispatcher._cache_hits[tuple(result.signature.args)] += 1
        wrapper._loaded = []
        wrapper._real = dispatcher
        if wrapper._declared is not None:
            # So that a recursive function finds itself before its name is bound.
            with typeinfer.register_dispatcher(dispatcher):
                for signature in wrapper._declared:
                    dispatcher.compile(signature)
            dispatcher.disable_compile()


def _plain(function: Any, options: dict[str, Any]) -> Any:
    copies = {name: copy.copy(value) for name, value in options.items()}
    dispatcher = numba.jit(**copies)(function)
    if dispatcher is function:  # DISABLE_JIT was set after the function was decorated.
        variables = copies.pop("locals", {})
        return CPUDispatcher(function, variables, {"nopython": True, **copies})
    return dispatcher


def entries_of(dispatcher: Any) -> dict[tuple[Kind, ...], Callable[..., Any]]:
    return {
        kinds_of(arguments): result.entry_point
        for arguments, result in list(dispatcher.overloads.items())
        if not result.objectmode
    }


def _argument_types(dispatcher: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    typed = {name: dispatcher.typeof_pyval(value) for name, value in kwargs.items()}
    folded = dispatcher.fold_argument_types(list(map(dispatcher.typeof_pyval, args)), typed)[1]
    stars = (types.StarArgTuple, types.StarArgUniTuple)
    return tuple(types.Tuple(tuple(ty)) if isinstance(ty, stars) else ty for ty in folded)


def signature_for(dispatcher: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return signature_key(_argument_types(dispatcher, args, kwargs))


def declared_signature_for(wrapper: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    dispatcher = wrapper._dispatcher()
    given = _argument_types(dispatcher, args, kwargs)
    best = dispatcher.typingctx.resolve_overload(None, dispatcher.nopython_signatures, given, {})
    for signature in wrapper._declared or ():
        if best and tuple(sigutils.normalize_signature(signature)[0]) == best.args:
            return signature_key(signature)
    raise UncacheableError("no declared signature takes these arguments")

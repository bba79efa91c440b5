"""The places where Numba starts its compiler, redirected to `compilation.obtain`."""

from __future__ import annotations

import functools
import importlib
import operator
import weakref
from typing import Any

from numba.core import config, sigutils
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher

from keepwarm._fingerprint.rules.numba import dispatcher_options, options_of
from keepwarm._observe.context import unobserved
from keepwarm.numba._compiler import inspection, wrappers
from keepwarm.numba._compiler.compilation import (
    in_progress,
    is_jitclass_glue,
    is_numbas_own,
    note_callee,
    obtain,
)
from keepwarm.numba._history import FunctionHistory, RootCompilation
from keepwarm.numba._internals import hooks, inheritance, levels, recursion, unwatched
from keepwarm.numba._internals.types import kinds_of

chosen: weakref.WeakSet[Any] = weakref.WeakSet()
"""The functions behind keepwarm's `vectorize`, `guvectorize` and `cfunc`."""


_adopts_all = False


def adopt_all() -> None:
    global _adopts_all
    declare_hooks()
    hooks.install_for_good()
    _adopts_all = True


@functools.cache
def declare_hooks() -> None:
    # It types a cfunc as an argument. Numba imports it only on compiling, which a hit skips.
    importlib.import_module("numba.experimental.function_type")
    inspection.declare_hooks()
    levels.declare_hooks()
    recursion.declare_hooks()
    # At each compilation it lists the whole environment, for settings that are in the key anyway.
    hooks.replace(config._EnvReloader, "update", unobserved(operator.call))
    unwatched.declare_hooks()
    wrappers.declare_hooks()
    hooks.replace(DUFunc, "find_ewise_function", _find_loop)
    hooks.replace(GUFunc, "find_ewise_function", _find_loop)
    for owner, name, replacement in (
        (CPUDispatcher, "compile", _compile_function),
        (UFuncDispatcher, "_compile_core", _compile_kernel),
        (CFunc, "compile", _compile_callback),
        (CPUDispatcher, "disable_compile", _disable_compile),
        (CPUDispatcher, "recompile", _recompile),
    ):
        hooks.replace(owner, name, global_compiler_lock(replacement))


def accept_as_dispatcher(kind: type) -> None:
    """Let `isinstance` take keepwarm's class of jitted functions for Numba's."""
    declare_hooks()
    CPUDispatcher.register(kind)


def _compile_function(original: Any, dispatcher: Any, signature: Any) -> Any:
    arguments = tuple(sigutils.normalize_signature(signature)[0])
    if arguments in dispatcher.overloads or not dispatcher._can_compile:
        entry_point = original(dispatcher, signature)
    else:
        history = FunctionHistory.of(dispatcher)
        history.file_promises()
        promised = history.compiled.get(kinds_of(arguments))
        if promised and promised.snapshot:
            with promised.snapshot.restored(), inheritance.passing(promised.inherited):
                entry_point = _obtain_function(original, dispatcher, arguments, promised.root)
        else:
            entry_point = _obtain_function(original, dispatcher, signature, None)
    note_callee(dispatcher, arguments)
    return entry_point


def _disable_compile(original: Any, dispatcher: Any, val: bool = True) -> None:
    history = FunctionHistory.of(dispatcher)
    history.file_promises()
    if val and dispatcher._can_compile:
        for arguments in list(history.promised_arguments.values()):
            dispatcher.compile(arguments)
    original(dispatcher, val)


def _recompile(original: Any, dispatcher: Any) -> None:
    FunctionHistory.of(dispatcher).take_back_promises()
    original(dispatcher)


def _find_loop(original: Any, ufunc: Any, arguments: Any) -> Any:
    found = original(ufunc, arguments)
    # A gufunc asks at each call from Python, which must not wait for the lock.
    if in_progress and found[0] is not None and not ufunc._frozen:
        with global_compiler_lock:
            note_callee(ufunc._dispatcher, tuple(arguments), ufunc)
    return found


def _obtain_function(
    original: Any, dispatcher: Any, signature: Any, promised_by: RootCompilation | None
) -> Any:
    options = dispatcher_options(dispatcher)
    # An overload's implementation has no wrapper, and is stored as part of its caller.
    is_cached = "_keepwarm_wrapper" in vars(dispatcher) or (
        _is_adopted(dispatcher.py_func)
        and not options.get("no_cpython_wrapper")
        and not inspection.is_twin(dispatcher)
    )

    def compile() -> Any:
        parallel = dispatcher.targetoptions.get("parallel")
        if is_cached and isinstance(parallel, dict):  # Numba empties the one that it reads.
            dispatcher.targetoptions["parallel"] = dict(parallel)
        try:
            entry_point = original(dispatcher, signature)
        finally:
            if parallel is not None:
                dispatcher.targetoptions["parallel"] = parallel
        return next(
            r for r in reversed(dispatcher.overloads.values()) if r.entry_point is entry_point
        )

    result, was_loaded = obtain(
        dispatcher, dispatcher.py_func, options, signature, compile, is_cached, promised_by
    )
    if was_loaded:
        dispatcher._cache_hits[signature] += 1
        add_result(dispatcher, result)
    return result.entry_point


def add_result(dispatcher: Any, result: Any) -> None:
    dispatcher.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
    dispatcher.add_overload(result)


def _compile_kernel(original: Any, kernel: Any, signature: Any, flags: Any, variables: Any) -> Any:
    def compile() -> Any:
        return original(kernel, signature, flags, variables)

    # The flags are whole by now, with those that the kernel inherits.
    options = options_of({"ufunc": flags.summary(), **inheritance.flags_in(flags)}, variables)
    is_cached = kernel.py_func in chosen or _is_adopted(kernel.py_func)
    if flags.force_pyobject:
        options["forceobj"] = True
    result, _ = obtain(kernel, kernel.py_func, options, signature, compile, is_cached)
    if result.signature not in kernel.overloads:
        kernel.overloads[result.signature] = result
    return result


def _compile_callback(original: Any, callback: Any) -> None:
    function, compiler = getattr(callback._pyfunc, "py_func", callback._pyfunc), callback._compiler
    if function not in chosen and not _is_adopted(function):
        original(callback)
        return
    options = options_of(
        {"cfunc": compiler.pipeline_class, **compiler.targetoptions}, compiler.locals
    )

    def compile() -> Any:
        if result := callback._cache.load_overload(
            callback._sig, callback._targetdescr.target_context
        ):
            callback._cache_hits += 1
            return result
        result = callback._compile_uncached()
        callback._cache.save_overload(callback._sig, result)
        return result

    result, was_loaded = obtain(callback, function, options, callback._sig, compile, True)
    callback._cache_hits += was_loaded
    callback._library = result.library
    callback._wrapper_name = result.fndesc.llvm_cfunc_wrapper_name
    callback._wrapper_address = result.library.get_pointer_to_function(callback._wrapper_name)


def _is_adopted(function: Any) -> bool:
    if not _adopts_all:
        return False
    # Of Numba's own functions, Python calls the methods of typed containers.
    return (
        not is_numbas_own(function)
        or is_jitclass_glue(function)
        or (not in_progress and str(function.__module__).startswith("numba.typed"))
    )

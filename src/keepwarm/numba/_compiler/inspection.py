"""Numba can show nothing of code that it has loaded, so inspection looks at a fresh compilation."""

from __future__ import annotations

import copy
from typing import Any

from numba.core.registry import CPUDispatcher

from keepwarm.numba._internals import hooks


def declare_hooks() -> None:
    for name in hooks.INSPECTION_METHODS:
        hooks.replace(CPUDispatcher, name, _inspect)


def is_twin(dispatcher: Any) -> bool:
    return vars(dispatcher).get("_keepwarm_twin") is dispatcher


def _inspect(original: Any, dispatcher: Any, *args: Any, **kwargs: Any) -> Any:
    results = list(dispatcher.overloads.values())
    if any(hasattr(result.library, "_keepwarm_loaded") for result in results):
        twin = _twin_of(dispatcher)
        for result in results:
            twin.compile(result.signature.args if dispatcher._can_compile else result.signature)
        dispatcher = twin
    return original(dispatcher, *args, **kwargs)


def _twin_of(dispatcher: Any) -> Any:
    if "_keepwarm_twin" not in vars(dispatcher):
        twin = CPUDispatcher(
            dispatcher.py_func,
            dict(dispatcher.locals),
            {name: copy.copy(value) for name, value in dispatcher.targetoptions.items()},
            dispatcher._compiler.pipeline_class,
        )
        dispatcher._keepwarm_twin = twin._keepwarm_twin = twin
    return dispatcher._keepwarm_twin

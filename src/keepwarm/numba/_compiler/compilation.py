"""One compilation: cached if it is chosen, and entered in the history in any case."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from numba.core import entrypoints
from numba.core.caching import NullCache
from numba.core.registry import cpu_target

from keepwarm._config import settings
from keepwarm._engine import run
from keepwarm._errors import UncacheableError
from keepwarm.numba import _callees
from keepwarm.numba._compiler import own_cache, wrappers
from keepwarm.numba._compiler.result import CompileJob
from keepwarm.numba._flags import INHERITED, own_flags
from keepwarm.numba._history import Callee, CompiledSignature, FunctionHistory, RootCompilation
from keepwarm.numba._internals import inheritance
from keepwarm.numba._internals.types import kinds_of

_OUR_FRAMES = 14


class _Compilation(NamedTuple):
    function: Any
    root: RootCompilation | None
    is_for_the_store: bool
    callees: dict[object, Callee]


in_progress: list[_Compilation] = []
"""Outermost first. Numba compiles under one lock, so this needs none."""


def is_jitclass_glue(function: Any) -> bool:
    """Numba makes these from text, for Python to reach a jitclass through."""
    names = ("accessor", "ctor", "method", "mutator")
    return function.__module__ is None and function.__name__ in names


def is_numbas_own(function: Any) -> bool:
    return is_jitclass_glue(function) or str(function.__module__).startswith("numba.")


def note_callee(holder: Any, arguments: tuple[Any, ...], ufunc: Any = None) -> None:
    """The function that is being compiled calls this one, which may be the kernel of a ufunc."""
    if not in_progress:
        return
    history, kinds = FunctionHistory.of(holder), kinds_of(arguments)
    callees = in_progress[-1].callees
    if compiled := history.compiled.get(kinds):
        callees.update((id(each), each) for each in compiled.callees)
    if ufunc is not None:
        loop = Callee(ufunc, lambda: arguments, inheritance.passed_by_caller())
        callees.setdefault((id(ufunc), kinds), loop)
    elif compiled:
        callees.setdefault((history, kinds), Callee(history, lambda: arguments, compiled.inherited))


def obtain(
    holder: Any,
    function: Any,
    options: dict[str, Any],
    signature: Any,
    compile: Callable[[], Any],
    is_cached: bool,
    promised_by: RootCompilation | None = None,
) -> tuple[Any, bool]:
    """A compile result, and whether it came from the store."""
    passed = inheritance.passed_by_caller()
    inherited = {flag: value for flag, value in passed.items() if flag not in own_flags(options)}
    unusual = {flag: value for flag, value in inherited.items() if value != INHERITED[flag]}
    is_root = not in_progress and not promised_by
    has_other_key = own_cache.is_keyed_by_a_package(holder)
    is_cached = is_cached and settings().mode != "off" and not has_other_key
    root = promised_by or (in_progress[-1].root if in_progress else None)
    is_left_to_numba = False

    def build(job: CompileJob) -> Any:
        nonlocal root, is_left_to_numba
        if job.is_keyed:
            job.leftovers, job.read = job.history.leftovers, {}
            root = job.history.root(job.leftovers, {}) if is_root else root
        is_left_to_numba = not is_cached or not job.is_keyed
        if not is_left_to_numba and own_cache.of(holder):
            cause = own_cache.earlier_refusal(job)
            is_left_to_numba, job.flaw = bool(cause), UncacheableError(cause) if cause else None
        compilation = _Compilation(function, root, not is_left_to_numba, {})
        with _under_way(compilation), _observed(job, root), _own_cache_off(holder):
            result = compile()
        job.callees = _distinct(compilation.callees.values())
        return result

    job = CompileJob(function, options, signature, unusual, build)
    is_users = is_jitclass_glue(function) or not is_numbas_own(function)
    if is_cached or (is_root and is_users and not has_other_key):
        with suppress(UncacheableError):  # The engine reports it, if the function is cached.
            job.parts()
    # Code that calls back into a compilation under way is stored as part of that one.
    if is_cached and not (job.is_keyed and any(job.walk.name_of(c.function) for c in in_progress)):
        result = run(job)
    else:
        result = job.build()
    if not job.was_built:
        root = job.history.root(job.leftovers, {}) if is_root else root
        job.callees = _callees.make_up_for(job.stored_callees, job.walk, root)
    came_from_numbas_cache = job.was_built and result.metadata is None
    if root and not came_from_numbas_cache:
        root.read.update(job.read)
        declares_result = isinstance(job.signature, str) or job.signature[0] is not None
        compiled = CompiledSignature(root, inherited, declares_result, job.callees)
        FunctionHistory.of(holder).compiled[kinds_of(result.signature.args)] = compiled
    if not is_left_to_numba:
        wrappers.follow(result, job)
        if job.flaw and settings().writes and (cache := own_cache.of(holder)):
            own_cache.note_refusal(job, str(job.flaw))
            cache.save_overload(signature, result)
    return result, not job.was_built


def _distinct(callees: Iterable[Callee]) -> tuple[Callee, ...]:
    found: dict[object, Callee] = {}
    for each in callees:
        if (arguments := each.arguments()) is not None:
            found.setdefault((id(each.holder), arguments), each)
    return tuple(found.values())


@contextmanager
def _under_way(compilation: _Compilation) -> Iterator[None]:
    in_progress.append(compilation)
    # Numba compiles callees by recursion, and must get as deep as it does without our frames.
    sys.setrecursionlimit(sys.getrecursionlimit() + _OUR_FRAMES)
    try:
        yield
    finally:
        sys.setrecursionlimit(sys.getrecursionlimit() - _OUR_FRAMES)
        in_progress.pop()


@contextmanager
def _observed(job: CompileJob, root: RootCompilation | None) -> Iterator[None]:
    """Record what the Python code of extensions reads, which ends up in the machine code."""
    if not job.is_keyed or not job.history.runs_python():
        yield
        return
    from keepwarm._observe import Observer, ReadPolicy

    # Or what Numba reads as it starts, such as the whole environment, would count as read.
    entrypoints.init_all()
    cpu_target.target_context.refresh()
    observer = Observer(job.walk, ReadPolicy(job.name, follows_code=False, has_options=False))
    try:
        with observer:
            yield
    finally:
        for read in job.history.readings():
            observer.remember(read)
        try:
            job.read = observer.conditions()
        except UncacheableError as cause:
            job.flaw = cause
        if root:
            root.read.update(job.read)
            job.history.note_templates(root)


@contextmanager
def _own_cache_off(holder: Any) -> Iterator[None]:
    """What Numba's `cache=True` loads may be stale, and must not get into what is stored."""
    attribute = own_cache.attribute_of(holder)
    cache = getattr(holder, attribute)
    if any(compilation.is_for_the_store for compilation in in_progress):
        setattr(holder, attribute, NullCache())
    try:
        yield
    finally:
        setattr(holder, attribute, cache)

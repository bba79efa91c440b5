"""One compilation: cached if it is chosen, and entered in the history in any case."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from numba.core import targetconfig
from numba.core.caching import NullCache

from keepwarm._config import settings
from keepwarm._engine import run
from keepwarm._errors import UncacheableError
from keepwarm.numba._history import INHERITED, Compiled, Flags, History, Root, own_flags
from keepwarm.numba._internals import wrappers
from keepwarm.numba._internals.result import CompileJob
from keepwarm.numba._internals.types import kinds_of

_OUR_FRAMES = 12


class _Compilation(NamedTuple):
    function: Any
    root: Root | None
    is_for_the_store: bool


in_progress: list[_Compilation] = []
"""Outermost first. Numba compiles under one lock, so this needs none."""


def is_numbas_own(function: Any) -> bool:
    if function.__module__ is None:  # It makes a jitclass's glue from text.
        return function.__name__ in ("accessor", "ctor", "method", "mutator")
    return bool(function.__module__.startswith("numba."))


def flags_in(flags: Any) -> Flags:
    return own_flags({name: getattr(flags, name.lstrip("_")) for name in INHERITED})


def obtain(
    holder: Any,
    function: Any,
    options: dict[str, Any],
    signature: Any,
    compile: Callable[[], Any],
    is_cached: bool,
) -> tuple[Any, bool]:
    """A compile result, and whether it came from the store."""
    caller = targetconfig.ConfigStack.top_or_none()
    passed = INHERITED if caller is None else flags_in(caller)
    inherited = {flag: value for flag, value in passed.items() if flag not in own_flags(options)}
    unusual = {flag: value for flag, value in inherited.items() if value != INHERITED[flag]}
    is_root = not in_progress
    is_cached = is_cached and settings().mode != "off"
    root = None if is_root else in_progress[0].root

    def build(job: CompileJob) -> Any:
        nonlocal root
        if job.is_keyed:
            job.leftovers, job.read = job.past.leftovers, {}
            root = job.past.root(job.leftovers, {}) if is_root else root
        with _under_way(_Compilation(function, root, is_cached)), _observed(job, root):
            return compile()

    job = CompileJob(function, options, signature, unusual, build)
    if is_cached or (is_root and not is_numbas_own(function)):
        with suppress(UncacheableError):  # The engine reports it, if the function is cached.
            job.parts()
    # Code that calls back into a compilation under way is stored as part of that one.
    if is_cached and not (job.is_keyed and any(job.reach.name_of(c.function) for c in in_progress)):
        result = run(job)
    else:
        result = job.build()
    if is_root and not job.was_built:
        root = job.past.root(job.leftovers, {})
    came_from_numbas_cache = job.was_built and result.metadata is None
    if root and not came_from_numbas_cache:
        root.read.update(job.read)
        declares_result = isinstance(job.signature, str) or job.signature[0] is not None
        compiled = Compiled(root, inherited, declares_result)
        History.of(holder).compiled[kinds_of(result.signature.args)] = compiled
    if is_cached:
        wrappers.follow(result, job)
    return result, not job.was_built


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
def _observed(job: CompileJob, root: Root | None) -> Iterator[None]:
    """Record what the Python code of extensions reads, which ends up in the machine code."""
    if not job.is_keyed or not job.past.runs_python():
        yield
        return
    from keepwarm._observe import Observer, Terms

    observer = Observer(job.reach, Terms(job.name, follows_code=False, has_options=False))
    try:
        with observer:
            yield
    finally:
        for read in job.past.readings():
            observer.remember(read)
        try:
            job.read = observer.conditions()
        except UncacheableError as cause:
            job.flaw = cause
        if root:
            root.read.update(job.read)
            job.past.note_templates(root)


@contextmanager
def own_cache_off(holder: Any, attribute: str) -> Iterator[None]:
    """What Numba's `cache=True` loads may be stale, and must not get into what is stored."""
    cache = getattr(holder, attribute)
    if any(compilation.is_for_the_store for compilation in in_progress):
        setattr(holder, attribute, NullCache())
    try:
        yield
    finally:
        setattr(holder, attribute, cache)

"""Follows a call's work into the processes of multiprocessing, concurrent.futures and joblib.

A pool's workers outlive the call, and may be older than it. So each task goes in a wrapper that
observes it there, and appends its manifest to a file that the call reads when it ends.
"""

from __future__ import annotations

import functools
import itertools
import json
import os
import sys
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from time import monotonic, sleep, time_ns
from types import FunctionType
from typing import Any

from keepwarm._errors import UncacheableError
from keepwarm._introspection import is_importable
from keepwarm._observe import callers, context
from keepwarm._observe.wrapping import Function, Target
from keepwarm._state import settled_walk

# A process may hand over its result a moment before it reports.
_PATIENCE_SECONDS = 1.0
_POOL_LOOPS = ("worker", "_process_worker")
_INITIALIZER = 2  # Among the arguments of each of those.
_tasks = itertools.count()
_checked: dict[tuple[str, int], bool] = {}


class Reports:
    """The file to which a scope's workers write."""

    def __init__(self, place: str) -> None:
        import tempfile

        descriptor, self.path = tempfile.mkstemp(prefix="keepwarm-")
        os.close(descriptor)
        self._remove = weakref.finalize(self, _remove, self.path, os.getpid())
        self.started: set[int] = set()
        """The ids of the process objects that the scope started."""
        self.keys: dict[Function, str] = {}
        self._place = place
        self._read_up_to = 0
        self._unfinished: set[str] = set()

    def take(self) -> Iterator[tuple[dict[str, str], tuple[int, int]]]:
        """Each new manifest, with the times between which its task ran."""
        with open(self.path, "rb") as file:
            file.seek(self._read_up_to)
            lines = [line for line in file if line.endswith(b"\n")]
        self._read_up_to += sum(map(len, lines))
        ended = []
        for task, *outcome in map(json.loads, lines):
            (self._unfinished.discard if outcome else self._unfinished.add)(task)
            ended += [outcome] if outcome else []
        for started, finished, facts in sorted(ended, key=lambda each: each[0]):
            yield facts, (started, finished)

    def take_last(self) -> Iterator[tuple[dict[str, str], tuple[int, int]]]:
        deadline = monotonic() + _PATIENCE_SECONDS
        yield from self.take()
        while self._unfinished and monotonic() < deadline:
            sleep(0.005)
            yield from self.take()
        if self._unfinished:
            cause = "leaves a process running, or ends one before it can tell what it read"
            yield {"unchecked subprocess": f"{self._place}\t{cause}"}, (0, 0)
        self._remove()


def _remove(path: str, maker: int) -> None:
    if os.getpid() == maker:
        with suppress(OSError):
            os.unlink(path)


def _key_of(function: Function) -> str:
    try:
        return settled_walk(lambda walk: walk.add("value", function)).parts.key()
    except UncacheableError:
        return ""


class Watched:
    """A task, as it travels to a worker."""

    def __init__(self, function: Function, scopes: list[Any], keys: dict[Function, str]) -> None:
        self._function = function
        self._paths = [scope.reports.path for scope in scopes]
        self._own = scopes[0].own
        self._new_observer = scopes[0].observer_for_worker
        self._folder = os.getcwd()
        self._keys = keys

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        task, started = f"{os.getpid()} {next(_tasks)}", time_ns()
        self._report(task)
        observer = self._new_observer()
        observer.own = self._own
        doubts = dict(self._doubts())
        try:
            with observer:
                return self._function(*args, **kwargs)
        finally:
            try:
                facts = observer.facts_for_parent(self._folder) | doubts
            except Exception as fault:
                facts = {"fault .": f"observing a worker raised {fault!r}"}
            self._report(task, started, time_ns(), facts)

    def _doubts(self) -> Iterator[tuple[str, str]]:
        """An older worker has the code and the globals that it began with, or has since loaded."""
        for function, key in self._keys.items():
            if (place := (self._paths[0], id(function))) not in _checked:
                _checked[place] = _key_of(function) == key
            if not _checked[place]:
                cause = f"runs {function.__name__} in an older worker, where its globals differ"
                yield "unchecked subprocess", f"\t{cause}"

    def _report(self, *fields: object) -> None:
        for path in self._paths:
            with suppress(FileNotFoundError):  # The call has ended.
                descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
                os.write(descriptor, json.dumps(fields).encode() + b"\n")
                os.close(descriptor)


def _functions_in(task: Any) -> Iterator[Function]:
    """Those that a worker finds by name, in its own copy of their module."""
    if isinstance(task, functools.partial):
        for each in (task.func, *filter(callable, task.args)):
            yield from _functions_in(each)
    elif type(task).__name__ == "BatchedCalls":  # joblib sends a script's functions by value.
        found = (each for function, *_ in task.items for each in _functions_in(function))
        yield from (each for each in found if each.__module__ != "__main__")
    elif type(function := getattr(task, "__func__", task)) is FunctionType:
        is_found_by_name = callers.is_users(function.__globals__) and is_importable(function)
        yield from [function] if is_found_by_name else []


@context.unobserved
def _reporting_scopes() -> list[Any]:
    scopes: list[Any] = context.served(pools=True)
    with context.lock:
        for scope in scopes:
            scope.uses_pools = True
            scope.reports = scope.reports or Reports(callers.place_of(sys._getframe()))
    return scopes


def _watched(task: Function, processes: Iterable[Any] = (), inner: object = None) -> Function:
    if not (scopes := _reporting_scopes()):
        return task
    with context.unobserved_block():
        reports, keys = scopes[0].reports, {}
        if not reports.started.issuperset(map(id, list(processes))):
            for function in _functions_in(inner or task):
                if function not in reports.keys:
                    reports.keys[function] = _key_of(function)
                keys[function] = reports.keys[function]
        return Watched(task, scopes, keys)


def _starting(original: Function) -> Function:
    def start(process: Any) -> Any:
        target, arguments = getattr(process, "_target", None), getattr(process, "_args", ())
        is_pools = getattr(target, "__name__", "") in _POOL_LOOPS and not callers.is_users(
            getattr(target, "__globals__", {})
        )
        if not context.served(pools=True):
            return original(process)
        if not is_pools:
            vars(process)["run"] = _watched(functools.partial(type(process).run, process))
        elif initializer := arguments[_INITIALIZER]:
            watched = _watched(initializer)
            process._args = (*arguments[:_INITIALIZER], watched, *arguments[_INITIALIZER + 1 :])
        for scope in _reporting_scopes():
            scope.reports.started.add(id(process))
        try:
            with context.unobserved_block():
                return original(process)
        finally:
            vars(process).pop("run", None)

    return start


def _submitting(original: Function) -> Function:
    def submit(executor: Any, fn: Function, /, *args: Any, **kwargs: Any) -> Any:
        task = _watched(fn, (executor._processes or {}).values())
        with context.unobserved_block():
            return original(executor, task, *args, **kwargs)

    return submit


def _has_processes(pool: Any) -> bool:
    return not isinstance(pool, sys.modules["multiprocessing.pool"].ThreadPool)


def _applying(original: Function) -> Function:
    def apply_async(pool: Any, func: Function, *args: Any, **kwargs: Any) -> Any:
        task = _watched(func, pool._pool) if _has_processes(pool) else func
        return original(pool, task, *args, **kwargs)

    return apply_async


def _mapping(original: Function) -> Function:
    def watched(pool: Any, job: object, func: Function, iterable: object) -> Any:
        # Here `func` runs a whole chunk. The user's function is in the caller's hands.
        inner = sys._getframe(1).f_locals.get("func")
        task = _watched(func, pool._pool, inner) if _has_processes(pool) else func
        return original(pool, job, task, iterable)

    return watched


TARGETS: list[Target] = [
    ("multiprocessing.process", "BaseProcess", "start", _starting),
    ("multiprocessing.pool", "Pool", "apply_async", _applying),
    ("multiprocessing.pool", "Pool", "_guarded_task_generation", _mapping),
    ("concurrent.futures.process", "ProcessPoolExecutor", "submit", _submitting),
    ("joblib.externals.loky.process_executor", "ProcessPoolExecutor", "submit", _submitting),
    ("loky.process_executor", "ProcessPoolExecutor", "submit", _submitting),
]

"""Follows a call's work into threads and asyncio's tasks."""

from __future__ import annotations

import functools
import sys
import threading
from typing import Any

from keepwarm._observe import callers, context
from keepwarm._observe.events import MUTED
from keepwarm._observe.log import log
from keepwarm._observe.wrapping import Function, Target


def working_scope() -> context.Scope | None:
    return None if log.owner() == MUTED else context.current()


def _starting(original: Function) -> Function:
    def start(thread: threading.Thread) -> Any:
        if scope := working_scope():
            scope.has_helpers = True
            run, own_run = thread.run, vars(thread).get("run")

            def run_for_scope() -> None:
                if own_run:
                    vars(thread)["run"] = own_run
                else:
                    del vars(thread)["run"]
                context.innermost.set(scope)
                log.set_owner(scope.number)
                run()

            vars(thread)["run"] = run_for_scope
        return original(thread)

    return start


def _submitting(original: Function) -> Function:
    def submit(executor: object, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        if not (scope := working_scope()):
            return original(executor, function, *args, **kwargs)
        task = functools.partial(context.work_for, scope, function)
        future = original(executor, task, *args, **kwargs)
        # A library may well leave its own work behind, such as a prefetch.
        if callers.user_asks(sys._getframe(1)):
            for each in scope.chain():
                each.futures.add(future)
                future.add_done_callback(each.futures.discard)
        return future

    return submit


def _queueing(original: Function) -> Function:
    def watched(*args: Any, **kwargs: Any) -> Any:
        if scope := working_scope():
            scope.queued_work = True
        return original(*args, **kwargs)

    return watched


def _running_step(original: Function) -> Function:
    def _run(handle: Any) -> Any:
        scope = handle._context.get(context.innermost)
        if scope is None:  # The loop's own business, and so that of a call which runs the loop.
            scope = context.current()
        previous = log.set_owner(scope.number if scope else 0)
        try:
            return original(handle)
        finally:
            log.set_owner(previous if context.current() else 0)

    return _run


TARGETS: list[Target] = [
    ("threading", "Thread", "start", _starting),
    ("concurrent.futures.thread", "ThreadPoolExecutor", "submit", _submitting),
    ("multiprocessing.pool", "ThreadPool", "_check_running", _queueing),
    ("queue", "Queue", "put", _queueing),
    ("asyncio.events", "Handle", "_run", _running_step),
]

"""Which observers an event belongs to."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from keepwarm._observe.observer import Observer

running: list[Observer] = []
"""Every observer whose call is under way, in any thread."""
innermost: ContextVar[Observer | None] = ContextVar("keepwarm_observer", default=None)
INHERITED = "_keepwarm_observer"


F = TypeVar("F", bound=Callable[..., Any])


def unobserved(function: F) -> F:
    """For keepwarm's own work, which is no read of the call that it happens in."""
    return function


def unobserved_block() -> AbstractContextManager[object]:
    return nullcontext()


def current() -> Observer | None:
    """The observer of the call that this task or thread works for."""
    observer = innermost.get() or vars(threading.current_thread()).get(INHERITED)
    while observer and observer not in running:
        observer = observer.outer
    return observer


def current_observers() -> list[Observer]:
    """The current observer and those around it."""
    observer = current()
    if observer:
        found = [observer]
    elif threading.current_thread() is threading.main_thread():
        return []
    else:  # A worker that was there before may be serving a call that queued work.
        found = [each for each in running if each.queued_work]
    around: dict[Observer, None] = {}
    for each in found:
        observer = each
        while observer and observer not in around:
            around[observer] = None
            observer = observer.outer
    return list(around)

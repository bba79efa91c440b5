"""Which call an event belongs to.

Each thread has an owner, the number of the innermost scope that it works for, and the log puts that
on every event. A scope's events are also those of the scopes around it.
"""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from _thread import RLock
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self, TypeVar
from weakref import WeakValueDictionary

from keepwarm._introspection import ASYNC_GENERATOR, COROUTINE
from keepwarm._process import after_fork

if TYPE_CHECKING:
    from keepwarm._observe.policy import ReadPolicy

F = TypeVar("F", bound=Callable[..., Any])
_MUTED, _SHARED = -1, -2  # As in events.py, which a hit does not load.

running: list[Scope] = []
"""Every scope that is under way, in any thread."""
innermost: ContextVar[Scope | None] = ContextVar("keepwarm_scope", default=None)
lock = RLock()
log: Any = None
"""Loaded at the first miss."""
_scopes: WeakValueDictionary[int, Scope] = WeakValueDictionary()
_WHOSE = operator.itemgetter(7, 8)
_numbers = itertools.count(1)


class Scope(ABC):
    """A stretch of the user's code that runs under one function's policy."""

    def __init__(self, policy: ReadPolicy) -> None:
        global log
        if log is None:
            log = _load_log()
        self.policy = policy
        self.number = next(_numbers)
        self.own: frozenset[str] = frozenset()
        """Top-level packages that count as the user's code."""
        self.outer: Scope | None = None
        self.events: list[Any] | None = None
        """None where nobody will ask."""
        self.accepted_inside: dict[int, frozenset[str]] = {}
        """By the number of a scope inside this one: what it and those between accept."""
        self.futures: set[Any] = set()
        """Those that it gave to thread pools and that have not ended."""
        self.queued_work = self.uses_pools = self.is_async = self.has_helpers = False
        self.has_inner_scopes = self._is_lingering = False
        _scopes[self.number] = self

    @abstractmethod
    def install_hooks(self) -> None:
        """Called each time that it is entered."""

    @abstractmethod
    def remove_hooks(self) -> None:
        """Called when the last scope has ended."""

    def chain(self) -> list[Scope]:
        found, scope = [self], self.outer
        while scope and scope not in found:
            found.append(scope)
            scope = scope.outer
        return found

    def __enter__(self) -> Self:
        self._previous = log.set_owner(_MUTED)
        outer = current()
        self.outer = outer if outer is not self else self.outer
        self.own = self.own or (outer.own if outer else self.own)
        accepted: frozenset[str] = frozenset()
        for scope in self.chain():
            if accepted:
                scope.accepted_inside[self.number] = accepted
            scope.has_inner_scopes |= scope is not self
            accepted |= scope.policy.own_acceptance()
        self.is_async = _is_entered_by_a_coroutine()
        self._is_shared = self.is_async and not _tells_tasks_apart()
        with lock:
            drain()
            running.append(self)
            log.start()
            self.stop_lingering()
            self.install_hooks()
        self._token = innermost.set(self)
        log.set_owner(_SHARED if self._is_shared else self.number)
        return self

    def __exit__(self, *exception: object) -> None:
        previous = log.set_owner(_MUTED)
        with lock:
            if self in running:  # Not so in a forked child.
                drain()
                running.remove(self)
                # Its threads and programs may read on between a generator's items.
                self._is_lingering = self.has_helpers and self.events is not None
                if not self._is_lingering:
                    log.stop()
                if not running:
                    self.remove_hooks()
        if innermost.get() is self:
            innermost.reset(self._token)
            previous = self._previous
            if self._is_shared:
                previous = _SHARED if any(each.is_async for each in running) else 0
        log.set_owner(previous)  # As it was, where an abandoned task is collected.

    def stop_lingering(self) -> None:
        with lock:
            if self._is_lingering:
                self._is_lingering = False
                drain()
                log.stop()

    def __del__(self) -> None:
        if self._is_lingering:
            self.stop_lingering()

    def adopt(self, facts: Mapping[str, str], times: tuple[int, int] = (0, 0)) -> None:
        """Give a manifest to this scope and to those around it."""
        from keepwarm._observe import events

        with lock:
            drain()
            position, previous = log.mark(), log.set_owner(self.number)
            log.note(events.TICK, "", "")
            if log.is_inherited():  # This process was started by another's call.
                for fact, state in facts.items():
                    log.note(events.FACT, fact, state)
            log.set_owner(previous)
            event = (
                position,
                events.MANIFEST,
                "",
                facts,
                0,
                0,
                (0, 0, 0, *times),
                self.number,
                0,
                0,
            )
            for scope in self.chain():
                if scope.events is not None:
                    scope.events.append(event)


def _load_log() -> Any:
    from keepwarm._observe.log import log

    after_fork(_forget)
    return log


def _is_entered_by_a_coroutine() -> bool:
    frame = sys._getframe().f_back
    while frame and str(frame.f_globals.get("__name__")).startswith(("keepwarm.", "contextlib")):
        if frame.f_code.co_flags & (COROUTINE | ASYNC_GENERATOR):
            return True
        frame = frame.f_back
    return False


def _tells_tasks_apart() -> bool:
    """Whether each step of a task will go through the hook on asyncio's handles."""
    asyncio = sys.modules.get("asyncio")
    return bool(asyncio and isinstance(asyncio._get_running_loop(), asyncio.BaseEventLoop))


def drain() -> None:
    """Hand the log's events to the scopes that they concern."""
    with lock:
        for (owner, flags), group in itertools.groupby(log.drain(), key=_WHOSE):
            batch = list(group)
            for scope in _concerned(owner, flags):
                if scope.events is not None:
                    scope.events += batch


def _concerned(owner: int, flags: int) -> list[Scope]:
    from keepwarm._observe import events

    if owner > 0:
        scope = _scopes.get(owner)
        chain = scope.chain() if scope else []
        if found := [each for each in chain if each in running or each._is_lingering]:
            return found
    # A native pool's thread may be working for any call. Counting it for all only adds.
    if owner == _SHARED or flags & events.IN_NATIVE_THREAD:
        return list(running)
    if flags & (events.IN_MAIN_THREAD | events.IN_CHILD):
        return []
    return _with_outer_scopes([each for each in running if each.queued_work])


def _with_outer_scopes(scopes: list[Scope]) -> list[Scope]:
    return list(dict.fromkeys(each for scope in scopes for each in scope.chain()))


def current() -> Scope | None:
    """The scope that this task or thread works for."""
    scope = innermost.get()
    return next((each for each in scope.chain() if each in running), None) if scope else None


def served(pools: bool = False) -> list[Scope]:
    """The current scope. For a thread that was there before: those that may have given it work."""
    if scope := current():
        return [scope]
    threading: Any = sys.modules.get("threading")  # An observer that runs has imported it.
    if not running or threading.current_thread() is threading.main_thread():
        return []
    return [each for each in running if each.queued_work or (pools and each.uses_pools)]


def current_scopes() -> list[Scope]:
    """All that this task or thread works for, innermost first."""
    return _with_outer_scopes(served()) if running else []


def work_for(scope: Scope, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token, previous = innermost.set(scope), log.set_owner(scope.number)
    try:
        return function(*args, **kwargs)
    finally:
        log.set_owner(previous)
        innermost.reset(token)


def unobserved(function: F) -> F:
    """For keepwarm's own work, which is no read of the call that it happens in."""

    @functools.wraps(function)
    def muted(*args: Any, **kwargs: Any) -> Any:
        if not running:
            return function(*args, **kwargs)
        previous = log.set_owner(_MUTED)
        try:
            return function(*args, **kwargs)
        finally:
            log.set_owner(previous)

    return muted  # type: ignore[return-value]


class unobserved_block:
    def __enter__(self) -> None:
        self._previous = log.set_owner(_MUTED) if running else None

    def __exit__(self, *exception: object) -> None:
        if self._previous is not None:
            log.set_owner(self._previous)


def _forget() -> None:
    """In a forked child. One that a call forked goes on writing to that call's log."""
    global lock

    lock = RLock()
    for scope in _scopes.values():
        scope._is_lingering = False
    running.clear()
    if not isinstance(log, type(sys)):
        log.__init__()

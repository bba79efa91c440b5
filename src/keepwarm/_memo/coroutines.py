"""Memoized `async def` functions."""

from __future__ import annotations

import asyncio
import itertools
import time
import weakref
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from keepwarm._engine import Lookup, try_lookup
from keepwarm._memo.call import MemoizedCall
from keepwarm._memo.wrapper import Memoized
from keepwarm._observe.context import unobserved
from keepwarm._store import lock, patience

_FIRST_POLL, _LONGEST_POLL = 0.02, 0.5
_WAIT_FOR_OTHER_TASKS = ("asyncio.locks", "asyncio.queues")


class _BuildInProgress:
    """The task of one loop that builds a key, or waits for another process to."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.task: asyncio.Task[Any] | None = None
        self.finished = 0
        """How many turns have run to their end."""

    def is_blocked(self) -> bool:
        """Whether it waits for a lock, an event or a queue, which a waiter may be holding up."""
        awaited: Any = self.task and self.task.get_coro()
        while frame := getattr(awaited, "cr_frame", None):
            if frame.f_globals.get("__name__") in _WAIT_FOR_OTHER_TASKS:
                return True
            awaited = awaited.cr_await
        return False

    async def take(self) -> bool:
        """False if the wait was given up, or if another's turn ran to its end.

        If that one stored nothing, as when it raised, all who waited then build at once.
        """
        finished = self.finished
        for attempt in itertools.count(1):
            with suppress(TimeoutError):
                async with asyncio.timeout(patience.WITH_AN_IDLE_THREAD):
                    await self.lock.acquire()
                if self.finished != finished:
                    self.lock.release()
                    return False
                self.task = asyncio.current_task()
                return True
            if self.is_blocked() or attempt * patience.WITH_AN_IDLE_THREAD > patience.WHEN_BLIND:
                break
        return False


_turns: weakref.WeakValueDictionary[object, _BuildInProgress] = weakref.WeakValueDictionary()


@asynccontextmanager
async def _sole_builder(lookup: Lookup[Any]) -> AsyncIterator[None]:
    """Wait for other tasks, threads and processes that build this key, with the loop running."""
    try:
        turn = _turns.setdefault((asyncio.get_running_loop(), lookup.address), _BuildInProgress())
    except RuntimeError:  # Another framework's loop, which cannot wait on asyncio's objects.
        turn = None
    if turn is None or not await turn.take():
        yield
        return
    try:
        builder = None
        for attempt in itertools.count(1):
            with lookup.sole_builder() as is_alone:
                if not is_alone:
                    builder = builder or unobserved(patience.Builder)(lookup.store, lookup.address)
                if is_alone or (builder and not unobserved(builder.is_worth_waiting_for)()):
                    yield
                    return
            await asyncio.sleep(min(attempt * _FIRST_POLL, _LONGEST_POLL))
    finally:
        turn.finished += not lock.is_interrupted()
        turn.lock.release()


class MemoizedCoroutine(Memoized[..., Any]):
    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(MemoizedCall(self._keys, args, kwargs))

    async def _run(self, call: MemoizedCall) -> Any:
        try:
            return await self._result_of(call)
        finally:
            call.release()

    async def _result_of(self, call: MemoizedCall) -> Any:
        call.waits = False
        self._misses += 1
        lookup, report = try_lookup(call)
        if lookup is None:
            started = time.perf_counter()
            value = await _build(call)
            report(time.perf_counter() - started)
            return value
        if not (hit := lookup.fetch()):
            async with _sole_builder(lookup):
                if not (hit := lookup.fetch()):
                    lookup.begin()
                    value = await _build(call)
                    lookup.finish(value)
                    return value
        self._count_hit(call, hit)
        return hit.value


async def _build(call: MemoizedCall) -> Any:
    with call.running():
        return await call.keys.function(*call.args, **call.kwargs)

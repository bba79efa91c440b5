"""Memoized `async def` functions."""

from __future__ import annotations

import asyncio
import itertools
import time
import weakref
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from keepwarm._engine import Lookup, try_lookup
from keepwarm._memo.call import Call
from keepwarm._memo.wrapper import Memoized

_FIRST_POLL, _LONGEST_POLL = 0.02, 0.5
_turns: weakref.WeakValueDictionary[object, asyncio.Lock] = weakref.WeakValueDictionary()


@asynccontextmanager
async def _sole_builder(lookup: Lookup[Any]) -> AsyncIterator[None]:
    """Wait for other tasks, threads and processes that build this key, with the loop running."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:  # Another framework's loop, which cannot wait on asyncio's objects.
        yield
        return
    async with _turns.setdefault((loop, lookup.address), asyncio.Lock()):
        for attempt in itertools.count(1):
            with lookup.sole_builder() as is_alone:
                if is_alone:
                    yield
                    return
            await asyncio.sleep(min(attempt * _FIRST_POLL, _LONGEST_POLL))


class MemoizedCoroutine(Memoized[..., Any]):
    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(Call(self._keys, args, kwargs))

    async def _run(self, call: Call) -> Any:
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


async def _build(call: Call) -> Any:
    try:
        with call.watching():
            return await call.keys.function(*call.args, **call.kwargs)
    finally:
        call.conclude()

"""Memoized generators. Items pass through as they come, and are stored once there are no more."""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator, Generator, Iterator
from itertools import islice
from typing import Any

from keepwarm._engine import Lookup, Payload, try_lookup
from keepwarm._errors import UncacheableError
from keepwarm._memo.call import Call, same_meaning
from keepwarm._memo.wrapper import Memoized
from keepwarm._observe import unobserved


class Stream(Call):
    """Its value is a list: the items, and then what the generator returned.

    The first segment holds how many of the others belong to each.
    """

    def __init__(self, *call: Any) -> None:
        super().__init__(*call)
        self._counts: list[int] = []
        self._segments: list[bytes] = []
        self._room = 0
        self._seconds = 0.0
        self._lookup: Lookup[Any] | None = None

    def begin(self, lookup: Lookup[Any] | None) -> None:
        self._lookup = lookup
        if lookup:
            lookup.begin()
            self._room = lookup.settings.max_size

    @unobserved
    def record(self, item: object, started: float) -> None:
        """Copy an item now, as the consumer or the generator may go on to change it."""
        self._seconds += time.perf_counter() - started
        if not self._lookup or self._fault:
            return
        try:
            segments = self.encode(item)
        except UncacheableError as cause:
            self.give_up(str(cause))
            return
        self._counts.append(len(segments))
        self._segments += map(bytes, segments)
        self._room -= sum(segment.nbytes for segment in segments)
        if self._room < 0:
            self.give_up("it yields more than max_size")

    def give_up(self, cause: str) -> None:
        self._fault = UncacheableError(cause)
        self._segments.clear()

    def finish(self) -> None:
        self.conclude()
        if self._lookup:
            self._lookup.finish(None, self._seconds)

    def dump(self, value: Any) -> Payload:
        if self._fault:
            raise self._fault
        return Payload([*self.encode(self._counts), *self._segments], self._conditions)

    def load(self, segments: list[memoryview]) -> list[Any]:
        rest = iter(segments[1:])
        return [self.decode(list(islice(rest, count))) for count in self.decode(segments[:1])]

    def matches(self, segments: list[memoryview], value: Any) -> bool:
        fresh = [memoryview(segment) for segment in self.dump(value).segments]
        return segments == fresh or same_meaning(self.load(segments), self.load(fresh))


_STEERED = "a value or an exception was sent into it, and the key has neither"


class _MemoizedStream(Memoized[..., Any]):
    __slots__ = ()
    _job = Stream

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(Stream(self._keys, args, kwargs))

    def _stored_items(self, call: Stream) -> list[Any] | None:
        # No lock is held: it would stay held for as long as the consumer pleases.
        self._misses += 1
        lookup, report = try_lookup(call)
        if lookup and (hit := lookup.fetch()):
            self._count_hit(call, hit)
            return hit.value  # type: ignore[no-any-return]
        report(0.0)
        call.begin(lookup)
        return None


class MemoizedGenerator(_MemoizedStream):
    __slots__ = ()

    def _run(self, call: Any) -> Generator[Any, Any, Any]:
        items = self._stored_items(call)
        sent, thrown, replayed = None, None, 0
        if items is not None:
            for replayed, item in enumerate(items[:-1], start=1):  # noqa: B007
                try:
                    sent = yield item
                except Exception as error:
                    thrown = error
                if sent is not None or thrown:
                    break  # Only the real generator can answer that.
            else:
                return items[-1]
        generator = call.keys.function(*call.args, **call.kwargs)
        try:
            _skip(generator, replayed)
            while True:
                if sent is not None or thrown:
                    call.give_up(_STEERED)
                started = time.perf_counter()
                try:
                    with call.watching():
                        item = generator.throw(thrown) if thrown else generator.send(sent)
                except StopIteration as end:
                    result = end.value
                    break
                call.record(item, started)
                try:
                    sent, thrown = (yield item), None
                except Exception as error:
                    thrown = error
        finally:
            generator.close()
        call.record(result, started)
        call.finish()
        return result


def _skip(generator: Iterator[Any], count: int) -> None:
    for _ in islice(generator, count):
        pass


class MemoizedAsyncGenerator(_MemoizedStream):
    __slots__ = ()

    async def _run(self, call: Any) -> AsyncGenerator[Any, Any]:
        items = self._stored_items(call)
        sent, thrown, replayed = None, None, 0
        if items is not None:
            for replayed, item in enumerate(items[:-1], start=1):  # noqa: B007
                try:
                    sent = yield item
                except Exception as error:
                    thrown = error
                if sent is not None or thrown:
                    break
            else:
                return
        generator = call.keys.function(*call.args, **call.kwargs)
        try:
            for _ in range(replayed):
                await anext(generator)
            while True:
                if sent is not None or thrown:
                    call.give_up(_STEERED)
                started = time.perf_counter()
                try:
                    with call.watching():
                        item = await (generator.athrow(thrown) if thrown else generator.asend(sent))
                except StopAsyncIteration:
                    break
                call.record(item, started)
                try:
                    sent, thrown = (yield item), None
                except Exception as error:
                    thrown = error
        finally:
            await generator.aclose()
        call.record(None, started)
        call.finish()

"""Memoized generators. Items pass through as they come, and are stored once there are no more."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import AsyncGenerator, Generator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import islice
from typing import Any

from keepwarm import _codecs
from keepwarm._engine import Lookup, Payload, try_lookup
from keepwarm._errors import UncacheableError
from keepwarm._memo.call import MemoizedCall
from keepwarm._memo.effects import Effects
from keepwarm._memo.wrapper import Memoized
from keepwarm._observe import unobserved
from keepwarm._state.steadiness import KeyStability

_STEERED = "a value or an exception was sent into it, and the key has neither"
# A hit has to check between items too, so it gains nothing where that is most of the time.
_SLOW_CHECK, _FREE_CHECKING = 2e-4, 0.5


class Stream(MemoizedCall):
    """Its value is a list: the items, and then what the generator returned.

    The first segment holds how many of the others belong to each.
    """

    def __init__(self, *call: Any) -> None:
        super().__init__(*call)
        self._counts: list[int] = []
        self._segments: list[bytes] = []
        self._room = 0
        self._seconds = self._checking = 0.0
        self._lookup: Lookup[Any] | None = None
        self._steadiness: KeyStability | None = None

    def begin(self, lookup: Lookup[Any] | None) -> None:
        self._lookup = lookup
        if lookup:
            lookup.begin()
            self._room = lookup.settings.max_size

    @unobserved
    def note_start(self) -> None:
        if self.walk:
            self._steadiness = KeyStability(
                self.walk, partial(self.keys.walk_again, self.arguments)
            )

    @unobserved
    def hand_out(self, stored: Any) -> Any:
        """An item of a hit, with streams and generators where they were when it was made."""
        assert self.walk and self._steadiness
        item, effects = Effects.split(stored)
        effects.repeat(self.walk)
        self._steadiness.pause()
        return item

    @unobserved
    def is_steady(self) -> bool:
        """Whether the key still holds, after the consumer has had its turn."""
        return self._steadiness is None or self._steadiness.holds()

    def catching_up(self, items: int) -> AbstractContextManager[object]:
        """For the real generator to make the items again that a hit has handed out."""
        return self._steadiness.rewound() if items and self._steadiness else nullcontext()

    def resume(self, is_steered: bool) -> None:
        """Call before each step of the real generator."""
        if is_steered:
            self.give_up(_STEERED)
        elif self._lookup and not self._fault and self._counts:
            started = time.perf_counter()
            if not self.is_steady():
                self.give_up("what it can reach was changed between two of its items")
            if (seconds := time.perf_counter() - started) > _SLOW_CHECK:
                self._checking += seconds
            if self._checking > _FREE_CHECKING + self._seconds:
                self.give_up("checking its arguments between items takes longer than making them")

    @unobserved
    def record(self, item: object, started: float) -> None:
        """Copy an item now, as the consumer or the generator may go on to change it."""
        self._seconds += time.perf_counter() - started
        if not self._lookup or self._fault:
            return
        assert self.run and self._steadiness
        self._steadiness.pause()
        self.effects = Effects(self.run.state.moves())
        try:
            segments = self.encode(self.effects.around(item))
        except UncacheableError as cause:
            self.give_up(str(cause))
            return
        self._counts.append(len(segments))
        self._segments += map(bytes, segments)
        self._room -= sum(segment.nbytes for segment in segments)
        if self._room < 0:
            self.give_up("it yields more than max_size")

    def give_up(self, cause: str) -> None:
        super().give_up(cause)
        self._segments.clear()

    def finish(self) -> None:
        self.conclude()
        if self._lookup:
            self._lookup.finish(None, self._seconds)

    def dump(self, value: Any) -> Payload:
        self.check_is_storable()
        counts = _codecs.dump(self._counts, self.name_of)
        return Payload([*counts, *self._segments], self.conditions, self.notes())

    def load(self, segments: list[memoryview]) -> list[Any]:
        rest = iter(segments[1:])
        return [self.decode(list(islice(rest, count))) for count in self.decode(segments[:1])]

    def matches(self, segments: list[memoryview], value: Any) -> bool:
        fresh = [memoryview(segment) for segment in self.dump(value).segments]
        return segments == fresh or self.are_alike(self.load(segments), self.load(fresh))


class _MemoizedStream(Memoized[..., Any]):
    __slots__ = ()
    _job = Stream

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(Stream(self._keys, args, kwargs))

    def _stored_items(self, call: Stream) -> list[Any] | None:
        # No lock is held: it would stay held for as long as the consumer pleases.
        self._misses += 1
        lookup, report = try_lookup(call)
        call.note_start()
        if lookup and (hit := lookup.fetch()):
            self._count_hit(call, hit)
            return hit.value  # type: ignore[no-any-return]
        report(0.0)
        call.begin(lookup)
        return None


class MemoizedGenerator(_MemoizedStream):
    __slots__ = ()

    def _run(self, call: Any) -> Generator[Any, Any, Any]:
        try:
            return (yield from self._items(call))
        finally:
            call.release()

    def _items(self, call: Stream) -> Generator[Any, Any, Any]:
        items = self._stored_items(call)
        sent, thrown, replayed = None, None, 0
        if items is not None:
            for replayed, item in enumerate(items[:-1], start=1):  # noqa: B007
                try:
                    sent = yield call.hand_out(item)
                except Exception as error:
                    thrown = error
                if sent is not None or thrown or not call.is_steady():
                    break  # Only the real generator can answer that.
            else:
                return call.hand_out(items[-1])
        generator = call.keys.function(*call.args, **call.kwargs)
        try:
            with call.catching_up(replayed):
                deque(islice(generator, replayed), maxlen=0)
            while True:
                call.resume(is_steered=sent is not None or thrown is not None)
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


class MemoizedAsyncGenerator(_MemoizedStream):
    __slots__ = ()

    async def _run(self, call: Any) -> AsyncGenerator[Any, Any]:
        try:
            items = self._stored_items(call)
            sent, thrown, replayed = None, None, 0
            if items is not None:
                for replayed, item in enumerate(items[:-1], start=1):  # noqa: B007
                    try:
                        sent = yield call.hand_out(item)
                    except Exception as error:
                        thrown = error
                    if sent is not None or thrown or not call.is_steady():
                        break
                else:
                    call.hand_out(items[-1])
                    return
            generator = call.keys.function(*call.args, **call.kwargs)
            try:
                with call.catching_up(replayed):
                    for _ in range(replayed):
                        await anext(generator)
                while True:
                    call.resume(is_steered=sent is not None or thrown is not None)
                    started = time.perf_counter()
                    try:
                        with call.watching():
                            item = await (
                                generator.athrow(thrown) if thrown else generator.asend(sent)
                            )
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
        finally:
            call.release()

"""One call of a memoized function, as a job for the engine."""

from __future__ import annotations

import functools
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from keepwarm import _codecs
from keepwarm._config import Settings, settings
from keepwarm._engine import Job, Payload, UnusableEntryError
from keepwarm._engine.watched import (
    CHECKED,
    WatchedRun,
    outside_conditions,
    refuse_changes,
    unmet_condition,
)
from keepwarm._errors import SettingError, UncacheableError
from keepwarm._events import Miss
from keepwarm._fingerprint import Parts, Walk, fingerprint
from keepwarm._fingerprint.rules.attributes import left_out
from keepwarm._memo.keys import Keys
from keepwarm._memo.options import Options
from keepwarm._observe import passing_through, replay, unobserved
from keepwarm._observe.terms import CLOCK_SKEW
from keepwarm._state import StateWalk
from keepwarm._state.live import LiveObjects, MissingObjectError
from keepwarm._store import LocalStore, Record

BACKEND = "memoize"
HOME = "home"
"""The note of a record that holds `Options.home`."""


def settings_for(options: Options) -> Settings:
    return settings()._replace(dir=options.folder) if options.folder else settings()


def store_for(options: Options, folder: str) -> LocalStore:
    if options.save_at_exit:
        from keepwarm._store.deferred import DeferredStore

        return DeferredStore(folder)
    return LocalStore(folder)


class Moved(NamedTuple):
    """The stored result of a call that moved streams or random generators on."""

    value: Any
    moves: list[tuple[object, object]]


class Call(Job[Any]):
    backend = BACKEND

    def __init__(self, keys: Keys, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.keys = keys
        self.name = keys.options.name
        self.args, self.kwargs = args, kwargs
        self.arguments = keys.binder.bind(args, kwargs)
        self.refreshes = False
        self.locks = not keys.options.save_at_exit
        self.walk: StateWalk | None = None
        self.live: LiveObjects | None = None
        self.loaded: list[memoryview] = []
        self.run: WatchedRun | None = None
        self._moves: list[tuple[object, object]] = []
        self._has_changed_state = self._is_unchecked = False
        self._fault: UncacheableError | None = None
        self._conditions: dict[str, str] | None = None

    def settings(self) -> Settings:
        current = settings_for(self.keys.options)
        if self.refreshes:
            return current._replace(mode="refresh" if current.writes else "off")
        return current

    def open_store(self, folder: str) -> LocalStore:
        return store_for(self.keys.options, folder)

    def parts(self) -> Parts:
        try:
            self.walk = self.keys.call_walk(self.arguments)
        except (UncacheableError, SettingError):
            raise
        except Exception as fault:
            raise UncacheableError(f"keying it raised {type(fault).__name__}: {fault}") from fault
        self.live = LiveObjects(self.walk)
        parts = self.walk.all_parts()
        if home := self.keys.options.home:
            parts.notes[HOME] = home
        return parts

    def refuses(self, record: Record) -> Miss | None:
        ttl = self.keys.options.ttl
        if ttl is not None and not -min(ttl, CLOCK_SKEW) <= time.time() - record.created < ttl:
            return Miss("expired", f"the entry expired: it is older than ttl, {ttl:g} s")
        assert self.walk
        options = self.keys.options
        self._is_unchecked = CHECKED not in record.conditions and options.version is None
        return unmet_condition(record.conditions, options.terms(), self.walk)

    def served(self, record: Record) -> dict[str, str]:
        """Leave things as the call would have. Gives what a repeat of the hit rests on."""
        conditions = outside_conditions(record.conditions)
        conditions = self.keys.options.terms().for_callers(conditions, record.created)
        replay(conditions)
        if self._moves:
            from keepwarm._state.watch import move_on

            assert self.walk
            move_on(self.walk, self._moves)
        return conditions

    @unobserved
    def watching(self) -> AbstractContextManager[object]:
        """The context in which the function's body runs. It may be entered many times."""
        options = self.keys.options
        if self.walk and self.run is None and self._fault is None:
            again = functools.partial(self.keys.whole_walk, self.arguments)
            try:
                # A versioned key does not follow the code, but the code may still change state.
                reach = self.walk if options.version is None else again(None)
                self.run = WatchedRun(reach, again, options.terms())
            except Exception as fault:
                self._fault = UncacheableError(f"observing it raised {fault!r}")
        return self.run or passing_through(options.terms())

    @unobserved
    def conclude(self) -> None:
        """Call when the body has ended, even by an exception, to note what it left behind."""
        if not (run := self.run):
            return
        options = self.keys.options
        try:
            changes = run.changes()
            self._has_changed_state = bool(changes)
            if options.like_joblib:
                changes = [each for each in changes if each.kind != "argument"]
            if options.allow_mutation is not True:
                refuse_changes(run, changes, options.allow_mutation)
            self._moves = run.state.moves()
            self._conditions = run.conditions()
        except UncacheableError as cause:
            self._fault = cause.with_traceback(None)
        except Exception as fault:
            self._fault = UncacheableError(f"observing it raised {fault!r}")

    def release(self) -> None:
        """Call last. The cycles of a walk would hold the arguments until the next collection."""
        for walk in (self.walk, self.run and self.run.state.walk):
            if walk:
                walk.release()
        if self.run:
            vars(self.run.state.log).clear()
        vars(self).clear()

    def build(self) -> Any:
        try:
            with self.watching():
                return self.keys.function(*self.args, **self.kwargs)
        finally:
            self.conclude()

    def dump(self, value: Any) -> Payload:
        if self._fault:
            raise UncacheableError(*self._fault.args)
        return Payload(self.encode(self.with_moves(value)), self._conditions)

    def with_moves(self, value: Any) -> Any:
        return Moved(value, self._moves) if self._moves else value

    def load(self, segments: list[memoryview]) -> Any:
        self.loaded = segments
        return self.take_moves(self.decode(segments))

    def take_moves(self, stored: Any) -> Any:
        stored, self._moves = stored if type(stored) is Moved else (stored, [])
        return stored

    def encode(self, value: object) -> list[memoryview]:
        assert self.walk and self.live
        live = self.live
        reference_to = live.reference_to if live.tokens else None
        if self._has_changed_state:  # A hit skips the change, so only a copy can show it.
            moved = {id(obj) for obj, _ in self._moves}
            reference_to = lambda obj: live.reference_to(obj) if id(obj) in moved else None  # noqa: E731
        dropped = functools.partial(left_out, walk=Walk(self.walk.own))
        return _codecs.dump(value, self.walk.name_of, reference_to, dropped)

    def decode(self, segments: Sequence[bytes | memoryview]) -> Any:
        assert self.walk and self.live
        try:
            value = _codecs.load(segments, self.walk.named, self.live.find)
        except MissingObjectError as cause:
            raise UnusableEntryError(str(cause)) from None
        if self._is_unchecked and self.live.tokens:
            from keepwarm._state.earlier_entries import may_be_a_copy

            if may_be_a_copy(value, self.live, self.walk):
                raise UnusableEntryError("keepwarm 0.1 stored a copy of what may be an argument")
        return value

    def matches(self, segments: list[memoryview], value: Any) -> bool:
        # Equal values need not have equal pickles, and a pickle may lose what does not matter.
        fresh = self.encode(self.with_moves(value))
        return segments == fresh or same_meaning(self.decode(segments), self.decode(fresh))


def same_meaning(stored: object, fresh: object) -> bool:
    try:
        return fingerprint(stored) == fingerprint(fresh)
    except UncacheableError:
        return False

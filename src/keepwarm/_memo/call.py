"""One call of a memoized function, as a job for the engine."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from keepwarm import _codecs
from keepwarm._config import Settings, settings
from keepwarm._engine import Job, Payload
from keepwarm._errors import SettingError, UncacheableError
from keepwarm._events import Miss
from keepwarm._fingerprint import Parts, fingerprint
from keepwarm._fingerprint.calls import CallWalk
from keepwarm._memo.effects import Effects
from keepwarm._memo.keys import Keys, parts_of
from keepwarm._memo.options import Options
from keepwarm._observe import changed_input, passing_through, replay, unobserved
from keepwarm._observe.terms import CLOCK_SKEW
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


class Call(Job[Any]):
    backend = BACKEND

    def __init__(self, keys: Keys, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.keys = keys
        self.name = keys.options.name
        self.args, self.kwargs = args, kwargs
        self.arguments = keys.binder.bind(args, kwargs)
        self.refreshes = False
        self.locks = not keys.options.save_at_exit
        self.walk: CallWalk | None = None
        self.loaded: list[memoryview] = []
        self._effects: Effects | None = None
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
            self.walk = self.keys.call_walk(self.keys.function_walk(), self.arguments)
        except (UncacheableError, SettingError):
            raise
        except Exception as fault:
            raise UncacheableError(f"keying it raised {type(fault).__name__}: {fault}") from fault
        parts = parts_of(self.walk)
        if home := self.keys.options.home:
            parts.notes[HOME] = home
        return parts

    def refuses(self, record: Record) -> Miss | None:
        ttl = self.keys.options.ttl
        if ttl is not None and not -min(ttl, CLOCK_SKEW) <= time.time() - record.created < ttl:
            return Miss("expired", f"the entry expired: it is older than ttl, {ttl:g} s")
        return changed_input(record.conditions, self.keys.options.terms(), self.walk)

    def served(self, record: Record) -> dict[str, str]:
        """Leave things as the call would have. Gives what a repeat of the hit rests on."""
        conditions = self.keys.options.terms().for_callers(record.conditions, record.created)
        replay(conditions)
        return conditions

    @unobserved
    def watching(self) -> AbstractContextManager[object]:
        """The context in which the function's body runs. It may be entered many times."""
        if self.walk and self._effects is None and self._fault is None:
            try:
                self._effects = Effects(self.keys, self.walk, self.arguments)
            except Exception as fault:
                self._fault = UncacheableError(f"observing it raised {fault!r}")
        if self._effects:
            return self._effects.observer
        return passing_through(self.keys.options.terms())

    @unobserved
    def conclude(self) -> None:
        """Call when the body has ended, even by an exception, to note what it left behind."""
        if self._effects:
            try:
                self._conditions = self._effects.conclude()
            except UncacheableError as cause:
                self._fault = cause
            except Exception as fault:
                self._fault = UncacheableError(f"observing it raised {fault!r}")

    def build(self) -> Any:
        try:
            with self.watching():
                return self.keys.function(*self.args, **self.kwargs)
        finally:
            self.conclude()

    def dump(self, value: Any) -> Payload:
        if self._fault:
            raise self._fault
        return Payload(self.encode(value), self._conditions)

    def load(self, segments: list[memoryview]) -> Any:
        self.loaded = segments
        return self.decode(segments)

    def encode(self, value: object) -> list[memoryview]:
        return _codecs.dump(value, self._name_of)

    def decode(self, segments: Sequence[bytes | memoryview]) -> Any:
        assert self.walk
        return _codecs.load(segments, self.walk.named)

    def _name_of(self, obj: object) -> str | None:
        assert self.walk
        return self.walk.name_of(obj)

    def matches(self, segments: list[memoryview], value: Any) -> bool:
        # Equal values need not have equal pickles, and a pickle may lose what does not matter.
        fresh = self.encode(value)
        return segments == fresh or same_meaning(self.decode(segments), self.decode(fresh))


def same_meaning(stored: object, fresh: object) -> bool:
    try:
        return fingerprint(stored) == fingerprint(fresh)
    except UncacheableError:
        return False

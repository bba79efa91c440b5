"""One call of a memoized function, as a job for the engine."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from keepwarm import _codecs
from keepwarm._config import Settings, settings
from keepwarm._engine import Job, Lookup, Payload, UnusableEntryError
from keepwarm._engine.watched import (
    CHECKED,
    WatchedRun,
    outside_conditions,
    refuse_changes,
    unmet_condition,
)
from keepwarm._errors import SettingError, UncacheableError
from keepwarm._events import Miss
from keepwarm._fingerprint import Parts, Walk, digest_of_text
from keepwarm._fingerprint.rules.attributes import left_out
from keepwarm._memo.effects import KEPT, NO_EFFECTS, Effects, as_written
from keepwarm._memo.interrupts import noting_interrupts
from keepwarm._memo.keys import KeyBuilder
from keepwarm._memo.options import Options, paths_among
from keepwarm._observe import hand_up, passing_through, replay, unobserved
from keepwarm._observe.policy import CLOCK_SKEW
from keepwarm._state import StateWalk
from keepwarm._state.live import LiveObjects, MissingObjectError
from keepwarm._store import LocalStore, Record
from keepwarm._store.record import LABEL

if TYPE_CHECKING:
    from keepwarm._memo.outputs import Outputs
    from keepwarm._state.changes import Change

BACKEND = "memoize"
OF_A_MEMORY = "memory"
_LONGEST_LABEL = 200
HOME = "home"
"""The note of a record that holds `Options.home`."""


def settings_for(options: Options) -> Settings:
    return settings()._replace(dir=options.folder) if options.folder else settings()


def store_for(options: Options, folder: str) -> LocalStore:
    if options.save_at_exit:
        from keepwarm._store.deferred import DeferredStore

        return DeferredStore(folder)
    return LocalStore(folder)


class MemoizedCall(Job[Any]):
    backend = BACKEND

    def __init__(self, keys: KeyBuilder, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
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
        self.effects = NO_EFFECTS
        self._has_changed_state = self._is_unchecked = False
        self._fault: UncacheableError | None = None
        self.conditions: dict[str, str] | None = None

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
        if self.keys.options.like_joblib:
            parts.notes[OF_A_MEMORY] = "yes"
        return parts

    def with_arguments(self, given: Any) -> Any:
        """For an option that may be a function of the call's arguments."""
        return given(*self.args, **self.kwargs) if callable(given) else given

    def notes(self) -> dict[str, str]:
        label = self.keys.options.label
        return {} if label is None else {LABEL: str(self.with_arguments(label))[:_LONGEST_LABEL]}

    def outputs(self) -> Outputs:
        from keepwarm._memo.outputs import Outputs

        return Outputs(paths_among(self.with_arguments(self.keys.options.outputs)))

    def is_worth_storing(self, value: Any) -> bool:
        store_if = self.keys.options.store_if
        return store_if is None or bool(store_if(value))

    def metadata(self, created: float, seconds: float) -> dict[str, Any]:
        """As joblib has it. The arguments are this call's, since a record holds no values."""
        given = {
            name: repr(value)
            for name, value in self.arguments.items()
            if name not in self.keys.options.ignore
        }
        return {"time": created, "duration": seconds, "input_args": given}

    def has_expired(self, record: Record) -> Miss | None:
        ttl, is_valid = self.keys.options.ttl, self.keys.options.is_valid
        if ttl is not None and not -min(ttl, CLOCK_SKEW) <= time.time() - record.created < ttl:
            return Miss("expired", f"the entry expired: it is older than ttl, {ttl:g} s")
        if is_valid and not is_valid(self.metadata(record.created, record.seconds)):
            return Miss("expired", "cache_validation_callback refused the entry")
        return None

    def refuses(self, record: Record) -> Miss | None:
        assert self.walk
        options = self.keys.options
        self._is_unchecked = CHECKED not in record.conditions and options.version is None
        if miss := self.has_expired(record):
            return miss
        if (current := self.settings()).remote:
            forgotten = self.open_store(current.dir).note(
                forgotten_note(self.walk.all_parts().key())
            )
            if forgotten and record.created * 1e6 <= int(forgotten):
                return Miss("new", "it was forgotten")
        conditions = record.conditions
        if any(name.startswith(KEPT) for name in conditions):
            conditions = self.outputs().left_to_check(conditions)
        return unmet_condition(conditions, options.policy(), self.walk)

    def served(self, record: Record) -> dict[str, str]:
        """Leave things as the call would have. Gives what a repeat of the hit rests on."""
        conditions = outside_conditions(as_written(record.conditions))
        conditions = self.keys.options.policy().for_callers(conditions, record.created)
        replay(conditions)
        self._bind_callers()
        if self.effects is not NO_EFFECTS:
            assert self.walk
            self.effects.repeat(self.walk)
        return conditions

    def _bind_callers(self) -> None:
        if self.keys.options.is_valid:
            hand_up(
                {"fault .": f"only a callback tells how long the result of {self.name} is good"}
            )

    @unobserved
    def watching(self) -> AbstractContextManager[object]:
        """The context in which the function's body runs. It may be entered many times."""
        options = self.keys.options
        if self.walk and self.run is None and self._fault is None:
            again = functools.partial(self.keys.whole_walk, self.arguments)
            try:
                # A versioned key does not follow the code, but the code may still change state.
                reach = self.walk if options.version is None else again(None)
                self.run = WatchedRun(reach, again, options.policy())
            except Exception as fault:
                self._fault = UncacheableError(f"observing it raised {fault!r}")
        return self.run or passing_through(options.policy())

    @unobserved
    def conclude(self) -> None:
        """Call when the body has ended, even by an exception, to note what it left behind."""
        self._bind_callers()
        if not (run := self.run):
            return
        options = self.keys.options
        try:
            changes = [each for each in run.changes() if not self.is_expected(each)]
            self._has_changed_state = bool(changes)
            if options.like_joblib:
                changes = [each for each in changes if each.kind != "argument"]
            if options.allow_mutation is not True:
                refuse_changes(run, changes, options.allow_mutation)
            missing = run.observer.found_missing() if options.outputs else set()
            self.conditions = run.conditions()
            has_written = any(name.startswith("output ") for name in self.conditions)
            if options.allow_mutation is not True and run.state.has_drawn(has_written):
                raise UncacheableError(
                    "it draws on a pyplot figure that stays open, which a hit would not do. Return "
                    "the data, or close the figure. If a hit may skip it, pass allow_mutation=True."
                )
            self.effects = self.effects._replace(moves=run.state.moves())
            if options.outputs:
                self.conditions, files = self.outputs().take(self.conditions, missing)
                self.effects = self.effects._replace(files=files)
        except SettingError:
            raise
        except UncacheableError as cause:
            self._fault = cause.with_traceback(None)
        except Exception as fault:
            self._fault = UncacheableError(f"observing it raised {fault!r}")

    def is_expected(self, change: Change) -> bool:
        """Whether the result itself holds the change."""
        return False

    def give_up(self, cause: str) -> None:
        self._fault = UncacheableError(cause)

    @unobserved
    def forget(self) -> bool:
        lookup = Lookup(self)
        was_there = any(lookup.store.entries(lookup.address))
        lookup.store.remove(lookup.address)
        if lookup.settings.remote:  # Others may want it, so it stays there.
            LocalStore(lookup.settings.dir).write_note(
                forgotten_note(lookup.address.key), str(time.time_ns() // 1000)
            )
        return was_there

    def release(self) -> None:
        """Call last. The cycles of a walk would hold the arguments until the next collection."""
        for walk in (self.walk, self.run and self.run.state.walk):
            if walk:
                walk.release()
        if self.run:
            vars(self.run.state.log).clear()
        vars(self).clear()

    @contextmanager
    def running(self) -> Iterator[None]:
        """`watching` and `conclude`, for a body that runs in one go."""
        interrupted = functools.partial(self.give_up, "it was interrupted, and may not be finished")
        try:
            with noting_interrupts(interrupted) if self.walk else nullcontext(), self.watching():
                if not (self.keys.options.replay and self.run):
                    yield
                    return
                from keepwarm._memo.printing import recorded

                with recorded(self.run.observer) as printed:
                    self.effects = self.effects._replace(printed=printed)
                    yield
        finally:
            self.conclude()

    def build(self) -> Any:
        with self.running():
            return self.keys.function(*self.args, **self.kwargs)

    def check_is_storable(self) -> None:
        if self._fault:
            raise UncacheableError(*self._fault.args)

    def dump(self, value: Any) -> Payload:
        self.check_is_storable()
        return Payload(self.encode(self.effects.around(value)), self.conditions, self.notes())

    def load(self, segments: list[memoryview]) -> Any:
        self.loaded = segments
        value, self.effects = Effects.split(self.decode(segments))
        if not self.is_worth_storing(value):
            raise UnusableEntryError("store_if refuses the stored result")
        if self.effects.files:
            self.outputs().put_back(self.effects.files)
        return value

    def encode(self, value: object) -> list[memoryview]:
        assert self.walk and self.live
        live = self.live
        reference_to = live.reference_to if live.tokens else None
        if self._has_changed_state:  # A hit skips the change, so only a copy can show it.
            moved = {id(obj) for obj, _ in self.effects.moves}
            reference_to = lambda obj: live.reference_to(obj) if id(obj) in moved else None  # noqa: E731
        return self.compressed(self.pickled(value, self.name_of, reference_to))

    def pickled(self, value: object, name_of: Any, reference_to: Any) -> list[memoryview]:
        return _codecs.dump(value, name_of, reference_to, self._left_out)

    @functools.cached_property
    def _left_out(self) -> Any:
        assert self.walk
        return functools.partial(left_out, walk=Walk(self.walk.own))

    def compressed(self, segments: list[memoryview]) -> list[memoryview]:
        return _codecs.compressed(segments, self.keys.options.compress)

    def name_of(self, obj: object) -> str | None:
        assert self.walk
        return self.walk.name_of(obj)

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
        fresh = self.encode(self.effects.around(value))
        return segments == fresh or self.are_alike(
            *(Effects.split(self.decode(each))[0] for each in (segments, fresh))
        )

    def are_alike(self, stored: object, fresh: object) -> bool:
        from keepwarm._memo.differences import first_difference

        if difference := first_difference(stored, fresh):
            self.mismatch = f": {difference}"
        return difference is None


def forgotten_note(key: str) -> str:
    """The note with the time, in microseconds, up to which a shared store's entries are refused."""
    return digest_of_text(f"forgotten {key}").hex()[:32]

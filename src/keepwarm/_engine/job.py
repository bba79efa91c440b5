"""What a back end supplies to the engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from keepwarm._config import Settings, settings
from keepwarm._events import Miss, Subject
from keepwarm._fingerprint import Parts
from keepwarm._store import Entry, LocalStore, Record, Segment

T = TypeVar("T")
C = TypeVar("C", bound=NamedTuple)


class Payload(NamedTuple):
    segments: Sequence[Segment]
    conditions: dict[str, Any] | None = None
    """JSON that `Job.refuses` is shown before a later hit."""
    notes: dict[str, str] | None = None


def conditions_in(record: Record, kind: type[C]) -> C:
    """A record's conditions as a back end's named tuple, whose fields all have defaults."""
    defaults = kind._field_defaults
    return kind._make(record.conditions.get(name, defaults[name]) for name in kind._fields)


def as_conditions(typed: NamedTuple) -> dict[str, Any]:
    """The reverse of `conditions_in`. A field that has its default is left out."""
    defaults = typed._field_defaults
    return {name: value for name, value in typed._asdict().items() if value != defaults[name]}


class UnusableEntryError(Exception):
    """A sound entry cannot serve here. Unlike other failures to load, this is no fault."""


class Job(ABC, Generic[T]):
    """One piece of work that is worth keeping."""

    backend: str
    name: str
    """The function's dotted name. It groups entries, so that a miss can be explained."""

    waits = True
    """Whether to wait for another process that is building the same key."""

    locks = True
    """Whether a build is worth a lock at all."""

    created: float | None = None
    """For an entry that takes over older results: their time."""

    mismatch = ""
    """Set by `matches`: where the two results differ, as the end of a sentence."""

    def settings(self) -> Settings:
        return settings()

    def subject(self) -> Subject:
        return Subject(self.backend, self.name, self.settings().dir)

    def open_store(self, folder: str) -> LocalStore:
        return LocalStore(folder)

    @abstractmethod
    def parts(self) -> Parts:
        """All that the result depends on. Raises UncacheableError if that cannot be known."""

    @abstractmethod
    def build(self) -> T:
        """Do the work. Its exceptions are the user's, and pass through."""

    @abstractmethod
    def dump(self, value: T) -> Payload:
        """Raises UncacheableError, with the cause, if the value must not be stored."""

    @abstractmethod
    def load(self, segments: list[memoryview]) -> T:
        """The reverse of `dump`, on bytes that have passed their check."""

    def substitutes(self) -> list[dict[str, bytes]]:
        """Other digests for some parts, under which an entry serves too. The best come first."""
        return []

    def refuses(self, record: Record) -> Miss | None:
        """Why an entry under the right key is no hit all the same."""
        return None

    def is_worth_storing(self, value: T) -> bool:
        return True

    def recall(self, entry: Entry) -> Any:
        """What an entry gave when this process last loaded it, if the job has kept that."""
        return None

    def rank(self, record: Record) -> int:
        """Of the entries under one key, those of a higher rank are tried first."""
        return 0

    def matches(self, segments: list[memoryview], value: T) -> bool:
        """For `verify` mode: whether a stored entry means the same as a value just built."""
        return segments == [memoryview(segment) for segment in self.dump(value).segments]

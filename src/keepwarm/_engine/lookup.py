"""One call's way through the cache. Every fault on it ends in a miss and one warning."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from keepwarm._config import settings
from keepwarm._engine.changes import describe_miss, note_call, why_outdated
from keepwarm._engine.counting import count_hit, count_miss
from keepwarm._engine.job import Job, UnusableEntryError
from keepwarm._errors import CacheMissError, KeepwarmWarning, UncacheableError, VerificationError
from keepwarm._events import Miss, warn_of_disk_fault, warn_once
from keepwarm._fingerprint import digest_of_text
from keepwarm._observe.context import unobserved, unobserved_block
from keepwarm._shipping.attached import Attached, bundles
from keepwarm._shipping.bundle import BACK_ENDS
from keepwarm._store import Address, DamageError, Entry, GoneError, LocalStore, Record
from keepwarm._store.local import largest_result
from keepwarm._store.record import entry_for

if TYPE_CHECKING:
    from keepwarm._remote.shared import SharedKey

T = TypeVar("T")
U = TypeVar("U")


class Hit(NamedTuple, Generic[T]):
    value: T
    entry: Entry


def group_of(backend: str, name: str) -> str:
    return digest_of_text(f"{backend} {name}").hex()[:32]


@unobserved
def refuse(name: str, cause: UncacheableError) -> None:
    """Say that work goes uncached: by a warning, or by an error where the settings ask."""
    message = f"{name} is not cached: {cause}"
    if settings().mode == "require":
        raise CacheMissError(message) from cause
    if settings().strict:
        raise UncacheableError(message) from cause
    # Another address, or another item of the same container, is no news.
    warn_once(message, topic=re.sub(r"0x[0-9a-f]+|(?<=\w)\[.*?\]", "", message))


class Lookup(Generic[T]):
    """The steps of running a job, for back ends that have to take them apart."""

    @unobserved
    def __init__(self, job: Job[T]) -> None:
        self.job = job
        self.settings = job.settings()
        self.parts = job.parts()
        self.store = job.open_store(self.settings.dir)
        self.address = Address(group_of(job.backend, job.name), self.parts.key())
        self._refusal: Miss | None = None
        self._unusable: list[tuple[object, Entry]] = []
        self._seen_here: list[Entry] = []
        self._disk_fault: OSError | None = None
        self._shipped: Entry | None = None
        self._bundles: list[Attached] = []
        if bundles and job.backend in BACK_ENDS and self.settings.serves:
            self._bundles += bundles.values()
        self._shared: SharedKey | None = None
        if self.settings.remote:
            from keepwarm._remote import shared

            self._shared = shared.SharedKey(self.settings, self.store, self.address)

    @unobserved
    def find(self, load: Callable[[list[memoryview]], U]) -> Hit[U] | None:
        """The first entry that is sound, that the job accepts and that loads. Counts nothing."""
        return next(self.find_all(load), None)

    def find_all(self, load: Callable[[list[memoryview]], U]) -> Iterator[Hit[U]]:
        """Each such entry. The shared store is asked only once the local ones are used up."""
        for address in self._addresses():
            for bundle in self._bundles:
                yield from self._loadable(bundle, bundle.entries(address), load)
            entries = self._entries_here(address)
            if address is self.address:
                self._seen_here = [each for each in entries if isinstance(each, Entry)]
            yield from self._loadable(self.store, entries, load)
        if self._shared:
            yield from self._loadable(self._shared, self._shared.entries(), load)

    def _addresses(self) -> Iterator[Address]:
        yield self.address
        for digests in self.job.substitutes() if self.settings.serves else ():
            parts = self.parts.copy()
            parts.digests.update(digests)
            yield Address(self.address.group, parts.key())

    def _entries_here(self, address: Address) -> list[Entry | DamageError]:
        try:
            return list(self.store.entries(address)) if self.settings.has_store else []
        except OSError as fault:
            self._disk_fault = fault  # No news if a bundle serves.
            return []

    def _loadable(
        self,
        source: LocalStore | SharedKey | Attached,
        entries: list[Entry | DamageError],
        load: Callable[[list[memoryview]], U],
    ) -> Iterator[Hit[U]]:
        # Newest first: it is the likeliest to fit, and a refresh must win over what it replaced.
        entries.sort(key=lambda each: -each.record.created if isinstance(each, Entry) else 0.0)
        entries.sort(key=lambda each: -self.job.rank(each.record) if isinstance(each, Entry) else 0)
        for entry in entries:
            if isinstance(entry, DamageError):
                self._damage(source, str(entry))
            elif refusal := self._refusal_of(source, entry):
                self._refusal = self._refusal or refusal
            elif (source, entry) not in self._unusable:
                try:
                    value = self.job.recall(entry) or load(source.read(entry))
                except UnusableEntryError as cause:
                    self._refusal = Miss("changed", str(cause))
                except GoneError as cause:  # No fault: a trim may run beside any reader.
                    self._refusal = Miss("new", str(cause))
                except DamageError as damage:
                    self._damage(source, str(damage))
                except KeepwarmWarning:  # Made an error, and says more than ours would.
                    raise
                except Exception as fault:
                    self._damage(source, f"{type(fault).__name__}: {fault}", "cannot be loaded")
                else:
                    self._shipped = entry if isinstance(source, Attached) else None
                    yield Hit(value, entry)
                    continue
                self._unusable.append((source, entry))

    def _refusal_of(self, source: LocalStore | SharedKey | Attached, entry: Entry) -> Miss | None:
        try:
            return self.job.refuses(entry.record)
        except (AttributeError, LookupError, TypeError, ValueError):
            if not isinstance(source, Attached):
                raise
            self._damage(source, "its conditions are malformed")  # Anyone may have written it.
            return self._refusal

    @unobserved
    def fetch(self) -> Hit[T] | None:
        """A hit, counted as one, if the mode allows it."""
        if not self.settings.serves:
            return None
        started = time.perf_counter()
        if hit := self.find(self.job.load):
            self.note_use(hit.entry)
            saved = hit.entry.record.seconds - (time.perf_counter() - started)
            count_hit(self.job.subject(), max(saved, 0.0), self.settings)
        return hit

    @unobserved
    def fetch_uncounted(self) -> Hit[T] | None:
        """For a step of another job. Verifying that job does not take building this one again."""
        if self.settings.mode in ("off", "refresh"):
            return None
        if hit := self.find(self.job.load):
            self.note_use(hit.entry)
        return hit

    @unobserved
    def fetch_or_build(self) -> tuple[T, Entry | None]:
        """The value, and the entry if there was a hit."""
        if hit := self.fetch():
            return hit
        with self.sole_builder():
            if self.job.locks and (hit := self.fetch()):
                return hit
            self.begin()
            value = self.job.build()
            self.finish(value)
            return value, None

    def note_use(self, entry: Entry) -> None:
        if entry is self._shipped:
            return
        if self.settings.mode != "readonly":
            self.store.touch(entry)
        if self._shared and entry.address == self.address:
            self._shared.catch_up(entry)

    @unobserved
    def why_missed(self) -> Miss:
        """The cause of a `find` that found nothing."""
        if self._refusal:
            return self._refusal
        shipped = [each for one in self._bundles for each in one.records_of(self.address.group)]
        return describe_miss(self.store, self.address, self.parts, shipped, self.job.substitutes())

    @contextmanager
    def sole_builder(self) -> Iterator[bool]:
        """Keep others from building this key. Gives False if one is, and is not waited for."""
        held = ExitStack()
        with unobserved_block():
            is_alone = held.enter_context(self._lock())
        try:
            yield is_alone
        finally:
            with unobserved_block():
                held.close()

    @contextmanager
    def _lock(self) -> Iterator[bool]:
        if self.settings.mode != "on" or not self.job.locks:
            yield True
            return
        from keepwarm._store import lock

        if lock.is_mine(self.address):  # A build that asks for its own key must not wait.
            yield True
            return
        is_alone: bool
        with lock.building(
            self.store, self.address, wait=self.job.waits, is_used=lambda: is_alone
        ) as is_alone:
            if is_alone and self._shared and not self._has_arrived_here():
                with self._shared.leased(wait=self.job.waits) as is_alone:
                    yield is_alone
            else:
                yield is_alone

    def _has_arrived_here(self) -> bool:
        entries = self._entries_here(self.address)
        return any(isinstance(each, Entry) and each not in self._seen_here for each in entries)

    @unobserved
    def begin(self) -> None:
        """Call just before the build."""
        mode = self.settings.mode
        if mode == "refresh" or mode == "verify":
            self._miss = Miss(mode, f"the mode is {mode}")
        else:
            self._miss = self.why_missed()
        if self._disk_fault:
            warn_of_disk_fault("read", self.settings.dir, self._disk_fault)
        if mode == "require":
            stores = [self.settings.dir] if self.settings.has_store or not self._bundles else []
            places = " or ".join([*stores, *(each.path for each in self._bundles)])
            raise CacheMissError(
                f"{self.job.name} is not in the cache at {places} "
                f"({self._miss.detail}), and the mode is require"
            )
        if not self.settings.has_store:
            warn_once("nothing is cached, as this user has no home folder. Set KEEPWARM_DIR.")
        for bundle in self._bundles:
            records = bundle.records_of(self.address.group)
            if cause := why_outdated(records, self.parts, self.job.substitutes()):
                bundle.warn(f"it is outdated for {self.job.name} ({cause})")
        self._started = time.perf_counter()

    @unobserved
    def finish(self, value: T, seconds: float | None = None) -> None:
        """Call with what the build gave, and its time if that is not all since `begin`."""
        seconds = time.perf_counter() - self._started if seconds is None else seconds
        try:
            if (
                self.settings.writes
                and self.job.is_worth_storing(value)
                and not (self.settings.mode == "verify" and self._verify(value))
            ):
                self.save(value, seconds)
        finally:  # Only now is it known whether the next call will miss too.
            count_miss(self.job.subject(), self._miss, seconds, self.settings)

    def _verify(self, value: T) -> bool:
        """Whether there is an entry to compare with. Raises VerificationError if it differs."""
        same = self.find(lambda segments: self.job.matches(segments, value))
        if not same:
            self._miss = self.why_missed()
        elif not same.value:
            raise VerificationError(
                f"{self.job.name} gave another result than the one stored under the same key"
                f"{self.job.mismatch}. It depends on something that keepwarm cannot see."
            )
        return bool(same)

    @unobserved
    def save(self, value: T, seconds: float) -> None:
        job = self.job
        try:
            segments, conditions, more_notes = job.dump(value)
        except UncacheableError as cause:
            self._decline(cause)
            return
        except Exception as fault:
            self._decline(UncacheableError(f"storing it raised {type(fault).__name__}: {fault}"))
            return
        size = sum(memoryview(segment).nbytes for segment in segments)
        if size > (room := largest_result(self.settings.max_size)):
            limit = f"it is larger than max_size allows, which is {room:,} bytes"
            self._decline(UncacheableError(limit))
            return
        parts, notes = self.parts.abridged(), self.parts.notes | (more_notes or {})
        record = Record(
            job.backend,
            job.name,
            job.created or time.time(),
            seconds,
            parts,
            notes,
            conditions or {},
        )
        entry = entry_for(self.address, record, segments)
        try:
            self.store.put(entry, segments, self.settings.max_size)
            note_call(self.store, self.address, parts)
        except OSError as fault:
            warn_of_disk_fault("write to", self.settings.dir, fault)
        if self._shared:
            self._shared.send(entry, segments)

    def _decline(self, cause: UncacheableError) -> None:
        self._miss = Miss("uncacheable", str(cause))
        refuse(self.job.name, cause)

    def _damage(
        self, source: LocalStore | SharedKey | Attached, detail: str, fault: str = ""
    ) -> None:
        if isinstance(source, Attached):
            cause = f"its entry for {self.job.name} {fault or 'is damaged'}: {detail}"
            self._refusal = Miss("damaged", f"in the bundle {source.path}, {cause}")
            source.warn(cause)
            return
        kind, usual = ("cache", "is damaged") if source is self.store else ("shared", "is refused")
        fault = fault or usual
        self._refusal = Miss("damaged", f"the {kind} entry {fault}: {detail}")
        warn_once(
            f"the {kind} entry for {self.job.name} {fault}, so it is not used: {detail}",
            topic=("damage", kind, self.address.group),
        )

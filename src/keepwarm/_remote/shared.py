"""One key in a shared store.

keepwarm-v1/entries/GROUP/KEY/VARIANT    a sealed entry; KEY and VARIANT are keyed with the secret
keepwarm-v1/signers/GROUP/SIGNER         marks a secret that the function has entries under
keepwarm-v1/leases/KEY.NUMBER            held while the key is built
keepwarm-v1/tmp/                         what is not whole yet
"""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice

from keepwarm._config import Settings
from keepwarm._events import warn_once
from keepwarm._remote import leases
from keepwarm._remote.link import Pulse, UnreachableError, link_for, shown
from keepwarm._remote.outbox import Task, outbox_for
from keepwarm._remote.seal import WITHHELD, Readable, Sealed, Signer, seal, signer_for, weakness_of
from keepwarm._remote.service import Service
from keepwarm._store import Address, DamageError, Entry, GoneError, LocalStore, Segment
from keepwarm._store import record as layout
from keepwarm._store.patience import WHEN_BLIND

_MOST_VARIANTS = 16
# Up to this size, data is fetched with its record, and copied for its upload.
_SMALL = 1 << 18
_WEIGHT_OF_A_FILE = 1 << 20
_WEIGHT_OF_A_RECORD = 1 << 12
# A server goes quiet while it puts a large upload together.
_SETTLING_BYTES_PER_SECOND = 50e6
_FIRST_POLL, _LONGEST_POLL = 0.02, 1.0

# What else lies in a folder is put there by file servers, file managers and consoles.
_OURS = re.compile("[0-9a-f]{40}|[0-9a-f]{16}")

_offered: set[str] = set()
"""The tags of uploads that are under way, or done where the local store takes no tag."""
_marked: set[Hashable] = set()
_vetted: set[Hashable] = set()


def _names_in(service: Service, folder: str) -> dict[str, Hashable]:
    return {name: stamp for name, stamp in service.names(folder).items() if _OURS.fullmatch(name)}


class _Watched:
    def __init__(self, stream: Readable, pulse: Pulse) -> None:
        self._stream, self._pulse = stream, pulse

    def read(self, size: int, /) -> bytes:
        piece = self._stream.read(size)
        self._pulse.beat()
        return piece


class SharedKey:
    """A fault of the service is warned of, and reads as no entry."""

    def __init__(self, current: Settings, store: LocalStore, address: Address) -> None:
        self._settings, self._store, self._address = current, store, address
        self._tags = LocalStore(current.dir)  # A store that defers its writes drops tags.
        self._signer = Signer("") if current.is_secret_withheld else signer_for(current)
        self._link = link_for(current)
        self._key = self._signer.name_for("".join(address))
        self._folder = f"entries/{address.group}/{self._key}"
        self._signers = f"signers/{address.group}"
        self._group = current.remote, self._signer.id, address.group
        self._seen: dict[str, Hashable] = {}
        self._fetched: list[tuple[Entry, list[memoryview]]] = []

    def entries(self) -> list[Entry | DamageError]:
        if self._settings.is_secret_withheld:
            warn_once(f"{shown(self._settings.remote)} is not used: {WITHHELD}")
            return []
        try:
            return self._link.call(self._list)
        except UnreachableError:
            return []

    def _list(self, service: Service, pulse: Pulse) -> list[Entry | DamageError]:
        self._seen, self._fetched = _names_in(service, self._folder), []
        found: list[Entry | DamageError] = []
        for variant in islice(self._seen, _MOST_VARIANTS):
            try:
                with self._opened(service, variant, pulse) as sealed:
                    if (size := sum(sealed.entry.sizes)) <= _SMALL:
                        self._fetched.append((sealed.entry, sealed.segments()))
                    if size <= self._settings.max_size:
                        found.append(sealed.entry)
            except GoneError:
                continue
            except DamageError as damage:
                found.append(damage)
        if not self._seen and self._group not in _vetted:
            # Entries under another secret have other names, and would go unnoticed.
            _vetted.add(self._group)
            pulse.beat()
            signers = _names_in(service, self._signers)
            if signers and self._signer.id.hex() not in signers:
                found.append(DamageError("it is unsigned, or signed with another secret"))
        return found

    @contextmanager
    def _opened(self, service: Service, variant: str, pulse: Pulse) -> Iterator[Sealed]:
        pulse.beat()
        try:
            opened = service.open(f"{self._folder}/{variant}")
        except FileNotFoundError:
            raise GoneError("it has left the shared store") from None
        with opened as stream:
            sealed = Sealed(self._signer, _Watched(stream, pulse))
            if (sealed.entry.address, self._variant(sealed.entry)) != (self._address, variant):
                raise DamageError("it belongs to another key")
            yield sealed

    def read(self, entry: Entry) -> list[memoryview]:
        """The checked segments, of which a copy is kept in the local store."""
        segments = next((data for each, data in self._fetched if each == entry), None)
        if segments is None:
            try:
                segments = self._link.call(functools.partial(self._download, entry))
            except UnreachableError:
                raise GoneError("the shared store is out of reach") from None
        if self._settings.writes:
            with suppress(OSError):  # The hit serves all the same.
                self._store.put(entry, segments, self._settings.max_size)
                self._settle(entry)
        return segments

    def _download(self, entry: Entry, service: Service, pulse: Pulse) -> list[memoryview]:
        with self._opened(service, self._variant(entry), pulse) as sealed:
            if sealed.entry != entry:
                raise GoneError("it was replaced in the shared store")
            return sealed.segments()

    @contextmanager
    def leased(self, wait: bool) -> Iterator[bool]:
        """Hold the key's lease, unless an entry arrives first. False if it is not waited for."""
        names, pause, deadline = None, _FIRST_POLL, time.monotonic() + WHEN_BLIND
        has_waited = False
        with suppress(UnreachableError):
            while self._may_write() and (names := self._link.call(self._claim, True)) is None:
                if not wait:
                    yield False
                    return
                has_waited = True
                time.sleep(pause)
                pause = min(pause * 1.5, _LONGEST_POLL)
                if self._link.call(self._has_changed) or time.monotonic() > deadline:
                    break  # All who wait can fetch it at once.
        lease = leases.Lease(self._link, names) if names else None
        if lease and names and has_waited and len(names) == 1:
            # Its holder gave it up, and may have raised. The others must not queue up behind us.
            lease.end()
            lease = None
        try:
            yield True
        finally:
            if lease:
                lease.end()

    def _has_changed(self, service: Service, pulse: Pulse) -> bool:
        return _names_in(service, self._folder) != self._seen

    def _claim(self, service: Service, pulse: Pulse) -> list[str] | None:
        return leases.claim(service, self._key, pulse)

    def send(self, entry: Entry, segments: Sequence[Segment]) -> None:
        """Upload a new entry. `segments` may be the result's own memory, which the caller owns."""
        if not self._may_write() or not self._fits(entry):
            return
        if sum(entry.sizes) <= _SMALL:
            self._queue(entry, [b"".join(layout.padded(segments))], replaces=True)
        elif not self._queue_file(entry, replaces=True):
            self._queue(entry, layout.padded(segments), replaces=True, wait=True)

    def catch_up(self, entry: Entry) -> None:
        """Upload a local entry that was made while the shared store was down, or not yet set."""
        if self._may_write():
            tag = self._tag(entry)
            if tag not in _offered and not self._is_settled(tag) and self._fits(entry):
                self._queue_file(entry, replaces=False)

    def _queue_file(self, entry: Entry, replaces: bool) -> bool:
        try:
            file = self._store.open_data(entry)
        except (OSError, DamageError):
            return False
        self._queue(entry, layout.checked_chunks(file, entry), replaces, close=file.close)
        return True

    def _queue(
        self,
        entry: Entry,
        data: Iterable[Segment],
        replaces: bool,
        wait: bool = False,
        close: Callable[[], None] | None = None,
    ) -> None:
        size, variant = sum(entry.sizes), self._variant(entry)
        tag, is_sent = self._tag(entry), False

        def upload(service: Service, pulse: Pulse) -> None:
            nonlocal is_sent
            moved = functools.partial(pulse.beat, size / _SETTLING_BYTES_PER_SECOND)
            if replaces or self._lacks(entry, service, pulse):
                service.put(
                    f"{self._folder}/{variant}", seal(self._signer, entry, data), size, moved
                )
            if self._group not in _marked:
                moved()
                service.put(f"{self._signers}/{self._signer.id.hex()}", [b"\n"], 1, moved)
                _marked.add(self._group)
            self._settle(entry)
            is_sent = True

        def finish() -> None:
            if close:
                close()
            if not is_sent or self._is_settled(tag):
                _offered.discard(tag)

        _offered.add(tag)
        weight = _WEIGHT_OF_A_FILE if close else _WEIGHT_OF_A_RECORD + size
        outbox_for(self._link).add(Task(upload, weight, finish), wait)

    def _lacks(self, entry: Entry, service: Service, pulse: Pulse) -> bool:
        """Whether the shared store has nothing sound in the entry's place, or what it replaced."""
        try:
            with self._opened(service, self._variant(entry), pulse) as sealed:
                theirs = sealed.entry
        except DamageError:
            return True
        return theirs.record.created < entry.record.created and theirs.data != entry.data

    def _may_write(self) -> bool:
        current = self._settings
        if not current.writes or current.remote_readonly or current.is_secret_withheld:
            return False
        if weakness := weakness_of(current):
            warn_once(f"{shown(current.remote)} is only read: {weakness}")
            return False
        return self._link.is_up(writing=True)

    def _fits(self, entry: Entry) -> bool:
        with suppress(UnreachableError):
            with self._link.using(writing=True):  # Here, as no client can be imported at exit.
                if sum(entry.sizes) <= _SMALL:
                    return True
            largest = self._link.call(lambda service, pulse: service.largest(), writing=True)
            if largest is None or sum(entry.sizes) <= largest:
                return True
            self._settle(entry)
            # Of many workers that each have to compute it, one says so.
            telling = f"leases/{self._key}.too-large"
            if self._link.call(lambda service, pulse: service.claim(telling), writing=True):
                warn_once(
                    f"{entry.record.name} is kept only on this machine: its result is larger than "
                    f"the {largest >> 20} MiB that {shown(self._settings.remote)} can hold"
                )
        return False

    def _variant(self, entry: Entry) -> str:
        return self._signer.name_for(self._key + layout.variant_of(entry.record))

    def _tag(self, entry: Entry) -> str:
        place = shown(self._settings.remote), self._variant(entry), entry.record.created
        return self._signer.name_for(repr(place))[:32]

    def _settle(self, entry: Entry) -> None:
        """Note that no later hit need upload the entry."""
        self._tags.tag(self._address, self._tag(entry))

    def _is_settled(self, tag: str) -> bool:
        return self._address.key in self._tags.tagged(self._address.group, tag)

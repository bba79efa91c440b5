"""The store on a local disk.

v2/entries/GROUP/KEY.N.entry    a record with its data; see slots.py
v2/entries/GROUP/index          hints about the group's keys; see index.py
v2/journal                      hits and misses, for `keepwarm stats` and `why`
v2/locks/                       see lockfile.py
v2/notes/NAME                   a hint that belongs to no entry, such as a large file's digest
v2/tmp/                         files that are not whole yet
v2/written                      bytes added since the last trim
v1/                             what version 0.1 stored; see v1.py
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import FileIO
from os import access  # By name: the user's tests may patch the module.

from keepwarm._store import files, index, slots, v1
from keepwarm._store import record as layout
from keepwarm._store.files import BLOCK, in_blocks, listing
from keepwarm._store.record import Address, DamageError, Entry, GoneError, Segment

_RETRIES = 4
_KEY_LENGTH = 64
_MAPPED_FROM = 1 << 20
# An entry's share of its group's folder and index, which are never quite full.
_LISTING_BYTES = 256
# Trimming goes by keys, so a key in daily use must not gain a manifest a day for ever.
_MOST_VARIANTS = 32
# Nor may its older entries push all other keys out, and then the key itself.
_KEY_SHARE = 1 / 2
# A trim looks at every entry, so it waits until this share of the limit has been written.
_TRIM_AFTER = 1 / 16
_MARKERS = {
    ".gitignore": b"*\n",
    "CACHEDIR.TAG": b"Signature: 8a477f597d28d172789f06886806bc55\n# A cache made by keepwarm.\n",
}


def room_in(max_size: int) -> int:
    """The size that a store is trimmed to, so that it is within its limit until the next trim."""
    return int(max_size * (1 - _TRIM_AFTER))


def footprint(entry: Entry) -> int:
    """About what an entry adds to the store."""
    return _footprint(len(slots.head_of(entry)) + layout.padded_size(entry))


def _footprint(file_size: int) -> int:
    return in_blocks(file_size) + _LISTING_BYTES


def largest_result(max_size: int) -> int:
    """A larger one would be trimmed at once. It has a record, and its group a folder and index."""
    return max(0, room_in(max_size) - 5 * BLOCK)


def _kept_beside(new: Entry, found: list[Entry | DamageError], room: float) -> list[Entry]:
    """A key's entries without the damaged, the oldest and the one that `new` replaces."""
    sound = [each for each in found if isinstance(each, Entry)]
    sound.sort(key=lambda entry: entry.record.created, reverse=True)
    kept, variants = [], {layout.variant_of(new.record)}
    for entry in sound:
        if (variant := layout.variant_of(entry.record)) not in variants:
            variants.add(variant)
            room -= in_blocks(sum(entry.sizes) + 1)
            if room < 0 or len(variants) > _MOST_VARIANTS:
                break
            kept.append(entry)
    return kept


class LocalStore:
    """Entries under one folder. Reading creates nothing; faults of the disk raise OSError."""

    def __init__(self, folder: str) -> None:
        start = os.path.join(folder, "")
        self.root, self._v1_root = start + "v2", start + "v1"

    def entries(self, address: Address) -> Iterator[Entry | DamageError]:
        """Each entry under a key, or what is wrong with it."""
        yield from slots.entries(self._path(*address), address)
        yield from self._v1_entries(address)

    def _v1_entries(self, address: Address) -> list[Entry | DamageError]:
        folder = self._v1_path(*address)
        return list(v1.entries(folder, address)) if access(folder, os.F_OK) else []

    def read(self, entry: Entry) -> list[memoryview]:
        """The entry's segments, checked and writable."""
        try:
            with self.open_data(entry) as file:
                return layout.split(self._content(file), entry)
        except OSError as fault:
            if fault.errno in slots.GONE:
                raise GoneError("it was deleted as it was being read") from None
            raise

    def open_data(self, entry: Entry) -> FileIO:
        """A file whose rest is the data, unchecked. Trimming cannot take an open one away."""
        file = slots.open_data(self._path(*entry.address), entry)
        return file or v1.open_data(self._v1_path(*entry.address), entry)

    def _content(self, file: FileIO) -> memoryview:
        start, end = file.tell(), os.fstat(file.fileno()).st_size
        if (size := max(0, end - start)) >= _MAPPED_FROM:
            from keepwarm._store.mapping import mapped

            if content := mapped(file, end, os.path.dirname(file.name)):
                return content[start:]
        content, filled = memoryview(bytearray(size)), 0
        while filled < size and (length := file.readinto(content[filled:])):
            filled += length
        return content

    def touch(self, entry: Entry) -> None:
        """Note a use of its key, which trimming goes by."""
        for path in slots.path_of(self._path(*entry.address), 0), self._v1_path(*entry.address):
            with suppress(OSError):  # A read-only store still serves.
                return os.utime(path)
        return None

    def put(self, entry: Entry, segments: Sequence[Segment], max_size: int) -> None:
        for _ in range(_RETRIES):
            # The folders may be new, and a trim or the user may take one away at any step.
            with suppress(FileNotFoundError):
                return self._put(entry, segments, max_size)
            with suppress(FileNotFoundError, FileExistsError):
                self._make_folders()
        return self._put(entry, segments, max_size)

    def _put(self, entry: Entry, segments: Sequence[Segment], max_size: int) -> None:
        address, pieces = entry.address, [slots.head_of(entry), *layout.padded(segments)]
        size = len(pieces[0]) + layout.padded_size(entry)
        if size < layout.CHUNK:
            pieces = [b"".join(pieces)]
        draft = files.write_draft(self.root, pieces, read_only=True)
        try:
            self._place(draft, entry, room=max_size * _KEY_SHARE - size)
        finally:
            files.discard(draft)
        with suppress(OSError):  # Only a hint is lost.
            index.add_recent(self._path(address.group, index.NAME), address.key)
        self._keep_within(max_size, added=_footprint(size))

    def _place(self, draft: str, entry: Entry, room: float) -> None:
        address, stem = entry.address, self._path(*entry.address)
        older = self._v1_entries(address)
        for _ in range(_MOST_VARIANTS):  # Each further round means that another writer has won.
            found = list(slots.entries(stem, address))
            kept = _kept_beside(entry, found + older, room) if found or older else []
            if unwanted := _slots_without(kept, found):
                os.replace(draft, slots.path_of(stem, unwanted[0]))
                slots.drop(stem, unwanted[1:], len(found))
                break
            if self._add(draft, address, len(found)):
                break
        if any(each not in kept for each in older):
            with suppress(OSError):  # Another user's. The newest entry is tried first.
                v1.keep_only(self._v1_path(*address), address, kept)

    def _add(self, draft: str, address: Address, slot: int) -> bool:
        path = slots.path_of(self._path(*address), slot)
        try:
            return slots.add(draft, path)
        except FileNotFoundError:
            self._make_group(address.group)
            return slots.add(draft, path)

    def keep_only(self, address: Address, entries: list[Entry]) -> None:
        """Delete a key's other entries."""
        found = list(slots.entries(stem := self._path(*address), address))
        slots.drop(stem, _slots_without(entries, found), len(found))
        v1.keep_only(self._v1_path(*address), address, entries)

    def keys(self, group: str) -> set[str]:
        first = slots.path_of("", 0)
        names = [name.removesuffix(first) for name in listing(self._path(group))]
        return {name for name in names + listing(self._v1_path(group)) if len(name) == _KEY_LENGTH}

    def remove(self, address: Address) -> None:
        v1.remove(self._v1_path(*address))  # First, or a kill could bring an older result back.
        slots.remove(stem := self._path(*address), slots.number_taken(stem))

    def recent(self, group: str) -> list[str]:
        """The keys last written in a group, newest first. Only a hint: some may be gone."""
        if keys := index.recent(self._path(group, index.NAME)):
            return keys
        lines = files.start_of(self._v1_path(group, v1.RECENT)).split()
        return [line.decode() for line in lines if len(line) == _KEY_LENGTH and line.isalnum()]

    def tagged(self, group: str, name: str) -> list[str]:
        """The last few keys that `tag` gave a hex name, newest first. Only a hint."""
        return index.tagged(self._path(group, index.NAME), name)

    def tag(self, address: Address, name: str) -> None:
        """Unlike a note, a tag takes no file of its own, and may be lost in a race."""
        path = self._path(address.group, index.NAME)
        with suppress(OSError):
            try:
                index.add_tag(self.root, path, name, address.key)
            except FileNotFoundError:
                self.create()
                self._make_group(address.group)
                index.add_tag(self.root, path, name, address.key)

    def note(self, name: str) -> str:
        """What `write_note` left under a hex name, or nothing."""
        for root in self.root, self._v1_root:
            if (text := files.start_of(os.path.join(root, "notes", name))).isalnum():
                return text.decode()
        return ""

    def write_note(self, name: str, text: str) -> None:
        with suppress(OSError):  # Only a hint is lost.
            self.create()
            os.makedirs(os.path.join(self.root, "notes"), exist_ok=True)
            with self._open_hint(os.path.join(self.root, "notes", name)) as file:
                file.write(text.encode())

    def lock_path(self, address: Address) -> str:
        self.create()
        return f"{self.root}{os.sep}locks{os.sep}{address.key}"

    def _keep_within(self, max_size: int, added: int) -> None:
        """Count `added` bytes, and trim if enough have been added since the last trim."""
        with self._open_hint(f"{self.root}{os.sep}written") as file:
            hint = file.read(20)
            written = added + (int(hint) if hint.isdigit() else 0)
            due = written >= max_size * _TRIM_AFTER
            file.seek(0)
            file.write(b"%020d" % (0 if due else written))
        if due:
            from keepwarm._store.trim import trim

            trim(self.root, room_in(max_size))

    @staticmethod
    def _open_hint(path: str) -> FileIO:
        # In place: ext4 flushes a file that is renamed over another, which takes milliseconds.
        # A hint never gets shorter, and a torn one costs only the work that it would have saved.
        try:
            return FileIO(path, "r+", opener=files.creating)
        except PermissionError:  # Another user's.
            files.unlink(path)
            return FileIO(path, "r+", opener=files.creating)

    def _path(self, *names: str) -> str:
        return os.sep.join((self.root, "entries", *names))

    def _v1_path(self, *names: str) -> str:
        return os.sep.join((self._v1_root, "entries", *names))

    def exists(self) -> bool:
        return os.path.isdir(self.root) or os.path.isdir(self._v1_root)

    def create(self) -> None:
        if not access(f"{self.root}{os.sep}locks", os.F_OK):
            self._make_folders()

    def _make_folders(self) -> None:
        os.makedirs(self.root, mode=self._mode_of_root(), exist_ok=True)
        for name in "tmp", "entries":
            _make_folder(os.path.join(self.root, name))
        for name, content in _MARKERS.items():
            if not os.path.exists(path := os.path.join(self.root, name)):
                files.publish(self.root, path, [content])
        _make_folder(os.path.join(self.root, "locks"))

    def _mode_of_root(self) -> int:
        """Private, unless the store at v1 was opened to others, who must not lose it now."""
        try:
            return os.stat(self._v1_root).st_mode & 0o777 | 0o700
        except OSError:
            return 0o700

    def _make_group(self, group: str) -> None:
        _make_folder(self._path(group))


def _make_folder(path: str) -> None:
    """Not its parents: a root that has just been deleted must come back private."""
    with suppress(FileExistsError):
        os.mkdir(path)


def _slots_without(kept: list[Entry], found: list[Entry | DamageError]) -> list[int]:
    return [slot for slot, each in enumerate(found) if each not in kept or each in found[:slot]]

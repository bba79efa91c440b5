"""The store on a local disk.

v1/entries/GROUP/KEY/VARIANT.json    a record
v1/entries/GROUP/KEY/CHECKSUM.bin    the data that a record names
v1/entries/GROUP/recent              the group's newest keys, to explain a miss by
v1/journal                           hits and misses, for `keepwarm stats` and `why`
v1/locks/                            see lockfile.py
v1/notes/NAME                        a hint that saves work, such as a large file's digest
v1/tmp/                              files that are not whole yet
v1/written                           bytes added since the last trim
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from io import FileIO

from keepwarm._store import record as layout
from keepwarm._store.record import Address, DamageError, Entry, GoneError, Segment

BLOCK = 4096
"""What most file systems give to a folder, or to the smallest file."""

_RECENT_KEYS = 16
_RETRIES = 4
_KEY_LENGTH = 64
_RECORD_NAME_LENGTH = 32 + len(".json")
_MAPPED_FROM = 1 << 20
# Trimming goes by keys, so a key in daily use must not gain a manifest a day for ever.
_MOST_VARIANTS = 32
# Nor may its older entries push all other keys out, and then the key itself.
_KEY_SHARE = 1 / 2
# A trim looks at every entry, so it waits until this share of the limit has been written.
_TRIM_AFTER = 1 / 16
# Windows can neither replace nor delete a file that is read-only.
_READ_ONLY = 0o644 if sys.platform == "win32" else 0o444
_MARKERS = {
    ".gitignore": b"*\n",
    "CACHEDIR.TAG": b"Signature: 8a477f597d28d172789f06886806bc55\n# A cache made by keepwarm.\n",
}


def room_in(max_size: int) -> int:
    """The size that a store is trimmed to, so that it is within its limit until the next trim."""
    return int(max_size * (1 - _TRIM_AFTER))


def in_blocks(size: int) -> int:
    return size + -size % BLOCK


def footprint(entry: Entry) -> int:
    """About what a new key adds to the store: data, a record, a folder and a note."""
    return _footprint(layout.padded_size(entry), len(layout.encode(entry)))


def _footprint(data: int, record: int) -> int:
    return in_blocks(data) + in_blocks(record) + 2 * BLOCK


def largest_result(max_size: int) -> int:
    """A larger one would be trimmed at once. Its function has a folder and a hint too."""
    return max(0, room_in(max_size) - _footprint(BLOCK, 2 * BLOCK) - 2 * BLOCK)


def _is_record(name: str) -> bool:
    return len(name) == _RECORD_NAME_LENGTH and name.endswith(".json")


def _size_of_variants(entries: list[Entry]) -> int:
    data = {entry.data: in_blocks(sum(entry.sizes)) for entry in entries}
    return sum(data.values()) + BLOCK * len(entries)


def listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


class LocalStore:
    """Entries under one folder. Reading creates nothing; faults of the disk raise OSError."""

    def __init__(self, folder: str) -> None:
        self.root = os.path.join(folder, "v1")

    def entries(self, address: Address) -> Iterator[Entry | DamageError]:
        """Each entry under a key, or what is wrong with it."""
        folder = self._folder(*address)
        for name in listing(folder):
            if _is_record(name):
                try:
                    with FileIO(f"{folder}{os.sep}{name}") as file:
                        content = file.readall()
                    yield layout.decode(content, address)
                except FileNotFoundError:
                    continue  # Trimmed since the listing.
                except DamageError as damage:
                    yield damage

    def read(self, entry: Entry) -> list[memoryview]:
        """The entry's segments, checked and writable."""
        with self.open_data(entry) as file:
            return layout.split(self._content(file), entry)

    def open_data(self, entry: Entry) -> FileIO:
        """The data file, unchecked. Once it is open, trimming cannot take it away."""
        try:
            return FileIO(self._folder(*entry.address, entry.data + ".bin"))
        except FileNotFoundError:
            if entry in LocalStore.entries(self, entry.address):
                raise DamageError("its data is missing") from None
            raise GoneError("it was deleted as it was being read") from None

    def _content(self, file: FileIO) -> memoryview:
        size = os.fstat(file.fileno()).st_size
        if size >= _MAPPED_FROM:
            from keepwarm._store.mapping import mapped

            if content := mapped(file, size, self.root):
                return content
        content, filled = memoryview(bytearray(size)), 0
        while filled < size and (length := file.readinto(content[filled:])):
            filled += length
        return content

    def touch(self, entry: Entry) -> None:
        """Note a use, which trimming goes by."""
        with suppress(OSError):  # A read-only store still serves.
            os.utime(self._folder(*entry.address))

    def put(self, entry: Entry, segments: Sequence[Segment], max_size: int) -> None:
        for _ in range(_RETRIES):
            # A trim or the user may take a folder away at any step.
            with suppress(FileNotFoundError, FileExistsError):
                return self._put(entry, segments, max_size)
        return self._put(entry, segments, max_size)

    def _put(self, entry: Entry, segments: Sequence[Segment], max_size: int) -> None:
        address = entry.address
        self.create()
        os.makedirs(self._folder(*address), exist_ok=True)
        variant = layout.variant_of(entry.record)
        replaced = self._make_room(address, variant, max_size * _KEY_SHARE - sum(entry.sizes))
        # Data first: a record must never name bytes that are not there yet.
        data = self._folder(*address, entry.data + ".bin")
        self._publish(data, layout.padded(segments))
        encoded = layout.encode(entry)
        self._publish(self._folder(*address, variant + ".json"), [encoded])
        os.stat(data)  # A trim that took the data has left this record behind.
        if replaced:
            self._drop_data(address, replaced)
        recent = [address.key, *(key for key in self.recent(address.group) if key != address.key)]
        self._write_hint(self._folder(address.group, "recent"), "\n".join(recent[:_RECENT_KEYS]))
        self._keep_within(max_size, added=_footprint(sum(entry.sizes), len(encoded)))

    def _make_room(self, address: Address, variant: str, room: float) -> set[str]:
        """Drop a key's damaged and oldest records. Gives the data that may now be unused."""
        names = listing(self._folder(*address))
        sound = [each for each in LocalStore.entries(self, address) if isinstance(each, Entry)]
        sound.sort(key=lambda entry: entry.record.created, reverse=True)
        others = [entry for entry in sound if layout.variant_of(entry.record) != variant]
        del others[_MOST_VARIANTS - 1 :]
        while others and _size_of_variants(others) > room:
            others.pop()
        kept = {layout.variant_of(entry.record) for entry in others}
        self._drop_records(address, names, but={*kept, variant})
        return {entry.data for entry in sound if layout.variant_of(entry.record) not in kept}

    def _drop_records(self, address: Address, names: list[str], but: set[str]) -> None:
        for name in names:
            if _is_record(name) and name.removesuffix(".json") not in but:
                with suppress(FileNotFoundError):
                    os.unlink(self._folder(*address, name))

    def keep_only(self, address: Address, entries: list[Entry]) -> None:
        """Delete a key's other entries."""
        names = listing(self._folder(*address))
        self._drop_records(address, names, but={layout.variant_of(e.record) for e in entries})
        self._drop_data(address, {name[:-4] for name in names if name.endswith(".bin")})
        with suppress(OSError):
            os.rmdir(self._folder(*address))

    def keys(self, group: str) -> set[str]:
        return {name for name in listing(self._folder(group)) if len(name) == _KEY_LENGTH}

    def remove(self, address: Address) -> None:
        from keepwarm._store.trim import remove

        remove(self._folder(*address))

    def recent(self, group: str) -> list[str]:
        """The keys last written in a group, newest first. Only a hint: some may be gone."""
        lines = self._hint(self._folder(group, "recent")).split()
        return [line.decode() for line in lines if len(line) == _KEY_LENGTH and line.isalnum()]

    def note(self, name: str) -> str:
        """What `write_note` left under a hex name, or nothing."""
        text = self._hint(os.path.join(self.root, "notes", name))
        return text.decode() if text.isalnum() else ""

    def write_note(self, name: str, text: str) -> None:
        with suppress(OSError):  # Only a hint is lost.
            self.create()
            os.makedirs(os.path.join(self.root, "notes"), exist_ok=True)
            self._write_hint(os.path.join(self.root, "notes", name), text)

    def lock_path(self, address: Address) -> str:
        self.create()
        return os.path.join(self.root, "locks", address.key)

    def _keep_within(self, max_size: int, added: int) -> None:
        """Count `added` bytes, and trim if enough have been added since the last trim."""
        path = os.path.join(self.root, "written")
        hint = self._hint(path)[:20]
        written = added + (int(hint) if hint.isdigit() else 0)
        due = written >= max_size * _TRIM_AFTER
        self._write_hint(path, f"{0 if due else written:020}")
        if due:
            from keepwarm._store.trim import trim

            trim(self.root, room_in(max_size))

    def _folder(self, *names: str) -> str:
        return os.path.join(self.root, "entries", *names)

    def create(self) -> None:
        if os.path.isdir(os.path.join(self.root, "locks")):
            return
        os.makedirs(self.root, mode=0o700, exist_ok=True)
        os.makedirs(os.path.join(self.root, "tmp"), exist_ok=True)
        for name, content in _MARKERS.items():
            self._publish(os.path.join(self.root, name), [content])
        os.makedirs(os.path.join(self.root, "locks"), exist_ok=True)

    def _publish(self, path: str, pieces: Iterable[Segment]) -> None:
        # No fsync: a file torn by a power cut fails its checksum, which is a miss.
        draft = os.path.join(self.root, "tmp", os.urandom(16).hex())
        os.makedirs(os.path.dirname(draft), exist_ok=True)
        try:
            with open(
                draft, "xb", opener=lambda name, flags: os.open(name, flags, _READ_ONLY)
            ) as file:
                file.writelines(pieces)
            os.replace(draft, path)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft)
            raise

    def _drop_data(self, address: Address, candidates: set[str]) -> None:
        in_use = {entry.data for entry in self.entries(address) if isinstance(entry, Entry)}
        for data in candidates - in_use:
            with suppress(FileNotFoundError):
                os.unlink(self._folder(*address, data + ".bin"))

    def _write_hint(self, path: str, text: str) -> None:
        # In place: ext4 flushes a file that is renamed over another, which takes milliseconds.
        # A hint never gets shorter, and a torn one costs only the work that it would have saved.
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
        except PermissionError:  # Another user's.
            self._publish(path, [text.encode()])
            return
        with open(descriptor, "wb", 0) as file:
            file.write(text.encode())

    @staticmethod
    def _hint(path: str) -> bytes:
        try:
            with open(path, "rb") as file:
                return file.read(4096)
        except OSError:
            return b""

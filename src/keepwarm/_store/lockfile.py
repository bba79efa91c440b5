"""The locks of all a store's keys, as bytes of one file, so that they take one descriptor.

The byte that stands for a key lies far past the file's end. The file itself has 256 slots, in which
a holder that lives to the end of its turn says so: the key's first 8 bytes, then 8 random ones.

Where the file system has no locks, a key's lock is a marker file that its holder keeps fresh.
"""

from __future__ import annotations

import errno
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from keepwarm._process import after_fork

MARKER_SECONDS = 10.0
"""A marker that has not been touched for this long is a dead holder's."""
_SLOTS, _SLOT_SIZE = 256, 16

if sys.platform == "win32":
    import msvcrt

    _FLAGS = os.O_RDWR | os.O_CREAT | os.O_BINARY

    def _set_lock(descriptor: int, offset: int, locked: bool) -> None:
        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    _FLAGS = os.O_RDWR | os.O_CREAT

    def _set_lock(descriptor: int, offset: int, locked: bool) -> None:
        fcntl.lockf(
            descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, offset
        )


def _offset_of(key: str) -> int:
    return _SLOTS * _SLOT_SIZE + int(key[-15:], 16)


class LockFile:
    """A process has one for a store, as closing any descriptor of a file frees all its locks."""

    def __init__(self, folder: str) -> None:
        self.folder, self.users = folder, 0
        self.descriptor = os.open(os.path.join(folder, "all"), _FLAGS, 0o666)
        self._held: set[str] = set()
        """The system does not keep the threads of one process apart."""
        self._markers: set[str] = set()
        self._is_refreshing = False

    def acquire(self, key: str) -> bool:
        """False if another holds it."""
        with _mutex:
            if key in self._held:
                return False
            try:
                _set_lock(self.descriptor, _offset_of(key), True)
            except OSError as fault:
                if fault.errno in (errno.EACCES, errno.EAGAIN) or not self._place_marker(key):
                    return False
            self._held.add(key)
            return True

    def release(self, key: str) -> None:
        with _mutex, suppress(OSError):
            self._held.remove(key)
            if key in self._markers:
                self._markers.remove(key)
                os.unlink(os.path.join(self.folder, key))
            else:
                _set_lock(self.descriptor, _offset_of(key), False)

    def note_end_of_turn(self, key: str) -> None:
        with _mutex, suppress(OSError):
            self._seek_slot(key)
            os.write(self.descriptor, bytes.fromhex(key[:16]) + os.urandom(8))

    def last_turn(self, key: str) -> bytes:
        """Differs after each `note_end_of_turn`. Empty if another key has taken the slot since."""
        with _mutex:
            self._seek_slot(key)
            slot = os.read(self.descriptor, _SLOT_SIZE)
        return slot if slot.hex().startswith(key[:16]) else b""

    def holder(self, key: str) -> int:
        """The id of another process that holds it. Not above zero if that is not known."""
        if sys.platform != "linux":
            return 0
        import struct

        form = struct.Struct("hhqqi")  # struct flock
        asked = form.pack(fcntl.F_WRLCK, os.SEEK_SET, _offset_of(key), 1, 0).ljust(32, b"\0")
        return int(form.unpack_from(fcntl.fcntl(self.descriptor, fcntl.F_GETLK, asked))[-1])

    def _seek_slot(self, key: str) -> None:
        os.lseek(self.descriptor, int(key[:2], 16) * _SLOT_SIZE, os.SEEK_SET)

    def _place_marker(self, key: str) -> bool:
        path = os.path.join(self.folder, key)
        with suppress(FileNotFoundError):
            with open(path, "rb") as marker:  # Opening makes NFS ask the server.
                age = time.time() - os.fstat(marker.fileno()).st_mtime
            if abs(age) <= MARKER_SECONDS:
                return False
            os.unlink(path)
        try:
            open(path, "xb").close()
        except FileExistsError:
            return False
        self._markers.add(key)
        if not self._is_refreshing:
            with suppress(RuntimeError):  # Out of threads. The marker will lapse.
                threading.Thread(target=self._refresh, name="keepwarm-lock", daemon=True).start()
                self._is_refreshing = True
        return True

    def _refresh(self) -> None:
        while True:
            time.sleep(MARKER_SECONDS / 4)
            with _mutex:
                keys = list(self._markers)
                if not keys:
                    self._is_refreshing = False
                    return
            for key in keys:
                with suppress(OSError):
                    os.utime(os.path.join(self.folder, key))


# Re-entrant, as the collector may close a generator that holds a lock at any moment.
_mutex = threading.RLock()
_open: dict[str, LockFile] = {}


@contextmanager
def lock_file(folder: str) -> Iterator[LockFile]:
    """It is open for as long as any thread or task uses it."""
    with _mutex:
        file = _open.get(folder) or _open.setdefault(folder, LockFile(folder))
        file.users += 1
    try:
        yield file
    finally:
        with _mutex:
            file.users -= 1
            if not file.users and _open.get(folder) is file:
                del _open[folder]
                with suppress(OSError):
                    os.close(file.descriptor)


def _forget() -> None:
    """A forked child holds none of its parent's locks."""
    global _mutex
    _mutex = threading.RLock()
    while _open:
        with suppress(OSError):
            os.close(_open.popitem()[1].descriptor)


after_fork(_forget)

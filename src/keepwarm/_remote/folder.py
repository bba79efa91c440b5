"""A shared store in a folder, such as one on NFS. Files take their mode from the umask."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from keepwarm._remote import service
from keepwarm._store import Segment

_ABANDONED_SECONDS = 24 * 3600


class Folder(service.Service):
    def __init__(self, path: str) -> None:
        self._root = Path(path)
        self._is_swept = False

    def names(self, folder: str) -> dict[str, Hashable]:
        stamps = {}
        with suppress(FileNotFoundError), os.scandir(self._root / folder) as files:
            for file in files:
                with suppress(FileNotFoundError):  # Deleted since the listing.
                    status = file.stat()
                    stamps[file.name] = status.st_mtime_ns, status.st_ino
        return dict(sorted(stamps.items(), key=lambda item: item[1], reverse=True))

    def open(self, name: str) -> BinaryIO:
        return (self._root / name).open("rb")

    def put(
        self, name: str, pieces: Iterable[Segment], size: int, moved: Callable[[], None]
    ) -> None:
        draft = self._draft()
        try:
            with draft.open("xb") as file:
                for piece in pieces:
                    file.write(piece)
                    moved()
            draft.replace(self._made_room_for(name))
        finally:
            draft.unlink(missing_ok=True)
        if not self._is_swept:
            self._is_swept = True
            self._sweep(draft.parent)

    def claim(self, name: str) -> bool:
        path = self._made_room_for(name)
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def has_lapsed(self, name: str) -> bool:
        try:
            with self.open(name) as lease:  # Opening makes NFS ask the server.
                renewed = os.fstat(lease.fileno()).st_mtime
        except FileNotFoundError:
            return False
        clock = self._draft()
        clock.touch()
        now = clock.stat().st_mtime
        clock.unlink()
        return abs(now - renewed) > service.LEASE_SECONDS

    def renew(self, name: str) -> None:
        self._made_room_for(name).touch()

    def release(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)

    def _draft(self) -> Path:
        return self._made_room_for(f"tmp/{os.urandom(16).hex()}.part")

    def _made_room_for(self, name: str) -> Path:
        path = self._root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    @staticmethod
    def _sweep(drafts: Path) -> None:
        for path in drafts.glob("*.part"):
            with suppress(OSError):  # Another's, or swept meanwhile.
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()

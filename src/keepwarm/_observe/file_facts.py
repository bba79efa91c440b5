"""Turns what a call did with paths into the facts that a hit needs."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from keepwarm._config import settings
from keepwarm._observe import facts, files, housekeeping
from keepwarm._observe.events import NO_STAMP, Stamp
from keepwarm._observe.files import ABSENT
from keepwarm._observe.housekeeping import words
from keepwarm._observe.log import log

INPUTS = words("access dataset file journal link listing mode path size times tree")
OUTPUTS = frozenset({"output", "made", "appended"})
# Looks at a path that only prepare for writing it.
_PREPARATIONS = ("path", "link", "access", "mode")
_NEVER_DATA = ("__pycache__", "__KMP_", "ld.so.")
_SQLITE_SCRATCH = ("-shm", "-journal")
_SQLITE = ("-wal", *_SQLITE_SCRATCH)

Place = tuple[str, str]
"""An absolute path, and its spelling in the manifest."""
Look = tuple[str, int, Stamp, int, str]
"""An absolute path, its mode, stamp and checksum as the call met it, or else its known state."""


class Written(NamedTuple):
    kind: str
    spelled: str
    time: int = 0
    offset: int = 0
    is_new: bool = False
    by_worker: bool = False


def working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.sep


class FileFacts:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.knows_folder = False
        """Whether the call may have made absolute paths of relative ones."""
        self.fault = ""
        self._inside = os.path.join(folder, "")
        self._store = os.path.join(settings().dir, "")
        self._is_data: dict[str, bool] = {}
        self._plain_folders: dict[str, str] = {}
        self._unplaced: list[tuple[str, str]] = []
        self._looks: dict[tuple[str, str], Look] = {}
        self._written: dict[str, Written] = {}
        self._removed: dict[str, str] = {}
        self._read_back: set[str] = set()
        self._asked_in_vain: set[str] = set()
        self._maybe_unread: set[str] = set()
        self._places: dict[tuple[int, ...], Place] = {}
        self._incidental: set[tuple[str, str]] = set()
        """Sizes and times that count unless the content does, or the call writes the file."""

    def locate(self, path: str, base: str = "", anywhere: bool = False) -> Place | None:
        """None for a path that does not count. `base` is the folder that it is relative to."""
        normal = os.path.normpath(path)
        if os.path.isabs(path):
            absolute = normal
        elif not base or base == self.folder:
            is_plain = not normal.startswith(os.curdir)
            absolute = (
                self._inside + normal if is_plain else os.path.normpath(self._inside + normal)
            )
        else:
            self.knows_folder = True
            path = os.path.join(base, path)
            absolute = normal = os.path.normpath(path)
        if not anywhere:
            folder, _, name = absolute.rpartition(os.sep)
            if (is_data := self._is_data.get(folder)) is None:
                is_data = self._is_data[folder] = self._holds_data(folder + os.sep)
            if not is_data or absolute.startswith("/dev/shm/sem.") or name.startswith(_NEVER_DATA):
                return None
        # Through a link, "a/../b" is not "b".
        return absolute, path if os.pardir in path else normal

    def _holds_data(self, folder: str) -> bool:
        return not (
            (
                folder.startswith(housekeeping.FOLDERS)
                and not folder.startswith(housekeeping.DATA_AMONG_THEM)
            )
            or folder.startswith(self._store)
            or housekeeping.BYTECODE in folder
            or housekeeping.OF_POOLS in folder
            or any(part in folder for part in housekeeping.INSTALLED)
        )

    def read(self, path: str, mode: int, stamp: Stamp, checksum: int) -> None:
        """`locate` and `look` for a regular file, with a short way for the many that are plain."""
        folder, _, name = path.rpartition(os.sep)
        prefix = self._plain_folders.get(folder)
        key = "file", path
        if (
            prefix is None
            or self._written
            or self._removed
            or key in self._looks
            or "-" in name[-8:]
        ):
            if place := self.locate(path):
                self.look("file", place, mode, stamp, checksum)
                if place[1] == path and os.pardir not in path:
                    self._plain_folders[folder] = place[0].removesuffix(name)
        elif not name.startswith(_NEVER_DATA):
            self._looks[key] = prefix + name, mode, stamp, checksum, ""
            self._unplaced.append(key)

    def _place_with(self, stamp: tuple[int, ...]) -> Place | None:
        for key in self._unplaced:
            absolute, _, its_stamp, _, _ = self._looks[key]
            self._places.setdefault(its_stamp[:2], (absolute, key[1]))
        self._unplaced.clear()
        return self._places.get(stamp[:2])

    def look(
        self, kind: str, place: Place, mode: int = 0, stamp: Stamp = NO_STAMP, checksum: int = 0
    ) -> None:
        absolute, spelled = place
        if mode:
            self._places.setdefault(stamp[:2], place)
        if absolute.endswith(_SQLITE) and self._is_beside_a_database(absolute):
            if absolute.endswith("-wal"):
                self._looks.setdefault(
                    ("journal", spelled), (absolute, 0, NO_STAMP, 0, files.journal_of(absolute))
                )
            return
        if (self._written or self._removed) and self._is_own_work(kind, absolute):
            return
        if kind == "file" and not mode and checksum:
            self._asked_in_vain.add(absolute)
        if (kind, spelled) not in self._looks:
            self._looks[kind, spelled] = absolute, mode, stamp, checksum, ""
        elif kind == "file":
            self._maybe_unread.discard(absolute)

    def _is_beside_a_database(self, absolute: str) -> bool:
        database = absolute.rpartition("-")[0]
        return database in self._written or os.path.isfile(database)

    def _is_own_work(self, kind: str, absolute: str, moment: int = 0) -> bool:
        written = self._written.get(absolute)
        if written and (not moment or written.time <= moment):
            if kind == "file":
                self._read_back.add(absolute)
            if written.kind == "output" or kind in _PREPARATIONS:
                return True
            if written.kind == "appended" and not written.is_new and kind == "file":
                self.fault = f"{written.spelled} changed while it ran"
            if written.kind == "appended" and kind == "file":
                self._written[absolute] = written._replace(kind="output")
            return written.kind == "appended"
        return (
            not moment
            and kind != "listing"
            and any(map(self._removed.__contains__, _upwards(absolute)))
        )

    def know(self, kind: str, place: Place, state: str, moment: int = 0) -> None:
        """A fact whose state was taken at the time. A worker's comes with that time."""
        if not self._is_own_work(kind, place[0], moment):
            state = state or facts.state_now(f"{kind} {place[1]}", "")
            self._looks.setdefault((kind, place[1]), (place[0], 0, NO_STAMP, 0, state))

    def know_later(self, kind: str, path: str) -> None:
        """For what no call changes: the state at the end will do."""
        if (kind, path) not in self._looks and (place := self.locate(path, anywhere=True)):
            self.know(kind, place, "")

    def look_at_times(self, place: Place, mode: int, stamp: Stamp) -> None:
        if ("times", place[1]) not in self._looks:
            self.know("times", place, files.short_digest((stamp[2], mode, stamp[3])))
            self._incidental.add(("times", place[1]))

    def may_read(self, place: Place, mode: int, stamp: Stamp, checksum: int) -> None:
        if ("file", place[1]) not in self._looks:
            self._maybe_unread.add(place[0])
            self.look("file", place, mode, stamp, checksum)

    def use(self, path: str, mode: int, stamp: Stamp, is_glance: bool = False) -> None:
        """A read through a descriptor, which only the kernel knows the path of."""
        if path.endswith(_SQLITE) and os.path.isfile(database := path.rpartition("-")[0]):
            status = os.stat(database)
            self.use(database, status.st_mode, files.stamp_of(status))
            if place := self._place_with((status.st_dev, status.st_ino)):
                self.look("journal", (place[0] + "-wal", place[1] + "-wal"))
            return
        if not (place := self._place_with(stamp)) and (place := self.locate(path)):
            self.knows_folder = True
        if place and not (is_glance and place[0] in self._maybe_unread):
            self.look("file", place, mode, stamp)

    def name(self, place: Place, stamp: Stamp) -> None:
        self._places.setdefault(stamp[:2], place)

    def use_field(self, subject: str, state: str, is_users: bool) -> None:
        kind, *identity = subject.split()
        place = self._place_with(tuple(map(int, identity)))
        # A library that copies a file or lists a folder has no use for the times themselves.
        # Nor has a traceback, which looks at the source.
        if place and (is_users or not (place[0].endswith(".py") or os.path.isdir(place[0]))):
            is_new = (kind, place[1]) not in self._looks
            self.know(kind, place, state)
            if is_users:
                self._incidental.discard((kind, place[1]))
            elif is_new:
                self._incidental.add((kind, place[1]))

    def found_missing(self) -> set[str]:
        """The absolute paths that the call looked at while nothing was there."""
        looks = self._looks.values()
        missing = {at for at, mode, _, _, known in looks if known == ABSENT or not (known or mode)}
        return missing | self._asked_in_vain

    def asked_in_vain(self, place: Place) -> None:
        self._asked_in_vain.add(place[0])

    def write(self, place: Place, written: Written) -> None:
        absolute = place[0]
        if absolute.endswith(_SQLITE) and self._is_beside_a_database(absolute):
            self.look("journal", place)
            return
        known = self._written.get(absolute)
        if known is None or (written.kind == "output" and known.kind != "output"):
            self._written[absolute] = written._replace(
                is_new=written.is_new or bool(known and known.is_new)
            )

    def remove(self, place: Place) -> None:
        if not (place[0].endswith(_SQLITE) and self._is_beside_a_database(place[0])):
            self._removed.setdefault(*place)

    def move(self, source: Place | None, target: Place | None, mode: int) -> None:
        is_own = source is None or source[0] in self._written
        if source:
            if not is_own:
                self.fault = f"it moves {source[1]}, which it did not make"
            self.remove(source)
        if target:
            self.write(target, Written("output", target[1]))
            inside = source[0] + os.sep if source and (not mode or stat.S_ISDIR(mode)) else None
            for path, written in list(self._written.items()) if inside else ():
                if inside and path.startswith(inside):
                    rest = path[len(inside) - 1 :]
                    self._written[target[0] + rest] = written._replace(spelled=target[1] + rest)

    def finish(self) -> Iterator[tuple[str, str]]:
        is_only_reading = not self._written and not self._removed
        for (kind, spelled), look in self._looks.items():
            if (
                kind == "file"
                and is_only_reading
                and look[1]
                and not look[3]
                and os.pardir not in spelled
            ):
                state = files.content_if_still(look[0], look[2]) or self._state_of(
                    kind, spelled, look
                )
            else:
                state = self._state_of(kind, spelled, look)
            if state is not None:
                yield f"{kind} {spelled}", state
                if self.knows_folder and spelled.startswith(self._inside):
                    # From another working folder, the call would read another file.
                    yield f"{kind} {spelled[len(self._inside) :]}", state
        for absolute, written in self._written.items():
            yield from self._outputs(absolute, written)
        for absolute, spelled in self._removed.items():
            if not any(map(self._written.__contains__, _upwards(absolute))):
                yield f"output {spelled}", files.content_of(absolute)

    def _outputs(self, absolute: str, written: Written) -> Iterator[tuple[str, str]]:
        kind, spelled = written.kind, written.spelled
        if kind == "appended":
            size = files.size_of(absolute)
            state = (
                size
                if size == ABSENT
                else files.part_of(absolute, written.offset, int(size) - written.offset)
            )
        else:
            state = facts.state_now(f"{kind} {absolute}", "")
        if state not in (ABSENT, files.SPECIAL):
            yield f"{kind} {spelled}", state
            if self.knows_folder and spelled.startswith(self._inside):
                yield f"{kind} {spelled[len(self._inside) :]}", state
            if state == files.FOLDER and absolute in self._removed:  # It was made afresh.
                yield f"listing {spelled}", files.listing_of(absolute)

    def _state_of(self, kind: str, spelled: str, look: Look) -> str | None:
        """None for a look that a hit need not repeat."""
        absolute, mode, stamp, checksum, known = look
        path = os.path.join(self.folder, spelled) if os.pardir in spelled else absolute
        if (kind, spelled) in self._incidental and (
            ("file", spelled) in self._looks
            or absolute in self._written
            or absolute in self._removed
        ):
            return None
        if self._written or self._removed:
            written = self._written.get(absolute)
            if written or absolute in self._removed:
                was_missing = known == ABSENT or not (known or mode)
                if was_missing:
                    # It may do otherwise now that its own file is there, so it must run again.
                    is_told = absolute in self._asked_in_vain and absolute not in self._read_back
                    return ABSENT if is_told and os.path.isfile(absolute) else None
                is_workers = written and written.by_worker and written.time <= stamp[4]
                if kind in _PREPARATIONS or absolute in self._maybe_unread or is_workers:
                    return None
            if self._is_in_a_scratch_folder(absolute):
                return None
        if kind == "file" and not known:
            state = self._content(path, mode, stamp, checksum)
            if state is None and absolute in self._maybe_unread:
                self._written.setdefault(absolute, Written("output", spelled))
                return None
        elif (
            kind in ("path", "link")
            and self._inside.startswith(os.path.join(absolute, ""))
            and os.pardir not in spelled
        ):
            return None  # The working folder and those above it are there in any case.
        else:
            state = facts.state_now(f"{kind} {path}", known)
            if not self._is_as_met(kind, path, state, look):
                state = None
        if state is None:
            self.fault = f"{facts.label_of(f'{kind} {spelled}')} changed while it ran"
            if absolute in self._written or absolute in self._removed:
                self.fault += ": it writes what it read. Give the output another name."
        return state

    def _is_in_a_scratch_folder(self, absolute: str) -> bool:
        for folder in _upwards(absolute):
            written = self._written.get(folder)
            if written and written.kind == "made" and written.is_new and not os.path.exists(folder):
                return True
        return False

    def _content(self, path: str, mode: int, stamp: Stamp, checksum: int) -> str | None:
        try:
            status = os.stat(path)
        except OSError:
            return None if mode else ABSENT
        is_same = (
            log.checksum(path, False) == checksum if checksum else files.stamp_of(status) == stamp
        )
        if not is_same:
            return None
        return files.content_with(path, status)

    def _is_as_met(self, kind: str, path: str, state: str, look: Look) -> bool:
        _, mode, _, checksum, known = look
        if known:
            return state == known
        if kind == "listing" and checksum:
            return bool(log.checksum(path, True) == checksum)
        return kind in ("tree", "link") or (state == ABSENT) == (not mode)


def _upwards(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition(os.sep)[0]

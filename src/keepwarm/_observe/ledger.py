"""The facts that one call has rested on so far, and the manifest that they come to."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Collection, Mapping
from types import CodeType
from typing import Any

from keepwarm._config import settings
from keepwarm._errors import UncacheableError
from keepwarm._observe import data_sets, facts, files
from keepwarm._observe.mentions import is_within

_NOT_DATA = (
    *("/proc/", "/sys/", "/dev/", "/usr/share/zoneinfo/"),
    os.path.join(os.path.dirname(os.__file__), ""),
    os.path.join(sys.prefix, "lib", "python"),
)
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_SHARED_MEMORY = "/dev/shm/"


class Ledger:
    """The half of an `Observer` that keeps the books."""

    def __init__(self) -> None:
        self.fault: str | None = None
        self._cwd = _working_folder()
        self._store = os.path.join(settings().dir, "")
        self._facts: dict[str, str] = {}
        self._where: dict[str, str] = {}  # The absolute path of each fact about a path.
        self._under: dict[str, set[CodeType]] = {}
        self._anywhere: set[str] = set()  # Facts that no stack explains.
        self._tentative: set[str] = set()  # Facts that lapse if the call writes the path.
        self._written: dict[str, tuple[str, str]] = {}  # By absolute path: kind and spelling.
        self._missing: dict[str, str] = {}  # Mentioned, and not there at first.
        self._read: set[str] = set()
        self._data_sets: dict[str, data_sets.Snapshot] = {}
        self._texts: set[str] = set()
        self._own_variables: set[str] = set()
        self._remembered: dict[str, str] = {}
        self._knows_cwd = False
        self._log: list[str] = []
        self._thread = threading.get_ident()

    def adopt(self, conditions: Mapping[str, str], stack: Collection[CodeType] = ()) -> None:
        """Take over facts from a cached call inside this one."""
        for fact, state in conditions.items():
            kind, _, subject = fact.partition(" ")
            if kind in facts.OUTPUTS:
                self._written.setdefault(os.path.abspath(subject), (kind, subject))
            elif kind == "until":
                self._facts[fact] = min(state, self._facts.get(fact, state), key=float)
            elif kind in facts.ABOUT_PATHS:
                if place := self._locate(subject, anywhere=True):
                    self._note_path(kind, place, stack, state)
            elif kind != "variable" or subject not in self._own_variables:
                self._note(fact, stack, state)

    def remember(self, conditions: Mapping[str, str]) -> None:
        """Take over facts from an earlier call, which left behind state that this one used."""
        for fact, state in conditions.items():
            if self._remembered.setdefault(fact, state) != state:
                self.fault = f"it used state that was loaded before {facts.label_of(fact)} changed"

    def inputs(self, under: Collection[CodeType] = ()) -> dict[str, str]:
        """What has been read so far. With `under`, leave out what other code is known to read."""
        found = {
            fact: state
            for fact, state in self._facts.copy().items()
            if not under
            or fact in self._anywhere
            or not self._under.get(fact, set()).isdisjoint(under)
            if fact not in self._tentative or state != files.ABSENT
        }
        for folder, before in self._data_sets.copy().items():
            suffixes = self._native_suffixes(folder)
            found[f"dataset {folder}"] = data_sets.state_of(folder, suffixes)
            if not before.holds(suffixes):
                found[f"dataset {folder}"] = "changed"
        return found

    def saw_reads_under(self, codes: Collection[CodeType]) -> bool:
        return any(not stack.isdisjoint(codes) for stack in self._under.copy().values())

    def conditions(self) -> dict[str, str]:
        """The manifest. Raises UncacheableError if an input changed while the call ran."""
        if self.fault:
            raise UncacheableError(self.fault)
        if self._cwd != _working_folder():
            raise UncacheableError("it changed the working folder")
        for new, spelled in self._missing.items():
            if files.kind_of(new) == files.FILE:  # Native code wrote it.
                self._written.setdefault(new, ("output", spelled))
        manifest = {}
        for fact, then in (self.inputs() | self._facts).items():
            kind, _, subject = fact.partition(" ")
            path = self._where.get(fact)
            if path in self._written and self._is_superseded(fact, then):
                continue
            may_move = (
                kind in ("module", "until", "since", "lazy", "patches")
                or subject in self._own_variables
            )
            if may_move or facts.state_now(fact, then) == then:
                manifest[fact] = then
            elif path and fact in self._tentative and then == files.ABSENT:
                self._written[path] = ("output", subject)  # By native code.
            elif kind != "environment" or not self._own_variables:
                raise UncacheableError(f"{facts.label_of(fact)} changed while it ran")
        for kind, spelled in self._written.copy().values():
            if (state := facts.state_of(kind, spelled)) != files.ABSENT:
                manifest[f"{kind} {spelled}"] = state
        for fact, then in self._remembered.items():
            if manifest.setdefault(fact, then) != then:
                label = facts.label_of(fact)
                raise UncacheableError(f"it used state that was loaded before {label} changed")
        return manifest

    def _is_superseded(self, fact: str, then: str) -> bool:
        """Whether a fact about a path that the call went on to write was only a step to that."""
        if fact in self._tentative:
            return True
        # It was missing, so the call made the folder, or fetched the file and read it.
        path = self._where[fact]
        return then == files.ABSENT and (path in self._read or files.kind_of(path) != files.FILE)

    def _native_suffixes(self, folder: str) -> data_sets.Suffixes:
        """Which files of a folder that was mentioned count. None stands for all."""
        inside = os.path.join(os.path.normpath(os.path.join(self._cwd, folder)), "")
        opened = [path for path in (*self._read, *self._written) if path.startswith(inside)]
        named = (path for fact, path in self._where.copy().items() if fact.startswith("file "))
        present = self._data_sets[folder].suffixes() - {""}
        spelled = {
            "." + text.rpartition(".")[2]
            for text in self._texts.copy()
            if "." in text and not os.path.isfile(os.path.join(inside, text))
        }
        spelled.difference_update(map(files.suffix_of, opened))
        picks = (
            opened
            or any(path.startswith(inside) and os.path.isfile(path) for path in named)
            or any(suffix in self._texts or "*" + suffix in self._texts for suffix in present)
        )
        return sorted(filter(_is_suffix, spelled)) if picks else None

    def _locate(self, path: Any, anywhere: bool = False) -> tuple[str, str] | None:
        """The absolute path and the spelling to record, unless the path does not count."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        spelled = os.fsdecode(path)
        if "\0" in spelled:
            return None
        cwd = _working_folder()
        absolute = os.path.normpath(os.path.join(cwd, spelled))
        inside = absolute + os.sep
        if not anywhere and (
            (inside.startswith(_NOT_DATA) and not inside.startswith(_SHARED_MEMORY))
            or inside.startswith(self._store)
            or any(folder in inside for folder in _INSTALLED)
        ):
            return None
        if cwd != self._cwd and not os.path.isabs(spelled):
            spelled = os.path.relpath(absolute, self._cwd)
        # Through a link, "a/../b" is not "b".
        return absolute, spelled if os.pardir in spelled else os.path.normpath(spelled)

    def _note(self, fact: str, stack: Collection[CodeType], state: str | None = None) -> None:
        if fact not in self._facts:
            kind, _, subject = fact.partition(" ")
            self._facts[fact] = state or facts.state_of(kind, self._where.get(fact, subject))
        self._log.append(fact)
        if stack and threading.get_ident() == self._thread:
            self._anywhere.difference_update(self._tentative & {fact})
            self._under.setdefault(fact, set()).update(stack)
        elif fact not in self._under or stack:
            self._anywhere.add(fact)

    def _note_path(
        self,
        kind: str,
        place: tuple[str, str],
        stack: Collection[CodeType],
        state: str | None = None,
        tentative: bool = False,
    ) -> None:
        absolute, spelled = place
        if self._is_own_work(absolute):
            return
        spellings = [spelled]
        # An absolute path that was made from a relative one means another file elsewhere.
        if self._knows_cwd and os.path.isabs(spelled) and is_within(absolute, self._cwd):
            spellings.append(os.path.relpath(absolute, self._cwd))
        for each in spellings:
            fact = f"{kind} {each}"
            if tentative and fact not in self._facts:
                self._tentative.add(fact)
            self._where[fact] = os.path.join(self._cwd, each) if os.pardir in each else absolute
            self._note(fact, stack, state)
            if not tentative:
                self._tentative.discard(fact)

    def _is_own_work(self, path: str) -> bool:
        """Whether the call made this file from nothing, or the folder that it lies in."""
        while self._written:
            if self._written.get(path, ("",))[0] == "output":
                return True
            path, name = os.path.split(path)
            if not name:
                break
        return False

    def _mentioned(self, path: str, kind: str) -> None:
        if not (place := self._locate(path)) or self._is_own_work(place[0]):
            return
        if kind == "pattern":
            self._note(f"matches {path}", ())
        elif kind == "name":
            self._missing[place[0]] = place[1]
        elif kind != files.FOLDER:
            self._note_path("file", place, (), tentative=True)
        elif place[1] not in self._data_sets:
            self._data_sets[place[1]] = data_sets.Snapshot(place[0])


def _is_suffix(text: str) -> bool:
    # It goes into a record, so it must not be just any tail of a user's text.
    return len(text) <= len(".safetensors") and text[1:].isalnum() and text.islower()


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.sep

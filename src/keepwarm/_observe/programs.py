"""What the programs that a call ran have to do with its manifest."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from keepwarm._observe import housekeeping

_GO_MARK = b"Go\0\0"  # The name of the note that Go's linker puts near the start.


class Programs:
    def __init__(self) -> None:
        self.inherit_environment = False
        self.commands: list[str] = []
        self._unanswered: dict[int, tuple[str, str]] = {}
        self._places: dict[int, str] = {}
        self._files: dict[int, str] = {}
        self._looked_at: dict[int, list[str]] = {}
        self._import_folders: set[tuple[int, str]] = set()

    def start(self, token: int, program: str, command: str, place: str, is_ours: bool) -> None:
        self._unanswered[token] = program, place
        self.commands.append(command)
        self.inherit_environment |= is_ours and bool(token & 1)

    def fail(self, token: int) -> None:
        self._unanswered.pop(token, None)

    def answer(self, token: int, process: int, file: str) -> None:
        _, self._places[process] = self._unanswered.pop(token, ("", ""))
        self._files[process] = file

    def fork(self, parent: int, process: int, place: str) -> None:
        self._places.setdefault(process, place)
        self._files.setdefault(process, self._files.get(parent, ""))

    def name_of(self, process: int) -> str:
        name = os.path.basename(self._files.get(process, ""))
        return re.sub(r"^\w+-(\w+-)?linux-gnu-|-\d+$", "", name) or "a forked process"

    def is_python(self, process: int) -> bool:
        return self.name_of(process).startswith("python")

    def tells_the_time(self, process: int, is_precise: bool) -> bool:
        name = self.name_of(process)
        if name in ("bash", "zsh"):
            return any(re.search(r"EPOCH|SECONDS|\)T", command) for command in self.commands)
        if name in housekeeping.PROGRAMS_THAT_TIME_THEMSELVES:
            return False
        if name.startswith(housekeeping.INTERPRETERS) and not is_precise:
            return not self.is_python(process) and any("time" in each for each in self.commands)
        return True

    def looks_at(self, process: int, path: str) -> None:
        self._looked_at[process] = [*self._looked_at.get(process, ())[-1:], path]

    def lists_to_import(self, process: int, path: str) -> bool:
        """Python looks at a folder on its path twice, and then lists it."""
        if not self.is_python(process):
            return False
        looks = self._looked_at.pop(process, [])
        if looks == [path, path] or (
            looks[-1:] == [path] and (process, path) in self._import_folders
        ):
            self._import_folders.add((process, path))
            return True
        return False

    def variables(self, environment: Mapping[str, str]) -> Iterator[str]:
        """A program can read any variable with no call to show it."""
        named = {name for each in self.commands for name in re.findall(r"\$\{?(\w+)", each)}
        runs_python = any(map(self.is_python, self._files))
        for name in sorted({*environment, *named}):
            is_for_python_alone = name.startswith("PYTHON") and not runs_python
            if name in named or not (is_for_python_alone or housekeeping.is_housekeeping(name)):
                yield name

    def unchecked(self) -> Iterator[tuple[str, str]]:
        """Each a value for accept=, and the place and cause."""
        for program, place in self._unanswered.values():
            yield (
                "subprocess",
                f"{place}\truns {os.path.basename(program)}, which cannot be watched",
            )
        for file in set(self._files.values()):
            if file and _asks_the_kernel_itself(file):
                yield "subprocess", f"\truns {os.path.basename(file)}, which cannot be watched"
        for process, place in self._places.items():
            if _is_running(process):
                yield "subprocess", f"{place}\tleaves {self.name_of(process)} running"
        if any(re.search(r"\$\{?S?RANDOM\b", command) for command in self.commands):
            yield "randomness", "\truns a command that uses $RANDOM"


def _asks_the_kernel_itself(file: str) -> bool:
    try:
        with open(file, "rb") as program:
            return _GO_MARK in program.read(4096)
    except OSError:
        return False


def _is_running(process: int) -> bool:
    try:
        with open(f"/proc/{process}/stat", "rb") as status:
            fields = status.read().rpartition(b")")[2].split()
    except OSError:
        return False
    is_exiting = int(fields[6]) & 4  # PF_EXITING: it may have closed its output already.
    return fields[0] not in (b"Z", b"X") and not is_exiting

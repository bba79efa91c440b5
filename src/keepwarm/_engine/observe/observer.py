"""Collects the manifest of one call."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Collection, Iterable, Mapping
from contextvars import Token
from types import CodeType
from typing import Any, Self

from keepwarm._config import settings
from keepwarm._engine.observe import context, data_sets, facts, files
from keepwarm._engine.observe.callers import Caller
from keepwarm._engine.observe.mentions import candidates, is_within
from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import Walk
from keepwarm._fingerprint.imports import modules_imported_by
from keepwarm._fingerprint.packages import package_to_import

_NOT_DATA = (
    *("/proc/", "/sys/", "/dev/", "/usr/share/zoneinfo/"),
    os.path.join(os.path.dirname(os.__file__), ""),
    os.path.join(sys.prefix, "lib", "python"),
)
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_SHARED_MEMORY = "/dev/shm/"
# What the user learns from os.stat, by the function that made the call. Elsewhere: the kind.
_LEARNED = {"": "times", "stat": "times", "getsize": "size"}
_LEARNED |= dict.fromkeys(("getmtime", "getctime", "getatime"), "times")
_MAKES_FOLDERS = ("makedirs", "mkdir")


def hand_up(conditions: Mapping[str, str]) -> None:
    """Make a finished call's manifest part of those of the calls that it ran inside."""
    if context.running and conditions:
        frame, stack = sys._getframe(), set()
        while frame.f_back:
            frame = frame.f_back
            stack.add(frame.f_code)
        for observer in context.concerned():
            observer.adopt(conditions, stack)


def declared(path: str) -> dict[str, str]:
    """The manifest for a file or a whole folder, wherever it is."""
    kind = "matches" if "*" in path and files.kind_of(path) == files.ABSENT else "tree"
    return {f"{kind} {path}": facts.state_of(kind, path)}


class Observer:
    """Records what the code inside `with` reads, in the threads that work for it too.

    `walk` tells which packages are the user's. Methods that take a Caller are for `hooks`.
    """

    def __init__(self, walk: Walk, *, modules: bool = True) -> None:
        self.own = walk.own
        self.calls_import = modules and "__import__" in walk.names_in_code
        self.outer: Observer | None = None
        self.queued_work = False
        self.fault: str | None = None
        self._follows_modules = modules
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
        self._executed_imports: dict[str, Caller] = {}
        self._knows_cwd = False
        self._thread = threading.get_ident()
        self._token: Token[Observer | None]

    def __enter__(self) -> Self:
        from keepwarm._engine.observe import hooks

        self.outer = context.current()
        self._thread = threading.get_ident()
        self._token = context.innermost.set(self)
        hooks.start(self)
        return self

    def __exit__(self, *exception: object) -> None:
        from keepwarm._engine.observe import hooks

        hooks.stop(self)
        if context.innermost.get() is self:  # Not so when an abandoned task is collected.
            context.innermost.reset(self._token)

    def mention(self, texts: Collection[str | os.PathLike[str]]) -> None:
        """Before the call: depend on the files and data sets that these texts name."""
        found = list(candidates(texts))
        for observer in (self, *context.concerned()):
            observer._texts.update(os.fspath(text) for text in texts)
            for path, kind in found:
                observer._mentioned(path, kind)

    def depend_on(self, paths: Iterable[str]) -> None:
        """Before the call: depend on these files and whole folders, wherever they are."""
        for path in paths:
            state = declared(path)
            self.adopt(state)
            hand_up(state)

    def look_up_modules(self, texts: Iterable[object]) -> None:
        """For code that uses `sys.modules`: depend on the modules that these texts may name."""
        names = {text for text in texts if isinstance(text, str)}
        caller = Caller(False, "", frozenset())
        for name in list(sys.modules):
            if name != "__main__" and (name in names or name.rpartition(".")[2] in names):
                self.reached(caller, name, "")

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
        if self.outer:
            self.outer.remember(conditions)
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
        for module, caller in self._executed_imports.copy().items():
            if module in sys.modules:
                self.imported(caller, module)
        for new, spelled in self._missing.items():
            if files.kind_of(new) == files.FILE:  # Native code wrote it.
                self._written.setdefault(new, ("output", spelled))
        manifest = {}
        for fact, then in (self.inputs() | self._facts).items():
            kind, _, subject = fact.partition(" ")
            path = self._where.get(fact)
            if path in self._written and self._is_superseded(fact, then):
                continue
            may_move = kind in ("module", "until") or subject in self._own_variables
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

    def opened(self, caller: Caller, path: Any, mode: object, flags: int) -> None:
        writes = flags & (os.O_WRONLY | os.O_RDWR)
        if isinstance(path, str) and f"__pycache__{os.sep}" in path:
            if writes or not path.endswith(".pyc"):
                return
            from importlib.util import source_from_cache

            path = source_from_cache(path)  # A module that is loaded by its path.
        if not writes and str(path).startswith(("/dev/stdin", "/dev/fd/")):
            self.fault = f"it read {path}, which is not a regular file"
        if not (place := self._locate(path)):
            return
        absolute, spelled = place
        kind = files.kind_of(absolute)
        if kind == files.FOLDER or (kind == files.SPECIAL and writes):
            return
        if kind == files.SPECIAL:
            self.fault = f"it read {spelled}, which is not a regular file"
        elif flags & os.O_APPEND and flags & os.O_WRONLY:
            # A log grows, so only its presence can be asked for.
            self._written.setdefault(absolute, ("made", spelled))
        elif flags & (os.O_WRONLY | os.O_TRUNC) or (flags & os.O_CREAT and kind == files.ABSENT):
            self._written[absolute] = ("output", spelled)
        elif kind == files.FILE and self._was_missing(f"file {spelled}"):
            self._written[absolute] = ("output", spelled)  # By native code.
        else:
            if kind == files.FILE:
                self._read.add(absolute)
            self._note_path("file", place, caller.stack)

    def _was_missing(self, fact: str) -> bool:
        return fact in self._tentative and self._facts.get(fact) == files.ABSENT

    def read_whole(self, caller: Caller, path: Any) -> None:
        """Native code reads this file, this folder as one data set, or what a pattern matches."""
        kind, path = files.kind_of(path), os.fsdecode(path)
        if kind == files.FOLDER:
            self._mentioned(path, kind)
        elif kind == files.ABSENT and "*" in path:
            self._mentioned(path, "pattern")
        else:
            self.opened(caller, path, None, os.O_RDONLY)

    def connected(self, caller: Caller, database: Any) -> None:
        name = os.fsdecode(database)
        name = name[5:].partition("?")[0] if name.startswith("file:") else name
        for path in (name, name + "-wal") if name not in ("", ":memory:") else ():
            if place := self._locate(path):
                self._note_path("file", place, caller.stack, tentative=True)

    def loaded_library(self, caller: Caller, path: Any) -> None:
        if path and os.sep in os.fsdecode(path) and (place := self._locate(path)):
            self._note_path("file", place, caller.stack)

    def listed(self, caller: Caller, path: Any) -> None:
        if place := self._locate(os.curdir if path is None else path):
            self._note_path("listing", place, caller.stack)

    def made_folder(self, caller: Caller, path: Any) -> None:
        if place := self._locate(path):
            is_new = files.kind_of(place[0]) == files.ABSENT
            self._written.setdefault(place[0], ("output" if is_new else "made", place[1]))

    def moved(self, caller: Caller, source: Any, target: Any) -> None:
        if place := self._locate(source):
            self._note_path("file", place, caller.stack)
        if place := self._locate(target):
            self._written[place[0]] = ("output", place[1])

    def examined(self, caller: Caller, path: Any) -> None:
        if not (place := self._locate(path)):
            return
        if caller.is_user:
            tentative = caller.through in _MAKES_FOLDERS
            kind = _LEARNED.get(caller.through, "path")
            self._note_path(kind, place, caller.stack, tentative=tentative)
        else:  # A library that checks a file often hands it to native code next.
            self._note_path("file", place, caller.stack, tentative=True)

    def examined_link(self, caller: Caller, path: Any) -> None:
        if (place := self._locate(path)) and (caller.is_user or os.path.islink(place[0])):
            self._note_path("link", place, caller.stack, tentative=True)
            if caller.is_user and caller.through in ("", "lstat"):
                self._note_path("times", place, caller.stack, tentative=True)

    def looked_for(self, caller: Caller, path: Any) -> None:
        if place := self._locate(path):
            self._note_path("path", place, caller.stack, tentative=not caller.is_user)

    def asked_for_cwd(self, caller: Caller) -> None:
        self._knows_cwd = True
        if caller.is_user and caller.through != "relpath":
            self._note("cwd .", caller.stack, files.short_digest(self._cwd))

    def read_variable(self, caller: Caller, key: object) -> None:
        if not isinstance(key, str | bytes) or (name := os.fsdecode(key)) in self._own_variables:
            return
        if name not in self._texts:  # A library that is given the name reads it for the user.
            copied = "environment ." in self._facts and facts.is_volatile(name)
            if copied or not caller.is_user:
                return
        self._note(f"variable {name}", caller.stack)

    def listed_variables(self, caller: Caller) -> None:
        if caller.is_user:
            self._note("environment .", caller.stack)

    def set_variable(self, caller: Caller, name: Any) -> None:
        self._own_variables.add(os.fsdecode(name))

    def executed(self, caller: Caller, code: CodeType) -> None:
        """Code that is run from a file or a text was not walked, so nothing saw its imports."""
        self._executed_imports.update(dict.fromkeys(modules_imported_by(code), caller))

    def imported(self, caller: Caller, module: str) -> None:
        self.reached(caller, module, "")

    def reached(self, caller: Caller, module: str, member: str) -> None:
        top = module.partition(".")[0]
        if not self._follows_modules or not top:
            return
        if package := None if top in self.own else package_to_import(top):
            if caller.is_user and package.name not in ("python", "keepwarm"):
                self._note(f"package {top}", caller.stack)
        elif caller.is_user or module in sys.modules:
            self._note(f"module {module}:{member}".rstrip(":"), caller.stack)


def _is_suffix(text: str) -> bool:
    # It goes into a record, so it must not be just any tail of a user's text.
    return len(text) <= len(".safetensors") and text[1:].isalnum() and text.islower()


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.sep

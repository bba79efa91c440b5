"""Watches one call, and decides which fact each thing that it does depends on."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from contextvars import Token
from types import CodeType
from typing import Any, Literal, Self

from keepwarm._fingerprint import Walk
from keepwarm._fingerprint.imports import modules_imported_by
from keepwarm._fingerprint.packages import package_to_import
from keepwarm._observe import context, facts, files
from keepwarm._observe.callers import Caller
from keepwarm._observe.ledger import Ledger
from keepwarm._observe.mentions import candidates
from keepwarm._observe.terms import Terms
from keepwarm._observe.texts import texts_in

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
        for observer in context.current_observers():
            observer.adopt(conditions, stack)


def replay(conditions: Mapping[str, str]) -> None:
    """On a hit: do to the global random generators what the call did, and hand up."""
    hand_up(conditions)


def passing_through(terms: Terms) -> AbstractContextManager[object]:
    """For a function that runs uncached. Its terms still hold for the cached calls around it."""
    for path in terms.paths if context.running else ():
        hand_up(declared(path))
    hand_up(terms.expiry(time.time()))
    return nullcontext()


def declared(path: str) -> dict[str, str]:
    """The manifest for a file or a whole folder, wherever it is."""
    import re

    path = os.path.expanduser(path)
    if not os.path.exists(path) and not re.fullmatch(r"[\w ./\\*?=-]{1,255}", path):
        return {}
    kind = "matches" if "*" in path and files.kind_of(path) == files.ABSENT else "tree"
    return {f"{kind} {path}": facts.state_of(kind, path)}


class Observer(Ledger):
    """Records what the code inside `with` reads, in the threads that work for it too.

    `walk` tells which packages are the user's. Methods that take a Caller are for `hooks`.
    """

    def __init__(self, walk: Walk, terms: Terms) -> None:
        super().__init__()
        modules, walks = terms.follows_code, getattr(walk, "lineage", lambda: [walk])()
        self._names = {name for each in walks for name in each.names_in_code}
        self.own = walk.own
        self.calls_import = modules and "__import__" in self._names
        self.outer: Observer | None = None
        self.queued_work = False
        self.entropy_takers: set[Literal["user", "library"]] = set()
        """Who made a random generator with no seed."""
        self._follows_modules = modules
        self._executed_imports: dict[str, Caller] = {}
        self._token: Token[Observer | None]
        self._held = texts_in(walk) if hasattr(walk, "lineage") else []  # type: ignore[arg-type]
        hand_up(terms.expiry(time.time()))
        self.depend_on(terms.paths)
        self.mention(self._held)

    def mark(self) -> int:
        """A point in the call, for `inputs_between`."""
        return len(self._log)

    def inputs_between(self, start: int, end: int) -> dict[str, str]:
        """The manifest of what was read between two marks."""
        return {fact: self._facts[fact] for fact in self._log[start:end]}

    def changed_variables(self) -> dict[str, str]:
        """The environment variables that the call left changed, each with the place."""
        return {}

    def changed_settings(self) -> dict[str, str]:
        """The libraries' settings that the call left changed, each with the call's place."""
        return {}

    def __enter__(self) -> Self:
        from keepwarm._observe import hooks

        self.outer = context.current()
        self._thread = threading.get_ident()
        self._token = context.innermost.set(self)
        hooks.start(self)
        return self

    def __exit__(self, *exception: object) -> None:
        from keepwarm._observe import hooks

        hooks.stop(self)
        if context.innermost.get() is self:  # Not so when an abandoned task is collected.
            context.innermost.reset(self._token)

    def mention(self, texts: Collection[str | os.PathLike[str]]) -> None:
        """Before the call: depend on the files and data sets that these texts name."""
        found = list(candidates(texts))
        for observer in (self, *context.current_observers()):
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

    def remember(self, conditions: Mapping[str, str]) -> None:
        if self.outer:
            self.outer.remember(conditions)
        super().remember(conditions)

    def conditions(self) -> dict[str, str]:
        if "modules" in self._names:
            self.look_up_modules(self._held)
        for module, caller in self._executed_imports.copy().items():
            if module in sys.modules:
                self.imported(caller, module)
        return super().conditions()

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

    def took_entropy(self, caller: Caller) -> None:
        self.entropy_takers.add("user" if caller.is_user else "library")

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

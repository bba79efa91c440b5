"""Turns a call's events into a manifest.

Two more kinds of fact can come out, and neither is ever stored: "unchecked WHAT", whose state is
a place and a cause with a tab between them, and "fault .", whose state is a message.
"""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint.packages import package_to_import
from keepwarm._observe import events, facts, file_facts, files, housekeeping
from keepwarm._observe.events import Event
from keepwarm._observe.file_facts import FileFacts, Written
from keepwarm._observe.log import log
from keepwarm._observe.programs import Programs
from keepwarm._observe.recording import Recording

_LOOKS = {events.STAT: "path", events.LINK: "link", events.ACCESS: "access", events.TREE: "tree"}
_STDIN = ("/dev/stdin", "/dev/tty", "/dev/fd/0", "/proc/self/fd/0")
_JUDGED_APART = (".py", ".pyc", *_STDIN)
_DEVICES = ("/dev/", "/proc/self/fd/")


class ManifestBuilder:
    def __init__(self, call: Recording) -> None:
        self.facts: dict[str, str] = {}
        self.files = FileFacts(call.folder)
        self.set_variables: dict[str, str] = {}
        """Each with the place, or with "" where a library set it for itself."""
        self._call = call
        self._programs = Programs()
        self._pipes: set[tuple[int, ...]] = set()
        self._unchecked: dict[object, tuple[str, str]] = {}
        self._clock_reads: dict[int, None] = {}
        self._modules: dict[tuple[str, str], bool] = {}
        self._place = ""
        self._moved: Any = None
        self._accepted: frozenset[str] = frozenset()

    def add(self, found: Iterable[Any]) -> None:
        read, reads = self.files.read, events.READ
        for event in found:
            _, kind, text, detail, number, mode, stamp, owner, _, process = event
            # By far the most.
            if (
                kind == reads
                and stat.S_ISREG(mode)
                and not (detail or process or text.endswith(_JUDGED_APART))
            ):
                read(text, mode, stamp, number)
            elif handle := _HANDLERS.get(kind):
                self._accepted = self._call.accepted_inside.get(owner, frozenset())
                handle(self, Event(*event))
        self._accepted = frozenset()

    def unchecked(self, what: str, why: str, token: object = None) -> None:
        if what not in self._accepted:
            self._unchecked.setdefault(token or what, (what, why))

    def _read(self, event: Event) -> None:
        path, mode = event.text, event.mode
        if path in _STDIN and not (event.process and path == "/dev/tty"):
            self._use(event._replace(number=events.IS_STDIN | events.READS))
        elif path in ("/dev/random", "/dev/urandom"):
            if event.process:  # SQLite, for one, reads it for names.
                self.unchecked("randomness", f"{self._place}\treads {path}")
        elif stat.S_ISFIFO(mode):
            if event.stamp[:2] not in self._pipes:
                self.unchecked("stdin", f"\treads {path}, which is not a regular file")
        elif place := self._place_of(event):
            if mode and not stat.S_ISREG(mode) and not stat.S_ISDIR(mode):
                self.unchecked("stdin", f"\treads {place[1]}, which is not a regular file")
            elif event.kind == events.MAY_READ:
                self.files.may_read(place, mode, event.stamp, event.number)
            elif event.process or not path.endswith((".py", ".pyc")):
                self.files.look("file", place, mode, event.stamp, event.number)

    def _place_of(self, event: Event) -> file_facts.Place | None:
        place = self.files.locate(event.text, event.detail)
        if place is None and event.process:
            for part in housekeeping.INSTALLED:
                if part in event.text:  # Its names hold the versions of what is installed.
                    folder = event.text.partition(part)[0] + part.rstrip(os.sep)
                    self.files.know_later("listing", folder)
        return place

    def _look(self, event: Event) -> None:
        kind = _LOOKS[event.kind]
        if event.process:
            self._programs.looks_at(event.process, event.text)
        if not (place := self._place_of(event)):
            return
        if event.process and stat.S_ISREG(event.mode) and kind != "access":
            if event.text.endswith(".py"):  # Python will run the bytecode in its stead.
                self.files.look("file", place, event.mode, event.stamp)
            else:  # What a program does with the answer cannot be seen.
                self.files.look_at_times(place, event.mode, event.stamp)
        self.files.look(kind, place, event.mode, event.stamp)

    def _list(self, event: Event) -> None:
        if event.process and self._programs.lists_to_import(event.process, event.text):
            return
        place = self._place_of(event)
        if place and self.files.locate(os.path.join(place[0], "any")):
            self.files.look("listing", place, event.mode, event.stamp, event.number)

    def _pattern(self, event: Event) -> None:
        if place := self._place_of(event):
            self.facts[f"matches {place[1]}"] = files.matches_of(place[1])

    def _described(self, event: Event) -> None:
        if place := self._place_of(event):
            self.files.name(place, event.stamp)

    def _code(self, event: Event) -> None:
        place = self.files.locate(event.text, event.detail, anywhere=event.kind == events.PROGRAM)
        is_recorder = os.path.basename(event.text).startswith("_recorder.")
        if place and event.mode and not is_recorder and not place[0].startswith(_DEVICES):
            self.files.look("file", place, event.mode, event.stamp)

    def _write(self, event: Event) -> None:
        if not (place := self._place_of(event)):
            return
        is_new, time = bool(event.number), event.stamp[4]
        if event.kind == events.MAKE_FOLDER:
            self.files.write(place, Written("made", place[1], time, is_new=is_new))
        elif event.kind == events.APPEND:
            self.files.write(place, Written("appended", place[1], time, event.stamp[2], is_new))
        else:
            self.files.write(place, Written("output", place[1], time))
            self.files.name(place, event.stamp)

    def _remove(self, event: Event) -> None:
        if place := self._place_of(event):
            self.files.remove(place)

    def _move(self, event: Event) -> None:
        if event.kind == events.MOVE_FROM:
            self._moved = self._place_of(event)
        else:
            self.files.move(self._moved, self._place_of(event), event.mode)

    def _use(self, event: Event) -> None:
        bits, mode, identity = event.number, event.mode, event.stamp[:2]
        # A worker's queues are those of the call that it works for.
        is_a_channel = (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)) and not self._call.is_worker
        is_a_channel = is_a_channel and bool(event.owner)
        is_ours = not event.process or identity == self._call.stdin
        if bits & events.IS_STDIN and is_ours and identity not in self._pipes:
            if event.owner:
                self.unchecked(
                    "stdin", f"{self._place if event.process else ''}\treads standard input"
                )
        elif stat.S_ISREG(mode):
            if not bits & events.HAS_NO_NAME and (event.process or not event.text.endswith(".py")):
                self.files.use(event.text, mode, event.stamp, bool(bits & events.IS_GLANCE))
        elif event.flags & events.IN_NATIVE_THREAD or identity in self._pipes:
            return  # A library's own thread keeps its connections alive, call or no call.
        elif stat.S_ISSOCK(mode) and not bits & events.HAS_NO_NAME:
            self._connect(event)
        # An event loop wakes itself through a pipe that does not block.
        elif bits & (events.READS | events.DOES_NOT_BLOCK) == events.READS and is_a_channel:
            self.unchecked("subprocess", "\treads from a process that was started before it")

    def _connect(self, event: Event) -> None:
        if not housekeeping.is_own_socket(event.text):
            place = self._place if event.process else ""
            self.unchecked("network", f"{place}\tuses the network or a database server")

    def _pipe(self, event: Event) -> None:
        self._pipes.add(event.stamp[:2])

    def _note_place(self, event: Event) -> None:
        if event.text == "stack":
            from keepwarm._observe.clock import place_in

            self._place = place_in(log.stacks().get(event.number, []), self._call.own)
        else:
            self._place = event.detail
        what, why = self._unchecked.get("network", ("", ""))
        if why.startswith("\t"):
            self._unchecked[what] = what, self._place + why

    def _start(self, event: Event) -> None:
        self._programs.start(event.number, event.text, event.detail, self._place, not event.process)
        if os.sep not in event.text:  # The C library will search for it, unseen.
            for folder in self._call.environment.get("PATH", "").split(os.pathsep):
                self.files.know_later("path", path := os.path.join(folder, event.text))
                if os.path.exists(path):
                    break

    def _child(self, event: Event) -> None:
        if event.kind == events.STARTED:
            self._programs.answer(event.number, event.process, event.text)
        elif event.kind == events.FORK:
            self._programs.fork(event.process, event.number, self._place)
        else:
            self._programs.fail(event.number)

    def _clock(self, event: Event) -> None:
        if event.text == "stack":
            if "clock" not in self._accepted and not event.process:
                self._clock_reads[event.number] = None
        elif event.process and self._programs.tells_the_time(event.process, bool(event.number)):
            name = self._programs.name_of(event.process)
            self.unchecked("clock", f"{self._place}\truns {name}, which reads the clock")

    def _entropy(self, event: Event) -> None:
        name = self._programs.name_of(event.process)
        self.unchecked("randomness", f"{self._place}\truns {name}, which takes random bytes")

    def _time_zone(self, event: Event) -> None:
        self._depend_on_variable("TZ")
        self.files.know_later("file", "/etc/localtime")

    def _variable(self, event: Event) -> None:
        if event.number or not housekeeping.is_housekeeping(event.text):
            self._depend_on_variable(event.text)

    def _depend_on_variable(self, name: str, state: str = "") -> None:
        if name not in self.set_variables:
            state = state or facts.state_of_variable(self._call.environment.get(name))
            self.facts.setdefault(f"variable {name}", state)

    def _set_variable(self, event: Event) -> None:
        if not event.process:
            self.set_variables[event.text] = event.detail if event.number else ""

    def _manifest(self, event: Event) -> None:
        self.adopt(event.detail, *event.stamp[3:])

    def adopt(self, manifest: Mapping[str, str], started: int = 0, finished: int = 0) -> None:
        """Take over the facts of a nested call, or of a worker's task that ran at these times."""
        for fact, state in manifest.items():
            kind, _, subject = fact.partition(" ")
            if kind in file_facts.INPUTS or kind in file_facts.OUTPUTS:
                place = self.files.locate(subject, anywhere=True)
                if place and kind in file_facts.INPUTS:
                    self.files.know(kind, place, state, finished)
                elif place and state == files.ABSENT:
                    self.files.remove(place)
                elif place:
                    offset = int(state.partition(" ")[0]) if kind == "appended" else 0
                    self.files.write(
                        place, Written(kind, subject, started, offset, False, bool(started))
                    )
            elif kind == "unchecked":
                self.unchecked(subject, state)
            elif kind == "variable":
                self._depend_on_variable(subject, state)
            elif kind in ("until", "since"):
                choose = min if kind == "until" else max
                self.facts[fact] = choose(state, self.facts.get(fact, state), key=float)
            elif kind == "module":
                module, _, member = subject.partition(":")
                self._modules[module, member] = True
            elif kind in ("settings", "environment"):  # As this call found them.
                self.facts[fact] = ""
            elif kind not in ("random", "leaves", "observed") and not (
                kind == "accepted" and subject in self._accepted
            ):
                self.facts.setdefault(fact, state)

    def _fact(self, event: Event) -> None:
        if not event.text.startswith("file ") or self.files.locate(event.text[5:]):
            self.adopt({event.text: event.detail})

    def _module(self, event: Event) -> None:
        place = event.text, event.detail
        self._modules[place] = self._modules.get(place, False) or bool(event.number)

    def _reach_module(self, module: str, member: str, is_users: bool) -> None:
        top = module.partition(".")[0]
        if not top or not self._call.policy.follows_code:
            return
        if package := None if top in self._call.own else package_to_import(top):
            if package.name not in ("python", "keepwarm"):
                self.facts[f"package {top}"] = ""
        elif is_users or module in sys.modules:
            self.facts[f"module {module}:{member}".rstrip(":")] = ""

    def finish(self) -> dict[str, str]:
        call, found = self._call, self.facts
        for (module, member), is_users in self._modules.items():
            self._reach_module(module, member, is_users)
        if self._clock_reads:
            from keepwarm._observe import clock

            stacks = (log.stacks().get(key, []) for key in self._clock_reads)
            self.adopt(dict(clock.facts_of_reads(stacks, call.reach, call.own)))
        if self._programs.inherit_environment:
            for name in self._programs.variables(call.environment):
                self._depend_on_variable(name)
                found["environment used"] = ""
        for what, why in self._programs.unchecked():
            if not any(what in each for each in call.accepted_inside.values()):
                self.unchecked(what, why)
        for fact, then in list(found.items()):
            found[fact] = self._settled(fact, then)
            if fact.startswith("permissions ") and found[fact] == files.ABSENT:
                del found[fact]
        found.update(self.files.finish())
        for what, why in self._unchecked.values():
            found.setdefault(f"unchecked {what}", why)
        if self.files.fault:
            found.setdefault("fault .", self.files.fault)
        return found

    def _settled(self, fact: str, then: str) -> str:
        call, (kind, _, subject) = self._call, fact.partition(" ")
        if kind == "environment":
            return facts.state_of_names(call.environment, subject)
        if kind == "settings":
            return files.short_digest(call.settings.get(subject, {}))
        if kind == "date":
            then = facts.state_of_date(subject, call.created)
        elif kind == "arguments":
            then = files.short_digest(call.arguments[int(subject) :])
        if kind == "module":
            try:
                return facts.state_of_module(subject)
            except UncacheableError as cause:
                self.files.fault = str(cause)
        if not then:
            return facts.state_now(fact, then)
        is_checked = kind in ("date", "declared", "matches") or (
            kind == "variable" and subject not in self.set_variables
        )
        if is_checked and facts.state_now(fact, then) != then:
            self.files.fault = f"{facts.label_of(fact)} changed while it ran"
        return then


def _asked_in_vain(builder: ManifestBuilder, event: Event) -> None:
    if place := builder.files.locate(event.text):
        builder.files.asked_in_vain(place)


def _overflow(builder: ManifestBuilder, event: Event) -> None:
    builder.files.fault = "not all that it read could be recorded"


_HANDLERS: dict[int, Any] = {
    **dict.fromkeys((events.READ, events.MAY_READ), ManifestBuilder._read),
    **dict.fromkeys(_LOOKS, ManifestBuilder._look),
    **dict.fromkeys((events.LIBRARY, events.PROGRAM), ManifestBuilder._code),
    **dict.fromkeys((events.WRITE, events.APPEND, events.MAKE_FOLDER), ManifestBuilder._write),
    **dict.fromkeys((events.MOVE_FROM, events.MOVE_TO), ManifestBuilder._move),
    **dict.fromkeys((events.STARTED, events.NOT_STARTED, events.FORK), ManifestBuilder._child),
    events.DESCRIBED: ManifestBuilder._described,
    events.LIST: ManifestBuilder._list,
    events.PATTERN: ManifestBuilder._pattern,
    events.USE: ManifestBuilder._use,
    events.VARIABLE: ManifestBuilder._variable,
    events.WORKING_FOLDER: lambda it, event: setattr(it.files, "knows_folder", True),
    events.TIME_ZONE: ManifestBuilder._time_zone,
    events.CLOCK: ManifestBuilder._clock,
    events.ENTROPY: ManifestBuilder._entropy,
    events.FACT: ManifestBuilder._fact,
    events.STAT_FIELD: lambda it, event: it.files.use_field(event.text, event.detail, event.number),
    events.ASKED_IN_VAIN: _asked_in_vain,
    events.UNCHECKED: lambda it, event: it.unchecked(event.text, event.detail, event.number),
    events.WITHDRAWN: lambda it, event: it._unchecked.pop(event.number, None),
    events.MODULE: ManifestBuilder._module,
    events.REMOVE: ManifestBuilder._remove,
    events.PIPE: ManifestBuilder._pipe,
    events.CONNECT: ManifestBuilder._connect,
    events.START: ManifestBuilder._start,
    events.PLACE: ManifestBuilder._note_place,
    events.OVERFLOW: _overflow,
    events.SET_VARIABLE: ManifestBuilder._set_variable,
    events.MANIFEST: ManifestBuilder._manifest,
}

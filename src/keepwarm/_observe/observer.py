"""Watches one call, and says what a hit would have to find unchanged."""

from __future__ import annotations

import bisect
import os
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

from keepwarm._config import ACCEPTABLE
from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import Walk
from keepwarm._introspection import code_of
from keepwarm._observe import context, facts, libraries
from keepwarm._observe.context import Scope, unobserved
from keepwarm._observe.policy import FORMAT, ReadPolicy
from keepwarm._observe.recording import Recording

if TYPE_CHECKING:
    from keepwarm._observe.manifest import ManifestBuilder
    from keepwarm._observe.workers import Reports

# A look at the generators takes some 50 µs, and a call may make a million marks.
_FREE_PROBES, _SECONDS_PER_PROBE = 32, 0.005
_REMEDIES = {"network": ", or ttl= to keep it for a while", "clock": ", or pass the time in"}
_REMEDIES["randomness"] = ", or give the generator a seed"


def hand_up(conditions: Mapping[str, str]) -> None:
    """Make a finished call's manifest part of those of the calls that it ran inside."""
    if context.running and conditions:
        for scope in context.served():
            scope.adopt(conditions)


def replay(conditions: Mapping[str, str]) -> None:
    """On a hit: do to the global random generators what the call did, and hand up."""
    if (
        "leaves random" in conditions
        or "leaves numpy" in conditions
        or "leaves torch" in conditions
    ):
        from keepwarm._observe.generator_hooks import move_on

        move_on(conditions)
    hand_up(conditions)


class _HookedScope(Scope):
    reports: Reports | None = None

    def install_hooks(self) -> None:
        from keepwarm._observe import python_hooks

        python_hooks.install(self)

    def remove_hooks(self) -> None:
        from keepwarm._observe import python_hooks

        python_hooks.remove()

    @staticmethod
    def observer_for_worker() -> Observer:
        """Travels with each task that goes to another process."""
        return Observer(None, ReadPolicy())


class _PassingThrough(_HookedScope):
    def __exit__(self, *exception: object) -> None:
        if self.reports:
            with context.unobserved_block():
                for manifest, times in self.reports.take_last():
                    self.adopt(manifest, times)
        super().__exit__(*exception)


@unobserved
def passing_through(policy: ReadPolicy) -> AbstractContextManager[object]:
    """For a function that runs uncached. Its policy still holds for the cached calls around it."""
    if not context.served():
        return nullcontext()
    hand_up(
        dict(map(facts.declared, policy.paths)) | policy.expiry(time.time() if policy.ttl else 0)
    )
    return _PassingThrough(policy)


class Observer(Recording, _HookedScope):
    """Records what the code inside `with` reads, in the threads and processes that work for it."""

    @unobserved
    def __init__(self, walk: Walk | None, policy: ReadPolicy) -> None:
        super().__init__(walk, policy)
        outputs = self.reach.output_files() if self.reach else ()
        self._outputs = [(file, _position_in(file)) for file in outputs]
        self._losses = context.log.losses()
        self._remembered: dict[str, str] = {}
        self._fault = ""
        self._probes, self._next_probe = 0, 0.0
        self._built: tuple[int, ManifestBuilder] | None = None
        self._declared = dict(map(facts.declared, policy.paths))
        hand_up(self._declared | policy.expiry(self.created))

    def __enter__(self) -> Self:
        with context.unobserved_block():
            self.generators.enter()
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        with context.unobserved_block():
            self.generators.leave()
            if self.policy.accept and "randomness" in self.policy.accept:
                for outer in current_observers()[1:]:
                    outer.generators.pass_over(self.generators.start, self.generators.end)
            for manifest, times in self.reports.take() if self.reports else ():
                self.adopt(manifest, times)
        super().__exit__(*exception)

    def mark(self) -> int:
        """A point in the call, for `inputs_between`."""
        log = context.log
        if self._probes < _FREE_PROBES or monotonic() > self._next_probe:
            from keepwarm._observe.events import DREW

            self._probes += 1
            self._next_probe = monotonic() + _SECONDS_PER_PROBE
            if self.generators.has_moved():
                previous = log.set_owner(self.number)
                log.note(DREW, "", "")
                log.set_owner(previous)
        return log.mark()  # type: ignore[no-any-return]

    def inputs_between(self, start: int, end: int) -> dict[str, str]:
        """The manifest of what was read between two marks, for `remember`."""
        return self._inputs_between(start, end) if start != end else {}

    @unobserved
    def _inputs_between(self, start: int, end: int) -> dict[str, str]:
        from keepwarm._observe.events import DREW
        from keepwarm._observe.manifest import ManifestBuilder

        context.drain()
        first, last = (
            bisect.bisect_left(self.events, at, key=lambda e: e[0]) for at in (start, end)
        )
        if not (span := self.events[first:last]):
            return {}
        builder = ManifestBuilder(self)
        builder.add(span)
        found = builder.finish()
        if any(event[1] == DREW for event in span):
            # After a hit, the next call to need that state would draw again.
            cause = "\tdraws random numbers in a helper that keeps its result"
            found.setdefault("unchecked randomness", cause)
            self._remembered.setdefault("unchecked randomness", cause)
        for what in self.policy.own_acceptance():
            if found.pop(f"unchecked {what}", None):
                found |= self.policy.expiry(self.created)
        return found

    def remember(self, conditions: Mapping[str, str]) -> None:
        """Take over the facts under which state that this call used was loaded."""
        for scope in self.chain():
            if isinstance(scope, Observer):
                accepted = self.policy.own_acceptance() if scope is not self else ()
                scope._remember(conditions, accepted)

    def _remember(self, conditions: Mapping[str, str], accepted: Collection[str]) -> None:
        for fact, state in conditions.items():
            kind, _, subject = fact.partition(" ")
            known = self._remembered.get(fact, state)
            if kind in ("until", "since"):
                state = (min if kind == "until" else max)(known, state, key=float)
            elif kind == "unchecked" and subject in accepted:
                continue
            elif known != state and kind not in ("unchecked", "fault"):
                self._fault = _loaded_before(fact)
            self._remembered[fact] = state

    def _builder(self) -> ManifestBuilder:
        from keepwarm._observe.manifest import ManifestBuilder

        if self.reports:
            reports, self.reports = self.reports, None
            for manifest, times in reports.take_last():
                self.adopt(manifest, times)
        self.stop_lingering()
        context.drain()
        if self._built is None or self._built[0] != len(self.events):
            builder = ManifestBuilder(self)
            builder.adopt(self._declared)
            builder.add(self.events)
            self._built = len(self.events), builder
        return self._built[1]

    @unobserved
    def found_missing(self) -> set[str]:
        """The absolute paths that the call looked at while nothing was there."""
        return self._builder().files.found_missing()

    @unobserved
    def changed_variables(self) -> dict[str, str]:
        """The environment variables that the call left changed, each with the place."""
        if vars(os.environ)["_data"] == self._raw_environment:
            return {}
        return {
            name: place
            for name, place in self._builder().set_variables.items()
            if place and os.environ.get(name) != self.environment.get(name)
        }

    @unobserved
    def changed_settings(self) -> dict[str, str]:
        """The libraries' settings that the call left changed, each with the call's place."""
        found = {}
        for library, current in self.current_settings().items():
            then = self._expected_settings(library)
            for name in {*current, *then}:
                if current.get(name) != then.get(name):
                    found[f"{library}.{name}"] = self._place()
        return found

    def _place(self) -> str:
        for function, _ in self.reach.functions[:1] if self.reach else ():
            code = code_of(function)
            return f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}"
        return ""

    def _facts_of_reach(self) -> Iterator[tuple[str, str]]:
        from keepwarm._observe.log import HAS_RECORDER

        if reach := self.reach:
            for library in reach.libraries_with_settings(libraries.WITH_SETTINGS):
                yield f"settings {library}", ""
            if reach.uses_salted_hashes():
                yield "hashes .", ""
            if reach.uses_command_line():
                yield "arguments 0", ""
            for module in reach.modules_looked_up():
                yield f"module {module}", ""
            for path in reach.open_databases(self.policy.ignores):
                yield f"file {path}", ""
            if not HAS_RECORDER or "sqlite3" in reach.modules or "duckdb" in reach.packages:
                from keepwarm._observe import blind_spots

                yield from blind_spots.facts_of_reach(reach, HAS_RECORDER)

    def _has_nested(self) -> bool:
        """A versioned call inside this one may reach more than this one's key shows."""
        from keepwarm._observe.events import MANIFEST

        return self.has_inner_scopes or any(event[1] == MANIFEST for event in self.events)

    def _facts(self) -> dict[str, str]:
        from keepwarm._observe.file_facts import working_folder

        builder, self._built = self._builder(), None
        builder.adopt(of_reach := dict(self._facts_of_reach()))
        hand_up(
            {
                k: v
                for k, v in of_reach.items()
                if k.startswith(("settings ", "arguments ", "hashes "))
            }
        )
        found = builder.finish()
        finds_code = any(fact.startswith(("module ", "package ")) for fact in found)
        if (
            self.reach
            and not finds_code
            and not self._has_nested()
            and threading.active_count() > 1
        ):
            # Then it was another thread that drew, such as one of Dask's.
            self.generators.forget_draws(self.reach.generators_out_of_reach())
        for fact, state in self.generators.facts(can_check=not self.is_worker):
            found.setdefault(fact, state)
        if self.folder != working_folder():
            found["fault ."] = (
                "it changes the working folder, which a hit would not do. Use contextlib.chdir."
            )
        if context.log.losses() != self._losses:
            found["fault ."] = "it read more than can be recorded"
        for fact, then in self._remembered.items():
            kind = fact.partition(" ")[0]
            if kind in ("until", "since"):
                found[fact] = (min if kind == "until" else max)(
                    then, found.get(fact, then), key=float
                )
            elif found.setdefault(fact, then) != then and kind not in ("unchecked", "fault"):
                self._fault = _loaded_before(fact)
        if any(not each.done() for each in self.futures.copy()):
            found["fault ."] = (
                "it leaves work running in a thread pool, which a hit would not start"
            )
        for file, position in self._outputs:
            # What it wrote may lie in Python's buffer, where the recorder does not see it.
            if position is not None and position != _position_in(file):
                found["fault ."] = (
                    f"it writes to {file.name}, which was opened before it, and a hit would not. "
                    "Open the file inside the call, or name it in ignore= if it is only a log."
                )
        if self._fault:
            found.setdefault("fault .", self._fault)
        with context.lock:
            if not context.running:
                context.log.stacks().clear()
        return found

    @unobserved
    def facts_for_parent(self, folder: str) -> dict[str, str]:
        """In a worker: all that the process which works in `folder` has to know."""
        from keepwarm._observe.file_facts import INPUTS, OUTPUTS

        found = self._facts()
        for fact in list(found) if folder != self.folder else ():
            kind, _, subject = fact.partition(" ")
            if kind in INPUTS or kind in OUTPUTS:
                found[f"{kind} {os.path.join(self.folder, subject)}"] = found.pop(fact)
        return {fact: state for fact, state in found.items() if not fact.startswith("leaves ")}

    @unobserved
    def conditions(self) -> dict[str, str]:
        """The manifest. Raises UncacheableError if a hit could not be checked."""
        found = self._facts()
        unchecked = {
            what: why for what in ACCEPTABLE if (why := found.pop(f"unchecked {what}", None))
        }
        if refused := {
            what: why for what, why in unchecked.items() if not self.policy.accepts(what)
        }:
            raise UncacheableError(self._refusal(refused))
        if fault := found.get("fault ."):
            raise UncacheableError(fault)
        return {FORMAT: "2"} | {f"accepted {what}": "yes" for what in unchecked} | found

    def _refusal(self, refused: dict[str, str]) -> str:
        places, causes = zip(*(why.split("\t", 1) for why in refused.values()), strict=True)
        place = next(filter(None, places), self._place())
        wanted = [what for what in ACCEPTABLE if what in refused or what in self.policy.accept]
        spelled = (
            f'"{wanted[0]}"'
            if len(wanted) == 1
            else "[" + ", ".join(f'"{w}"' for w in wanted) + "]"
        )
        option = f"accept={spelled}"
        if not self.policy.has_options:
            option = f"KEEPWARM_ACCEPT={','.join(wanted)}"
        remedy = (
            _REMEDIES.get(wanted[0], "") if len(wanted) == 1 and self.policy.has_options else ""
        )
        if "keeps its result" in causes[0]:
            remedy = ", or give that helper a generator of its own"
        return (
            f"{f'at {place} ' if place else ''}it {' and '.join(causes)}, which a hit could not "
            f"check. Use {option} to store it all the same{remedy}."
        )


def current_observers() -> list[Observer]:
    """Those of the calls that this task or thread works for, innermost first."""
    return [each for each in context.current_scopes() if isinstance(each, Observer)]


def _position_in(file: Any) -> int | None:
    try:
        return None if file.readable() or file.fileno() <= 2 else int(file.tell())
    except (OSError, ValueError):  # Such as a pipe.
        return None


def _loaded_before(fact: str) -> str:
    return f"it used state that was loaded before {facts.label_of(fact)} changed"

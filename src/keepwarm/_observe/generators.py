"""The global random generators as inputs and outputs of a call."""

from __future__ import annotations

import binascii
import marshal
from collections.abc import Callable, Iterator
from typing import Any

from keepwarm._observe import files, libraries

Function = Callable[..., Any]
States = dict[str, object]
_NAMES = {"random": "Python", "numpy": "NumPy", "torch": "PyTorch"}
_last_unseeded: States = {}


def states() -> States:
    found = ((library, libraries.generator_state(library)) for library in libraries.WITH_GENERATORS)
    return {library: state for library, state in found if state is not None}


def _is_unseeded(library: str, state: object) -> bool:
    """Of the generator as it stands. Python's can tell only until it has drawn."""
    if _last_unseeded.get(library) == state:
        return True
    if found := libraries.rule_for(library).is_unseeded():
        _last_unseeded[library] = state
    return bool(found)


class GeneratorWatch:
    """Tells, for each generator, whether a call drew from the state that it found."""

    def __init__(self) -> None:
        self.start: States = {}
        self.last_probed: States = {}
        self.unseeded: set[str] = set()
        self.end: dict[str, Any] = {}
        self._drew: set[str] = set()
        self._seeded: set[str] = set()
        self._was_interrupted = False

    def enter(self) -> None:
        now = states()
        for library, state in now.items():
            if library in self._drew or library in self._seeded:
                self._was_interrupted = True
            elif self.start.get(library) != state:
                self.found(library, state)

    def found(self, library: str, state: object) -> None:
        self.start[library] = self.last_probed[library] = state
        (self.unseeded.add if _is_unseeded(library, state) else self.unseeded.discard)(library)

    def leave(self) -> None:
        self.end = states()
        for library, state in self.end.items():
            self._settle(library, state)
            if library in self.unseeded and library not in self._seeded:
                _last_unseeded[library] = state

    def _settle(self, library: str, state: object) -> None:
        if library not in self._seeded and state != self.start.get(library, state):
            self._drew.add(library)

    def before_seeding(self, library: str, state: object) -> None:
        self._settle(library, state)
        self._seeded.add(library)

    def after_setting(self, library: str, state: object) -> None:
        if state == self.start.get(library):  # It was put back, as fork_rng does.
            self._seeded.discard(library)

    def pass_over(self, before: States, after: States) -> None:
        """Draws that have no bearing on the result. A seeded script still needs them made."""
        for library, state in after.items():
            if library not in self.start:
                self.found(library, state)
            elif library in before:
                if self.last_probed[library] == before[library]:
                    self.last_probed[library] = state
                if library in self.unseeded and self.start[library] == before[library]:
                    self.start[library] = state

    def forget_draws(self, libraries: set[str]) -> None:
        self._drew -= libraries - self._seeded

    def has_moved(self) -> bool:
        now, last = states(), self.last_probed
        self.last_probed = now
        return any(last.get(library, state) != state for library, state in now.items())

    def facts(self, can_check: bool) -> Iterator[tuple[str, str]]:
        for library in sorted(self._drew | self._seeded):
            source = f"{_NAMES[library]}'s global random generator"
            if library in self._drew and library in self.unseeded:
                yield "unchecked randomness", f"\tdraws from {source}, which has no seed"
                if library not in self._seeded:
                    continue
            elif library in self._drew and not can_check:
                yield (
                    "unchecked randomness",
                    f"\tdraws from {source} in a worker, with no seed there",
                )
            elif self._was_interrupted:
                yield "unchecked randomness", f"\tuses {source} between the items that it yields"
                continue
            elif library in self._drew:
                yield f"random {library}", files.short_digest(self.start[library])
            packed = marshal.dumps((self.end[library], library in self._seeded), 2)
            yield f"leaves {library}", binascii.b2a_base64(packed, newline=False).decode()

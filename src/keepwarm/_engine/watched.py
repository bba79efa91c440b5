"""A run of the user's code, watched for what it reads outside and what it changes inside."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Self

from keepwarm._errors import UncacheableError
from keepwarm._events import Miss
from keepwarm._fingerprint.calls import libraries, reflection
from keepwarm._observe import (
    Observer,
    ReadPolicy,
    changed_input,
    current_observers,
    unobserved_block,
)
from keepwarm._state import StateWalk

if TYPE_CHECKING:
    from keepwarm._state.changes import Change
    from keepwarm._state.lazy.loads import LoadLog
    from keepwarm._state.watch import Rewalk

CHECKED = "state ."
"""In the conditions of each entry but those of version 0.1, which guessed at what was changed."""
# Conditions of these kinds are about the walk, and no caller has to repeat them.
_OF_THE_WALK = ("aspect ", "library ", "optional ", CHECKED)
_logs: dict[int, LoadLog] = {}


def _current_logs() -> list[LoadLog]:
    return [_logs[id(each)] for each in current_observers() if id(each) in _logs]


class WatchedRun:
    """Make it before the code runs, which is inside `with`, as many times as it takes."""

    def __init__(self, walk: StateWalk, again: Rewalk, policy: ReadPolicy) -> None:
        from keepwarm._state.lazy import watching
        from keepwarm._state.watch import StateWatch

        watching.current_logs = _current_logs
        self.observer = Observer(walk, policy)
        self.state = StateWatch(walk, again, self.observer, unobserved_block)

    def __enter__(self) -> Self:
        with unobserved_block():
            self.state.probes.__enter__()
        _logs[id(self.observer)] = self.state.log
        self.observer.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.observer.__exit__(*exception)
        _logs.pop(id(self.observer), None)
        self.state.probes.__exit__()

    def changes(self) -> list[Change]:
        """Call once, when the code has ended, even by an exception."""
        from keepwarm._state.changes import Change

        variables, settings = self.observer.changed_variables(), self.observer.changed_settings()
        return [
            *self.state.conclude(),
            *(Change("environment variable", name, "", line) for name, line in variables.items()),
            *(Change("the setting", name, "", line) for name, line in settings.items()),
        ]

    def describe(self, change: Change) -> str:
        from keepwarm._state.changes import place_of

        place = change.place or place_of(change, self.state.walk)
        return f"{change} ({place})" if place else str(change)

    def conditions(self) -> dict[str, str]:
        """What a hit needs. Raises UncacheableError if that cannot be checked."""
        from keepwarm._state.lazy.lookups import PREFIX

        read = self.observer.conditions()
        lookups = self.state.lookups_with(read)
        read = {name: state for name, state in read.items() if not name.startswith(PREFIX)}
        return {**read, **lookups, **self.state.conditions, CHECKED: "checked"}


def refuse_changes(run: WatchedRun, changes: list[Change], allowed: Collection[str]) -> None:
    """Raises UncacheableError for the first change that is not among the names."""
    if change := next((each for each in changes if not each.is_among(allowed)), None):
        has_a_name = " " not in change.subject
        remedy = f"[{change.short_name().partition('[')[0]!r}]" if has_a_name else "True"
        raise UncacheableError(
            f"it changes {run.describe(change)}, which a hit would not do. Return what later code "
            f"needs, or work on a copy. If a hit may skip the change, pass allow_mutation={remedy}."
        )


def outside_conditions(conditions: Mapping[str, str]) -> dict[str, str]:
    return {name: state for name, state in conditions.items() if not name.startswith(_OF_THE_WALK)}


def unmet_condition(
    conditions: Mapping[str, str], policy: ReadPolicy, walk: StateWalk
) -> Miss | None:
    """Why an entry under the right key is no hit all the same."""
    if miss := changed_input(outside_conditions(conditions), policy, walk):
        return miss
    if any(each.hidden for each in walk.lineage()):
        from keepwarm._state.lazy.lookups import is_contradicted

        if is_contradicted(walk, conditions):
            return Miss("changed", "state that was loaded lazily has changed")
    if not policy.follows_code:
        return None
    if CHECKED not in conditions:
        from keepwarm._state.earlier_entries import doubt_about_changes

        doubt = doubt_about_changes(walk)
        return Miss("changed", f"keepwarm 0.1 did not check {doubt}") if doubt else None
    name = libraries.first_difference(walk, conditions) or reflection.first_difference(
        walk, conditions
    )
    return Miss("changed", f"{name} changed") if name else None

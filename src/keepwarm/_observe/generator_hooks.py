"""Tells the calls under way of seeding, and of generators that have no seed."""

from __future__ import annotations

import binascii
import functools
import itertools
import marshal
import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

from keepwarm._hooks import when_imported
from keepwarm._observe import context, libraries
from keepwarm._observe.generators import Function, GeneratorWatch, States
from keepwarm._observe.recording import current_recordings

_tokens = itertools.count(1)


def move_on(conditions: Mapping[str, str]) -> None:
    """Leave the generators as the call of this manifest did."""
    for library in libraries.WITH_GENERATORS:
        if packed := conditions.get(f"leaves {library}"):
            state, was_seeded = marshal.loads(binascii.a2b_base64(packed))
            for watch in _watches() if was_seeded else ():
                if f"random {library}" in conditions:
                    watch._drew.update({library} - watch._seeded)
                watch.before_seeding(library, libraries.generator_state(library))
            # Seeding is no reason to import a framework.
            when_imported(library, functools.partial(_restore, library, state, was_seeded))


@context.unobserved
def _restore(library: str, state: object, was_seeded: bool) -> None:
    libraries.rule_for(library).restore(state, was_seeded)


def _watches() -> list[GeneratorWatch]:
    return [each.generators for each in current_recordings()]


def is_still_unseeded(library: str) -> bool:
    watches = _watches()
    return bool(watches) and all(library in each.unseeded - each._seeded for each in watches)


def pass_over(before: States, after: States) -> None:
    for watch in _watches():
        watch.pass_over(before, after)


def note_unseeded(frame: FrameType | None, cause: str = "") -> Callable[[], None]:
    """Gives a function that takes the note back."""
    from keepwarm._observe import callers, events

    cause = cause or "makes a random generator that has no seed"
    token, log = next(_tokens), context.log
    log.note(events.UNCHECKED, "randomness", f"{callers.place_of(frame)}\t{cause}", token)
    return functools.partial(log.note, events.WITHDRAWN, "", "", token)


def _watches_unless_muted() -> list[GeneratorWatch]:
    return [] if context.log.owner() == -1 else _watches()


def seeding(library: str) -> Callable[[Function], Function]:
    def wrap(original: Function) -> Function:
        def watched(*args: Any, **kwargs: Any) -> Any:
            for watch in _watches_unless_muted():
                watch.before_seeding(library, libraries.generator_state(library))
            if next(iter((*args, *kwargs.values())), None) is None:
                note_unseeded(sys._getframe(1), "seeds a random generator by chance")
            return original(*args, **kwargs)

        return watched

    return wrap


def setting_state(library: str) -> Callable[[Function], Function]:
    def wrap(original: Function) -> Function:
        def watched(*args: Any, **kwargs: Any) -> Any:
            watches = _watches_unless_muted()
            for watch in watches:
                watch.before_seeding(library, libraries.generator_state(library))
            result = original(*args, **kwargs)
            for watch in watches:
                watch.after_setting(library, libraries.generator_state(library))
            return result

        return watched

    return wrap


def taking_entropy(original: Function) -> Function:
    """Libraries take entropy for names and keys. Their generators are seen as they are made."""
    from keepwarm._observe import callers

    def watched(*args: Any, **kwargs: Any) -> Any:
        frame = sys._getframe(1)
        above = frame.f_back and callers.module_of(frame.f_back)
        if above != "keepwarm._observe.rules.numpy" and callers.user_asks(frame):
            note_unseeded(frame, "takes random bytes from the system")
        return original(*args, **kwargs)

    return watched

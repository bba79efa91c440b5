"""What a call reads that no walk can see: files, variables, settings, generators, the world.

    observer = Observer(walk, policy)
    with observer:                               # in Job.build; may be entered again and again
        value = function(*args)
    Payload(segments, observer.conditions())     # in Job.dump; raises UncacheableError
    changed_input(record.conditions, policy, walk)            # in Job.refuses; a Miss, or None
    replay(policy.for_callers(record.conditions, record.created))                  # on a hit

An observer tells the cached calls around it by itself. So does `passing_through(policy)`, in which
a function runs that has no key. keepwarm's own work inside a call goes under `unobserved`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from keepwarm._observe.context import unobserved, unobserved_block

if TYPE_CHECKING:
    from keepwarm._observe.facts import changed_input
    from keepwarm._observe.observer import (
        Observer,
        current_observers,
        hand_up,
        passing_through,
        replay,
    )
    from keepwarm._observe.policy import ReadPolicy
else:
    _HOMES = {"ReadPolicy": "policy", "changed_input": "facts"}

    def __getattr__(name: str) -> object:
        # Loaded on first use: a warm start of compiled code observes nothing.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(f"{__name__}.{_HOMES.get(name, 'observer')}")
        return globals().setdefault(name, getattr(module, name))


__all__ = [
    "Observer",
    "ReadPolicy",
    "changed_input",
    "current_observers",
    "hand_up",
    "passing_through",
    "replay",
    "unobserved",
    "unobserved_block",
]

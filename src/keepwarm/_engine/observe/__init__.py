"""What a call reads that no walk can see: files, folders, variables, and modules found by name.

    observer = Observer(walk)
    with observer:                        # in Job.build; may be entered again and again
        value = function(*args)
    Payload(segments, observer.conditions())     # in Job.dump; raises UncacheableError
    changed_input(record.conditions)             # in Job.refuses; a Miss, or None
    hand_up(record.conditions)                   # on a hit, for the cached calls around this one

An observer hands up by itself. `observer.mention(texts)`, before the call, covers native readers.
"""

from keepwarm._engine.observe.facts import changed_input
from keepwarm._engine.observe.observer import Observer, hand_up

__all__ = ["Observer", "changed_input", "hand_up"]

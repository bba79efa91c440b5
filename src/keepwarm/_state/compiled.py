"""Numba and JAX keep the globals that a function read when it was compiled.

So a jitted function may give an older answer than its key says. Code that was compiled between two
walks which found the same key is up to date. Any other counts by what it was compiled to.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import dotted_name
from keepwarm._state.walk import StateWalk


class _Seen(NamedTuple):
    key: str
    older_code: object


_seen: WeakKeyDictionary[Any, _Seen] = WeakKeyDictionary()


def add_older_code(walk: StateWalk) -> None:
    for holder, function, code in list(walk.compiled.values()):
        key, seen = walk.key_of_code(function), _seen.get(holder)
        if seen is None and _reads_nothing_of_the_users(function, walk):
            seen = _seen[holder] = _Seen(key, None)
        if seen is None or seen.key != key or seen.older_code:
            now = _code_of(function, code, walk)
            # What is compiled from now on is up to date, and so must not change the key.
            is_same = seen is not None and seen.key == key and now
            seen = _seen[holder] = seen if seen and is_same else _Seen(key, now)
        if seen.older_code:
            walk.add(f"compiled code of {dotted_name(function)}", seen.older_code)
            walk.guards.contents.append(lambda holder=holder: _has_code(holder))  # type: ignore[misc]


def _has_code(holder: Any) -> bool:
    """JAX can be told to forget its traces."""
    return not hasattr(type(holder), "_cache_size") or bool(holder._cache_size())


def _code_of(function: object, code: Any, walk: StateWalk) -> object:
    try:
        return code()
    except Exception as cause:
        if walk.tolerant:
            return None
        raise UncacheableError(f"{dotted_name(function)} is compiled already: {cause}") from cause


def _reads_nothing_of_the_users(function: Any, walk: StateWalk) -> bool:
    """Whether it has only its own code and installed packages to freeze."""
    summaries = (summary for each, summary in walk.all_functions() if each is function)
    if (summary := next(summaries, None)) is None:
        return walk.home_of(function) is not None
    values = [function.__globals__.get(use[0]) for use in summary.global_uses]
    modules = [vars(each) for each in values if isinstance(each, ModuleType)]
    return (
        not function.__closure__
        and len(modules) == sum(each is not None for each in values)
        and all(map(walk.opaque_package, modules))
    )

"""Small results that were just read from the store, so that a repeated call need not go there."""

from __future__ import annotations

import functools
import marshal
import pickle
import sys
import time
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple
from weakref import WeakValueDictionary

from keepwarm import _codecs
from keepwarm._config import Settings, settings, settings_guards
from keepwarm._events import Subject
from keepwarm._fingerprint import Guards
from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._fingerprint.parts import PLAIN_MARSHAL
from keepwarm._introspection import Unbound
from keepwarm._memo.call import MemoizedCall
from keepwarm._memo.effects import NO_EFFECTS

# After this the store is asked again: it may have been cleared or refreshed, and it notes the use.
_TRUSTED_SECONDS = 1.0
_LARGEST = 1 << 14
_MOST_BYTES = 1 << 23
_BYTES_PER_RESULT = 400
_MOST_MEMBERS = 1000
# Compiling more guards than this would slow a warm start.
_MOST_COMPILED = 200
_are_scalars = (ATOMS - {bytes}).issuperset


EXACT = frozenset({int, str, type(None)})
"""Values of these types are equal only if they mean the same, so they need no spelling."""


class RecentHit(NamedTuple):
    subject: Subject
    settings: Settings
    until: float
    holds: Callable[[], bool]
    conditions: dict[str, str]
    seconds: float
    value: Any
    load: Callable[[], Any] | None
    """Makes a new copy of a value that could be changed."""


def _is_plain(value: Any, containers: tuple[type, ...], depth: int = 3) -> bool:
    kind = type(value)
    if kind in ATOMS:
        return kind is not bytes or len(value) < _LARGEST
    if kind not in containers or not depth or len(value) > _MOST_MEMBERS:
        return False
    members = [*value, *value.values()] if kind is dict else value
    return _are_scalars(map(type, members)) or all(
        _is_plain(member, containers, depth - 1) for member in members
    )


def spelling_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes | None:
    """Bytes that are equal only for equal calls, if the arguments are small and built in."""
    if _are_scalars(map(type, (*args, *kwargs.values()) if kwargs else args)) or _is_plain(
        (*args, *kwargs.values()), (tuple, list, dict)
    ):
        return marshal.dumps((args, kwargs), PLAIN_MARSHAL)
    return None


class RecentHits:
    __slots__ = ("__weakref__", "_check", "_size", "results")

    _in_use: ClassVar[WeakValueDictionary[int, RecentHits]] = WeakValueDictionary()

    def __init__(self) -> None:
        self.results: dict[object, RecentHit] = {}
        self._size = 0
        self._check: tuple[Guards, Callable[[], bool], Callable[[], bool]] | None = None

    def _check_for(self, guards: Guards) -> Callable[[], bool]:
        """One test of both the function's guards and the settings."""
        if not (self._check and self._check[0] is guards and self._check[1]()):
            self.results.clear()  # They would hold on to old globals.
            same_settings = Guards().compiled(*(more := settings_guards(Unbound)))
            if guards.count() <= _MOST_COMPILED:
                self._check = guards, same_settings, guards.compiled(*more)
            else:
                self._check = guards, same_settings, lambda: same_settings() and guards.hold()
        return self._check[2]

    @classmethod
    def forget_all(cls) -> None:
        """Other wrappers may share a name with the one that is cleared or refreshed."""
        for each in list(cls._in_use.values()):
            each.results.clear()

    def keep(
        self,
        spelling: Any,
        call: MemoizedCall,
        value: Any,
        conditions: dict[str, str],
        seconds: float,
    ) -> None:
        size = sum(map(sys.getsizeof, spelling if type(spelling) is tuple else [spelling]))
        size += sum(segment.nbytes for segment in call.loaded)
        if size > _LARGEST or not call.walk or not _defaults_are_guarded(call):
            return
        options = call.keys.options
        if call.effects is not NO_EFFECTS or options.is_valid or len(call.loaded) > 1:
            return
        if call.walk.bindings:  # An argument's text names a global, which the check leaves out.
            return
        root = call.walk.lineage()[0]
        if (call.live and call.live.were_used) or any(
            e.table.is_large for e in root.hidden.values()
        ):
            return  # Only the store's route finds live objects, and checks a large cache.
        self._in_use[id(self)] = self
        self._size += size + _BYTES_PER_RESULT
        if self._size > _MOST_BYTES:
            self._size = 0
            self.results.clear()
        load: Callable[[], Any] | None = None
        if not _is_plain(value, (tuple,)):
            content = bytes(call.loaded[0])
            if _is_plain(value, (tuple, list, dict)):
                load = functools.partial(pickle.loads, content)
            else:
                load = functools.partial(_codecs.load, [content], root.named)
            value = None
        holds = self._check_for(root.guards)
        until = time.monotonic() + _TRUSTED_SECONDS
        self.results[spelling] = RecentHit(
            call.subject(), settings(), until, holds, conditions, seconds, value, load
        )


def _defaults_are_guarded(call: MemoizedCall) -> bool:
    """A versioned key has defaults only as arguments, so a mutable one would change unseen."""
    if call.keys.options.version is None:
        return True
    target = call.keys.binder.target
    named = getattr(target, "__kwdefaults__", None) or {}
    return _is_plain((*(getattr(target, "__defaults__", None) or ()), *named.values()), (tuple,))

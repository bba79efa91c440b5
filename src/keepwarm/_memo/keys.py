"""The key of a memoized function, and of each call to it."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from keepwarm._errors import SettingError, UncacheableError
from keepwarm._fingerprint import Parts, Walk
from keepwarm._fingerprint.bytecode import CodeSummary
from keepwarm._fingerprint.calls import CallWalk, VersionedWalk, settle
from keepwarm._fingerprint.functions import visit_captures
from keepwarm._fingerprint.packages import package_to_import
from keepwarm._introspection import names_in
from keepwarm._memo.binding import Arguments, Binder
from keepwarm._memo.options import Options, is_users_global


class Excused(NamedTuple):
    """What a call may have filled in without that being a change."""

    properties: Mapping[int, list[str]]
    caches: Mapping[int, object]


class Keys:
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self.function = function
        self.options = options
        self.binder = Binder(function)
        self._own = Walk.of(function).own
        if (options.is_borrowed or options.like_joblib) and self._is_installed():
            self._own = frozenset()
        self._walk: CallWalk | None = None
        self._layers: dict[tuple[int, ...], CallWalk] = {}
        self._unmatched: set[str] = set()

    def check_ignored_early(self) -> None:
        """Names in `ignore` that later code may yet define are checked at the first call."""
        self._unmatched = self._unmatched_names()
        if self._unmatched and self._is_complete():
            self._check_ignored(None)

    def function_walk(self) -> CallWalk:
        """All but the arguments. It is kept for as long as its guards hold."""
        walk = self._walk
        if walk is None or not walk.guards.hold():
            self._walk = None
            self._layers.clear()
            walk = self._walk = self.fresh_walk()
        return walk

    def fresh_walk(self, excused: Excused | None = None) -> CallWalk:
        if self._unmatched:
            self._check_ignored(self.tolerant_walk())
        if self.options.version is not None:
            return settle(lambda: self._new(VersionedWalk, excused), self._add_version)
        try:
            return settle(lambda: self._new(CallWalk, excused), self._add_function)
        except UncacheableError:
            if not self._is_installed():
                raise
        # A library's insides are not the user's to mend, and its version stands for them.
        self._own = frozenset()
        return self.fresh_walk(excused)

    def tolerant_walk(self) -> CallWalk:
        """Everything in the function's reach, even with `version=` and what has no key."""

        def new_walk() -> CallWalk:
            walk = self._new(CallWalk, None)
            walk.tolerant = True
            return walk

        return settle(new_walk, self._add_function)

    def call_walk(self, function_walk: CallWalk, arguments: Arguments) -> CallWalk:
        ignored, extra = self.options.ignore, self.binder.extra_keywords()

        def add_arguments(walk: CallWalk) -> None:
            for name, value in arguments.items():
                if ignored and name in (extra, "**"):
                    value = {key: each for key, each in value.items() if key not in ignored}
                if name not in ignored:
                    walk.bind(f"argument {name}", value)
            walk.finish_from(self._layers)

        return settle(function_walk.fork, add_arguments)

    def _new(self, kind: type[CallWalk], excused: Excused | None) -> CallWalk:
        walk = kind(self._own)
        walk.can_ignore = True
        ignored = self.options.ignore
        # A helper's global may share its name with an argument, and is not meant then.
        walk.ignored = ignored.difference(self.binder.parameters)
        if ignored:
            walk.ignored_in[id(self.binder.target)] = ignored
        if excused:
            walk.leaves_out, walk.cache_stand_ins = excused.properties, dict(excused.caches)
        return walk

    def _add_function(self, walk: CallWalk) -> None:
        walk.add("function", self.function)
        if self.options.depends_on:
            walk.add("option depends_on", self.options.depends_on)

    def _add_version(self, walk: CallWalk) -> None:
        walk.add("option version", (self.options.version, self.options.script))
        if self.options.depends_on:
            walk.add("option depends_on", self.options.depends_on)
        add_captures(walk, self.function, self.options.name)
        walk.finish()

    def _is_installed(self) -> bool:
        return any(top in sys.modules and package_to_import(top) for top in self._own)

    def _unmatched_names(self) -> set[str]:
        if not self.options.ignore:
            return set()
        binder = self.binder
        code = getattr(binder.target, "__code__", None)
        known = {*binder.parameters, *(names_in(code) if code else ())}
        return set() if binder.takes_any_keyword else set(self.options.ignore - known)

    def _is_complete(self) -> bool:
        """Whether it reads no global but the built-ins, so that no later code can be meant."""
        target = self.binder.target
        if type(target) is not FunctionType:
            return False
        summary = CodeSummary(target.__code__)
        return not (summary.imports or target.__closure__) and all(
            use[0] in vars(builtins) for use in summary.global_uses
        )

    def _check_ignored(self, walk: CallWalk | None) -> None:
        reached = [names_in(each.__code__) for each, _ in walk.functions.values()] if walk else []
        for name in sorted(self._unmatched):
            if not is_users_global(name) and not any(name in names for names in reached):
                raise SettingError(
                    f"ignore= names {name!r}, which is neither an argument of "
                    f"{self.options.name} nor a global. Its arguments are: "
                    f"{', '.join(self.binder.parameters) or 'none'}."
                )
        self._unmatched = set()


def add_captures(walk: CallWalk, function: Any, name: str) -> None:
    """For `version=`: what a function holds, under names that survive a change of its own."""
    layers = []
    while type(function) is FunctionType and function not in layers:
        layers.append(function)
        function = getattr(function, "__wrapped__", None)
    unseen = [layer for layer in layers if not walk.name_of(layer)]
    for label, layer in [(walk.name(layer, name), layer) for layer in unseen]:
        visit_captures(walk, label, layer, is_named=True)
    if not layers:
        walk.bind(f"closure {name}", function)


def parts_of(walk: CallWalk) -> Parts:
    parts = Parts()
    for each in walk.lineage():
        parts.update(each.parts)
    return parts

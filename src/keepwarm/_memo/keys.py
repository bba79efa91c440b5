"""The key of a memoized function, and of each call to it."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from keepwarm._errors import SettingError
from keepwarm._fingerprint import Walk
from keepwarm._fingerprint.bytecode import CodeSummary
from keepwarm._fingerprint.functions import visit_captures
from keepwarm._fingerprint.packages import package_to_import
from keepwarm._introspection import names_in
from keepwarm._memo.binding import Arguments, Binder
from keepwarm._memo.ignoring import without
from keepwarm._memo.options import Options, is_users_global
from keepwarm._state import StateWalk, VersionedWalk, finish_from, settle
from keepwarm._state.live import place_among_equals
from keepwarm._state.walk import PinnedState


class KeyBuilder:
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self.function = function
        self.options = options
        self.binder = Binder(function)
        self._own = Walk.of(function).own
        if (options.is_borrowed or options.like_joblib) and self._is_installed():
            self._own = frozenset()
        self._walk: StateWalk | None = None
        self._layers: dict[tuple[int, ...], StateWalk] = {}
        self._unmatched: set[str] = set()
        self._ignored_paths = [name.split(".") for name in sorted(options.ignore) if "." in name]
        self.set_first: frozenset[str] = frozenset()
        """Globals that the function sets before it reads them, as a notebook's cell does."""
        self.packs: dict[str, Any] = {}
        """For `batch=`: the entries that were last loaded."""

    def check_names_early(self) -> None:
        """Names in `ignore` that later code may yet define are checked at the first call."""
        batch, parameters = self.options.batch, self.binder.parameters
        if batch is not None and (batch not in parameters or batch in self.options.ignore):
            raise SettingError(
                f"batch= names {batch!r}, which is no argument of {self.options.name} that counts. "
                f"Its arguments are: {', '.join(parameters) or 'none'}."
            )
        self._unmatched = self._unmatched_names()
        if self._unmatched and self._is_complete():
            self._check_ignored(None)

    def function_walk(self) -> StateWalk:
        """All but the arguments. It is kept for as long as its guards hold."""
        walk = self._walk
        if walk is None or not walk.guards.hold():
            self._walk = None
            self._layers.clear()
            if self._unmatched:
                self._check_ignored(self._new_walk(whole=True))
            walk = self._walk = self._new_walk()
        return walk

    def _new_walk(
        self, whole: bool = False, pins: dict[int, PinnedState] | None = None
    ) -> StateWalk:
        """`whole` for all that is in reach, even with `version=` and what has no key."""
        is_versioned = self.options.version is not None and not whole
        ignored = self.options.ignore

        def new_walk() -> StateWalk:
            walk = (VersionedWalk if is_versioned else StateWalk)(self._own)
            walk.can_ignore, walk.tolerant = True, whole
            walk.entry, walk.earlier_pins = self.binder.target, pins or {}
            # A helper's global may share its name with an argument, and is not meant then.
            walk.ignored = ignored.difference(self.binder.parameters)
            if ignored:
                walk.ignored_in[id(self.binder.target)] = ignored
            if self.set_first:
                walk.ignored_in[id(self.binder.target)] = ignored | self.set_first
            for root, *path in self._ignored_paths:
                namespace = getattr(self.binder.target, "__globals__", {})
                if root not in self.binder.parameters and not isinstance(
                    namespace.get(root, sys), type(sys)
                ):
                    without(namespace[root], path, walk, root)
            return walk

        walk = settle(new_walk, self._add_version if is_versioned else self._add_function)
        walk.drop_temporaries()
        return walk

    def call_walk(self, arguments: Arguments) -> StateWalk:
        """The walk that gives a call's key."""
        walk = self._with_arguments(self.function_walk(), arguments)
        above = walk.lineage()[:-1] if walk.assumptions.may_outdate_parent else ()
        if not all(each.guards.hold() for each in above):
            walk.release()
            return self._with_arguments(self.function_walk(), arguments)
        return walk

    def whole_walk(
        self, arguments: Arguments, pins: dict[int, PinnedState] | None = None
    ) -> StateWalk:
        """A walk over all that a call could change. `pins` are those from before the call."""
        if self.options.version is None:
            return self.walk_again(arguments, pins)
        return self._with_arguments(self._new_walk(whole=True, pins=pins), arguments)

    def walk_again(self, arguments: Arguments, pins: dict[int, PinnedState] | None) -> StateWalk:
        walk = self._walk
        if walk is None or not walk.guards.hold():
            walk = self._new_walk(pins=pins)
            if walk.is_as_new:
                self._walk, walk.earlier_pins = walk, {}
        return self._with_arguments(walk, arguments, pins)

    def _with_arguments(
        self,
        function_walk: StateWalk,
        arguments: Arguments,
        pins: dict[int, PinnedState] | None = None,
    ) -> StateWalk:
        ignored, extra = self.options.ignore, self.binder.extra_keywords()

        def add_arguments(walk: StateWalk) -> None:
            walk.earlier_pins = pins or walk.earlier_pins
            for name, value in arguments.items():
                if ignored and name in (extra, "**"):
                    value = {key: each for key, each in value.items() if key not in ignored}
                for root, *path in self._ignored_paths:
                    value = without(value, path, walk, root) if root == name else value
                if name not in ignored:
                    walk.bind(f"argument {name}", value)
            finish_from(walk, self._layers if function_walk is self._walk else {})
            for name, value in arguments.items() if walk.hashed else ():
                if name not in ignored and (place := place_among_equals(value, walk)):
                    walk.bind(f"argument {name}, among its equals", place)

        return settle(function_walk.fork, add_arguments)

    def _add_function(self, walk: StateWalk) -> None:
        walk.add("function", self.function)
        self._add_options(walk)

    def _add_options(self, walk: StateWalk) -> None:
        for name in ("depends_on", "batch", "replay"):
            if value := getattr(self.options, name):
                walk.add(f"option {name}", value)

    def _add_version(self, walk: StateWalk) -> None:
        walk.add("option version", (self.options.version, self.options.script))
        self._add_options(walk)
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
        return (
            set()
            if binder.takes_any_keyword
            else {name for name in self.options.ignore if name.partition(".")[0] not in known}
        )

    def _is_complete(self) -> bool:
        """Whether it reads no global but the built-ins, so that no later code can be meant."""
        target = self.binder.target
        if type(target) is not FunctionType:
            return False
        summary = CodeSummary(target.__code__)
        return not (summary.imports or target.__closure__) and all(
            use[0] in vars(builtins) for use in summary.global_uses
        )

    def _check_ignored(self, walk: StateWalk | None) -> None:
        reached = [names_in(each.__code__) for each, _ in walk.functions.values()] if walk else []
        for name in sorted(self._unmatched):
            if not is_users_global(name) and not any(name in names for names in reached):
                raise SettingError(
                    f"ignore= names {name!r}, which is neither an argument of "
                    f"{self.options.name} nor a global. Its arguments are: "
                    f"{', '.join(self.binder.parameters) or 'none'}."
                )
        self._unmatched = set()


def add_captures(walk: StateWalk, function: Any, name: str) -> None:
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

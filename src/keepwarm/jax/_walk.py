"""The fingerprint of a call: all that tracing it could read."""

from __future__ import annotations

import functools
import logging
import re
import sys
from collections.abc import Iterable
from types import FunctionType
from typing import Any

import jax

from keepwarm._fingerprint import Rule, Walk
from keepwarm._fingerprint.packages import Distribution, Package, package_of
from keepwarm._state import StateWalk, settle
from keepwarm._state.walk import PinnedState
from keepwarm.jax import _environment, _internals

# Their wrappers stand in front of the user's function, and do not make them the user's code.
_FRAMEWORKS = frozenset({"diffrax", "equinox", "flax", "jax", "jaxlib", "optax"})
# A library that is built on JAX may keep state that steers a trace, as NumPyro does its handlers,
# so its code is followed like the user's. These keep none, or only what `_environment` lists.
_TAKEN_BY_VERSION = _FRAMEWORKS | {"chex", "jaxtyping", "lineax", "optimistix"}
_STEER_TRACES_TOO = ("gin_config", "keras")
_REQUIRES_JAX = rb"\nRequires-Dist: *(?:jax|jaxlib|flax|equinox)\b(.*)"
_FOR_DEVELOPERS = rb"extra *== *.[\w-]*(bench|dev|doc|test)"
_READS_A_LOG_LEVEL = frozenset({"getEffectiveLevel", "isEnabledFor"})


@functools.cache
def _may_steer_a_trace(package: Package) -> bool:
    if package.name in _TAKEN_BY_VERSION or not isinstance(package, Distribution):
        return False
    conditions = re.findall(_REQUIRES_JAX, package.read("METADATA"))
    needs_jax = any(not re.search(_FOR_DEVELOPERS, each) for each in conditions)
    return needs_jax or package.name in _STEER_TRACES_TOO


def _is_of_equinox(cls: type) -> bool:
    return str(type(cls).__module__).startswith("equinox.")


class TraceWalk(StateWalk):
    """A walk that also sees what JAX sees: where arrays lie, and how classes are flattened."""

    runs_compiled_code = False
    travels = True

    def __init__(self, own: Iterable[str] = (), parent: Walk | None = None) -> None:
        super().__init__(set(own) - _TAKEN_BY_VERSION, parent)
        self._extended: set[object] = set()

    @property
    def met(self) -> dict[int, object]:
        """Every container and instance that was hashed, by id."""
        self.note_hashed(self._values.hand_over())
        return {place: obj for place, (_, _, obj) in self.hashed.items()}

    def follows(self, package: Package) -> bool:
        return _may_steer_a_trace(package) or super().follows(package)

    def counts_registrations_in(self, package: Package) -> bool:
        # Of JAX's tables, a trace uses just the entries for the classes that it meets.
        return package.name not in _TAKEN_BY_VERSION

    def rule_for(self, kind: type) -> Rule:
        rule = super().rule_for(kind)
        if _internals.KNOWN and _internals.tracing.is_concrete_array_type(kind):
            return lambda array, walk: (rule(array, walk), array.committed and array.sharding)
        return rule

    def token_of(self, value: object) -> bytes:
        return self._values.token(value)[0]

    @classmethod
    def for_call(
        cls, call: _internals.dispatch.ParsedCall, pins: dict[int, PinnedState] | None = None
    ) -> TraceWalk:
        """`pins` are those from before the trace, for a walk after it."""
        function = _internals.dispatch.function_of(call.jitted)

        def fill(walk: TraceWalk) -> None:
            walk.earlier_pins = pins or {}
            walk._add_call(call, function)

        return settle(lambda: cls(Walk.of(function).own), fill)

    def _add_call(self, call: _internals.dispatch.ParsedCall, function: object) -> None:
        # A closed-over array is read on the host, which is no transfer of the user's.
        with jax.transfer_guard("allow"):
            self.add("the function", function)
            self.bind("the jit options", _internals.dispatch.options_of(call.jitted))
            self._add_arguments(call, function)
            for name, value in _environment.jax_settings():
                self.bind(name, value)
            self.node(jax)
            self.extensions["pytrees"] = self._add_pytree_functions
            self.extensions["libraries"] = self._add_library_state
            self.extensions["log levels"] = self._add_log_levels
            self.finish()

    def _add_arguments(self, call: _internals.dispatch.ParsedCall, function: Any) -> None:
        code = function.__code__ if type(function) is FunctionType else None
        names = dict(enumerate(code.co_varnames[: code.co_argcount])) if code else {}
        labels: dict[Any, object] = dict(names)
        for place, value in call.static_arguments():
            self.bind(f"argument {labels.get(place, place)}", (place, value))
        for place, tree, leaves in call.dynamic_arguments():
            label = labels.get(place, place)
            part = self.bind(f"signature {label}", (place, tree, tuple(leaves)))
            shown = leaves[0].text if len(leaves) == 1 else f"{len(leaves)} arrays"
            self.parts.notes[part] = f"{label}: {shown}"

    def _is_new(self, subject: object) -> bool:
        known = subject in self._extended
        self._extended.add(subject)
        return not known

    def _add_pytree_functions(self) -> None:
        """Nothing leads from a class to the functions that it was registered with."""
        for name, obj in list(self.objects.items()):
            # Equinox generates them from the fields.
            if isinstance(obj, type) and self._is_new(name) and not _is_of_equinox(obj):
                functions = _internals.tracing.pytree_functions(obj)
                # The user may register a library's class, and a library the user's.
                if functions and not all(map(self.home_of, (obj, *functions))):
                    self.bind(f"pytree functions of {name}", functions)

    def _add_library_state(self) -> None:
        for part in list(self.parts.digests):
            if part.startswith("package ") and self._is_new(part):
                for name, value in _environment.library_settings(part.removeprefix("package ")):
                    self.bind(name, value)

    def _add_log_levels(self) -> None:
        """Loggers are inert, but one that is asked for its level may switch on a debug print."""
        if _READS_A_LOG_LEVEL.isdisjoint(self.names_in_code) or not self._is_new("log levels"):
            return
        loggers = [logging.root, *logging.root.manager.loggerDict.values()]
        # A library's own levels would make the key depend on what has been imported.
        levels = {
            each.name: each.level
            for each in loggers
            if isinstance(each, logging.Logger)
            and each.level
            and not package_of(getattr(sys.modules.get(each.name), "__dict__", {}))
        }
        self.bind("the log levels", (sorted(levels.items()), logging.root.manager.disable))

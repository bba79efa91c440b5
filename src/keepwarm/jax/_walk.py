"""The fingerprint of a call: all that tracing it could read."""

from __future__ import annotations

import functools
import logging
import re
import sys
import threading
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

import jax

from keepwarm._fingerprint import Rule, Walk
from keepwarm._fingerprint.calls.walk import CallWalk, settle
from keepwarm._fingerprint.packages import Distribution, Package, package_of
from keepwarm._fingerprint.values import ValueHasher
from keepwarm._introspection import Unbound
from keepwarm.jax import _environment, _internals, _patches

# Their wrappers stand in front of the user's function, and do not make them the user's code.
_FRAMEWORKS = frozenset({"diffrax", "equinox", "flax", "jax", "jaxlib", "optax"})
# A library that is built on JAX may keep state that steers a trace, as NumPyro does its handlers,
# so its code is followed like the user's. These keep none, or only what `_environment` lists.
_TAKEN_BY_VERSION = _FRAMEWORKS | {"chex", "jaxtyping", "lineax", "optimistix"}
_STEER_TRACES_TOO = ("gin_config", "keras")
_REQUIRES_JAX = rb"\nRequires-Dist: *(?:jax|jaxlib|flax|equinox)\b(.*)"
_FOR_DEVELOPERS = rb"extra *== *.[\w-]*(bench|dev|doc|test)"
_READS_A_LOG_LEVEL = frozenset({"getEffectiveLevel", "isEnabledFor"})
_WITHOUT_SETTINGS = _FRAMEWORKS | {"ml_dtypes", "numpy", "scipy"} | sys.stdlib_module_names


@functools.cache
def _may_steer_a_trace(package: Package) -> bool:
    if package.name in _TAKEN_BY_VERSION or not isinstance(package, Distribution):
        return False
    conditions = re.findall(_REQUIRES_JAX, package.read("METADATA"))
    needs_jax = any(not re.search(_FOR_DEVELOPERS, each) for each in conditions)
    return needs_jax or package.name in _STEER_TRACES_TOO


def _is_of_equinox(cls: type) -> bool:
    return str(type(cls).__module__).startswith("equinox.")


class _RecordingHasher(ValueHasher):
    def __init__(self, walk: TraceWalk) -> None:
        super().__init__(walk)
        self._met = walk.met

    def _open(self, obj: Any) -> Any:
        self._met[id(obj)] = obj
        return super()._open(obj)


class TraceWalk(CallWalk):
    """A walk that also sees what JAX sees: where arrays lie, and how classes are flattened."""

    runs_jitted_functions = False

    def __init__(self, own: Iterable[str] = (), parent: Walk | None = None) -> None:
        super().__init__(set(own) - _TAKEN_BY_VERSION, parent)
        self.met: dict[int, object] = {}
        """Every container and instance that was hashed, by id and in order."""
        self._values = _RecordingHasher(self)
        self._extended: set[object] = set()

    def follows(self, package: Package) -> bool:
        return _may_steer_a_trace(package)

    def slot_value(self, holder: object, name: str, value: object) -> object:
        # Optax's cosine schedule makes it a float when first called.
        if name == "decay_steps" and type(value) is int and self._visiting.startswith("optax."):
            return float(value)
        return super().slot_value(holder, name, value)

    def _visit(self, name: str, obj: Any) -> None:
        if type(obj) is FunctionType and obj.__code__.co_filename.startswith("<@beartype"):
            # Its generated code has addresses in it, and adds nothing but these checks.
            self._visiting = name
            self.bind(f"code {name}", (obj.__wrapped__, obj.__annotations__))  # type: ignore[attr-defined]
        else:
            super()._visit(name, obj)

    def rule_for(self, kind: type) -> Rule:
        rule = super().rule_for(kind)
        if issubclass(kind, threading.local):  # The trace runs in this thread.
            return lambda state, walk: (kind, dict(vars(state)))
        if _internals.KNOWN and _internals.tracing.is_concrete_array_type(kind):
            return lambda array, walk: (rule(array, walk), array.committed and array.sharding)
        return rule

    def token_of(self, value: object) -> bytes:
        return self._values.token(value)[0]

    @classmethod
    def for_call(cls, call: _internals.dispatch.Call, before: TraceWalk | None = None) -> TraceWalk:
        """With `before`, cached properties and lru_caches count as they were then."""
        function = _internals.dispatch.function_of(call.jitted)

        def fill(walk: TraceWalk) -> None:
            if before:
                walk.leaves_out = before.uncomputed
                walk.cache_stand_ins = dict(before.cache_stand_ins)
            walk._add_call(call, function)

        return settle(lambda: cls(Walk.of(function).own), fill)

    def _add_call(self, call: _internals.dispatch.Call, function: object) -> None:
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
            self.extensions["patches"] = self._add_patches
            self.extensions["log levels"] = self._add_log_levels
            self.finish()

    def _add_arguments(self, call: _internals.dispatch.Call, function: Any) -> None:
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
        # An object that is read off an installed module, such as absl's flags.FLAGS.
        for namespace, name, value in list(self.guards.items):
            if isinstance(value, type | ModuleType | FunctionType) or value is Unbound:
                continue
            module = namespace.get("__name__")
            if not isinstance(module, str) or module.partition(".")[0] in _WITHOUT_SETTINGS:
                continue
            if self.opaque_package(namespace) and self._is_new((module, name)):
                self.bind(f"global {module}.{name}", value)

    def _add_patches(self) -> None:
        used = {name for name in _TAKEN_BY_VERSION if f"package {name}" in self.parts.digests}
        unsearched = {name for name in used if self._is_new(("patches", name))}
        found = _patches.users_code_in(unsearched) if unsearched else []
        for part, (function, summary) in list(self.functions.items()):
            if self._is_new(("stand-ins", part)):
                for name, *path in summary.global_uses:
                    start = function.__globals__.get(name)
                    if stand_in := _patches.stand_in_at(start, path, _TAKEN_BY_VERSION):
                        found.append(stand_in)
        for name, value in found:
            self.bind(f"global {name}", value)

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

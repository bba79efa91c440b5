"""Finds what the user has changed inside libraries that otherwise count by their version.

People replace a library's function, a layer's method or a derivative rule from their own script.
Nothing leads there from the function that is traced, so the library itself is searched.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from operator import is_
from types import FunctionType, MethodType, ModuleType
from typing import Any

import jax

from keepwarm._fingerprint.packages import package_of
from keepwarm._introspection import cell_value, home_namespace

Patch = tuple[str, object]
"""A value, with the dotted name that it was put under."""

_METHODS = (staticmethod, classmethod, MethodType)
_WITH_RULES = (jax.custom_jvp, jax.custom_vjp)
_JITTED: type = type(jax.numpy.clip)
_HOLDS_CODE = frozenset({FunctionType, partial, property, _JITTED, *_METHODS, *_WITH_RULES})
_DEEPEST = 4


class _Search:
    """The search of one module, which stays true while nothing that it read is rebound."""

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        self.patches: list[Patch] = []
        self._name, self._namespace = name, namespace
        self._package = name.partition(".")[0]
        self._views: list[Iterable[object]] = []
        self._look_in(name, namespace)
        self._values = tuple(chain.from_iterable(self._views))

    def holds(self, namespace: dict[str, Any]) -> bool:
        now, then = tuple(chain.from_iterable(self._views)), self._values
        return namespace is self._namespace and len(now) == len(then) and all(map(is_, now, then))

    def _look_in(self, place: str, members: Mapping[str, Any]) -> None:
        self._views.append(members.values())
        for name, value in list(members.items()):
            kind = type(value)
            if kind is FunctionType and value.__globals__ is self._namespace:
                continue
            if kind in _HOLDS_CODE:
                if self._holds_users_code(value, 0):
                    self.patches.append((f"{place}.{name}", _opened(value)))
            elif members is self._namespace and issubclass(kind, type):
                if value.__module__ == self._name or self._is_renamed(value, name):
                    self._look_in(f"{place}.{name}", vars(value))
                elif self._is_users(home_namespace(value)):
                    self.patches.append((f"{place}.{name}", value))

    def _is_renamed(self, cls: type, name: str) -> bool:
        """Whether it is the package's own, yet is not in the module that it says it is from."""
        is_own = str(cls.__module__).partition(".")[0] == self._package
        return is_own and home_namespace(cls).get(name) is not cls

    def _is_users(self, namespace: Mapping[str, Any]) -> bool:
        # Code that a library generates has globals of its own, and no module.
        if "__spec__" not in namespace:
            return False
        top = str(namespace.get("__name__")).partition(".")[0]
        return top != self._package and package_of(namespace) is None

    def _holds_users_code(self, value: Any, depth: int) -> bool:
        kind = type(value)
        held: Iterable[object]
        if kind is FunctionType:
            if self._is_users(value.__globals__):
                return True
            held = map(cell_value, value.__closure__ or ()) if depth else ()
        elif kind is tuple:
            held = value
        elif kind is partial:
            held = value.func, *value.args, *value.keywords.values()
        elif kind is property:
            held = (value.fget,)
        elif kind in _METHODS:
            held = (value.__func__,)
        elif kind is _JITTED:
            held = (getattr(value, "__wrapped__", None),)
        elif kind in _WITH_RULES:  # Its rules are set in place.
            self._views.append(held := vars(value).values())
        else:
            return False
        return depth < _DEEPEST and any(self._holds_users_code(each, depth + 1) for each in held)


def _opened(value: Any) -> object:
    """A transformed function that bears a library's name would count by that name alone."""
    if type(value) in _WITH_RULES:
        return tuple(vars(value).items())
    return (value, vars(value).get("__wrapped__")) if type(value) is _JITTED else value


_searches: dict[str, _Search] = {}


def users_code_in(packages: Collection[str]) -> list[Patch]:
    """The user's functions and classes in the modules and classes of these installed packages."""
    found: list[Patch] = []
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in packages and type(module) is ModuleType:
            search = _searches.get(name)
            if search is None or not search.holds(vars(module)):
                search = _searches[name] = _Search(name, vars(module))
            found += search.patches
    return sorted(found, key=lambda patch: patch[0])


def stand_in_at(value: Any, path: Sequence[str], packages: Collection[str]) -> Patch | None:
    """What `module.a.b` leads to, if it is not what its name says: `nn.relu = nn.gelu`."""
    for name in path:
        if type(value) is not ModuleType:
            break
        module, value = value.__name__, vars(value).get(name)
        if module.partition(".")[0] not in packages:
            continue
        if type(value) is partial and value.keywords:
            return f"{module}.{name}", value
        has_a_name = type(value) in _HOLDS_CODE or isinstance(value, type)
        if has_a_name and (real := getattr(value, "__name__", name)) != name:
            return f"{module}.{name}", real
    return None

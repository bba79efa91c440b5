"""Names for live objects, by which a later process finds its own under the same key."""

from __future__ import annotations

import importlib
import pickle
import sys
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

import jax

from keepwarm._engine import UnusableEntryError
from keepwarm._fingerprint import dotted_name
from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._fingerprint.packages import package_of
from keepwarm._introspection import cell_value, codes_in
from keepwarm.jax._walk import TraceWalk

Reference = tuple[Any, ...]

WITHOUT_IDENTITY = ATOMS | {tuple, frozenset}
CONTAINERS = (list, dict, set, bytearray)


def top_package(obj: object) -> str:
    return str(getattr(obj, "__module__", "")).partition(".")[0]


class LibraryReferences:
    """Names for devices and for what installed modules hold, which need no walk."""

    def __init__(self) -> None:
        self._published: dict[str, dict[int, Reference]] = {}

    def singleton(self, obj: object) -> Reference | None:
        """Where an installed module keeps an object, such as a sentinel that `is` must find."""
        kind = type(obj)
        top = "" if kind is object else top_package(kind)
        if top in ("builtins", "numpy") or isinstance(obj, type | Enum):
            return None
        if top not in self._published:
            self._published[top] = dict(_attributes_of_modules(top))
        found = self._published[top].get(id(obj))
        namespace = getattr(sys.modules.get(found[1]), "__dict__", {}) if found else {}
        return found if found and namespace.get(found[2]) is obj and package_of(namespace) else None

    def name_of(self, obj: object) -> Reference | None:
        return self.singleton(obj)

    def find(self, reference: Reference) -> object:
        match reference:
            case "attribute", module, name:
                return getattr(importlib.import_module(module), name)
            case "device", platform, number:
                return next(each for each in jax.devices(platform) if each.id == number)
            case "client", platform:
                return jax.devices(platform)[0].client
        raise pickle.UnpicklingError(f"unknown reference {reference[0]!r}")


class References(LibraryReferences):
    """Names for the objects that a walk met, which mean the same under the same key."""

    def __init__(self, walk: TraceWalk) -> None:
        super().__init__()
        self.walk = walk
        self._met = dict(walk.met)

    def name_of(self, obj: object) -> Reference | None:
        if type(obj) in WITHOUT_IDENTITY:
            return None
        if found := self._variables.get(id(obj)):
            return found
        if id(obj) in self._met:
            kind, token = dotted_name(type(obj)), self.walk.token_of(obj)
            equals = [id(each) for each in self._equals(kind, token)]
            return "met", kind, token, equals.index(id(obj)), len(equals)
        return self.singleton(obj)

    def find(self, reference: Reference) -> object:
        objects = self.walk.objects
        match reference:
            case "node", name:
                return objects[name]
            case "globals", name:
                return objects[name].__globals__
            case "global", name, variable:
                return objects[name].__globals__[variable]
            case "cell", name, index:
                return objects[name].__closure__[index]
            case "content", name, index:
                return objects[name].__closure__[index].cell_contents
            case "met", kind, token, index, count:
                equals = self._equals(kind, token)
                if len(equals) == count:
                    return equals[index]
                if equals and type(equals[0]).__hash__ not in (None, object.__hash__):
                    return equals[0]  # It compares by value, so any will do.
                raise UnusableEntryError(f"the {kind} that it refers to is not the one it was")
        return super().find(reference)

    def _equals(self, kind: str, token: bytes) -> list[object]:
        same_kind = [each for each in self._met.values() if dotted_name(type(each)) == kind]
        return [each for each in same_kind if self.walk.token_of(each) == token]

    @cached_property
    def _variables(self) -> dict[int, Reference]:
        found: dict[int, Reference] = {}
        for name, node in self.walk.objects.items():
            found[id(node)] = ("node", name)
            if type(node) is not FunctionType:
                continue
            found.setdefault(id(node.__globals__), ("globals", name))
            for index, cell in enumerate(node.__closure__ or ()):
                found.setdefault(id(cell), ("cell", name, index))
                if type(content := cell_value(cell)) in CONTAINERS:
                    found.setdefault(id(content), ("content", name, index))
            for variable in (each for code in codes_in(node.__code__) for each in code.co_names):
                if type(value := node.__globals__.get(variable)) in CONTAINERS:
                    found.setdefault(id(value), ("global", name, variable))
        return found


def _attributes_of_modules(top: str) -> Iterator[tuple[int, Reference]]:
    """Those of one package, or of all. Where two hold an object, the one imported first is last."""
    for name, module in reversed(list(sys.modules.items())):
        if type(module) is ModuleType and top in ("", name.partition(".")[0]):
            for attribute, value in list(vars(module).items()):
                if top or type(value) is object:
                    yield id(value), ("attribute", name, attribute)

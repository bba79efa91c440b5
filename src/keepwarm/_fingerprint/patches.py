"""Finds the user's code inside libraries, which otherwise count by their version.

People replace a library's function or method, mock it, add an accessor, or register a plugin.
Nothing leads there from the function that is keyed, so the libraries themselves are searched.
Each module and class is searched once, and again when one of the dicts that were read changes.
"""

from __future__ import annotations

import functools
import gc
import sys
import threading
from collections.abc import Collection, Iterable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from keepwarm._fingerprint import dict_watch
from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._fingerprint.names import dotted_name
from keepwarm._fingerprint.packages import KEEPWARM, PYTHON, Package, package_of, with_requirements
from keepwarm._fingerprint.rules import Alias, is_mock
from keepwarm._introspection import cell_value, home_namespace, instance_dict, is_written_in_c
from keepwarm._process import after_fork

# What the user puts in these is for output, debugging and scheduling, or is only remembered there.
_HOOKS_AND_CACHES = frozenset(
    {"_frozen_importlib", "_frozen_importlib_external", "asyncio", "atexit", "concurrent"}
    | {"doctest", "importlib", "linecache", "logging", "multiprocessing", "pdb", "signal", "sys"}
    | {"threading", "typing", "unittest", "warnings", "weakref"}
)
_WRAPPERS = (FunctionType, functools.partial, property, staticmethod, classmethod, MethodType)
_DEEPEST = 4
# A larger dict is a table or a cache, and searching it again at each change would cost too much.
_LARGEST_WATCHED = 1000


class Patch(NamedTuple):
    place: str
    """The dotted name that it was put under."""
    content: tuple[object, ...]
    is_registered: bool
    """Whether the library holds it in a table or an object, and was not changed itself."""


class _Namespace:
    """The search of one module or class."""

    __slots__ = ("foreign", "members", "package", "patches", "place", "top")

    def __init__(self, place: str, members: dict[str, Any], package: Package) -> None:
        self.place, self.members, self.package = place, members, package
        self.top = place.partition(".")[0]
        self.patches: list[Patch] = []
        self.foreign: dict[str, str] = {}
        """By attribute: the names of what other installed packages have put there."""
        self.search()

    def search(self) -> None:
        self._watch(members := self.members)
        patches, foreign = [], {}
        for name, value in list(members.items()):
            kind = type(value)
            if kind in _HOLDS_NO_CODE or (kind is FunctionType and _is_plainly_its(value, self)):
                continue
            if kind is Alias:
                kind = type(value := value.__wrapped__)
            if name in _NOT_SEARCHED or (name == "_" and self.top == "builtins"):
                continue
            if found := list(self._users_code_in(value, 0)):
                is_whole = found[0] is value or kind in _WRAPPERS
                is_registered = not (is_whole or callable(value) or hasattr(kind, "__get__"))
                content = (value, *found) if is_whole else tuple(found)
                patches.append(Patch(f"{self.place}.{name}", content, is_registered))
            elif (author := _author_of(value)) and self._is_foreign(author):
                foreign[name] = f"{self.place}.{name} is {dotted_name(value)} {author.version}"
            elif issubclass(kind, type) and id(value) not in _classes:
                self._enter(name, value)
        if (_identities(patches), foreign) != (_identities(self.patches), self.foreign):
            self.patches, self.foreign = patches, foreign
            _with_findings[id(members)] = self
            _index.revision = object()

    def _enter(self, name: str, cls: Any) -> None:
        if not is_written_in_c(cls) and str(cls.__module__).partition(".")[0] == self.top:
            _classes[id(cls)] = cls
            place = f"{cls.__module__}.{cls.__qualname__}"
            _Namespace(place, gc.get_referents(vars(cls))[0], self.package)

    def _is_foreign(self, author: Package) -> bool:
        return author not in (PYTHON, KEEPWARM, *with_requirements(self.package))

    def _watch(self, mapping: dict[Any, Any]) -> None:
        if id(mapping) not in _readers:
            _readers[id(mapping)] = (mapping, {})
            dict_watch.watch(mapping)
        _readers[id(mapping)][1][id(self)] = self

    def _users_code_in(self, value: Any, depth: int) -> Iterator[object]:
        kind = type(value)
        if _is_users(value if kind is FunctionType or issubclass(kind, type) else kind):
            yield value
        elif depth < _DEEPEST:
            held = list(self._held_by(value, depth))
            if not _HOLDS_NO_CODE.issuperset(map(type, held)):
                for each in held:
                    if type(each) not in _HOLDS_NO_CODE:
                        yield from self._users_code_in(each, depth + 1)

    def _held_by(self, value: Any, depth: int) -> Iterable[object]:
        kind = type(value)
        if kind is FunctionType:
            registry = vars(value).get("registry") if value.__closure__ else None  # singledispatch
            cells = map(cell_value, value.__closure__ or ())
            return gc.get_referents(registry) if type(registry) is _READ_ONLY else cells
        if kind in (tuple, list):
            return value  # type: ignore[no-any-return]
        if kind is functools.partial:
            return value.func, *value.args, *value.keywords.values()
        if kind is property:
            return value.fget, value.fset
        if kind in (staticmethod, classmethod, MethodType):
            return (value.__func__,)
        mapping = value if issubclass(kind, dict) else None
        if mapping is None and depth < 2 and not issubclass(kind, type | ModuleType):
            # Python's own objects are queues, threads and weak tables, and hold the user's briefly.
            is_standard = str(kind.__module__).partition(".")[0] in sys.stdlib_module_names
            mapping = None if is_standard else instance_dict(value)
        if mapping is None or dict.__contains__(mapping, "__builtins__") or mapping is sys.modules:
            return ()
        if dict.__len__(mapping) <= _LARGEST_WATCHED:
            self._watch(mapping)
        return dict.values(mapping)


_READ_ONLY = type(vars(object))
_HOLDS_NO_CODE = ATOMS | {type(len), type(str.join), type(int.__add__), ModuleType}
_HOLDS_NO_CODE |= {type(FunctionType.__code__), type(FunctionType.__globals__), frozenset}
_NOT_SEARCHED = frozenset({"__annotations__", "__builtins__", "__loader__", "__spec__"})


def _identities(patches: list[Patch]) -> list[object]:
    return [(patch.place, *map(id, patch.content)) for patch in patches]


def _is_plainly_its(function: FunctionType, namespace: _Namespace) -> bool:
    home = function.__globals__.get("__name__")
    return not function.__closure__ and type(home) is str and home.startswith(namespace.top)


def _home_of(code: Any) -> dict[str, Any]:
    return code.__globals__ if type(code) is FunctionType else home_namespace(code)


def _is_users(code: Any) -> bool:
    """Whether the user, or a test, wrote this function or class."""
    if type(code) is not FunctionType:
        if (known := _users_classes.get(id(code))) is None:
            known = _users_classes[id(code)] = code, is_mock(code) or _is_users_module(code)
        return known[1]
    return _is_users_module(code) or is_mock(type(vars(code).get("mock")))


def _is_users_module(code: Any) -> bool:
    home = _home_of(code)
    # Code that a library generates has globals of its own, and an extension has no file.
    is_module = "__spec__" in home and (type(code) is FunctionType or "__builtins__" in home)
    return is_module and package_of(home) is None


def _author_of(value: Any) -> Package | None:
    is_code = type(value) is FunctionType or issubclass(type(value), type)
    return package_of(_home_of(value)) if is_code else None


class _Index:
    """The loaded modules, by package. Only those of packages that some key uses are searched."""

    def __init__(self) -> None:
        self.revision = object()
        self.lock = threading.RLock()
        self._wanted: set[str] = set()
        self._seen: set[str] = set()
        self._packages: dict[str, Package] = {}
        self._unsearched: dict[str, list[tuple[str, dict[str, Any], Package]]] = {}

    def want(self, packages: Collection[str]) -> None:
        with self.lock:
            if not self._seen:
                dict_watch.watch(sys.modules)
                self._list_modules()
            self._wanted.update(packages)
            self.update()
            self._search_modules()

    def loaded_packages(self) -> set[Package]:
        return set(self._packages.values())

    def update(self) -> None:
        with self.lock:
            changed = dict_watch.changed()
            stale: dict[int, _Namespace] = {}
            while changed:
                if (place := changed.pop()) == id(sys.modules):
                    self._list_modules()
                stale |= _readers[place][1] if place in _readers else {}
            for namespace in stale.values():
                namespace.search()
            self._search_modules()

    def _list_modules(self) -> None:
        for name in sorted(sys.modules.keys() - self._seen):
            self._seen.add(name)
            top, members = name.partition(".")[0], instance_dict(sys.modules.get(name)) or {}
            if members.get("__name__") != name or top in _HOOKS_AND_CACHES:
                continue
            if package := self._packages.get(top) or package_of(members):
                self._packages[top] = package
                self._unsearched.setdefault(package.name, []).append((name, members, package))

    def _search_modules(self) -> None:
        for name in self._wanted & self._unsearched.keys():
            for module in self._unsearched.pop(name):
                _Namespace(*module)


_index = _Index()
_with_findings: dict[int, _Namespace] = {}
_readers: dict[int, tuple[dict[Any, Any], dict[int, _Namespace]]] = {}
_classes: dict[int, type] = {}
_users_classes: dict[int, tuple[type, bool]] = {}
after_fork(lambda: setattr(_index, "lock", threading.RLock()))


def revision() -> object:
    """Stays the same object for as long as all that was found does."""
    if dict_watch.changed():
        _index.update()
    return _index.revision


def _findings_in(packages: Collection[str]) -> list[_Namespace]:
    _index.want(packages)
    found = [each for each in list(_with_findings.values()) if each.package.name in packages]
    return sorted(found, key=lambda each: each.place)


def patches_in(packages: Collection[str]) -> list[Patch]:
    """The user's code, and mocks, in the loaded modules of these packages."""
    return [patch for each in _findings_in(packages) for patch in each.patches]


def foreign_patches_in(packages: Collection[str], names: Collection[str]) -> list[str]:
    """What other installed packages have put under these names, as freezegun and tqdm do."""
    namespaces = _findings_in(packages)
    return [text for each in namespaces for name, text in each.foreign.items() if name in names]


def loaded_packages() -> set[Package]:
    _index.want(())
    return _index.loaded_packages()

"""Finds the user's code inside libraries, which otherwise count by their version.

People replace a library's function or method, mock it, add an accessor, or register a plugin.
Nothing leads there from the function that is keyed, so the libraries themselves are searched.
Each module is searched once, and again when one of the dicts that were read for it changes.
"""

from __future__ import annotations

import functools
import gc
import sys
import threading
from collections.abc import Collection, Iterable, Iterator
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

from keepwarm._fingerprint import dict_watch
from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._fingerprint.names import dotted_name
from keepwarm._fingerprint.packages import KEEPWARM, PYTHON, Package, package_of, with_requirements
from keepwarm._fingerprint.rules import Alias, is_mock
from keepwarm._introspection import cell_value, home_namespace, instance_dict
from keepwarm._process import after_fork

# What the user puts in these is for output, debugging and scheduling, or is only remembered there.
_HOOKS_AND_CACHES = frozenset(
    {"_frozen_importlib", "_frozen_importlib_external", "asyncio", "atexit", "concurrent"}
    | {"doctest", "importlib", "linecache", "logging", "multiprocessing", "pdb", "signal", "sys"}
    | {"threading", "typing", "unittest", "warnings", "weakref"}
)
# The last is where an interactive shell keeps its latest result.
_NOT_SEARCHED = frozenset({"__annotations__", "__builtins__", "__loader__", "__spec__", "_"})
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


class _Authors(dict[str, int]):
    """Who wrote each module, as seen from one package."""

    def __init__(self, package: Package) -> None:
        self._package = package

    def __missing__(self, module: str) -> int:
        package = _package_named(module)
        if module == "unittest.mock" or package is None:
            author = dict_watch.USERS
        elif package is self._package:
            author = dict_watch.OWN
        elif package is PYTHON:
            author = dict_watch.STANDARD
        elif package is KEEPWARM or package in with_requirements(self._package):
            author = dict_watch.REQUIRED
        else:
            author = dict_watch.FOREIGN
        return self.setdefault(module, author)


class _Module:
    def __init__(self, name: str, members: dict[str, Any], package: Package) -> None:
        self.name, self.members, self.package = name, members, package
        self.patches: list[Patch] = []
        self.foreign: list[tuple[str, str]] = []
        """What other installed packages have put there, each after its attribute."""

    def search(self) -> None:
        if (authors := _authors.get(self.package)) is None:
            authors = _authors[self.package] = _Authors(self.package)
        suspects = dict_watch.suspects_in(
            self.name, self.members, authors, _readers, functools.partial
        )
        patches, foreign = {}, {}
        for owner, name, value in suspects:
            if name in _NOT_SEARCHED or type(value) in ATOMS:
                continue
            place = f"{owner if type(owner) is str else dotted_name(owner)}.{name}"
            value = value.__wrapped__ if type(value) is Alias else value
            if found := list(self._users_code_in(value, 0)):
                is_whole = found[0] is value or type(value) in _WRAPPERS
                is_active = is_whole or callable(value) or hasattr(type(value), "__get__")
                patches[place] = Patch(place, (value,) * is_whole + tuple(found), not is_active)
            elif (
                _is_code(value)
                and authors[str(_home_of(value).get("__name__"))] == dict_watch.FOREIGN
            ):
                author = package_of(_home_of(value))
                foreign[place] = (
                    name,
                    f"{place} is {dotted_name(value)} {author and author.version}",
                )
        found_now = list(patches.values()), list(foreign.values())
        if (_identities(found_now[0]), found_now[1]) != (_identities(self.patches), self.foreign):
            self.patches, self.foreign = found_now
            _index.with_findings[self.name] = self
            _index.revision = object()

    def _users_code_in(self, value: Any, depth: int) -> Iterator[object]:
        if _is_users(value if _is_code(value) else type(value)):
            yield value
        elif depth < _DEEPEST:
            for each in list(self._held_by(value, depth)):
                if type(each) not in ATOMS:
                    yield from self._users_code_in(each, depth + 1)

    def _held_by(self, value: Any, depth: int) -> Iterable[object]:
        kind = type(value)
        if kind is FunctionType:
            registry = vars(value).get("registry")  # Of singledispatch.
            cells = map(cell_value, value.__closure__ or ())
            return gc.get_referents(registry) if type(registry) is MappingProxyType else cells
        if kind in (tuple, list):
            return list(value)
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
        if dict.__len__(mapping) <= _LARGEST_WATCHED and id(mapping) not in _readers:
            _readers[id(mapping)] = (self.name, mapping)
            dict_watch.watch(mapping)
        return dict.values(mapping)


def _identities(patches: list[Patch]) -> list[object]:
    return [(patch.place, *map(id, patch.content)) for patch in patches]


def _is_code(value: object) -> bool:
    return type(value) is FunctionType or issubclass(type(value), type)


def _home_of(code: Any) -> dict[str, Any]:
    return code.__globals__ if type(code) is FunctionType else home_namespace(code)


def _is_users(code: Any) -> bool:
    """Whether the user, or a test, wrote this function or class."""
    is_function, home = type(code) is FunctionType, _home_of(code)
    # Code that a library generates has globals of its own, and an extension has no built-ins.
    if "__spec__" in home and (is_function or "__builtins__" in home) and not package_of(home):
        return True
    return is_mock(type(vars(code).get("mock")) if is_function else code)


def _package_named(module: str) -> Package | None:
    top = module.partition(".")[0]
    if top in _index.packages:
        return _index.packages[top]
    if package := package_of(instance_dict(sys.modules.get(module)) or {}):
        _index.packages[top] = package
    return package


class _Index:
    """The loaded modules, by package. Only those of packages that some key uses are searched."""

    def __init__(self) -> None:
        self.revision = object()
        self.lock = threading.RLock()
        self.packages: dict[str, Package] = {}
        """By their top-level modules."""
        self.with_findings: dict[str, _Module] = {}
        self._wanted: set[Package] = set()
        self._modules: dict[str, _Module | None] = {}
        self._unsearched: dict[str, list[tuple[str, dict[str, Any]]]] = {}
        """By their top-level modules."""

    def update(self, wanted: Collection[Package] = ()) -> None:
        with self.lock:
            changed = dict_watch.changed()
            if not self._modules:
                dict_watch.watch(sys.modules)
                changed.add(id(sys.modules))
            has_news = id(sys.modules) in changed or not self._wanted.issuperset(wanted)
            self._wanted.update(wanted)
            stale: dict[_Module | None, None] = {}
            while changed:
                if (place := changed.pop()) in _readers:
                    stale[self._modules[_readers[place][0]]] = None
            for module in (*filter(None, stale), *(self._new_modules() if has_news else ())):
                module.search()

    def _new_modules(self) -> list[_Module]:
        for name in sorted(sys.modules.keys() - self._modules.keys()):
            self._modules[name] = None
            top, members = name.partition(".")[0], instance_dict(sys.modules.get(name)) or {}
            if members.get("__name__") == name and top not in _HOOKS_AND_CACHES:
                self._unsearched.setdefault(top, []).append((name, members))
        found: list[_Module] = []
        for package in sorted(self._wanted, key=lambda each: each.name):
            for top in sorted(package.top_level_names & self._unsearched.keys()):
                # The user's own module may have the name of a library's.
                others = []
                for name, members in self._unsearched.pop(top):
                    if package.may_hold(members):
                        self.packages[top] = package
                        found.append(_Module(name, members, package))
                    else:
                        others.append((name, members))
                if others:
                    self._unsearched[top] = others
        self._modules |= {each.name: each for each in found}
        return found


_index = _Index()
_readers: dict_watch.Readers = {}
_authors: dict[Package, _Authors] = {}
after_fork(lambda: setattr(_index, "lock", threading.RLock()))


def revision() -> object:
    """Stays the same object for as long as all that was found does."""
    if dict_watch.changed():
        _index.update()
    return _index.revision


def _findings_in(packages: Collection[Package]) -> list[_Module]:
    _index.update(packages)
    return [each for each in list(_index.with_findings.values()) if each.package in packages]


def patches_in(packages: Collection[Package]) -> list[Patch]:
    """The user's code, and mocks, in the loaded modules of these packages."""
    found = {patch.place: patch for each in _findings_in(packages) for patch in each.patches}
    return [found[place] for place in sorted(found)]


def foreign_patches_in(
    packages: Collection[Package], names: Collection[str] | None = None
) -> list[str]:
    """What other installed packages have put there, as freezegun and tqdm do, under any `names`."""
    found = (patch for each in _findings_in(packages) for patch in each.foreign)
    return sorted({text for name, text in found if names is None or name in names})


def is_loaded(package: Package) -> bool:
    return any(name in sys.modules for name in package.top_level_names)

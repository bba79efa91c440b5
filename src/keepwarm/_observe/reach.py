"""What observation needs to know of the code and values in a call's key."""

from __future__ import annotations

import functools
import io
import sys
from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from keepwarm._fingerprint import Walk
from keepwarm._fingerprint.packages import package_of
from keepwarm._observe import files

_DISTRIBUTIONS = {"scikit_learn": "sklearn"}
_READ_THE_COMMAND_LINE = frozenset({"absl", "docopt", "fire", "getopt", "hydra", "tyro"})
_KEEP_PAGES = {
    "duckdb": b"DUCK",
    "h5py": b"\x89HDF",
    "netCDF4": b"\x89HDF",
    "tables": b"\x89HDF",
}
_WRITERS = frozenset({io.TextIOWrapper, io.BufferedWriter, io.FileIO})
_BOUND = (BuiltinFunctionType, MethodType)
_MOST_MEMBERS = 10_000


class ReachableCode:
    def __init__(self, walk: Walk) -> None:
        self._walks: list[Any] = getattr(walk, "lineage", lambda: [walk])()
        self.names: set[str] = set().union(*(each.names_in_code for each in self._walks))
        """Of the globals and attributes that the user's code spells."""

    @functools.cached_property
    def functions(self) -> list[tuple[FunctionType, Any]]:
        """Each with its CodeSummary."""
        return [each for walk in self._walks for each in getattr(walk, "functions", {}).values()]

    @functools.cached_property
    def bindings(self) -> list[tuple[Mapping[str, Any], str, object]]:
        return [item for walk in self._walks for item in walk.guards.items]

    @functools.cached_property
    def packages(self) -> set[str]:
        """The installed ones, with their requirements."""
        parts = (name for walk in self._walks for name in walk.parts.digests)
        found = (name.removeprefix("package ") for name in parts if name.startswith("package "))
        return {_DISTRIBUTIONS.get(name, name) for name in found}

    @functools.cached_property
    def modules(self) -> set[str]:
        """The modules that the user's code names, or names a function or class of."""
        found = {each.module for _, summary in self.functions for each in summary.imports}
        values = [value for _, _, value in self.bindings]
        for value in values + [each for walk in self._walks for each in walk.objects.values()]:
            if issubclass(type(value), ModuleType):
                found.add(vars(value).get("__name__"))
            elif isinstance(value, type) or type(value) in (
                FunctionType,
                BuiltinFunctionType,
                MethodType,
            ):
                found.add(getattr(value, "__module__", None))
        names = {each for each in found if isinstance(each, str)}
        return names | {name.partition(".")[0] for name in names}

    @functools.cached_property
    def texts(self) -> set[str]:
        return {text for _, summary in self.functions for text in summary.texts}

    def imports(self, package: str) -> bool:
        """Whether the user's code itself names the package, or something from it."""
        for function, summary in self.functions:
            homes = [each.module for each in summary.imports]
            for name, *_ in summary.global_uses:
                value = function.__globals__.get(name)
                is_module = issubclass(type(value), ModuleType)
                homes.append(str(getattr(value, "__name__" if is_module else "__module__", "")))
            if any(home.partition(".")[0] == package for home in homes):
                return True
        return False

    def extensions(self) -> Iterator[str]:
        """The user's own modules that are written in C."""
        for name in sorted(self.modules):
            namespace = getattr(sys.modules.get(name), "__dict__", {})
            if str(namespace.get("__file__")).endswith((".so", ".pyd")) and not package_of(
                namespace
            ):
                yield name

    def held(self) -> Iterator[object]:
        """The first members of each container among the arguments and globals."""
        for walk in self._walks:
            for members, _ in walk.held or ():
                yield from members[:_MOST_MEMBERS]

    def libraries_with_settings(self, candidates: tuple[str, ...]) -> Iterator[str]:
        yield from self.packages.intersection(candidates)
        if decimal := getattr(sys.modules.get("decimal"), "Decimal", None):
            # A frame may hold Decimals where no walk lists them.
            is_named = "decimal" in self.modules or "pandas" in self.packages
            if is_named or decimal in map(type, self.held()):
                yield "decimal"

    def open_databases(self, may_hold_any: bool) -> Iterator[str]:
        """These libraries may answer from what they read when the file was opened."""
        # A handle in the key stands for its file. DuckDB also has one connection of its own.
        for library, mark in _KEEP_PAGES.items():
            if library in sys.modules and (may_hold_any or library in self.modules & {"duckdb"}):
                yield from files.open_files_marked(mark)

    def output_files(self) -> list[Any]:
        """Those that are open for writing, other than standard output and standard error."""
        found = (value for _, _, value in self.bindings)
        files = {id(each): each for each in (*found, *self.held()) if type(each) in _WRITERS}
        standard = map(id, (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__))
        return [files[each] for each in files.keys() - set(standard)]

    def generators_out_of_reach(self) -> set[str]:
        """The global generators that nothing in the key can draw from."""
        if "random" in self.names or not self.modules.isdisjoint(
            {"random", "numpy.random", "statistics"}
        ):
            return set()
        owners = (
            getattr(each, "__self__", None) for _, _, each in self.bindings if type(each) in _BOUND
        )
        held = (getattr(each, "__self__", None) for each in self.held() if type(each) in _BOUND)
        if any("Random" in type(each).__name__ for each in (*owners, *held)):
            return set()  # As after `from random import random`.
        libraries = self.packages - {"python"}
        return {"random"} if libraries <= {"numpy"} else set()

    def uses_salted_hashes(self) -> bool:
        """The hash of a text differs in each process, which `__hash__` is used to."""
        return "hash" in self.names and any(
            ["hash"] in summary.global_uses and function.__name__ != "__hash__"
            for function, summary in self.functions
        )

    def uses_command_line(self) -> bool:
        is_spelled = "argv" in self.names or "argv" in self.texts
        return is_spelled or not _READ_THE_COMMAND_LINE.isdisjoint(self.modules)

    def modules_looked_up(self) -> Iterator[str]:
        """For code that uses `sys.modules`: the modules that its texts may name."""
        if "modules" in self.names:
            texts = self.texts | {each for each in self.held() if type(each) is str}
            for name in list(sys.modules):
                if name != "__main__" and (name in texts or name.rpartition(".")[2] in texts):
                    yield name

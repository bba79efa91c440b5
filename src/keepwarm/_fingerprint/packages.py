"""Which installed package a module comes from, and that package's identity.

It reads the installer's files itself, as importing `importlib.metadata` takes 48 ms.
"""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Iterator, Mapping
from io import FileIO
from types import FrameType
from typing import Any

from blake3 import blake3

from keepwarm._errors import UncacheableError
from keepwarm._process import IMPORT_TIME

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_NEVER_SHIPPED = sys.stdlib_module_names | {"keepwarm", "llvmlite", "numba", "numpy"}
_IN_A_NAME = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
_SITE_FOLDERS = ("site-packages", "dist-packages")


def _read(folder: str, name: str) -> bytes:
    path = f"{folder}{os.sep}{name}"
    if not os.access(path, os.F_OK):  # Most packages lack most files, and an exception is slower.
        return b""
    try:
        with FileIO(path) as file:
            return file.readall()
    except OSError:
        return b""


def _normalized(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")


def _leading_name(line: str) -> str:
    return line[: len(line) - len(line.lstrip(_IN_A_NAME))]


def _required_name(line: str) -> str:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return Requirement(line).name
    except InvalidRequirement:  # Old installers took "pytz>dev", and what it names still counts.
        return _leading_name(line)


class Package:
    """Code that is known by its identity and not by its content."""

    def __init__(self, name: str, version: str) -> None:
        self.name = name
        self.version = version

    @functools.cached_property
    def digest(self) -> bytes:
        return blake3(self.version.encode()).digest()

    def requirements(self) -> Iterator[Package]:
        """The installed ones that it always needs."""
        return iter(())

    @functools.cached_property
    def optional_requirements(self) -> frozenset[Package]:
        """The installed ones that only its extras need. Only a miss asks."""
        return frozenset()

    @property
    def is_editable(self) -> bool:
        return False

    @functools.cached_property
    def top_level_names(self) -> frozenset[str]:
        return sys.stdlib_module_names if self is PYTHON else frozenset()

    def may_hold(self, namespace: Mapping[str, Any]) -> bool:
        """For a module that has one of its top-level names: whether that is its own."""
        return str(namespace.get("__file__") or _STANDARD_LIBRARY).startswith(_STANDARD_LIBRARY)


PYTHON = Package("python", "{}.{}.{}".format(*sys.version_info))
PYTHON_SERIES = Package("python", "{}.{}".format(*sys.version_info))
"""What compiled code depends on: the ABI is the same in every patch release."""
# Back ends key on their own formats, so that an upgrade of keepwarm loses no results.
KEEPWARM = Package("keepwarm", "")


shipped_packages: set[str] = set()
"""Top-level names. Their compiled code is keyed in a wheel as it is in their author's checkout."""


def note_shipped(caller: FrameType) -> None:
    """For the frame that attaches a bundle, or that asks for one of keepwarm's compilers."""
    top = str(caller.f_globals.get("__name__")).partition(".")[0]
    if top not in _NEVER_SHIPPED:
        shipped_packages.add(top)


class Distribution(Package):
    def __init__(self, folder: str) -> None:
        name, _, rest = folder.rpartition(os.sep)[2].rpartition(".")[0].partition("-")
        super().__init__(_normalized(name), rest.partition("-")[0])
        self.folder = folder

    @functools.cached_property
    def _record(self) -> bytes:
        return b"\n" + _read(self.folder, "RECORD")

    @functools.cached_property
    def _metadata(self) -> bytes:
        text = _read(self.folder, "METADATA") or _read(self.folder, "PKG-INFO")
        return text.replace(b"\r", b"").partition(b"\n\n")[0]

    @functools.cached_property
    def digest(self) -> bytes:
        self._check_not_replaced()
        # Scripts, bytecode and the installer's notes differ between two installs of one wheel.
        text = self._record.decode("latin-1").replace("\r\n", "\n")  # `in` is slow for bytes.
        files = [
            line
            for line in text.removesuffix("\n").split("\n")
            if ".pyc," not in line and ".dist-info/" not in line and line[:2] != ".."
        ]
        listed = "\n".join(sorted(files)).encode("latin-1")
        return blake3(self.version.encode() + b"\n" + listed).digest()

    def _requirement_lines(self) -> Iterator[str]:
        for line in self._metadata.decode(errors="replace").split("\nRequires-Dist:")[1:]:
            yield line.partition("\n")[0].strip()

    def requirements(self) -> Iterator[Package]:
        # Each hit asks, and importing `packaging` would take longer than the hit.
        for line in self._requirement_lines():
            name = _leading_name(line)
            if "extra" not in line[len(name) :] and (found := distribution_named(name)):
                yield found

    @functools.cached_property
    def optional_requirements(self) -> frozenset[Package]:
        names = {_required_name(line) for line in self._requirement_lines() if "extra" in line}
        return frozenset(filter(None, map(distribution_named, names))) - set(self.requirements())

    @property
    def is_editable(self) -> bool:
        return b'"editable":true' in self.read("direct_url.json").replace(b" ", b"")

    @functools.cached_property
    def top_level_names(self) -> frozenset[str]:
        names = set(re.findall(rb"\n(\w+)[/.]", self._record))
        return frozenset(
            map(os.fsdecode, names or self.read("top_level.txt").split())
        ) or frozenset([self.name])

    def may_hold(self, namespace: Mapping[str, Any]) -> bool:
        # `package_of` would read every package's RECORD for a name such as dateutil.
        return str(namespace.get("__file__")).startswith(os.path.dirname(self.folder))

    def read(self, name: str) -> bytes:
        return _read(self.folder, name)

    def owns(self, path: str) -> bool:
        """Whether this installed the file, given by its path from the site folder."""
        if self._record.strip():
            return b"\n" + os.fsencode(path) + b"," in self._record
        # Debian and conda leave some packages without a RECORD. So does an editable install,
        # but that one lies in the project and not in a site folder.
        top = path.partition("/")[0].partition(".")[0]
        tops = os.fsdecode(self.read("top_level.txt")).split() or [self.name]
        return top in tops and os.path.basename(os.path.dirname(self.folder)) in _SITE_FOLDERS

    def _check_not_replaced(self) -> None:
        module = sys.modules.get(self.name)
        loaded = vars(module).get("__version__", self.version) if module else self.version
        if loaded != self.version and os.path.getctime(self.folder) > IMPORT_TIME:
            raise UncacheableError(
                f"{self.name} {self.version} was installed while this process had {loaded} "
                "loaded. Restart Python."
            )


@functools.cache
def _distribution(folder: str) -> Distribution:
    return Distribution(folder)


@functools.lru_cache(maxsize=256)
def _list_distributions(root: str, modified: int) -> dict[str, Distribution]:
    names = sorted(name for name in os.listdir(root) if name.endswith((".dist-info", ".egg-info")))
    start = os.path.join(root, "")
    return {each.name: each for each in [_distribution(start + name) for name in names]}


def distributions_in(root: str) -> dict[str, Distribution]:
    root = os.path.abspath(root)
    try:
        return _list_distributions(root, os.stat(root).st_mtime_ns)
    except OSError:
        return {}


def distribution_named(name: str) -> Package | None:
    name = _normalized(name)
    if name == KEEPWARM.name:
        return None
    return next((found[name] for found in map(distributions_in, sys.path) if name in found), None)


@functools.cache
def with_requirements(package: Package) -> tuple[Package, ...]:
    found = [package]
    for each in found:
        found += [new for new in dict.fromkeys(each.requirements()) if new not in found]
    return tuple(found)


@functools.cache
def needs_editable_code(package: Package) -> bool:
    """Whether its version cannot stand for it, as it calls code that the user may edit."""
    return any(each.is_editable for each in with_requirements(package)[1:])


def package_of(namespace: Mapping[str, Any]) -> Package | None:
    """The package of the module with these globals, or None for the user's own code."""
    name, file = namespace.get("__name__"), namespace.get("__file__")
    if not isinstance(name, str):
        return None
    return package_at(name, file if isinstance(file, str) else None)


@functools.cache
def package_at(module: str, file: str | None) -> Package | None:
    top = module.partition(".")[0]
    if top == "keepwarm":
        return KEEPWARM
    if top in ("__main__", "__mp_main__"):
        return None
    if file is None:
        if top in sys.stdlib_module_names or top in sys.builtin_module_names:
            return PYTHON
        # An extension's submodules have no file of their own.
        return package_of(vars(sys.modules[top])) if top != module and top in sys.modules else None
    file = os.path.abspath(file)
    root = os.path.dirname(file)
    # Climb as far as the file's path may reach: a module's name does not always follow it.
    while root != os.path.dirname(root):
        if root == _STANDARD_LIBRARY or os.path.basename(root) in ("lib-dynload", "DLLs"):
            # A frozen application keeps the user's modules in the same folder.
            is_standard = top in sys.stdlib_module_names or not getattr(sys, "frozen", False)
            return PYTHON if is_standard else None
        if installed := distributions_in(root):
            path = os.path.relpath(file, root).replace(os.sep, "/")
            likely = [installed[top.lower()]] if top.lower() in installed else []
            return next((each for each in (*likely, *installed.values()) if each.owns(path)), None)
        if os.path.basename(root) in _SITE_FOLDERS:
            break
        root = os.path.dirname(root)
    return None


def package_to_import(top: str) -> Package | None:
    """The package that `import top` would load, found without running it."""
    if top in sys.modules:
        return package_of(getattr(sys.modules[top], "__dict__", {}))
    from importlib.util import find_spec

    spec = find_spec(top)
    return package_at(top, spec.origin if spec.has_location else None) if spec else None

"""What a call gets from installed packages beyond what their versions say.

The user's code inside them is in the key. The rest is among an entry's conditions, as it depends
on what happens to be imported: attributes that code reads from them, and their optional packages.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from keepwarm._fingerprint import patches
from keepwarm._fingerprint.calls.base import BaseCallWalk
from keepwarm._fingerprint.modules import is_plain_data
from keepwarm._fingerprint.packages import distribution_named
from keepwarm._fingerprint.parts import digest_of_text
from keepwarm._fingerprint.rules import Alias
from keepwarm._fingerprint.walk import Walk
from keepwarm._introspection import Unbound, instance_dict

USUAL = "as installed"
_FOREIGN = "other packages' patches"
# What was first found at a path that some walk had looked at before it was imported.
_as_imported: dict[str, str | None] = {}


def add_patches(walk: BaseCallWalk) -> None:
    walks, packages = walk.lineage(), walk.packages()
    new = packages.difference(*(each.searched for each in walks))
    if not (new := {each for each in new if each.name not in walk.own}):
        return
    patched = patches.patches_in(new)
    if not walk.searched:
        revision = patches.revision()
        walk.guards.contents.append(lambda: patches.revision() is revision)
    walk.searched |= new
    for patch in patched:
        if not patch.is_registered and patch.place not in walk.ignored:
            walk.bind(f"global {patch.place}", patch.content)
    # A library's tables also hold what it only remembers, which may have no key and may grow.
    tolerant, walk.tolerant = walk.tolerant, True
    registered = patches.patches_in(set(filter(walk.counts_registrations_in, new)))
    found = tuple(each for each in registered if each.is_registered)
    for patch in walk.pinned(sys.intern(" ".join(sorted(each.name for each in new))), found):
        if patch.place not in walk.ignored:
            walk.bind(f"global {patch.place}", patch.content)
    walk.tolerant = tolerant


def read_path(walk: BaseCallWalk, start: str, value: object, path: Sequence[str]) -> None:
    name = start + "".join(f".{each}" for each in path)
    if (state := _state_at(value, path, walk)) is None:
        _as_imported.setdefault(name, None)
        return
    if name in _as_imported and _as_imported[name] is None:
        _as_imported[name] = state
    # Checking what an import has just made would take that import at every hit.
    if state not in (USUAL, _as_imported.get(name)):
        walk.library_reads[name] = state


def _state_at(value: Any, path: Sequence[str], walk: Walk) -> str | None:
    """None if the path leads to something that is not there yet."""
    name, is_standard = "", False
    for index, name in enumerate(path):
        if not issubclass(type(value), ModuleType | type):
            if callable(getattr(type(value), name, None)) and not isinstance(value, dict):
                return (
                    USUAL  # A method, which does with its object what the library's version says.
                )
            name = path[index - 1]
            break
        is_class = isinstance(value, type)
        home = value.__module__ if is_class else value.__name__
        is_standard = str(home).partition(".")[0] in sys.stdlib_module_names
        owners = value.__mro__ if is_class else [value]
        members = next((vars(each) for each in owners if name in vars(each)), vars(value))
        walk.guards.items.append((members, name, value := members.get(name, Unbound)))
    if value is Unbound:
        return None
    value = value.__wrapped__ if type(value) is Alias else value
    if type(value) is functools.partial:
        return _digest(value, walk)
    if callable(value):
        real = getattr(value, "__name__", name)
        return USUAL if real == name or type(real) is not str else f"is {real}"
    is_code = hasattr(type(value), "__get__") or issubclass(type(value), ModuleType)
    if is_code or name.startswith("__") or (is_standard and not is_plain_data(value)):
        return USUAL
    return _digest(value, walk)


def _digest(value: object, owner: Walk) -> str:
    walk = Walk()
    walk.tolerant = True
    walk.add("value", value)
    if walk.guards.members or walk.guards.contents:
        owner.guards.contents.append(walk.guards.hold)
    return walk.parts.key()[:32]


def _state_now(name: str) -> str | None:
    module, _, path = name.partition(":")
    names = [each for each in path.split(".") if each]
    try:
        value = found = importlib.import_module(module)
        for each in names:  # A lazy module imports what it is asked for.
            found = getattr(found, each) if instance_dict(found) is not None else found
    except Exception:
        return None
    return _state_at(value, names, Walk())


def _reads(walk: BaseCallWalk) -> dict[str, str]:
    walks = walk.lineage()
    reads = {name: state for each in walks for name, state in each.library_reads.items()}
    if packages := walk.packages():
        names = set().union(*(each.names_in_code for each in walks))
        if foreign := patches.foreign_patches_in(packages, names):
            reads[_FOREIGN] = digest_of_text(str(foreign)).hex()[:32]
    return reads


def conditions_of(walk: BaseCallWalk) -> dict[str, str]:
    """Call after the build, which may have imported optional packages."""
    conditions = {f"library {name}": state for name, state in _reads(walk).items()}
    required = walk.packages()
    optional = {each for package in required for each in package.optional_requirements}
    for package in filter(patches.is_loaded, optional - required):
        conditions[f"optional {package.name}"] = package.digest.hex()[:32]
    return conditions


def first_difference(walk: BaseCallWalk, conditions: Mapping[str, str]) -> str | None:
    """The name of something that is not as it was for an entry."""
    now = _reads(walk)
    for condition, then in conditions.items():
        kind, _, name = condition.partition(" ")
        if kind == "library":
            if (now.pop(name, None) or _state_now(name)) != then:
                return label_of(name)
        elif kind == "optional":
            package = distribution_named(name)
            if package is None or package.digest.hex()[:32] != then:
                return name
    return next(map(label_of, now), None)


def label_of(read: str) -> str:
    return read.replace(":.", ".").replace(":", ".")

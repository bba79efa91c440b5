"""A manifest: the facts that held when a result was made, and must hold for a hit.

A fact is named "KIND SUBJECT", and its value is the subject's state.
"""

from __future__ import annotations

import importlib
import os
import time
from collections.abc import Callable, Mapping
from functools import reduce

from keepwarm._errors import UncacheableError
from keepwarm._events import Miss
from keepwarm._fingerprint import Guards, Walk
from keepwarm._fingerprint.packages import package_to_import, with_requirements
from keepwarm._observe import data_sets, files
from keepwarm._observe.terms import Terms
from keepwarm._state import settled_walk

# A shell sets these anew all the time.
_VOLATILE = ("_", "OLDPWD", "PWD", "SHLVL", "PYTEST_CURRENT_TEST")
_objects: dict[str, tuple[object, Guards, str]] = {}


def is_volatile(variable: str) -> bool:
    return variable in _VOLATILE or variable.startswith("KEEPWARM_")


def _variable(name: str) -> str:
    value = os.environ.get(name)
    return files.ABSENT if value is None else files.short_digest(value)


def _variable_names(subject: str) -> str:
    return files.short_digest(sorted(name for name in os.environ if not is_volatile(name)))


def _object(subject: str) -> str:
    """The key of "module" or of "module:Class". Raises UncacheableError if it has none."""
    module, _, path = subject.partition(":")
    try:
        found = reduce(getattr, path.split(".") if path else (), importlib.import_module(module))
    except Exception as failure:  # The call meets the same failure, and may well handle it.
        return type(failure).__name__
    known = _objects.get(subject)
    if not known or known[0] is not found or not known[1].hold():
        walk = settled_walk(lambda walk: walk.add("value", found), own=[module.partition(".")[0]])
        known = _objects[subject] = (found, walk.guards, walk.parts.key()[:32])
    return known[2]


def _package(top: str) -> str:
    package = package_to_import(top)
    found = with_requirements(package) if package else ()
    return files.short_digest([each.digest for each in found])


_STATES: dict[str, Callable[[str], str]] = {
    "file": files.content_of,
    "output": files.content_of,
    "made": files.kind_of,
    "path": files.kind_of,
    "link": files.link_of,
    "size": files.size_of,
    "times": files.times_of,
    "listing": files.listing_of,
    "tree": files.tree_of,
    "matches": files.matches_of,
    "variable": _variable,
    "environment": _variable_names,
    "cwd": lambda subject: files.short_digest(os.getcwd()),
    "module": _object,
    "package": _package,
}
ABOUT_PATHS = ("file", "path", "link", "size", "times", "listing", "tree", "dataset")
OUTPUTS = ("output", "made")


def state_of(kind: str, subject: str) -> str:
    return _STATES[kind](subject)


def state_now(fact: str, then: str) -> str:
    kind, _, subject = fact.partition(" ")
    if kind in ("lazy", "patches"):
        return then
    if kind == "since":
        return then if time.time() >= float(then) else "expired"
    if kind == "until":
        return then if time.time() < float(then) else "expired"
    if kind == "dataset":
        return data_sets.state_now(subject, then)
    try:
        return state_of(kind, subject) if kind in _STATES else "unknown"
    except (UncacheableError, OSError):
        return "unknown"


def label_of(fact: str) -> str:
    kind, _, subject = fact.partition(" ")
    return {
        "variable": f"environment variable {subject}",
        "environment": "the set of environment variables",
        "cwd": "the working folder",
        "listing": f"the listing of {subject}",
        "module": subject.replace(":", "."),
    }.get(kind, subject)


def changed_input(
    conditions: Mapping[str, str], terms: Terms | None = None, reach: Walk | None = None
) -> Miss | None:
    """The first fact of a manifest that no longer holds, in words."""
    for fact, then in conditions.items():
        if (now := state_now(fact, then)) != then:
            if now == "expired":
                return Miss("expired", f"the result of {label_of(fact)} expired")
            how = "is gone" if now == files.ABSENT else "changed"
            return Miss("changed", f"{label_of(fact)} {'is new' if then == files.ABSENT else how}")
    return None

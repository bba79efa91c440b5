"""A manifest: the facts that held when a result was made, and must hold for a hit.

A fact is named "KIND SUBJECT", and its value is the subject's state.
"""

from __future__ import annotations

import importlib
import os
import sys
import time
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from keepwarm._config import settings
from keepwarm._errors import UncacheableError
from keepwarm._events import Miss
from keepwarm._fingerprint import Guards, Walk
from keepwarm._fingerprint.packages import distribution_named, package_to_import, with_requirements
from keepwarm._observe import files, libraries
from keepwarm._observe.context import unobserved
from keepwarm._observe.policy import FORMAT, ReadPolicy, declared_texts, fact_for_text
from keepwarm._state import settled_walk

_objects: dict[str, tuple[object, Guards, str]] = {}


def state_of_variable(value: str | None) -> str:
    return files.ABSENT if value is None else files.short_digest(value)


def state_of_names(names: Any, subject: str) -> str:
    """Of all the variables for the subject ".", or else of those that a library or program uses."""
    from keepwarm._observe import housekeeping

    is_left_out = housekeeping.is_volatile if subject == "." else housekeeping.is_housekeeping
    return files.short_digest(sorted(name for name in names if not is_left_out(name)))


def state_of_date(zone: str, moment: float) -> str:
    return "{}-{}-{}".format(*(time.gmtime if zone == "utc" else time.localtime)(moment)[:3])


def state_of_module(subject: str) -> str:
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


def _spec(name: str) -> str:
    from importlib.util import find_spec

    top = name.partition(".")[0]
    if package_to_import(top):  # Its version tells what it holds, and it need not be imported.
        return _package(top)
    try:
        return "found" if name in sys.modules or find_spec(name) else files.ABSENT
    except (ImportError, ValueError):
        return files.ABSENT


def _distribution(name: str) -> str:
    return found.version if (found := distribution_named(name)) else files.ABSENT


_STATES: dict[str, Callable[[str], str]] = {
    "file": files.content_of,
    "output": files.content_of,
    "journal": files.journal_of,
    "made": files.kind_of,
    "path": files.kind_of,
    "link": files.link_of,
    "size": files.size_of,
    "times": files.times_of,
    "mode": files.mode_of,
    "access": files.access_of,
    "permissions": files.mode_of,
    "hashes": lambda subject: files.short_digest(hash("keepwarm")),
    "listing": files.listing_of,
    "tree": files.tree_of,
    "matches": files.matches_of,
    "variable": lambda name: state_of_variable(os.environ.get(name)),
    "environment": lambda subject: state_of_names(os.environ, subject),
    "cwd": lambda subject: files.short_digest(os.getcwd()),
    "arguments": lambda start: files.short_digest([*map(str, sys.argv[int(start) :])]),
    "date": lambda zone: state_of_date(zone, time.time()),
    "settings": lambda library: files.short_digest(libraries.settings_of(library)),
    "random": lambda library: files.short_digest(libraries.generator_state(library)),
    "module": state_of_module,
    "package": _package,
    "spec": _spec,
    "distribution": _distribution,
}
CARRIED = ("lazy", "patches", "observed", "leaves")
"""Kinds that travel in a manifest and are not checked here."""


def state_now(fact: str, then: str) -> str:
    kind, _, subject = fact.partition(" ")
    try:
        if state_of := _STATES.get(kind):
            return state_of(subject)
    except (UncacheableError, OSError):
        return "unknown"
    if kind in ("until", "since"):
        return then if (time.time() < float(then)) == (kind == "until") else "expired"
    if kind == "declared":
        return files.declared_state(declared_texts[fact]) if fact in declared_texts else "unknown"
    if kind == "appended":
        start, length, _ = then.split()
        return files.part_of(subject, int(start), int(length))
    if kind == "dataset":
        from keepwarm._observe import data_sets

        return data_sets.state_now(subject, then)
    return then if kind in CARRIED else "unknown"


def declared(text: str) -> tuple[str, str]:
    """The fact and the state for a `depends_on` text."""
    path, state = os.path.expanduser(text), files.declared_state(text)
    return (f"tree {path}" if files.kind_of(path) != files.ABSENT else fact_for_text(text)), state


def label_of(fact: str) -> str:
    kind, _, subject = fact.partition(" ")
    return {
        "variable": f"environment variable {subject}",
        "environment": "the set of environment variables",
        "cwd": "the working folder",
        "listing": f"the listing of {subject}",
        "module": subject.replace(":", "."),
        "arguments": "the command line",
        "date": "the date",
        "hashes": "the seed of hash(), PYTHONHASHSEED,",
        "permissions": f"the mode of {subject}",
        "settings": f"a setting of {subject}",
        "random": f"the state of {subject}'s random generator",
        "appended": f"what it appended to {subject}",
        "declared": declared_texts.get(fact, "a path in depends_on"),
    }.get(kind, subject)


@unobserved
def changed_input(
    conditions: Mapping[str, str], policy: ReadPolicy | None = None, reach: Walk | None = None
) -> Miss | None:
    """The first fact of a manifest that no longer holds, in words.

    Give `policy` and `reach` for a manifest that comes straight from a record.
    """
    for text in policy.paths if policy else ():
        fact_for_text(text)
    if policy and reach and FORMAT not in conditions and policy.follows_code:
        from keepwarm._observe.blind_spots import doubt_about_old_entry

        if doubt := doubt_about_old_entry(conditions, reach, policy):
            return Miss("changed", doubt)
    for fact, then in conditions.items():
        if fact.startswith("accepted "):
            what = fact.partition(" ")[2]
            if not (policy.accepts(what) if policy else what in settings().accept):
                return Miss("changed", f'the entry was made with accept="{what}"')
        elif (now := state_now(fact, then)) != then:
            if now == "expired":
                return Miss("expired", f"the result of {label_of(fact)} expired")
            how = "is gone" if now == files.ABSENT else "changed"
            return Miss("changed", f"{label_of(fact)} {'is new' if then == files.ABSENT else how}")
    return None

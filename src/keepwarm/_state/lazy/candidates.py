"""Tells from names alone which functions may load lazily, as reading their syntax is slow."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from keepwarm._fingerprint.bytecode import ATOMS, CodeSummary
from keepwarm._introspection import Unbound, code_of, instance_dict
from keepwarm._state.walk import StateWalk

_ASK_FOR_ATTRIBUTES = frozenset(
    {"AttributeError", "NameError", "getattr", "globals", "hasattr", "vars", "__dict__"}
)
_IN_PLACE = frozenset({"add", "append", "extend", "setdefault", "update", "setattr", "__setattr__"})
_CONTAINERS = (dict, list, set)


def possible_loaders(walk: StateWalk) -> set[int]:
    """Their ids."""
    functions = walk.all_functions()
    if not (setters := [summary for _, summary in functions if _sets(summary)]):
        return set()
    empty = _names_of_empty_things(walk)
    settable = empty.intersection(name for summary in setters for name in summary.names)
    return {
        id(function)
        for function, summary in functions
        if _may_load(function, summary, empty if _sets(summary) else settable)
    }


def _names_of_empty_things(walk: StateWalk) -> set[str]:
    """Only code that spells one of these can have anything to load."""
    names: set[Any] = set()
    for each in walk.lineage():
        if each.empty_names is None:
            found: list[tuple[Any, object]] = [item[1:] for item in each.guards.items]
            found += ((part.rpartition(".")[2], value) for part, value in each.roots.items())
            for _, _, obj in (*each.hashed.values(), *each.inside_entries.values()):
                members = obj if type(obj) is dict and len(obj) < 100 else instance_dict(obj)
                found += members.items() if members else ()
                found += ((name, None) for name in getattr(type(obj), "__slots__", ()))
            each.empty_names = {
                name for name, value in found if type(name) is str and _may_be_filled(value)
            }
        names |= each.empty_names
    return names | {key for each in walk.all_hidden() for key in each.keys if type(key) is str}


def _may_be_filled(value: Any) -> bool:
    kind = type(value)
    if kind in ATOMS or kind in (list, set, tuple):
        return not value
    return value is Unbound or kind is object or issubclass(kind, dict)


def _sets(summary: CodeSummary) -> bool:
    return summary.sets_beyond_locals or not _IN_PLACE.isdisjoint(summary.names)


def _may_load(function: FunctionType, summary: CodeSummary, empty: set[str]) -> bool:
    names = {*summary.names, *code_of(function).co_freevars}
    if not _sets(summary):  # A helper may do it.
        return not names.isdisjoint(empty)
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    return not (names.isdisjoint(empty) and names.isdisjoint(_ASK_FOR_ATTRIBUTES)) or any(
        type(each) in _CONTAINERS for each in defaults
    )

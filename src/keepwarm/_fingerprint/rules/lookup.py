"""Finds the rule for a class, and the hooks for a function that a library made."""

from __future__ import annotations

import importlib
from types import FunctionType
from typing import Any

from keepwarm._fingerprint.base_walk import Rule
from keepwarm._fingerprint.rules import LIBRARIES, is_plain_class, registered, standard


def rule_for(kind: type) -> Rule:
    for base in kind.__mro__:
        if key := registered.get(base):
            return lambda obj, walk: (kind, key(obj))
        # keepwarm's own wrappers bring a whole rule, as they have to speak to the walk.
        own_rule: Rule | None = vars(base).get("__keepwarm_rule__")
        if own_rule:
            return own_rule
        if "__keepwarm_key__" in vars(base):
            return lambda obj, walk: (kind, obj.__keepwarm_key__())
    for base in kind.__mro__:
        module = str(base.__module__)
        library = LIBRARIES.get(module.partition(".")[0])
        table = (
            importlib.import_module(f"{__package__}.{library}").RULES if library else standard.RULES
        )
        # Tables name a class as text where importing it would be slow.
        rule: Rule | None = table.get(base) or table.get(f"{module}.{base.__qualname__}")
        if rule:
            return rule
    return standard.by_reduction


def is_only_its_attributes(kind: type, rule: Rule) -> bool:
    """Whether the rule would give nothing but the class and the dict, for every instance."""
    # A library may offer a callable object as one of its functions.
    is_callable = any("__call__" in vars(base) for base in kind.__mro__)
    return rule is standard.by_reduction and not is_callable and is_plain_class(kind)


def is_cheap(kind: type, rule: Rule) -> bool:
    """Whether instances are records with no dict, such as named tuples and dates."""
    is_record = (
        issubclass(kind, tuple) or "__slots__" in vars(kind) or kind.__module__ == "datetime"
    )
    return rule is standard.by_reduction and is_record and not kind.__dictoffset__


def library_hook(function: FunctionType, name: str) -> Any:
    file = function.__code__.co_filename
    home = "beartype" if file.startswith("<@beartype") else function.__globals__.get("__name__")
    library = LIBRARIES.get(str(home).partition(".")[0])
    return library and getattr(importlib.import_module(f"{__package__}.{library}"), name, None)

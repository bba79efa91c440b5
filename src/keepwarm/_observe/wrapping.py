"""Puts wrappers in the place of functions for as long as a miss runs."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from keepwarm._fingerprint.rules import Alias
from keepwarm._introspection import Unbound

Function = Callable[..., Any]
Target = tuple[str, str, str, Callable[[Any], Any]]
"""A module, a class in it or "", an attribute, and what makes a wrapper of its value."""

# After a class has been changed 1,000 times, CPython 3.13 goes on calling an earlier __getitem__.
_LEFT_IN_PLACE = [("_Environ", "__getitem__")] if sys.version_info[:2] == (3, 13) else []

_wrapped: dict[tuple[int, str], tuple[Any, object, object]] = {}
_aliases: dict[int, Alias] = {}
_made: dict[tuple[int, str], tuple[object, object]] = {}


def wrap_all(targets: Iterable[Target]) -> None:
    """Those whose modules are loaded."""
    for module_name, class_name, name, make in targets:
        owner: Any = sys.modules.get(module_name)
        if owner is not None and class_name:
            owner = vars(owner).get(class_name)
        if owner is None or (place := (id(owner), name)) in _wrapped:
            continue
        original = getattr(owner, name, None) if class_name else vars(owner).get(name)
        if original is None:
            continue
        known = _made.get(place)
        if known and known[1] is original:
            continue
        if known is None or known[0] is not original:
            known = _made[place] = original, _wrapper_for(original, make, bool(class_name))
        wrapper = known[1]
        if isinstance(wrapper, Alias):
            _aliases[id(original)] = wrapper
        if (class_name, name) not in _LEFT_IN_PLACE:
            _wrapped[place] = owner, vars(owner).get(name, Unbound), wrapper
        setattr(owner, name, wrapper)


def _wrapper_for(original: Any, make: Callable[[Any], Any], is_in_class: bool) -> Any:
    wrapper = make(original)
    if is_in_class:
        return functools.update_wrapper(wrapper, original) if callable(wrapper) else wrapper
    return Alias(original, wrapper) if callable(wrapper) else wrapper


def wrap_imported(bindings: Iterable[tuple[Mapping[str, Any], str, object]]) -> None:
    """For `from random import seed`: the same wrappers, under the user's names."""
    for namespace, name, value in bindings:
        alias = _aliases.get(id(value))
        if alias and type(namespace) is dict and namespace.get(name) is value:
            _wrapped[id(namespace), name] = namespace, value, alias
            namespace[name] = alias


def unwrap_all() -> None:
    _aliases.clear()
    while _wrapped:
        (_, name), (owner, original, wrapper) = _wrapped.popitem()
        if (owner if type(owner) is dict else vars(owner)).get(name) is not wrapper:
            continue  # Someone has patched over it, and will put it back. It does no harm.
        if type(owner) is dict:
            owner[name] = original
        elif original is Unbound:
            delattr(owner, name)
        else:
            setattr(owner, name, original)

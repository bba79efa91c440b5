"""The attributes of an object that its pickle, or the rule for its base class, does not show."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import suppress
from operator import is_
from types import FunctionType, MemberDescriptorType
from typing import Any

from keepwarm._fingerprint.base_walk import BaseWalk
from keepwarm._fingerprint.bytecode import ATOMS, attributes_set_by
from keepwarm._fingerprint.packages import PYTHON, package_of
from keepwarm._fingerprint.rules import has_whole_pickles
from keepwarm._introspection import codes_in, home_namespace, instance_dict, is_written_in_c


@functools.lru_cache(maxsize=1024)
def _slots(kind: Any) -> list[tuple[str, MemberDescriptorType]]:
    """Less those of the standard library, whose pickles drop nothing but caches."""
    return [
        (name, member)
        for base in kind.__mro__
        if not is_written_in_c(base) and package_of(home_namespace(base)) is not PYTHON
        for name, member in vars(base).items()
        if type(member) is MemberDescriptorType
    ]


def attributes_of(obj: object, walk: BaseWalk) -> dict[str, Any]:
    """What is in an object's dict and in its slots."""
    in_slots = {}
    kind: Any = type(obj)
    for name, slot in _slots(kind):
        with suppress(AttributeError):
            in_slots[name] = slot.__get__(obj)
    attributes = instance_dict(obj)
    if attributes is None:
        return walk.as_before(obj, in_slots) if in_slots else in_slots
    return walk.as_before(attributes, attributes) | in_slots


def without_lazy_attributes(obj: object, state: Any, walk: BaseWalk) -> Any:
    """The state in an object's pickle, as it was before anything was loaded into the object."""
    attributes = instance_dict(obj)
    if type(state) is dict and state is not attributes:
        return walk.as_before(obj if attributes is None else attributes, state)
    if type(state) is tuple and len(state) == 2 and type(state[1]) is dict and attributes is None:
        return state[0], walk.as_before(obj, state[1])  # Its slots.
    return state


def _members(value: Any, depth: int) -> Iterator[object]:
    yield value
    if depth and type(value) in (tuple, list, dict) and len(value) < 100:
        for member in value.values() if type(value) is dict else value:
            yield from _members(member, depth - 1)


def _are_all_of(attributes: dict[str, Any], unnamed: Any) -> bool:
    """Without names, only their places tell one attribute's True or 1 from another's."""
    is_as_long = type(unnamed) in (tuple, list) and len(unnamed) == len(attributes)
    return is_as_long and all(map(is_, unnamed, attributes.values()))


def left_out(obj: object, pickled: tuple[Any, Any], walk: BaseWalk) -> dict[str, Any]:
    """The attributes that are neither in the arguments nor in the state of an object's pickle."""
    if not (missing := attributes_of(obj, walk)):
        return missing
    state, own = pickled[1], instance_dict(obj)
    if any(_are_all_of(missing, each) for each in pickled):
        return {}
    # A library swaps a handle for what it holds. People swap what they cannot pickle for None.
    may_swap = walk.home_of(type(obj)) is not None
    parts = state if type(state) in (tuple, list) else [state]
    for named in (*parts, *(state.values() if type(state) is dict else ())):
        if named is own and own is not None:
            missing = {name: value for name, value in missing.items() if name not in own}
    for named in (each for each in parts if type(each) is dict):
        named = walk.as_before(obj if own is None else own, named)
        missing = {
            name: value
            for name, value in missing.items()
            if name not in named
            or not (named[name] is value or (may_swap and named[name] is not None))
        }
    if any(_are_all_of(missing, each) for each in pickled):
        return {}
    held = {id(each) for each in _members(pickled, 3) if type(each) not in ATOMS}
    missing = {name: value for name, value in missing.items() if id(value) not in held}
    # What the bases with whole pickles know of is a cache or a handle.
    known = _names_known_to(tuple(filter(has_whole_pickles, type(obj).__mro__)))
    return {name: value for name, value in missing.items() if name not in known}


@functools.lru_cache(maxsize=256)
def _names_known_to(bases: tuple[type, ...]) -> frozenset[object]:
    """The attributes that these classes have, or that their methods set."""
    members = [each for base in bases for each in vars(base).values()]
    members += [each.__func__ for each in members if type(each) in (classmethod, staticmethod)]
    members += [
        part for each in members if type(each) is property for part in (each.fget, each.fset)
    ]
    functions = (each for each in members if type(each) is FunctionType)
    codes = [code for function in functions for code in codes_in(function.__code__)]
    constants = [each for code in codes for each in code.co_consts if type(each) is str]
    return frozenset().union(
        *map(vars, bases),
        *map(attributes_set_by, codes),
        (text for text in constants if text.startswith("_")),
    )


def added_to(obj: object, walk: BaseWalk) -> dict[str, Any]:
    """The attributes that the object's installed classes know nothing of."""
    if not (attributes := attributes_of(obj, walk)):
        return attributes
    known = _names_known_to(tuple(filter(walk.home_of, type(obj).__mro__)))
    return {name: value for name, value in attributes.items() if name not in known}


def with_added(stand_in: Any, obj: object, walk: BaseWalk) -> Any:
    """Extend what a rule made of a library's object with what a subclass or its user added."""
    added = added_to(obj, walk)
    return (*stand_in, added) if added else stand_in

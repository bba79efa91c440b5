"""Cheap checks that a fingerprint still holds, so that a repeated call need not walk again."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping, Sized
from operator import is_
from types import CellType, SimpleNamespace
from typing import Any

from blake3 import blake3

from keepwarm._introspection import Unbound, cell_value


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, obj: object) -> Any:
        raise pickle.PicklingError


def digest_of_plain(value: object) -> bytes | None:
    """A quick sign that built-in containers of atoms are unchanged. None for any other value."""
    if type(value) not in (dict, list, tuple):
        return None
    hasher = blake3()
    try:
        _PlainPickler(SimpleNamespace(write=hasher.update), protocol=4).dump(value)
    except (pickle.PicklingError, RuntimeError):
        return None
    return hasher.digest()


class Guards:
    __slots__ = ("attributes", "cells", "contents", "items", "members", "sizes")

    def __init__(self) -> None:
        self.items: list[tuple[Mapping[str, Any], str, object]] = []
        self.attributes: list[tuple[object, str, object]] = []
        self.cells: list[tuple[CellType, object]] = []
        self.sizes: list[tuple[Sized, int]] = []
        self.members: list[tuple[Any, tuple[object, ...]]] = []
        """Lists, sets and views of dicts, with the very objects that they held."""
        self.contents: list[Callable[[], bool]] = []

    def bindings_hold(self) -> bool:
        """Whether each name, cell and function still has the very object that it had."""
        for mapping, name, value in self.items:
            if mapping.get(name, Unbound) is not value:
                return False
        for owner, name, value in self.attributes:
            if getattr(owner, name) is not value:
                return False
        for cell, value in self.cells:
            if cell_value(cell) is not value:
                return False
        for namespace, size in self.sizes:  # noqa: SIM110 - a generator doubles the cost of a hit
            if len(namespace) != size:
                return False
        return True

    def hold(self) -> bool:
        """Whether, beyond that, no mutable value has changed."""
        if not self.bindings_hold():
            return False
        for container, members in self.members:
            if len(container) != len(members) or not all(map(is_, container, members)):
                return False
        return not self.contents or all(unchanged() for unchanged in self.contents)

    def compiled(self, *more: tuple[Mapping[Any, Any], Any, object]) -> Callable[[], bool]:
        """`hold` as straight-line code, for guards that are complete. `more` adds to `items`."""
        values: dict[str, Any] = {"U": Unbound, "is_": is_, "cell_value": cell_value}

        def held(value: object) -> str:
            values[name := f"v{len(values)}"] = value
            return name

        items = {(id(mapping), key): (mapping, key, v) for mapping, key, v in (*more, *self.items)}
        tests = [
            f"{held(key)} not in {held(mapping)}"
            if value is Unbound
            else f"{held(mapping)}.get({held(key)}, U) is {held(value)}"
            for mapping, key, value in items.values()
        ]
        tests += (f"{held(owner)}.{name} is {held(v)}" for owner, name, v in self.attributes)
        tests += (f"cell_value({held(cell)}) is {held(value)}" for cell, value in self.cells)
        tests += (f"len({held(sized)}) == {size}" for sized, size in self.sizes)
        for container, members in self.members:
            tests.append(f"len({held(container)}) == {len(members)}")
            tests.append(f"all(map(is_, {held(container)}, {held(members)}))")
        tests += (f"{held(unchanged)}()" for unchanged in self.contents)
        return eval(f"lambda: {' and '.join(tests) or True}", values)  # type: ignore[no-any-return]

    def count(self) -> int:
        return sum(len(getattr(self, kind)) for kind in self.__slots__)

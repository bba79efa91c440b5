"""Cheap checks that a fingerprint still holds, so that a repeated call need not walk again."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sized
from operator import is_
from types import CellType
from typing import Any


class Unbound:
    """Stands for the value of a name or a cell that has none."""


def cell_value(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return Unbound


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

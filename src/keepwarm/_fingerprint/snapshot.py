"""The values that code was keyed with, for a compiler that gets to the code only later.

Numba and JAX freeze globals when they first compile or trace a function, and reuse that work. A
hit skips the work. If it is needed after all, it must see the values of the time of the hit.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CellType
from typing import Any

from keepwarm._fingerprint import rules
from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._fingerprint.guards import Guards
from keepwarm._introspection import Unbound, cell_value


def _get(holder: Any, name: Any) -> Any:
    return cell_value(holder) if type(holder) is CellType else holder.get(name, Unbound)


def _set(holder: Any, name: Any, value: object) -> None:
    if type(holder) is CellType:
        holder.cell_contents = value
    else:
        holder[name] = value


class Snapshot:
    """The globals and cells that a walk met, and the plain values in its dicts and instances."""

    def __init__(self, guards: Guards, largest_array: int = 0) -> None:
        """NumPy arrays of up to `largest_array` bytes are copied, as they may be written to."""
        places: list[tuple[Any, Any]] = [(cell, None) for cell, _ in guards.cells]
        places += (
            (mapping, name)
            for mapping, name, _ in guards.items
            if type(mapping) is dict and mapping is not sys.modules
            if mapping is not rules.revision
        )
        for container, _ in guards.members:
            if type(container) is dict:
                places += ((container, k) for k, v in container.copy().items() if type(v) in ATOMS)
        unique = {(id(holder), name): (holder, name) for holder, name in places}
        array = getattr(sys.modules.get("numpy"), "ndarray", None)
        self._slots: list[tuple[Any, Any, Any, Any]] = []
        for holder, name in unique.values():
            value = _get(holder, name)
            is_copied = type(value) is array and 0 < value.nbytes <= largest_array
            copy = value.copy(order="K") if is_copied and value.flags.forc else None
            if value is not Unbound:
                self._slots.append((holder, name, value, copy))

    def _changes(self) -> Iterator[tuple[Any, Any, object, object]]:
        for holder, name, then, copy in self._slots:
            if copy is not None and then.tobytes() != copy.tobytes():
                then = copy
            if (now := _get(holder, name)) is not then and now is not Unbound:
                yield holder, name, then, now

    def is_outdated(self) -> bool:
        return any(self._changes())

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Bind each name as it was, for a while."""
        changes = list(self._changes())
        for holder, name, then, _ in changes:
            _set(holder, name, then)
        try:
            yield
        finally:
            for holder, name, then, now in changes:
                if _get(holder, name) is then:  # Or it has been assigned since.
                    _set(holder, name, now)

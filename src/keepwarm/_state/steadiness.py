"""Whether a generator's key still holds each time that its consumer asks for another item."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import is_
from types import CellType
from typing import Any

from keepwarm._errors import UncacheableError
from keepwarm._introspection import Unbound, instance_dict
from keepwarm._state.changes import Snapshot
from keepwarm._state.lazy_tables import tables, value_at
from keepwarm._state.walk import StateWalk
from keepwarm._state.watch import Rewalk, position_of


class KeyStability:
    def __init__(self, walk: StateWalk, again: Rewalk) -> None:
        self._walk, self._again = walk, again
        self._key = walk.all_parts().key()
        self._snapshot = Snapshot(walk)
        self._pins = walk.all_pins()
        self._cursors = [pin for pin in self._pins.values() if pin.cursor]
        self._starts = [pin.cursor and pin.cursor.tell(pin.obj) for pin in self._cursors]
        self.pause()

    def pause(self) -> None:
        """Call as an item is handed out."""
        self._positions = list(map(position_of, self._cursors))

    def holds(self) -> bool:
        if self._positions != list(map(position_of, self._cursors)):
            return False
        if all(each.guards.hold() for each in self._walk.lineage()):
            return True
        try:
            walk = self._again(self._pins)
        except UncacheableError:
            return False
        key = walk.all_parts().key()
        walk.release()
        return key == self._key

    @contextmanager
    def rewound(self) -> Iterator[None]:
        """Put variables, containers and attributes back as they were at the start, for a while."""
        with ExitStack() as forward:

            def set_back(put: Callable[[Any], object], now: object, then: object) -> None:
                forward.callback(put, now)
                put(then)

            for pin, start in zip(self._cursors, self._starts, strict=True):
                assert pin.cursor
                set_back(partial(pin.cursor.seek, pin.obj), pin.cursor.tell(pin.obj), start)
            for walk in self._walk.lineage():
                variables = [*walk.guards.items, *((c, "", then) for c, then in walk.guards.cells)]
                for holder, name, then in variables:
                    if (
                        type(holder) in (dict, CellType)
                        and (now := value_at(holder, name)) is not then
                    ):
                        set_back(partial(_put, holder, name), now, then)
            for obj, then in self._snapshot.copies():
                members: Any = obj if type(obj) in (list, dict) else instance_dict(obj)
                if members is not None and id(members) not in tables and _differ(members, then):
                    set_back(partial(_refill, members), members.copy(), then)
            yield


def _put(holder: Any, name: str, value: object) -> None:
    if type(holder) is not dict:
        holder.cell_contents = value
    elif value is Unbound:
        holder.pop(name, None)
    else:
        holder[name] = value


def _differ(now: Any, then: Any) -> bool:
    values = (now.values(), then.values()) if type(now) is dict else (now, then)
    return len(now) != len(then) or not all(map(is_, *values))


def _refill(container: Any, members: Any) -> None:
    container.clear()
    (container.update if type(container) is dict else container.extend)(members)

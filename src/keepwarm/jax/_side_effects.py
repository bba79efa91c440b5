"""What a trace does besides making a program. A hit would do none of it.

Counting, and filling a lazy variable or a private cache, are harmless. Anything else means that
the function has to be traced at every start.
"""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable, Iterator
from types import CellType, CodeType

import jax

from keepwarm._fingerprint.bytecode import ATOMS
from keepwarm._fingerprint.calls import fills
from keepwarm._fingerprint.calls.filling import cache_fill, filled_since
from keepwarm._introspection import Unbound, cell_value, cells_of, codes_in
from keepwarm._observe import Observer
from keepwarm.jax._walk import TraceWalk

# JAX's own wrappers fill in their defaults when first called, and would do so again.
_SETTLED_LATE = (".axis_names", ".mesh", ".spmd_axis_name")
_STORES = frozenset({dis.opmap["STORE_GLOBAL"], dis.opmap["STORE_DEREF"]})
_HELD = "the object that it is bound to"


class SideEffects:
    """Make it before the trace.

    A wrapper may pass a tree or a shape out of a trace in a variable, and then need it. So only
    plain values are taken for a tally, and where the code is `adopted`, and its author never
    asked for a cache, nothing may be filled and no cell added to.
    """

    def __init__(self, walk: TraceWalk, observer: Observer, adopted: bool) -> None:
        self.filled_dict = ""
        self._walk = walk
        self._observer = observer
        self._adopted = adopted
        self._lists = [(*found, len(found[-1])) for found in _lists_in_reach(walk)]
        self._outlets = [(name, read, read()) for name, read in _outlets(walk)]
        self._caches = [(cached, cached.cache_info()) for cached in walk.caches.values()]
        for fill in walk.hidden:
            observer.remember(fill.inputs)

    def harmful(self, walk_again: Callable[[], TraceWalk]) -> str | None:
        walk = self._walk
        for name, in_cell, held, length in self._lists:
            added = tuple(held[length:])
            if added and ((in_cell and self._adopted) or not _is_plain(added)):
                return f"tracing it adds to {name}"
        for name, read, before_trace in self._outlets:
            if read() is not before_trace:
                return f"tracing it sets {name}"
        for cached, then in self._caches:
            if cached.cache_info().misses > then.misses:
                fill = cache_fill(walk, cached, then)
                fill.inputs = self._observer.inputs() | fill.inputs
        for place, fill, dict_name in list(filled_since(walk)):
            in_cell = dict_name.startswith("closure") or isinstance(fill.holder, CellType)
            if not self._adopted and (not in_cell or _is_plain(tuple(fill.items.values()))):
                self.filled_dict = self.filled_dict or dict_name
                fill.inputs = self._observer.inputs()
                fills.add(place, fill)
        with jax.transfer_guard("allow"):
            if walk.guards.hold():
                return None
        before, after = walk.parts.digests, walk_again().parts.digests
        for name, digest in before.items():
            settles_an_option = name.startswith("closure jax.") and name.endswith(_SETTLED_LATE)
            if after.get(name, digest) != digest and not settles_an_option:
                return f"tracing it changes {_HELD if name == 'the function' else name}"
        return None


def _lists_in_reach(walk: TraceWalk) -> Iterator[tuple[str, bool, list[object]]]:
    """Each with its name, and whether a cell holds it. The key leaves out those that only grow."""
    for function, summary in walk.functions.values():
        for name, cell in cells_of(function).items():
            if type(held := cell_value(cell)) is list:
                yield name, True, held
        for name, *_ in summary.global_uses:
            if type(held := function.__globals__.get(name)) is list:
                yield name, False, held


def _outlets(walk: TraceWalk) -> Iterator[tuple[str, Callable[[], object]]]:
    """Variables that the code sets and never reads, so it can only be for the caller's sake."""
    loaded: set[object] = set()
    stored: dict[object, tuple[str, Callable[[], object]]] = {}
    for function, summary in walk.functions.values():
        code, namespace = function.__code__, function.__globals__
        cells = cells_of(function)
        loaded.update((id(namespace), name) for name, *_ in summary.global_uses)
        loaded.update(id(cells[name]) for name, *_ in summary.free_uses if name in cells)
        for is_global, name in _assignments(code):
            if is_global:
                stored[id(namespace), name] = name, functools.partial(namespace.get, name, Unbound)
            elif name in cells:
                stored[id(cells[name])] = name, functools.partial(cell_value, cells[name])
    return (outlet for place, outlet in stored.items() if place not in loaded)


def _assignments(code: CodeType) -> Iterator[tuple[bool, str]]:
    """The globals and cells that it or a nested function sets, each with whether it is global."""
    for each in codes_in(code):
        if not _STORES.isdisjoint(each.co_code[::2]):
            for step in dis.get_instructions(each):
                if step.opcode in _STORES:
                    yield step.opname == "STORE_GLOBAL", step.argval


def _is_plain(value: object) -> bool:
    return all(map(_is_plain, value)) if type(value) is tuple else type(value) in ATOMS

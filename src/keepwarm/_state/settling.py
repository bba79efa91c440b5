"""Repeats a walk until what it assumed is what it found."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from keepwarm._state.walk import Assumptions, StateWalk

W = TypeVar("W", bound="StateWalk")
_MOST_LAYERS = 16


def settle(new_walk: Callable[[], W], fill: Callable[[W], None]) -> W:
    """Walk until what the walk assumes is what it finds."""
    assumptions = Assumptions()
    while True:
        walk = new_walk()
        walk.assumptions = assumptions
        try:
            fill(walk)
            if not _must_be_repeated(walk):
                return walk
        except BaseException:
            walk.release()
            raise
        walk.release()


def settled_walk(fill: Callable[[StateWalk], None], own: Iterable[str] = ()) -> StateWalk:
    walk = settle(lambda: StateWalk(own), fill)
    walk.drop_temporaries()
    return walk


def finish_from(walk: StateWalk, layers: dict[tuple[int, ...], StateWalk]) -> None:
    """`walk.finish()`, for a fork whose values need only classes visited, which calls can share.

    The classes get a walk of their own, kept in `layers`, between the parent and this one.
    """
    parent = walk.parent
    if isinstance(parent, StateWalk) and (classes := walk.classes_left_to_visit()):

        def visit_classes(layer: StateWalk) -> None:
            layer.earlier_pins = walk.earlier_pins
            for each in classes:
                layer.node(each)
            layer.finish()

        layer = layers.get(place := tuple(map(id, classes)))
        if layer is None or layer.parent is not parent or not layer.guards.hold():
            if len(layers) >= _MOST_LAYERS:
                layers.clear()
            layer = settle(parent.fork, visit_classes)
            layer.drop_temporaries()
            layer.earlier_pins = {}
            if layer.is_as_new:
                layers[place] = layer
        walk.take_classes_from(layer)
    walk.finish()


def _must_be_repeated(walk: StateWalk) -> bool:
    if walk.revise_counters():
        return True
    if walk.compiled:
        from keepwarm._state.compiled import add_older_code

        add_older_code(walk)
    if any(each.hidden for each in walk.lineage()):
        from keepwarm._state.lazy.checks import has_outdated_entries

        return has_outdated_entries(walk)
    return False

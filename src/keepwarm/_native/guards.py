"""Lays a fingerprint's guards out for _dispatch.c."""

from collections.abc import Sequence

from keepwarm._fingerprint.guards import Guards
from keepwarm._introspection import Unbound


def flatten(guards: Guards) -> tuple[object, ...]:
    # A name that several functions read has a row for each, and one is enough.
    items = {(id(mapping), name): (mapping, name, value) for mapping, name, value in guards.items}
    lists: list[Sequence[object]] = [guards.attributes, guards.cells, guards.sizes]
    lists += guards.members, guards.contents
    return guards, tuple(items.values()), *(tuple(each) for each in lists), Unbound

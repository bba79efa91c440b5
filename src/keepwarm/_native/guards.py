"""Lays a fingerprint's guards out for _dispatch.c."""

from keepwarm._fingerprint.guards import Guards, Unbound


def flatten(guards: Guards) -> tuple[object, ...]:
    # A name that several functions read has a row for each, and one is enough.
    items = {(id(mapping), name): (mapping, name, value) for mapping, name, value in guards.items}
    lists = (guards.attributes, guards.cells, guards.sizes, guards.members, guards.contents)
    return guards, tuple(items.values()), *map(tuple, lists), Unbound

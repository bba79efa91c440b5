"""Names for the objects that a call can reach, by which a later process finds its own.

So a result that is one of them, or holds one, comes back as the live object and not as a copy.
"""

from __future__ import annotations

import functools

from keepwarm._fingerprint.values import INERT
from keepwarm._introspection import instance_dict
from keepwarm._state.walk import StateWalk

Reference = tuple[bytes, int, int]
"""A token, which of the objects with that token is meant, and how many they are."""


class MissingObjectError(Exception):
    """Equal objects are shared in another way than they were for the stored call."""


def _has_identity(obj: object) -> bool:
    """Whether a program could tell it from a copy in any usual way."""
    return type(obj).__hash__ in (None, object.__hash__) or bool(instance_dict(obj))


def place_among_equals(obj: object, walk: StateWalk) -> tuple[int, int] | None:
    """Which of several equal objects one is, if `==`, `in` and dicts go by its identity."""
    if type(obj).__eq__ is not object.__eq__ or not (own := walk.hashed.get(id(obj))):
        return None
    tables = (each.hashed for each in walk.lineage())
    equal = {
        place: None for each in tables for place, (token, _, _) in each.items() if token == own[0]
    }
    return (list(equal).index(id(obj)), len(equal)) if len(equal) > 1 and own[0] != INERT else None


class LiveObjects:
    def __init__(self, walk: StateWalk) -> None:
        self._walk = walk
        self.were_used = False

    @functools.cached_property
    def tokens(self) -> dict[int, tuple[bytes, object]]:
        hashed = (
            each.hashed if each.members else each.drop_temporaries()
            for each in self._walk.lineage()
        )
        return {
            place: (token, obj)
            for table in hashed
            for place, (token, _, obj) in table.items()
            if _has_identity(obj) and token != INERT
        }

    @functools.cached_property
    def by_token(self) -> dict[bytes, list[object]]:
        found: dict[bytes, list[object]] = {}
        for token, obj in self.tokens.values():
            found.setdefault(token, []).append(obj)
        return found

    @functools.cached_property
    def _ranks(self) -> dict[int, int]:
        return {id(obj): rank for equal in self.by_token.values() for rank, obj in enumerate(equal)}

    def reference_to(self, obj: object) -> Reference | None:
        if (found := self.tokens.get(id(obj))) is None:
            return None
        return found[0], self._ranks[id(obj)], len(self.by_token[found[0]])

    def find(self, reference: Reference) -> object:
        token, rank, count = reference
        if len(equal := self.by_token.get(token, ())) != count:
            raise MissingObjectError("it gives back an object that has more or fewer equals now")
        self.were_used = True
        return equal[rank]

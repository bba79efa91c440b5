"""The walk for a call that Python runs."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

from keepwarm._fingerprint.calls import libraries
from keepwarm._fingerprint.calls.base import BaseCallWalk
from keepwarm._fingerprint.calls.implicit import read_implicitly
from keepwarm._fingerprint.calls.reflection import reflect
from keepwarm._fingerprint.walk import Walk


class CallWalk(BaseCallWalk):
    """Adds what is read by reflection, by name in a text, or from a patched library."""

    def __init__(self, own: Iterable[str] = (), parent: Walk | None = None) -> None:
        super().__init__(own, parent)
        self.extensions["reflection"] = functools.partial(reflect, self, set())
        self.extensions["implicit reads"] = functools.partial(read_implicitly, self)
        self.extensions["patches"] = functools.partial(libraries.add_patches, self)

    def reads_library(self, start: str, value: object, path: Sequence[str]) -> None:
        self._uses_python = True
        libraries.read_path(self, start, value, path)

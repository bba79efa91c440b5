"""Named tuples that a kernel returns."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any, NamedTuple


class FieldNames(NamedTuple):
    """Stands for a named tuple's class in a stored kernel."""

    names: tuple[str, ...]

    def find_class(self, classes: Iterable[type]) -> Any:
        """The user's own, if the kernel mentions just one with these fields."""
        found = [each for each in classes if getattr(each, "_fields", None) == self.names]
        return (
            found[0]
            if len(found) == 1
            else collections.namedtuple("Result", self.names, rename=True)
        )

"""Results that need more than their numbers to be put together."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from keepwarm.kernel._types import Scalar


class OneOf(NamedTuple):
    """A number whose type depends on the path. It comes as the leaves of a union."""

    kinds: tuple[Scalar, ...]
    is_apart: tuple[bool, ...]

    def taken_from(self, results: Iterator[Any]) -> Any:
        tag, promoted = next(results), next(results)
        values = [next(results) if is_apart else promoted for is_apart in self.is_apart]
        number = self.kinds[tag].dtype.type(values[tag])
        return number.item() if self.kinds[tag].python else number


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

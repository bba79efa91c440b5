"""A call that a running kernel has NumPy itself make, on the kernel's own memory."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from keepwarm.kernel._types import Scalar


class Argument(NamedTuple):
    form: str
    """It is a "constant", "given" by the kernel, a given "number", or a "tuple" or "list"."""
    content: Any = None
    spelling: str = ""
    """Tells constants apart that are equal, as 1 and True are."""

    def filled(self, given: Iterator[Any]) -> Any:
        if self.form == "constant":
            return self.content
        if self.form == "given":
            return next(given)
        if self.form == "number":
            return next(given).item() if self.content else next(given)[()]
        members = [each.filled(given) for each in self.content]
        return members if self.form == "list" else tuple(members)


class NumpyCall(NamedTuple):
    path: str
    """From `numpy`, such as "linalg.solve"."""
    args: tuple[Argument, ...]
    keywords: tuple[tuple[str, Argument], ...]
    results: tuple[tuple[Scalar, int], ...] = ()
    """The type and the rank of each, for which the kernel was compiled."""

    def outcome(self, given: Sequence[Any]) -> Any:
        left = iter(given)
        args = [each.filled(left) for each in self.args]
        keywords = {name: each.filled(left) for name, each in self.keywords}
        with np.errstate(all="ignore"):
            return _function(self.path)(*args, **keywords)

    def make(self, given: Sequence[Any]) -> tuple[Any, ...]:
        """The results, as arrays in C order that nothing else has."""
        found = []
        for each, (kind, rank) in zip(flattened(self.outcome(given)), self.results, strict=True):
            is_own = isinstance(each, np.ndarray) and each.flags.owndata and each.flags.writeable
            array = np.array(each, order="C", copy=None if is_own else True)
            if (array.dtype.kind, array.itemsize, array.ndim) != (kind.kind, kind.size, rank):
                raise TypeError(
                    f"np.{self.path} gave a {array.ndim}-d result of {array.dtype} for these "
                    f"values, and the kernel was compiled for a {rank}-d one of {kind}"
                )
            found.append(array)
        return tuple(found)


@functools.cache
def _function(path: str) -> Any:
    return operator.attrgetter(path)(np)


def flattened(result: Any) -> list[Any]:
    if isinstance(result, tuple | list):
        return [part for each in result for part in flattened(each)]
    return [] if result is None else [result]

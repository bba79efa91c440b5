"""What both load routes share: one key for a function and a signature."""

from __future__ import annotations

from collections.abc import Sequence
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from keepwarm._engine import Job, Payload, as_conditions, conditions_in
from keepwarm._errors import UncacheableError
from keepwarm._events import Miss
from keepwarm._fingerprint import Parts, dotted_name
from keepwarm._native.processor import lower_levels
from keepwarm._store import Record, Segment
from keepwarm.numba._environment import has_scipy, with_processor
from keepwarm.numba._flags import Flags, own_flags
from keepwarm.numba._history import CompileHistory, Leftovers
from keepwarm.numba._kinds import spelled
from keepwarm.numba._walk import NumbaWalk

T = TypeVar("T")


class _Conditions(NamedTuple):
    leftovers: Sequence[Sequence[str]] | None = None
    read: dict[str, str] | None = None
    """The manifest of what overloads read while it was compiled."""
    scipy: bool | None = None
    """Whether SciPy was installed, if that decided the code."""


class FunctionJob(Job[T]):
    backend = "numba"
    walk: NumbaWalk
    history: CompileHistory
    _parts: Parts

    def __init__(
        self, function: FunctionType, options: dict[str, Any], signature: Any, inherited: Flags
    ) -> None:
        """`signature` is a declared one as text, or kinds: the result's, then the arguments'."""
        self.name = dotted_name(function)
        self.function = function
        self.options = options
        self.signature = signature
        self.inherited = inherited
        self.is_keyed = False
        self.leftovers: Leftovers = frozenset()
        self.read: dict[str, str] = {}
        """These two are those of the entry that was loaded, or of the code that was built."""

    def parts(self) -> Parts:
        if self.is_keyed:
            return self._parts
        if self.options.get("forceobj"):
            raise UncacheableError("it is compiled in object mode")
        self.walk = NumbaWalk.around(self.function, self.options | self.inherited, self.signature)
        self.history = CompileHistory(self.walk, own_flags(self.options) | self.inherited)
        self.walk.parts.notes["signature"] = (
            self.signature
            if isinstance(self.signature, str)
            else f"({', '.join(map(spelled, self.signature[1:]))})"
        )
        self._parts = with_processor(self.walk.parts)
        self.is_keyed = True
        return self._parts

    def substitutes(self) -> list[dict[str, bytes]]:
        return lower_levels()

    def refuses(self, record: Record) -> Miss | None:
        leftovers, read, needs_scipy = conditions_in(record, _Conditions)
        if needs_scipy is not None and needs_scipy != has_scipy():
            return Miss("changed", f"scipy is {'gone' if needs_scipy else 'new'}")
        self.leftovers = frozenset((name, digest) for name, digest in leftovers or ())
        self.read = read or {}
        if self.read:
            from keepwarm._observe import ReadPolicy, changed_input

            if changed := changed_input(self.read, ReadPolicy(self.name)):
                return changed
        if self.history.allows(self.leftovers):
            return None
        holder = min(self.leftovers ^ self.history.leftovers)[0].partition(" ")[2]
        return Miss("changed", f"{holder} was compiled earlier, with other globals or flags")

    def rank(self, record: Record) -> int:
        # After a hit, what Numba would have left over shows only in an entry that was built on it.
        return len(conditions_in(record, _Conditions).leftovers or ())

    def payload(self, segments: Sequence[Segment], needs_scipy: bool | None) -> Payload:
        conditions = _Conditions(sorted(self.leftovers) or None, self.read or None, needs_scipy)
        return Payload(segments, as_conditions(conditions))

"""What both load routes share: one key for a function and a signature."""

from __future__ import annotations

from collections.abc import Sequence
from types import FunctionType
from typing import Any, TypeVar

from keepwarm._engine import Job, Payload
from keepwarm._errors import UncacheableError
from keepwarm._events import Miss
from keepwarm._fingerprint import Parts, dotted_name
from keepwarm._store import Record, Segment
from keepwarm.numba._history import CompileHistory, Flags, Leftovers, own_flags
from keepwarm.numba._kinds import spelled
from keepwarm.numba._walk import NumbaWalk

T = TypeVar("T")


class FunctionJob(Job[T]):
    backend = "numba"
    walk: NumbaWalk
    history: CompileHistory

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
            return self.walk.parts
        if self.options.get("forceobj"):
            raise UncacheableError("it is compiled in object mode")
        self.walk = NumbaWalk.around(self.function, self.options | self.inherited, self.signature)
        self.history = CompileHistory(self.walk, own_flags(self.options) | self.inherited)
        self.walk.parts.notes["signature"] = (
            self.signature
            if isinstance(self.signature, str)
            else f"({', '.join(map(spelled, self.signature[1:]))})"
        )
        self.is_keyed = True
        return self.walk.parts

    def refuses(self, record: Record) -> Miss | None:
        self.leftovers = frozenset(map(tuple, record.conditions.get("leftovers", ())))
        self.read = record.conditions.get("read", {})
        if self.read:
            from keepwarm._observe import Terms, changed_input

            if changed := changed_input(self.read, Terms(self.name)):
                return changed
        if self.history.allows(self.leftovers):
            return None
        holder = min(self.leftovers ^ self.history.leftovers)[0].partition(" ")[2]
        return Miss("changed", f"{holder} was compiled earlier, with other globals or flags")

    def rank(self, record: Record) -> int:
        # After a hit, what Numba would have left over shows only in an entry that was built on it.
        return len(record.conditions.get("leftovers", ()))

    def payload(self, segments: Sequence[Segment]) -> Payload:
        conditions = {"leftovers": sorted(self.leftovers), "read": self.read}
        return Payload(segments, {name: value for name, value in conditions.items() if value})

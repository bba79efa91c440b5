"""A job whose result comes from the C compiler."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from keepwarm._engine import Job, Payload, as_conditions, conditions_in
from keepwarm._events import Miss
from keepwarm._native.host import compiler_identity, substitute_hosts
from keepwarm._store import Record, Segment

T = TypeVar("T")


class _Conditions(NamedTuple):
    compiler: list[str] | None = None


class NativeJob(Job[T]):
    """`parts` should call `add_host`, and `dump` should give `self.payload(...)`.

    The compiler is a condition and no part of the key: another one rebuilds, and a machine that
    has none uses the entry. A package bundle leaves the condition out.
    """

    def substitutes(self) -> list[dict[str, bytes]]:
        return substitute_hosts()

    def refuses(self, record: Record) -> Miss | None:
        built_by = conditions_in(record, _Conditions).compiler
        if built_by is None or compiler_identity() in (None, built_by):
            return None
        return Miss("changed", "the C compiler changed")

    def payload(self, segments: Sequence[Segment]) -> Payload:
        return Payload(segments, as_conditions(_Conditions(compiler_identity())))

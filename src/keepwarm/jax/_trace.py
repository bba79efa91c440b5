"""Keeps a trace true to its fingerprint.

JAX keeps the trace of each jitted helper, loop body and branch, with the globals that it read
then. Code built on those must not be stored under today's globals, and what they read would go
unobserved. So each trace here runs in a context of its own, in which JAX remembers nothing.
"""

# Much of JAX has no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

import jax

from keepwarm._fingerprint import fingerprint
from keepwarm._fingerprint.snapshot import Snapshot
from keepwarm.jax import _internals
from keepwarm.jax._walk import TraceWalk

context: Any = jax.make_user_context()

_PARTS_OF_CODE = ("class ", "closure ", "code ", "defaults ", "global ")


class Epoch:
    """Marks the traces that were made under one fingerprint."""

    def __init__(self, walk: TraceWalk) -> None:
        digests = walk.parts.digests.items()
        self.digests = {name: digest for name, digest in digests if name.startswith(_PARTS_OF_CODE)}

    def contradicts(self, other: Epoch) -> bool:
        return any(other.digests.get(name, mine) != mine for name, mine in self.digests.items())


class FirstUse:
    """What a function read at a call whose trace JAX would have kept, and does not have."""

    replays = 0
    """How many traces have been made under outdated values."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._traced_in: set[object] = set()

    def supply_trace(self, call: _internals.dispatch.ParsedCall) -> None:
        """Before a transformed call: see that JAX finds the trace that it would have had."""
        current = _internals.dispatch.trace_context()
        if current not in self._traced_in and self.snapshot.is_outdated():
            FirstUse.replays += 1
            with self.snapshot.restored():
                call.jitted.trace(*call.args, **call.kwargs)
        self._traced_in.add(current)


def doubtful_epochs(walk: TraceWalk, now: Epoch, root: object) -> Iterator[Epoch | None]:
    """Where JAX holds traces of the user's functions that may be older than what they read.

    None stands for traces that keepwarm did not make. This only decides whether a call behaves as
    it does under `jax.jit`, so a trace that it overlooks does no harm.
    """
    for traced, state in _internals.tracing.earlier_traces():
        function = _innermost(traced)
        if f"code {walk.name_of(function)}" in now.digests and not walk.home_of(function):
            epoch = next((each for each in state if type(each) is Epoch), None)
            if epoch is None or (traced is not root and epoch.contradicts(now)):
                yield epoch


def _innermost(function: Any) -> object:
    for _ in range(8):
        if isinstance(function, functools.partial):
            function = function.func
        elif isinstance(function, MethodType):
            function = function.__func__
        elif type(function) is FunctionType or _internals.dispatch.is_jitted(function):
            function = vars(function).get("__wrapped__", function)
    return function


def meaning_of(program_key: str, lowered: jax.stages.Lowered) -> str:
    """A digest that two traces share only if they compute the same."""
    tree = re.sub(r"0x[0-9a-f]+", "", str(lowered.out_tree))
    with jax.transfer_guard("allow"):
        return fingerprint((program_key, tree, *_internals.compiling.operands_of(lowered)))

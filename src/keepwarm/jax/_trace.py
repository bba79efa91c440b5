"""Traces a call so that the result answers to its fingerprint, or says why it does not.

JAX keeps the trace of each jitted helper, loop body and branch, with the globals that it read
then. Code built on those must not be stored under today's globals, and what they read would go
unobserved. So each trace here runs in a context of its own, in which JAX remembers nothing.
"""

from __future__ import annotations

import datetime
import functools
import os
import random
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType, MethodType
from typing import Any

import jax
import numpy as np

from keepwarm._fingerprint import dotted_name, fingerprint
from keepwarm.jax import _internals
from keepwarm.jax._walk import TraceWalk

context: Any = jax.make_user_context()

# No manifest can hold what these give.
_UNREPEATABLE_MODULES = ("secrets", "socket", "subprocess", "uuid", "requests", "urllib.request")
_UNREPEATABLE = {
    id(function)
    for module, names in (
        (os, "getpid popen system urandom"),
        (time, "gmtime localtime monotonic monotonic_ns perf_counter perf_counter_ns strftime"),
        (time, "time time_ns"),
    )
    for function in (getattr(module, name) for name in names.split())
}
_DATES = (datetime.date, datetime.datetime)
_PARTS_OF_CODE = ("class ", "closure ", "code ", "defaults ", "global ")


class Epoch:
    """Marks the traces that were made under one fingerprint."""

    def __init__(self, walk: TraceWalk) -> None:
        digests = walk.parts.digests.items()
        self.digests = {name: digest for name, digest in digests if name.startswith(_PARTS_OF_CODE)}

    def contradicts(self, other: Epoch) -> bool:
        return any(other.digests.get(name, mine) != mine for name, mine in self.digests.items())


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


def unrepeatable_read(walk: TraceWalk) -> str | None:
    """A use of the clock or the world outside, found in the user's code without running it."""
    for _, name, value in walk.guards.items:
        if id(value) in _UNREPEATABLE:
            return dotted_name(value)
        if type(value) is FunctionType and value.__module__.startswith(_UNREPEATABLE_MODULES):
            if walk.home_of(value):
                return dotted_name(value)
        elif any(value is kind for kind in _DATES) and walk.names_in_code & {"now", "today"}:
            return f"{name}.now"
    return None


def _random_state() -> object:
    # NumPy's module is imported on demand, and a draw would import it.
    numpy_state: Any = "numpy.random" in sys.modules and np.random.get_state(legacy=False)
    return random.getstate(), fingerprint(numpy_state)


@contextmanager
def watching_randomness(found: list[str]) -> Iterator[None]:
    """Note a draw from a global generator, or a new generator that has no seed."""
    import numpy.random  # noqa: F401

    def entropy(size: int) -> bytes:
        found.append("it draws from a random generator that has no seed")
        return os.urandom(size)

    before = _random_state()
    # NumPy and the `secrets` module both take their entropy through this name.
    setattr(random, "_urandom", entropy)  # noqa: B010
    try:
        yield
    finally:
        setattr(random, "_urandom", os.urandom)  # noqa: B010
    if _random_state() != before:
        found.append("it draws from the global random state")


def meaning_of(program_key: str, lowered: jax.stages.Lowered) -> str:
    """A digest that two traces share only if they compute the same."""
    tree = re.sub(r"0x[0-9a-f]+", "", str(lowered.out_tree))
    with jax.transfer_guard("allow"):
        return fingerprint((program_key, tree, *_internals.compiling.operands_of(lowered)))

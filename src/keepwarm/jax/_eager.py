"""The second key for all that JAX compiles by itself: eager operations and transformed calls."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from keepwarm._engine import Lookup
from keepwarm._errors import KeepwarmWarning
from keepwarm._observe.context import unobserved
from keepwarm.jax._internals import compiling
from keepwarm.jax._overrides import settings
from keepwarm.jax._program import CodeJob, MachineCode, is_on_several_hosts

_logger = logging.getLogger("keepwarm")
_collected: ContextVar[dict[int, bytes] | None] = ContextVar("keepwarm_jax_code", default=None)


@contextmanager
def collecting_code() -> Iterator[dict[int, bytes]]:
    """Gives the serialized code of what JAX asks for meanwhile, by the id of the loaded code."""
    codes: dict[int, bytes] = {}
    token = _collected.set(codes)
    try:
        yield codes
    finally:
        _collected.reset(token)


def _handed_over(code: MachineCode) -> Any:
    if (codes := _collected.get()) is not None and isinstance(code.serialized, bytes):
        codes[id(code.loaded)] = code.serialized
    return code.loaded


@unobserved
def machine_code_for(request: compiling.Request) -> Any | None:
    """None leaves the request to JAX.

    These programs are many and are no functions of the user's, so they count in no statistics, and
    the mode `require` lets them compile.
    """
    if settings().mode == "off" or is_on_several_hosts():
        return None
    started = time.perf_counter()
    job = CodeJob(request)
    try:
        lookup = Lookup(job)
    except KeepwarmWarning:
        raise
    except Exception:  # JAX's private key function has changed, which may only cost speed.
        return None
    if hit := lookup.fetch_uncounted():
        saved = hit.entry.record.seconds - (time.perf_counter() - started)
        _logger.debug("%s: hit (saved %.2f s)", job.name, max(saved, 0.0))
        return _handed_over(hit.value)
    if not lookup.settings.writes:
        return None
    code = job.build()
    if isinstance(code.serialized, bytes):
        lookup.save(code, time.perf_counter() - started)
    return _handed_over(code)

"""The second key for all that JAX compiles by itself: eager operations and transformed calls."""

from __future__ import annotations

import logging
import time
from typing import Any

from keepwarm._engine import Lookup
from keepwarm._errors import KeepwarmWarning
from keepwarm._observe.context import unobserved
from keepwarm.jax._internals import compiling
from keepwarm.jax._overrides import settings
from keepwarm.jax._program import CodeJob, is_on_several_hosts

_logger = logging.getLogger("keepwarm")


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
        return hit.value.loaded
    if not lookup.settings.writes:
        return None
    code = job.build()
    if isinstance(code.serialized, bytes):
        lookup.save(code, time.perf_counter() - started)
    return code.loaded

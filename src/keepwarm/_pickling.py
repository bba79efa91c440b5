"""Pickles a decorated function so that a worker gets a working copy, under any pickler."""

from __future__ import annotations

import copyreg
import sys
from contextvars import ContextVar
from typing import Any

_within_cloudpickle = ContextVar("within_cloudpickle", default=False)


def reduce_wrapper(wrapper: Any, state: object) -> str | tuple[Any, ...]:
    """For `__reduce__`: by name where a worker can import it, or else `state` by value."""
    found: Any = sys.modules.get(wrapper.__module__)
    for name in wrapper.__qualname__.split("."):
        found = getattr(found, name, None)
    if found is wrapper and wrapper.__module__ not in ("__main__", "__mp_main__"):
        return str(wrapper.__qualname__)
    if _within_cloudpickle.get():
        # State comes after the object, so a function may refer to its own wrapper.
        return copyreg.__newobj__, (type(wrapper),), state  # type: ignore[attr-defined]
    import cloudpickle

    token = _within_cloudpickle.set(True)
    try:
        return cloudpickle.loads, (cloudpickle.dumps(wrapper),)
    finally:
        _within_cloudpickle.reset(token)

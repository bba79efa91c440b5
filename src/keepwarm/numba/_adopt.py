"""`keepwarm.enable()` for Numba."""

from __future__ import annotations

from keepwarm._engine import refuse
from keepwarm._errors import UncacheableError
from keepwarm.numba._versions import tested_numba


def install() -> None:
    """Cache every Numba function from now on, also those that were defined earlier."""
    try:
        tested_numba()
    except UncacheableError as cause:
        refuse("Numba code", cause)
        return
    from keepwarm.numba._compiler import patches

    patches.adopt_all()

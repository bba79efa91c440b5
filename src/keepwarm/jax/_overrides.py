"""What `keepwarm.compat` changes for the calls that go through it, and for no others."""

from __future__ import annotations

from contextvars import ContextVar
from typing import NamedTuple

from keepwarm import _config


class Overrides(NamedTuple):
    reads: bool = True
    writes: bool = True
    tag: str | None = None


NONE = Overrides()
overrides = ContextVar("keepwarm_jax_overrides", default=NONE)


def settings() -> _config.Settings:
    current, wanted = _config.settings(), overrides.get()
    if (wanted.reads and wanted.writes) or current.mode in ("off", "require"):
        return current
    reads = wanted.reads and current.mode != "refresh"
    if wanted.writes and current.writes:
        return current._replace(mode="refresh")
    return current._replace(mode="readonly" if reads else "off")

"""What `keepwarm.compat` changes for the calls that go through it, and for no others."""

from __future__ import annotations

from contextvars import ContextVar
from typing import NamedTuple

from keepwarm import _config


class Overrides(NamedTuple):
    serves: bool = True
    writes: bool = True
    tag: str | None = None

    def settings(self) -> _config.Settings:
        return _config.settings().restricted(serves=self.serves, writes=self.writes)


_UNCHANGED = Overrides()
overrides = ContextVar("keepwarm_jax_overrides", default=_UNCHANGED)


def settings() -> _config.Settings:
    return overrides.get().settings()

"""Compile once, compute once, never stale."""

from typing import TYPE_CHECKING

from keepwarm._config import configure
from keepwarm._enable import enable
from keepwarm._engine import explain
from keepwarm._errors import (
    CacheMissError,
    KeepwarmError,
    KeepwarmWarning,
    SettingError,
    UncacheableError,
    VerificationError,
)
from keepwarm._events import stats
from keepwarm._fingerprint import fingerprint, register

if TYPE_CHECKING:
    from keepwarm._memo import Memory, memoize
else:

    def __getattr__(name: str) -> object:
        # Loaded on first use, as the compiled back ends have no need of it.
        if name not in ("Memory", "memoize"):
            raise AttributeError(f"module 'keepwarm' has no attribute {name!r}")
        from keepwarm import _memo

        return globals().setdefault(name, getattr(_memo, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "CacheMissError",
    "KeepwarmError",
    "KeepwarmWarning",
    "Memory",
    "SettingError",
    "UncacheableError",
    "VerificationError",
    "configure",
    "enable",
    "explain",
    "fingerprint",
    "memoize",
    "register",
    "stats",
]

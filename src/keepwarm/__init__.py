"""Compile once, compute once, never stale."""

from keepwarm._config import configure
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

__all__ = [
    "CacheMissError",
    "KeepwarmError",
    "KeepwarmWarning",
    "SettingError",
    "UncacheableError",
    "VerificationError",
    "configure",
    "explain",
    "fingerprint",
    "register",
    "stats",
]

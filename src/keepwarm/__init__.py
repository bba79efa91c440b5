"""Compile once, compute once, never stale."""

from keepwarm._errors import KeepwarmError, KeepwarmWarning

__all__ = ["KeepwarmError", "KeepwarmWarning"]

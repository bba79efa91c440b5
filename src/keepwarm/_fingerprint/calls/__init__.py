"""Keys for code that Python itself runs, which can look at more than any compiler does."""

from keepwarm._fingerprint.calls.walk import CallWalk

__all__ = ["CallWalk"]

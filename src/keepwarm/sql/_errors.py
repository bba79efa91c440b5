"""How the package says no."""

from contextvars import ContextVar
from typing import Any

from keepwarm._errors import KeepwarmError


class TranslationError(KeepwarmError):
    """A predicate cannot be written as SQL with the same meaning."""


class Unsupported(Exception):
    """An operation has no translation. The translator adds the place."""


class Mismatch(Unsupported):
    """Python itself would raise for operands of these types."""


class Refused(Unsupported):
    """It has no translation, even if it is only one of the cases of a JSON value."""


class Progress:
    """How far a translation has come."""

    steps = 0
    body: Any = None
    node: Any = None


progress: ContextVar[Progress] = ContextVar("progress")


def located(reason: str) -> str:
    """With the user's file and line, for an error that may come after the translation."""
    now = progress.get()
    return str(now.body.placed(now.node, reason)) if now.body else reason

"""How the package says no."""

from keepwarm._errors import KeepwarmError


class TranslationError(KeepwarmError):
    """A predicate cannot be written as SQL with the same meaning."""


class Unsupported(Exception):
    """An operation has no translation. The translator adds the place."""


class Mismatch(Unsupported):
    """Python itself would raise for operands of these types."""


class Refused(Unsupported):
    """It has no translation, even if it is only one of the cases of a JSON value."""

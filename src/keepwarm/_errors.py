"""The roots of keepwarm's errors and warnings."""


class KeepwarmError(Exception):
    """The base of every error that keepwarm raises."""


class KeepwarmWarning(UserWarning):
    """The base of every warning that keepwarm gives."""

"""The errors and warnings that every back end shares."""


class KeepwarmError(Exception):
    """The base of every error that keepwarm raises."""


class SettingError(KeepwarmError, ValueError):
    """A setting has an unknown name or a value that makes no sense."""


class UncacheableError(KeepwarmError):
    """Something cannot be keyed or stored. Cached calls raise it only under `strict`."""


class CacheMissError(KeepwarmError):
    """The work is not in the cache, and the mode is `require`."""


class VerificationError(KeepwarmError):
    """Doing the work again gave something other than what is stored."""


class MissingExtraError(KeepwarmError, ImportError):
    """A back end's library is not installed."""

    def __init__(self, extra: str) -> None:
        super().__init__(extra)
        self.extra = extra

    def __str__(self) -> str:
        return (
            f"keepwarm's {self.extra} support needs packages that are not installed. "
            f'Install them with: pip install "keepwarm[{self.extra}]"'
        )


class KeepwarmWarning(UserWarning):
    """The base of every warning that keepwarm gives."""

"""Compile once, compute once, never stale."""

from typing import TYPE_CHECKING

from keepwarm._config import configure
from keepwarm._errors import (
    CacheMissError,
    KeepwarmError,
    KeepwarmWarning,
    SettingError,
    UncacheableError,
    VerificationError,
)
from keepwarm._events import stats

if TYPE_CHECKING:
    from keepwarm._enable import enable
    from keepwarm._engine.explain import explain
    from keepwarm._fingerprint import fingerprint, register
    from keepwarm._memo.cells import load_ipython_extension
    from keepwarm._memo.decorator import memoize
    from keepwarm._memo.memory import Memory, expires_after
    from keepwarm._memo.results import result
    from keepwarm._shipping.attached import attach
else:
    _HOMES = {
        "Memory": "_memo.memory",
        "attach": "_shipping.attached",
        "enable": "_enable",
        "expires_after": "_memo.memory",
        "explain": "_engine.explain",
        "fingerprint": "_fingerprint",
        "load_ipython_extension": "_memo.cells",
        "memoize": "_memo.decorator",
        "register": "_fingerprint",
        "result": "_memo.results",
    }

    def __getattr__(name: str) -> object:
        # Loaded on first use, as `keepwarm run` and the compiled back ends need few of them.
        if name not in _HOMES:
            raise AttributeError(f"module 'keepwarm' has no attribute {name!r}")
        module = __import__(f"keepwarm.{_HOMES[name]}", fromlist=[name])
        return globals().setdefault(name, getattr(module, name))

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
    "attach",
    "configure",
    "enable",
    "expires_after",
    "explain",
    "fingerprint",
    "load_ipython_extension",
    "memoize",
    "register",
    "result",
    "stats",
]

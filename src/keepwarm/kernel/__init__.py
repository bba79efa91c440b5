"""Compiles numeric loops and array expressions in Python to C99 or OpenCL C, once."""

from typing import TYPE_CHECKING

from keepwarm._errors import MissingExtraError

try:
    import numpy  # noqa: F401
except ImportError as cause:
    raise MissingExtraError("kernel") from cause

from keepwarm.kernel._errors import KernelError
from keepwarm.kernel._export import export
from keepwarm.kernel._kernel import Kernel, jit
from keepwarm.kernel._prange import prange

__all__ = ["Fused", "Kernel", "KernelError", "blitz", "export", "fuse", "jit", "prange"]

if TYPE_CHECKING:
    from keepwarm.kernel._fuse.api import Fused, blitz, fuse
else:

    def __getattr__(name: str) -> object:
        if name not in ("Fused", "blitz", "fuse"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from keepwarm.kernel._fuse import api

        return globals().setdefault(name, getattr(api, name))

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

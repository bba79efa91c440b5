"""Compiles numeric loops in Python to C99 or OpenCL C, once."""

from keepwarm._errors import MissingExtraError

try:
    import numpy  # noqa: F401
except ImportError as cause:
    raise MissingExtraError("kernel") from cause

from keepwarm.kernel._errors import KernelError
from keepwarm.kernel._export import export
from keepwarm.kernel._kernel import Kernel, jit
from keepwarm.kernel._prange import prange

__all__ = ["Kernel", "KernelError", "export", "jit", "prange"]

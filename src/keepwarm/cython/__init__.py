"""Compiles annotated Python with Cython, once."""

from keepwarm.cython._errors import CompileError
from keepwarm.cython._function import Jitted, jit

__all__ = ["CompileError", "Jitted", "jit"]

"""How the back end says no."""

from __future__ import annotations

import linecache
from types import CodeType

from keepwarm._errors import KeepwarmError
from keepwarm._events import printable


class CompileError(KeepwarmError):
    """A function cannot be compiled. `filename` and `lineno` say where in the user's code."""

    def __init__(self, message: str, filename: str, lineno: int) -> None:
        super().__init__(message, filename, lineno)
        self.filename = filename
        self.lineno = lineno

    def __str__(self) -> str:
        return f"{self.filename}:{self.lineno}: {self.args[0]}"


class ArgumentError(KeepwarmError, TypeError, ValueError):
    """An array is not what its annotation says. Cython raises ValueError for that."""


def error_at(code: CodeType, line: int, problem: str, advice: str = "") -> CompileError:
    quoted = printable(linecache.getline(code.co_filename, line).strip())
    lines = problem, quoted and f"    {quoted}", advice
    return CompileError("\n".join(filter(None, lines)), code.co_filename, line)

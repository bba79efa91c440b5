"""How the package says no."""

from types import CodeType

from keepwarm._errors import KeepwarmError


class DecompileError(KeepwarmError):
    """No syntax tree was found that compiles to the function's bytecode."""

    def __init__(self, function: str, filename: str, lineno: int, reason: str) -> None:
        super().__init__(function, filename, lineno, reason)
        self.function = function
        self.filename = filename
        self.lineno = lineno
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.filename}:{self.lineno}: cannot decompile {self.function}: {self.reason}"


class NotAFunctionError(KeepwarmError, TypeError):
    """The object has no Python bytecode."""


def refusal(code: CodeType, reason: str, line: int | None = None) -> DecompileError:
    return DecompileError(code.co_qualname, code.co_filename, line or code.co_firstlineno, reason)

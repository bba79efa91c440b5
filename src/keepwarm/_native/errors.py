"""How building machine code fails."""

from keepwarm._errors import KeepwarmError


class MissingCompilerError(KeepwarmError):
    """Something has to be compiled, and the C compiler or Python's headers are not installed."""


class BuildError(KeepwarmError):
    """The C compiler failed. `output` is what it printed."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message, output)
        self.output = output

    def __str__(self) -> str:
        return f"{self.args[0]}\n{self.output}".rstrip()

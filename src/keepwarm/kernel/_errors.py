"""How the compiler says no."""

from keepwarm._errors import KeepwarmError


class KernelError(KeepwarmError):
    """A function, or an argument given to it, is outside the kernel language."""


class Refusal(Exception):
    """A KernelError that lacks its place. Whoever knows the user's line adds it."""

    def __init__(self, problem: str, advice: str) -> None:
        super().__init__(problem, advice)
        self.problem = problem
        self.advice = advice

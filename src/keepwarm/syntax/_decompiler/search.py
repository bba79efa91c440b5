"""Read, recompile, compare; and where the result differs, revisit the doubtful choices."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

# Importing a module of operations registers them.
from keepwarm.syntax._decompiler import assignments, calls, displays, scopes, statements, strings  # noqa: F401
from keepwarm.syntax._decompiler.check import first_difference
from keepwarm.syntax._decompiler.instructions import Unstructured
from keepwarm.syntax._decompiler.reader import Attempt, Choice, OutOfSteps
from keepwarm.syntax._errors import refusal
from keepwarm.syntax._nodes import Def
from keepwarm.syntax._recompile import compile_like, recompile

# The bounds count work, not seconds, so that the answer does not depend on the machine's load.
_LARGEST_CODE = 4 << 20
_MAX_ATTEMPTS = 120
_MAX_BYTES_READ = 200_000  # over all attempts at one function
_PATIENCE = 10  # further choices to try once one has helped, in case another helps more
_STEPS_PER_BYTE = 20  # within one attempt

# How the reading trips over bytecode that no construct accounts for, and the compiler over a
# tree that was read wrongly.
_MISREADINGS = (
    IndexError,
    KeyError,
    AttributeError,
    TypeError,
    ValueError,
    SyntaxError,
    StopIteration,
)


@dataclass
class _Outcome:
    attempt: Attempt
    tree: Any = None  # present only if it passed the check
    progress: tuple[int, ...] = ()
    line: int = 0
    reason: str = ""


def find_tree(code: CodeType) -> Any:
    is_function = code.co_flags & inspect.CO_OPTIMIZED and not code.co_name.startswith("<")
    if not is_function and code.co_name not in ("<lambda>", "<module>"):
        raise refusal(code, "it is only part of a function or a module; decompile the whole")
    try:
        if _size(code) > _LARGEST_CODE:
            raise refusal(code, f"it has more than {_LARGEST_CODE >> 20} MiB of bytecode")
        return _Search().solve(code)[0]
    except RecursionError:
        raise refusal(code, "it is nested too deeply") from None


class _Search:
    def __init__(self) -> None:
        self._solved: dict[int, tuple[Any, set[str]]] = {}

    def solve(self, code: CodeType) -> tuple[Def, set[str]]:
        """The checked tree, and the names that its module must have imported."""
        if id(code) not in self._solved:
            best = self._climb(code)
            if best.tree is None:
                raise refusal(code, best.reason, best.line)
            self._solved[id(code)] = best.tree, best.attempt.imported
        return self._solved[id(code)]

    def _climb(self, code: CodeType) -> _Outcome:
        """Overrule choices, nearest the difference first, for as long as that gets further."""
        best = self._try(code, frozenset())
        if best.tree:
            return best
        tried = {best.attempt.overruled: best}
        allowed = min(_MAX_ATTEMPTS, _MAX_BYTES_READ // _size(code))
        path = [best]  # a step that leads nowhere is taken back
        while path and len(tried) <= allowed:
            best, patience = path[-1], _PATIENCE
            for overruled in _variations(path[-1], tried):
                patience -= best is not path[-1]
                if len(tried) > allowed or not patience:
                    break
                outcome = tried[overruled] = self._try(code, overruled)
                if outcome.tree:
                    return outcome
                if outcome.progress > best.progress:
                    best = outcome
            path = path[:-1] if best is path[-1] else [*path, best]
        return max(tried.values(), key=lambda outcome: outcome.progress)

    def _try(self, code: CodeType, overruled: frozenset[Choice]) -> _Outcome:
        attempt = Attempt(
            overruled, self.solve, statements.read_block, _STEPS_PER_BYTE * _size(code)
        )
        tree: Any
        try:
            if not code.co_flags & inspect.CO_OPTIMIZED:
                tree = scopes.read_module(code, attempt)
                recompiled = compile_like(tree, code)
            else:
                read = scopes.read_lambda if code.co_name == "<lambda>" else scopes.read_def
                tree = read(code, attempt)
                recompiled = recompile(tree, code, attempt.imported)
        except Unstructured as error:
            return _Outcome(attempt, None, (-1, error.line), error.line, str(error))
        except OutOfSteps:
            return _Outcome(attempt, None, (-3,), 0, "its control flow is too intricate")
        except _MISREADINGS:
            return _Outcome(attempt, None, (-2,), 0, "its bytecode matches no Python construct")
        if difference := first_difference(code, recompiled):
            reason = "the closest reading compiles to other bytecode"
            return _Outcome(attempt, None, difference.progress, difference.line, reason)
        return _Outcome(attempt, tree)


def _variations(
    start: _Outcome, tried: dict[frozenset[Choice], _Outcome]
) -> Iterator[frozenset[Choice]]:
    """Each choice overruled in turn; then with it, each choice that overruling it brought up."""
    choices, overruled = start.attempt.choices, start.attempt.overruled
    nearest = sorted(choices, key=lambda choice: abs(choices[choice] - start.line))
    singles = [overruled ^ {choice} for choice in nearest[:_MAX_ATTEMPTS]]
    yield from (single for single in singles if single not in tried)
    for single in singles:
        brought_up = [choice for choice in tried[single].attempt.choices if choice not in choices]
        yield from (pair for choice in brought_up if (pair := single ^ {choice}) not in tried)


def _size(code: CodeType) -> int:
    nested = (_size(const) for const in code.co_consts if type(const) is CodeType)
    return len(code.co_code) + sum(nested)

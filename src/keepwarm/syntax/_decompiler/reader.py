"""The state of one reading of one code object."""

import ast
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple, Protocol

from keepwarm.syntax._decompiler.graph import Graph
from keepwarm.syntax._decompiler.instructions import Instr, Region
from keepwarm.syntax._nodes import Def

# Which code object (by identity), where in it, and what was in doubt.
Choice = tuple[int, int, str]


class OutOfSteps(Exception):
    """The bound on work was reached."""


@dataclass
class Attempt:
    """One pass over a code object and the lambdas, comprehensions and classes in it."""

    overruled: frozenset[Choice]
    read_def: Callable[[CodeType], tuple[Def, set[str]]]
    read_block: Callable[..., "Block"]  # of `statements`, whose parts nest in each other
    allowance: int  # statements and conditions that may still be read
    choices: dict[Choice, int] = field(default_factory=dict)  # those met, with their lines
    imported: set[str] = field(default_factory=set)

    def choose(self, code: CodeType, offset: int, line: int, topic: str, default: bool) -> bool:
        choice = id(code), offset, topic
        self.choices[choice] = line
        return default != (choice in self.overruled)


class Frame(Protocol):
    """An open statement that has to be cleaned up after when control leaves it."""

    def unwind(self, node: Instr) -> Instr | None:
        """The instruction after this statement's clean-up, if that is what starts at `node`."""


class Block(NamedTuple):
    body: list[ast.stmt]
    next: Instr | None  # where control goes from the end, if it gets there


class Limit(NamedTuple):
    """Where the block being read must have ended, since source order is kept in the layout."""

    warm: int = sys.maxsize
    cold: int = sys.maxsize
    line: int = sys.maxsize


class Reader:
    def __init__(self, code: CodeType, attempt: Attempt) -> None:
        self.code = code
        self.attempt = attempt
        self.graph = graph = Graph(code)
        if graph.merged and not self.choose(graph.entry, "merge tails", True, everywhere=True):
            self.graph = Graph(code, merge_tails=False)
        self.region: Region | None = None
        self.frames: list[Frame] = []
        self.limit = Limit()

        self.out: list[ast.stmt] | None = None  # None while only an expression will do
        self.methods: set[ast.expr] = set()  # attributes that were loaded to be called
        self.hidden: dict[str, Any] = {}  # values of the compiler's own variables, such as `.0`
        self.positions: dict[Any, int] = {}  # where values stood before they were swapped
        self.parallel: list[tuple[int, ast.expr, ast.expr]] = []  # of `a, b = c, d`, so far
        self.yields = False
        self.captured: set[str] = set()  # variables that a nested function uses

    def choose(self, where: Instr, topic: str, default: bool, *, everywhere: bool = False) -> bool:
        """Settle a doubt. If the result fails the check, the search may overrule the default.

        With `everywhere`, one choice settles the topic for the whole code object.
        """
        offset = -1 if everywhere else where.offset
        return self.attempt.choose(self.code, offset, where.line, topic, default)

    def spend(self, steps: int = 1) -> None:
        self.attempt.allowance -= steps
        if self.attempt.allowance < 0:
            raise OutOfSteps

    def admits(self, node: Instr, floor: int) -> bool:
        """Whether `node` belongs to the block whose first instruction has the order `floor`."""
        limit = self.limit
        return (
            node.anchor >= floor
            and node.offset < (limit.cold if node.cold else limit.warm)
            and node.line < limit.line
        )

    def enters(self, node: Instr) -> Region | None:
        """The outermost region that `node` is in and the reading is not yet."""
        region = node.region
        while region and region.parent is not self.region:
            region = region.parent
        return region

"""The one instruction set that the rest of the decompiler reads.

An operation that is not listed keeps CPython's name and meaning (BUILD_TUPLE, STORE_ATTR, SWAP).
Calls have no NULL or `self` slot, and a `for` loop takes one slot of the stack.

    CONST value             LOAD name               STORE name      DELETE name
    ATTR name               METHOD name             SUBSCR          SUPER (name, has_arguments)
    UNARY op                BINARY op               INPLACE op      COMPARE op
    CHAIN op                every link of `a < b < c` but the last
    CALL (count, keywords)  CALL_EX has_keywords    ASSERTION       BUILD_CLASS
    APPLY                   a CALL that may be the running of a comprehension's function
    FUNCTION                SET_FUNCTION attribute  CONVERT char    FORMAT (conversion, has_spec)
    YIELD                   YIELD_FROM              AWAIT           POP
    SAVE name               hides a variable while an inlined comprehension runs
    CLEAR name              unbinds the name of `except ... as name`

    BRANCH sense            pops a value; goes to `target` if its truth is `sense`
    KEEP sense              likewise, but leaves the value on the stack if it jumps
    FOR is_async            goes to `target` when the iterator is spent
    WITH is_async           HANDLER kind            RETURN          RAISE count     RERAISE
    END                     `return None`, written or not; a graph has only one
    MARK is_jump            a statement that computes nothing, such as `pass` or `break`
    TRY                     stands in the region of a `try` whose body cannot raise

    NOP, JUMP, SKIP         gone once the graph is built; a SKIP never stands for a statement
"""

from typing import Any

# First line, last line, first column, last column. The columns may be missing.
Span = tuple[Any, Any, Any, Any]

EXITS = frozenset({"RETURN", "END", "RAISE", "RERAISE"})
BRANCHES = frozenset({"BRANCH", "KEEP"})
# These end a statement or clean up after one, and never start one.
CLOSERS = frozenset({"END", "POP", "POP_EXCEPT", "CLEAR", "RERAISE", "SWAP"})

# Typed as present, since the operation says whether it is.
_ABSENT: Any = None


class Unstructured(Exception):
    """The instructions at hand do not have the shape of any construct."""

    def __init__(self, where: "Instr | None", reason: str = "") -> None:
        super().__init__(reason or "the flow of control here matches no Python statement")
        self.line = where.line if where else 0


class Instr:
    """An instruction, and a node of the flow graph."""

    __slots__ = (
        *("op", "arg", "span", "line", "offset", "last_offset", "next", "target", "region"),
        *("cold", "fused", "operand", "order", "anchor", "is_join", "is_loop_head"),
    )

    def __init__(self, op: str, arg: Any, span: Span, line: int, offset: int) -> None:
        self.op = op
        self.arg = arg
        self.span = span
        self.line = line
        self.offset = self.last_offset = offset  # these differ once copies are merged

        self.next: Instr = _ABSENT  # absent only after one of EXITS
        self.target: Instr = _ABSENT  # present on BRANCHES and FOR
        self.region: Region | None = None
        self.cold = False  # moved behind all code that runs when nothing is raised
        self.fused = False  # shared a superinstruction with the one before, and so its position
        self.operand: Span | None = None  # where the value for a branch or a FORMAT was computed

        self.order = 0  # every instruction comes after those that dominate it
        self.anchor = 0  # the order of its immediate dominator
        self.is_join = False
        self.is_loop_head = False

    def __repr__(self) -> str:
        return f"<{self.offset}: {self.op} {self.arg!r}, line {self.line}>"

    def successor(self, truth: bool) -> "Instr":
        return self.target if self.arg == truth else self.next

    def past_mark(self) -> "Instr":
        return self.next if self.op == "MARK" else self

    def expect(self, *ops: str) -> "Instr":
        """The instruction after a run of `ops` that starts here."""
        node = self
        for op in ops:
            if node.op != op:
                raise Unstructured(node)
            node = node.next
        return node

    def become_end(self) -> None:
        self.op, self.next = "END", _ABSENT

    def become_skip(self, to: "Instr") -> None:
        self.op, self.next, self.target = "SKIP", to, _ABSENT


class Region:
    """The instructions that one exception handler protects."""

    parent: "Region | None" = None
    line = 0  # of the `try`, where that left a trace

    def __init__(self, handler: Instr) -> None:
        self.handler = handler
        self.members: list[Instr] = []

"""The typed IR: numbers and pointers, pure expressions, and structured statements.

Tuples, arrays and Python's implicit conversions are gone by now. An expression has no effect and
cannot fail, so a pass may move, repeat or drop it; whatever Python would raise is a `Check` that
stands before it. Passes make new statements, and leave the ones that they are given alone.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from keepwarm.kernel._messages import Message
from keepwarm.kernel._types import BOOL, INT, Element, Scalar

_REMEMBERED = 64  # Functions. Each is asked about at every call of it.


class Pointer(NamedTuple):
    element: Element
    aligned: bool = True
    space: str = "global"
    """Or "local", for the memory of an OpenCL work-group."""


@dataclass(frozen=True)
class Owner:
    """The type of a counted reference to memory that the kernel allocated."""


Type = Scalar | Pointer | Owner


@dataclass(frozen=True, eq=False)
class Const:
    value: Any
    type: Type

    # By spelling, since 0.0 equals -0.0 and NaN does not equal itself.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> object:
        return hex(self.value) if type(self.value) is int else repr(self.value), self.type


@dataclass(frozen=True, eq=False)
class Var:
    name: str
    """A wish. The emitter makes it legal and unique."""
    type: Type
    is_fixed: bool = False
    """Whether it keeps one value through the whole call."""
    is_length: bool = False
    """Whether it lies between 0 and LONGEST_AXIS."""


@dataclass(frozen=True)
class Op:
    """An operation on operands that have been converted for it. _emit/expressions.py has each."""

    name: str
    operands: tuple[Expr, ...]
    type: Type


@dataclass(frozen=True)
class Load:
    pointer: Expr
    member: str | None
    type: Scalar


Expr = Const | Var | Op | Load

TRUE, FALSE, ZERO, ONE = Const(True, BOOL), Const(False, BOOL), Const(0, INT), Const(1, INT)
NO_OWNER = Const(None, Owner())
WORK_ITEM = ("global_id", "local_id", "group_id", "global_size", "local_size", "num_groups")
"""The operations that tell an OpenCL work-item where it is."""


class Label:
    """The end of a block, or of one turn of a loop."""


@dataclass(frozen=True, eq=False)
class Assign:
    target: Var
    value: Expr


@dataclass(frozen=True, eq=False)
class Store:
    """A value that is an `Owner` goes into a holder, which lets go of the one that it had there."""

    pointer: Expr
    member: str | None
    value: Expr


@dataclass(frozen=True, eq=False)
class Allocate:
    """Leaves `owner` empty if there is no memory."""

    pointer: Var
    owner: Var
    count: Expr
    zeroed: bool
    is_holder: bool = False
    """Then it is made of words, and the first says how many of the next ones are `Owner`s."""


@dataclass(frozen=True, eq=False)
class Check:
    """Unless the condition holds, the kernel fails with this message."""

    condition: Expr
    message: Message
    values: tuple[Expr, ...] = ()


@dataclass(frozen=True, eq=False)
class Report:
    """Prints. With an exception's message, notes the failure and goes on."""

    message: Message
    values: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Call:
    targets: tuple[Var, ...]
    function: Function
    arguments: tuple[Expr, ...]
    stops_on_failure: bool = True


@dataclass(frozen=True, eq=False)
class Recurse:
    """Calls the function that it stands in."""

    targets: tuple[Var, ...]
    arguments: tuple[Expr, ...]
    written: tuple[Expr, ...] = ()
    """The pointers among the arguments that it may store through."""


class UfuncLoop(NamedTuple):
    """An inner loop of NumPy's, which needs no GIL. It takes pointers, lengths and strides."""

    name: str
    type: Scalar
    pointers: int
    lengths: int


@dataclass(frozen=True, eq=False)
class External:
    """Calls code that was not compiled here. It reads through all pointers that it is given."""

    targets: tuple[Var, ...]
    routine: str | UfuncLoop | Message
    """The name of a C function, a loop, or the message that has Python make a call."""
    arguments: tuple[Expr, ...]
    written: tuple[Expr, ...] = ()
    """The pointers among the arguments that it stores through."""


@dataclass(frozen=True, eq=False)
class If:
    condition: Expr
    body: list[Stmt]
    orelse: list[Stmt] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Block:
    body: list[Stmt]
    label: Label | None = None


@dataclass(frozen=True, eq=False)
class Loop:
    """Runs until something exits it."""

    body: list[Stmt]
    label: Label


class Reduction(NamedTuple):
    total: Var
    operation: str
    identity: Const
    part: Var
    combine: list[Stmt]
    """Adds `part`, the total of some of the turns, to `total`."""


@dataclass(frozen=True, eq=False)
class For:
    """The body assigns neither the counter nor anything that `stop` reads."""

    counter: Var
    start: Expr
    stop: Expr
    step: int
    body: list[Stmt]
    label: Label
    is_parallel: bool = False
    """Then the step is 1, and the turns share no variable that they assign but the reductions."""
    reductions: tuple[Reduction, ...] = ()
    may_reorder: bool = False
    """Whether the turns, and so the terms of the reductions, may be taken in any order."""
    is_fallback: bool = False
    """Whether it is for odd strides, and not worth the time that vector code takes to compile."""


@dataclass(frozen=True, eq=False)
class Launch:
    """Calls `function(first, last, *arguments)` for pieces of a range, and combines the results."""

    function: Function
    start: Expr
    stop: Expr
    arguments: tuple[Expr, ...]
    reductions: tuple[Reduction, ...]


@dataclass(frozen=True)
class Exit:
    label: Label


@dataclass(frozen=True, eq=False)
class Return:
    values: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Barrier:
    pass


Stmt = (
    Assign | Store | Allocate | Check | Report | Call | Recurse | External | Launch | Barrier
    | If | Block | Loop | For | Exit | Return
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    parameters: tuple[Var, ...]
    results: tuple[Var, ...]
    """Their names and types. `Return` gives the values."""
    body: list[Stmt]
    is_kept_apart: bool = False
    """Whether the C compiler must not put it back into its caller."""


def scalar_type(expression: Expr) -> Scalar:
    assert isinstance(expression.type, Scalar)
    return expression.type


def pointer_type(expression: Expr) -> Pointer:
    assert isinstance(expression.type, Pointer)
    return expression.type


def parts_of(*expressions: Expr) -> Iterator[Expr]:
    """The expressions, and all that they are made of."""
    pending = list(reversed(expressions))
    while pending:
        expression = pending.pop()
        yield expression
        if isinstance(expression, Op):
            pending += reversed(expression.operands)
        elif isinstance(expression, Load):
            pending.append(expression.pointer)


def variables_in(*expressions: Expr) -> set[Var]:
    return {part for part in parts_of(*expressions) if isinstance(part, Var)}


def reads_memory(*expressions: Expr) -> bool:
    return any(isinstance(part, Load) for part in parts_of(*expressions))


def rewrite(expression: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Apply `change` to every part, from the leaves up."""
    if isinstance(expression, Op):
        operands = tuple(rewrite(operand, change) for operand in expression.operands)
        expression = Op(expression.name, operands, expression.type)
    elif isinstance(expression, Load):
        expression = Load(rewrite(expression.pointer, change), expression.member, expression.type)
    return change(expression)


_EXPRESSION_FIELDS: dict[type, tuple[str, ...]] = {
    Assign: ("value",),
    Store: ("pointer", "value"),
    Allocate: ("count",),
    Check: ("condition", "values"),
    Report: ("values",),
    Call: ("arguments",),
    Recurse: ("arguments", "written"),
    External: ("arguments", "written"),
    Launch: ("start", "stop", "arguments"),
    If: ("condition",),
    For: ("start", "stop"),
    Return: ("values",),
}


def expressions_of(statement: Stmt) -> list[Expr]:
    """Its own, without those of the statements within it."""
    found: list[Expr] = []
    for name in _EXPRESSION_FIELDS.get(type(statement), ()):
        held = getattr(statement, name)
        found += held if isinstance(held, tuple) else [held]
    return found


def with_expressions(statement: Stmt, change: Callable[[Expr], Expr]) -> Stmt:
    """The statement with `rewrite` applied to its own expressions."""
    return with_whole_expressions(statement, lambda whole: rewrite(whole, change))


def with_whole_expressions(statement: Stmt, change: Callable[[Expr], Expr]) -> Stmt:
    changed: dict[str, Any] = {}
    for name in _EXPRESSION_FIELDS.get(type(statement), ()):
        held = getattr(statement, name)
        changed[name] = tuple(map(change, held)) if isinstance(held, tuple) else change(held)
    return replace(statement, **changed)


def bodies_of(statement: Stmt) -> tuple[list[Stmt], ...]:
    if isinstance(statement, If):
        return statement.body, statement.orelse
    return (statement.body,) if isinstance(statement, Block | Loop | For) else ()


def with_bodies(statement: Stmt, change: Callable[[list[Stmt]], list[Stmt]]) -> Stmt:
    if isinstance(statement, If):
        return If(statement.condition, change(statement.body), change(statement.orelse))
    if isinstance(statement, Block | Loop | For):
        return replace(statement, body=change(statement.body))
    return statement


def transform(body: list[Stmt], change: Callable[[Stmt], Iterable[Stmt]]) -> list[Stmt]:
    """Put `change(statement)` in the place of every statement, from the innermost out."""
    return [
        new
        for old in body
        for new in change(with_bodies(old, lambda inner: transform(inner, change)))
    ]


def walk(body: Iterable[Stmt]) -> Iterator[Stmt]:
    for statement in body:
        yield statement
        for inner in bodies_of(statement):
            yield from walk(inner)


def contains(body: Iterable[Stmt], *kinds: type) -> bool:
    return any(isinstance(statement, kinds) for statement in walk(body))


def targets_of(statement: Stmt) -> tuple[Var, ...]:
    match statement:
        case Assign(target) | For(target):
            return (target,)
        case Allocate(pointer, owner):
            return pointer, owner
        case Call(targets) | Recurse(targets) | External(targets):
            return targets
        case Launch():
            return tuple(reduction.total for reduction in statement.reductions)
    return ()


def assigned_in(body: Iterable[Stmt]) -> set[Var]:
    return {target for statement in walk(body) for target in targets_of(statement)}


def in_order_of_use(variables: set[Var], body: Iterable[Stmt]) -> list[Var]:
    """Sets have no order, and the same function must give the same text."""
    mentions = (
        part
        for statement in walk(body)
        for part in parts_of(*expressions_of(statement), *targets_of(statement))
    )
    return list(dict.fromkeys(p for p in mentions if isinstance(p, Var) and p in variables))


def never_ends(statement: Stmt) -> bool:
    """Whether what follows it is never reached from it."""
    if isinstance(statement, If):
        return all(body and never_ends(body[-1]) for body in bodies_of(statement))
    if isinstance(statement, Check):
        return statement.condition == FALSE
    return isinstance(statement, Exit | Return | Loop)


def callees_of(function: Function) -> list[Function]:
    """All that it calls or launches at any depth, each after the ones that it needs."""
    found: dict[Function, None] = {}

    def visit(caller: Function) -> None:
        for statement in walk(caller.body):
            if isinstance(statement, Call | Launch) and statement.function not in found:
                visit(statement.function)
                found[statement.function] = None

    visit(function)
    return list(found)


@functools.lru_cache(_REMEMBERED)
def reports_of(function: Function) -> list[Check | Report]:
    """Whatever can fail or print in it, or in what it calls."""
    bodies = [each.body for each in (*callees_of(function), function)]
    return [each for body in bodies for each in walk(body) if isinstance(each, Check | Report)]


def can_fail(function: Function) -> bool:
    return any(report.message.exception for report in reports_of(function))


def can_print(function: Function) -> bool:
    return not all(report.message.exception for report in reports_of(function))


def root_of(pointer: Expr) -> Expr:
    """What a pointer was computed from, or for a choice of several, the first."""
    return roots_of(pointer)[0]


def roots_of(pointer: Expr) -> list[Expr]:
    while isinstance(pointer, Op) and pointer.name != "select":
        pointer = pointer.operands[0]
    if isinstance(pointer, Op):
        return [root for choice in pointer.operands[1:] for root in roots_of(choice)]
    return [pointer]


def pointers_written_by(statement: Stmt) -> list[Expr]:
    """By the statement itself, or by a function that it calls."""
    match statement:
        case Store(pointer, _, Op("address", (kept,))):  # Whoever loads it may store through it.
            return [pointer, kept]
        case Store(pointer):
            return [pointer]
        case Recurse() | External():
            return list(statement.written)
        case Call() | Launch():
            inner = written_pointers(statement.function)
            parameters = reversed(statement.function.parameters)
            pairs = zip(parameters, reversed(statement.arguments), strict=False)
            return [given for taken, given in pairs if taken in inner]
    return []


def with_origins(pointers: Iterable[Expr], body: Iterable[Stmt]) -> set[Expr]:
    """The roots of the pointers, and those of all that the statements assign to them."""
    given: dict[Expr, list[Expr]] = {}
    for statement in walk(body):
        if isinstance(statement, Assign) and isinstance(statement.target.type, Pointer):
            given.setdefault(statement.target, []).append(statement.value)
    found, pending = set[Expr](), list(pointers)
    while pending:
        for root in roots_of(pending.pop()):
            found.add(root)
            pending += given.pop(root, [])
    return found


@functools.lru_cache(_REMEMBERED)
def written_pointers(function: Function) -> set[Expr]:
    """The variables that lead to a store, or that leave the function and so may."""
    written: list[Expr] = []
    for statement in walk(function.body):
        written += pointers_written_by(statement)
        if isinstance(statement, Allocate | Call | Recurse | External):
            written += (each for each in targets_of(statement) if isinstance(each.type, Pointer))
        elif isinstance(statement, Return):
            written += (each for each in statement.values if isinstance(each.type, Pointer))
    return with_origins(written, function.body)

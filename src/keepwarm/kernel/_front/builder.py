"""Collects the statements that working out a value takes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._front.values import Value, is_stable, map_leaves, variable_for
from keepwarm.kernel._logic import select, test
from keepwarm.kernel._messages import Blank, Message
from keepwarm.kernel._types import INT

_SHORT = 6  # The most parts of an expression that is still easier to read twice than to name.


class Unreachable(Exception):
    """The path that is being compiled always fails here, and has no value to go on with."""


class Builder:
    def __init__(self, has_addresses: bool = True, has_numpy: bool = False) -> None:
        self.has_numpy = has_numpy
        """Whether the code will run within Python, and so can call NumPy."""
        self.loop_depth = 0
        self.has_addresses = has_addresses
        """Whether the target can compare where two arrays are."""
        self.body: list[ir.Stmt] = []
        self.is_parallel = False
        """Whether this is within a prange."""
        self.named: set[ir.Var] = set()
        """The variables that hold the values of names."""
        self._common_lengths: dict[frozenset[ir.Expr], ir.Var] = {}
        self._spanned: dict[ir.Expr, frozenset[ir.Expr]] = {}

    def emit(self, *statements: ir.Stmt) -> None:
        self.body += statements

    @contextmanager
    def into(self, body: list[ir.Stmt]) -> Iterator[list[ir.Stmt]]:
        outer, self.body = self.body, body
        try:
            yield body
        finally:
            self.body = outer

    def gap(self) -> list[ir.Stmt]:
        """A place for statements that will be known later."""
        block = ir.Block([])
        self.emit(block)
        return block.body

    def variable(self, value: ir.Expr, name: str = "tmp") -> ir.Var:
        variable = variable_for(name, value.type)
        self.emit(ir.Assign(variable, value))
        return variable

    def share(self, value: ir.Expr, name: str = "tmp") -> ir.Expr:
        """The value in a form that is cheap to mention twice."""
        is_long = any(itertools.islice(ir.parts_of(value), _SHORT, None))
        return self.variable(value, name) if is_long or ir.reads_memory(value) else value

    def common_length(self, a: ir.Expr, b: ir.Expr) -> ir.Var:
        """What two lengths broadcast to. The same fixed ones give the same variable."""
        length = ir.Var("length", INT, is_fixed=is_stable(a) and is_stable(b), is_length=True)
        if length.is_fixed:
            parts = frozenset([*self._spanned.get(a, [a]), *self._spanned.get(b, [b])])
            length = self._common_lengths.setdefault(parts, length)
            self._spanned[length] = parts
        self.emit(ir.Assign(length, select(test("eq", a, ir.ONE), b, a)))
        return length

    def as_length(self, value: ir.Expr) -> ir.Expr:
        """A value that has been checked, in a form that is known to be the length of an axis."""
        is_known = getattr(value, "is_length", False) or isinstance(value, ir.Const)
        if is_known or (isinstance(value, ir.Op) and value.name == "at_least_zero"):
            return value
        length = ir.Var("length", INT, is_fixed=is_stable(value), is_length=True)
        if length.is_fixed:
            length = self._common_lengths.setdefault(frozenset([value]), length)
        self.emit(ir.Assign(length, value))
        return length

    def spans(self, whole: ir.Expr, part: ir.Expr) -> bool:
        """Whether a length is known to be what it and another broadcast to."""
        return whole == part or self._spanned.get(whole, frozenset()) >= self._spanned.get(
            part, frozenset([part])
        )

    def snapshot(self, value: Value, name: str = "tmp") -> Value:
        """The value as it is now, whatever is assigned or stored later."""
        return map_leaves(
            value, lambda label, leaf: leaf if is_stable(leaf) else self.variable(leaf, label), name
        )

    def check(
        self, condition: ir.Expr, exception: type[Exception], text: str, *values: ir.Expr
    ) -> None:
        """Raise at run time unless the condition holds. Each {} in the text takes a value."""
        if condition == ir.TRUE:
            return
        first, *rest = text.split("{}")
        pieces: list[str | Blank] = [first]
        for value, after in zip(values, rest, strict=True):
            pieces += Blank(ir.scalar_type(value)), after
        self.emit(ir.Check(condition, Message(tuple(pieces), exception.__name__), values))

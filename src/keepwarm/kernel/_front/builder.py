"""Collects the statements that working out a value takes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._front.values import Deferred, Value, is_stable, map_leaves
from keepwarm.kernel._messages import Blank, Message

_SHORT = 6  # The most parts of an expression that is still easier to read twice than to name.


class Unreachable(Exception):
    """The path that is being compiled always fails here, and has no value to go on with."""


class Builder:
    def __init__(self) -> None:
        self.body: list[ir.Stmt] = []
        self.is_parallel = False
        """Whether this is within a prange."""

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
        variable = ir.Var(name, value.type)
        self.emit(ir.Assign(variable, value))
        return variable

    def share(self, value: ir.Expr, name: str = "tmp") -> ir.Expr:
        """The value in a form that is cheap to mention twice."""
        is_long = any(itertools.islice(ir.parts_of(value), _SHORT, None))
        return self.variable(value, name) if is_long or ir.reads_memory(value) else value

    def snapshot(self, value: Value, name: str = "tmp") -> Value:
        """The value as it is now, whatever is assigned or stored later."""
        return map_leaves(
            value, lambda label, leaf: leaf if is_stable(leaf) else self.variable(leaf, label), name
        )

    def computed(self, value: Value) -> Value:
        """The value, with an array expression worked out into a new array."""
        if not isinstance(value, Deferred):
            return value
        from keepwarm.kernel._front.sweeps import new_array

        return new_array(self, value)

    def in_order(self, steps: Iterable[Callable[[], Value]]) -> list[Value]:
        """Work out values from left to right, so that no later one changes an earlier one."""
        done = [(step(), self.gap(), len(self.body)) for step in steps]
        values = []
        for value, gap, end in done:
            later = self.body[end:]
            stores, assigned = ir.contains(later, ir.Store, ir.Barrier), ir.assigned_in(later)

            def save(
                name: str, leaf: ir.Expr, stores: bool = stores, assigned: set[ir.Var] = assigned
            ) -> ir.Expr:
                is_lost = (stores and ir.reads_memory(leaf)) or assigned & ir.variables_in(leaf)
                return self.variable(leaf, name) if is_lost else leaf

            with self.into(gap):
                value = self.computed(value) if stores else value
                values.append(map_leaves(value, save, "tmp") if stores or assigned else value)
        return values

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


def has_effect(body: list[ir.Stmt]) -> bool:
    """Whether there is more in it than gaps that stayed empty."""
    return not all(isinstance(statement, ir.Block) for statement in ir.walk(body))

"""What the stack holds besides expressions: the parts of constructs that are not yet whole."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from types import CodeType
from typing import Any

Stack = list[Any]


class Token(Enum):
    BUILD_CLASS = auto()
    GENERIC_BASE = auto()


@dataclass(eq=False)
class Slot:
    """A value from a loop, a `with` or an unpacking, which waits to learn its target."""

    fill: Callable[[ast.expr], object]


@dataclass(eq=False)
class Saved:
    """The outer value of a variable that an inlined comprehension reuses."""


@dataclass(eq=False)
class Assigned:
    """A value that has been stored and is about to be stored again, as in `a.b = c = value`."""

    target: ast.expr
    value: Any


@dataclass(eq=False)
class Augmented:
    operator: ast.operator
    value: ast.expr


@dataclass(eq=False)
class Chain:
    """`a < b`, of `a < b < c`."""

    comparison: ast.Compare


@dataclass(eq=False)
class Converted:
    value: ast.expr
    conversion: int


@dataclass(eq=False)
class Assertion:
    line: int
    message: ast.expr | None = None


@dataclass(eq=False)
class Closure:
    """A function object. How it is used tells if it is a `def`, a class body or a lazy value."""

    code: CodeType
    line: int
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Definition:
    """A `def`, `class` or `type` statement that has yet to be stored under its name."""

    statement: Any

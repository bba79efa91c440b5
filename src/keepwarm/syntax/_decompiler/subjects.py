"""What has been learned about a value that a `case` examines, and the pattern that says so."""

import ast
from dataclasses import dataclass, field
from typing import Any

from keepwarm.syntax._nodes import at


@dataclass(eq=False)
class Subject:
    line: int
    shape: Any = None  # one of the classes below, or a list of them that are alternatives
    names: list[str] = field(default_factory=list)
    twins: list["Subject"] = field(default_factory=list)  # its counterparts in other alternatives

    def capture(self, name: str) -> None:
        self.names.append(name)
        for twin in self.twins:
            twin.capture(name)

    @property
    def name(self) -> str | None:
        return self.names[0] if self.names else None

    def pattern(self) -> ast.pattern:
        pattern = self.shape and _pattern(self.shape, self.line)
        for name in self.names:
            pattern = ast.MatchAs(pattern, name, **at(self.line))
        return pattern or ast.MatchAs(**at(self.line))


class Wildcard:
    """A `_` that was written out, as in `_ as name`."""


@dataclass
class Value:
    expr: Any
    by_identity: bool


@dataclass
class Sequence:
    items: list[Subject] = field(default_factory=list)
    star: int | None = 0  # how many items come before it
    starred: Subject | None = None

    def require(self, length: int, exactly: bool, line: int) -> None:
        self.items = [Subject(line) for _ in range(length)]
        self.star = None if exactly else length

    def item(self, index: int, line: int) -> Subject:
        """An item that is reached by index, as those beside `*_` are."""
        if index < 0 and self.star is not None:
            self.star = min(self.star, len(self.items) + index)
        self.items[index].line = line
        return self.items[index]

    def with_star(self, line: int) -> list[Subject]:
        self.starred = Subject(line)
        return [*self.items[: self.star], self.starred, *self.items[self.star :]]


@dataclass
class Mapping:
    keys: list[ast.expr] = field(default_factory=list)
    values: list[Subject] = field(default_factory=list)
    rest: Subject | None = None


@dataclass
class Instance:
    kind: ast.expr
    attributes: list[str]
    parts: list[Subject]  # the positional ones, then one for each attribute


def _pattern(shape: Any, line: int) -> ast.pattern:
    where = at(line)
    match shape:
        case Value(expr, True):
            return ast.MatchSingleton(expr.value, **where)
        case Value(expr):
            return ast.MatchValue(expr, **at(expr.lineno))
        case Sequence(items, star, starred):
            patterns = [item.pattern() for item in items]
            if star is not None:
                patterns.insert(star, ast.MatchStar(starred.name if starred else None, **where))
            return ast.MatchSequence(patterns, **where)
        case Mapping(keys, values, rest):
            patterns = [value.pattern() for value in values]
            return ast.MatchMapping(keys, patterns, rest.name if rest else None, **where)
        case Instance(kind, attributes, parts):
            patterns = [part.pattern() for part in parts]
            split = len(patterns) - len(attributes)
            return ast.MatchClass(kind, patterns[:split], attributes, patterns[split:], **where)
        case list():
            return ast.MatchOr([_pattern(each, line) for each in shape], **where)
    return ast.MatchAs(**where)

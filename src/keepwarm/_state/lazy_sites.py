"""Where code loads something lazily, and what it loads into."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

Kind = Literal["variable", "attribute", "item", "members"]


@dataclass(frozen=True)
class Slot:
    """A global or cell, an attribute, a dict's item, or all the members of a container."""

    kind: Kind
    holder: str
    key: str
    """With `holder`, the text of the expressions that lead to it."""
    name: str = field(compare=False)
    """The variable or attribute by which other code would mention it, or its container."""
    is_attribute: bool = field(compare=False)
    owner: str | None = field(compare=False, default=None)
    """The parameter whose value holds it."""
    holder_node: ast.expr | None = field(compare=False, default=None)
    key_node: ast.expr | None = field(compare=False, default=None)
    is_tested_for_members: bool = field(compare=False, default=False)

    def _replace(self, **changes: Any) -> Slot:
        return replace(self, **changes)


class Site(NamedTuple):
    """A run of statements that loads lazily."""

    statements: list[ast.stmt]
    slots: list[Slot]
    """The one that is tested comes first."""
    owner: str | None
    """The parameter, such as `self`, that holds the slot and from which it is loaded."""
    parameters: frozenset[str]
    """Others that it is loaded from. Every caller has to give them the same value."""
    fills_more: bool = False
    """Whether it calls something for no result, which may fill more beside the slots."""

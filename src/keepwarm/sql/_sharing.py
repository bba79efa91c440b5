"""Writes a large part of a condition once, however often it is used.

Many forms name an operand twice, so nested ones would double the SQL at each level. Such parts, and
those nested too deeply for SQLite's parser, go into a chain of one-row tables:

    (WITH keepwarm_step2 AS (SELECT <part> AS keepwarm_0 LIMIT 1),
          keepwarm_step1 AS (SELECT <part> AS keepwarm_1 FROM keepwarm_step2 LIMIT 1)
     SELECT <the rest> FROM keepwarm_step1)

The LIMIT keeps the planner from putting them back. Each comparison gets its own chain, so that the
planner still sees the ANDs and ORs between them.
"""

import re
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from keepwarm.sql._forms import (
    BY_DATABASE,
    DRIVERS,
    FAIL,
    GROUP,
    NOT,
    SCOPED,
    UNKNOWN,
    Filled,
    Form,
    Spellings,
    Sql,
)

_MOST_PATHS = 150
_TOO_FEW_TO_SHARE = 5
_LONGEST_REPEATED = 250  # characters
_LENGTH_OF_LEAF = 10
# SQLite before 3.46 has 100 places on its parser's stack, and the query around needs some.
_DEEPEST = 30
_DEEPEST_JUNCTION = 8
_STACK_PLACES = {"(": 3, "CASE": 4, "(SELECT": 8, "(WITH": 14}
_TOKEN = re.compile(r"'[^']*'|\(SELECT|\(WITH|[()]|\bCASE\b|\bEND\b|\{\d+\}")


class _Shape(NamedTuple):
    length: int
    uses: dict[int, int]
    """How often each operand is written."""
    depths: dict[int, int]


@lru_cache(maxsize=4096)
def _shape_of(spellings: Spellings, database: str) -> _Shape:
    template = spellings.on(database) or ""
    uses, depths, opened = Counter[int](), Counter[int](), list[int]()
    for token in _TOKEN.findall(template):
        if token in _STACK_PLACES:
            opened.append(_STACK_PLACES[token])
        elif token in (")", "END"):
            opened.pop()
        elif token[0] == "{":
            uses[hole := int(token[1:-1])] += 1
            depths[hole] = max(depths[hole], sum(opened))
    if spellings.in_filter:
        uses |= _shape_of(spellings.in_filter, database).uses
    return _Shape(len(template), uses, depths)


class _Later(Filled):
    """A small condition is rewritten when it is compiled, which SQLAlchemy does only once."""

    inherit_cache = True


@compiles(_Later)
def _spell_later(element: _Later, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(
        _by_comparison(element.operands[0], compiler.dialect.name, 0), **options
    )


def without_repeats(condition: Sql) -> Sql:
    """SQLAlchemy walks each path to a part, so a large condition is rewritten at once."""
    parts = [condition]
    for part in parts:
        if type(part) is Filled:
            parts += part.operands
            if len(parts) > _MOST_PATHS:
                return BY_DATABASE(*(_by_comparison(condition, name, 0) for name in DRIVERS))
    # SQLAlchemy memoizes on elements, so the shared constants, which have no operands, are wrapped.
    return (
        condition if 1 < len(parts) <= _TOO_FEW_TO_SHARE else _Later(GROUP.spellings, (condition,))
    )


def _by_comparison(condition: Sql, database: str, level: int) -> Sql:
    if not isinstance(condition, Filled):
        return condition
    spellings = condition.spellings
    if level >= _DEEPEST_JUNCTION or not (spellings.is_junction or spellings == NOT.spellings):
        return _Chain(condition, database).sql()
    uses = _shape_of(spellings, database).uses
    operands = (
        _by_comparison(each, database, level + 1) if at in uses or at > 1 else UNKNOWN
        for at, each in enumerate(condition.operands)
    )
    return Filled(spellings, tuple(operands))


class _Chain:
    """Parts are known by their ids, since SQLAlchemy gives `==` another meaning."""

    def __init__(self, root: Filled, database: str) -> None:
        self.database = database
        self.uses = Counter[int]()
        self.parts: list[Filled] = []
        """Each after its operands."""
        seen, pending = set[int](), [(root, False)]
        while pending:
            part, is_ready = pending.pop()
            if is_ready:
                self.parts.append(part)
            elif id(part) not in seen:
                seen.add(id(part))
                pending.append((part, True))
                for at, operand in self._inner(part):
                    self.uses[id(operand)] += _shape_of(part.spellings, database).uses[at]
                    pending.append((operand, False))

    def _inner(self, part: Filled) -> list[tuple[int, Filled]]:
        if part.spellings == SCOPED.spellings:
            return []
        used = ((at, part.operands[at]) for at in _shape_of(part.spellings, self.database).uses)
        return [(at, each) for at, each in used if isinstance(each, Filled)]

    def _names(self) -> dict[int, str]:
        """Of the parts that are to be written by themselves."""
        names: dict[int, str] = {}
        sizes: dict[int, tuple[int, int]] = {}
        for part in self.parts[:-1]:
            shape = _shape_of(part.spellings, self.database)
            length, depth = shape.length, 0
            if part.spellings == SCOPED.spellings:  # It may be a chain of its own.
                sizes[id(part)] = _LONGEST_REPEATED, _DEEPEST
                continue
            for at, uses in shape.uses.items():
                its_length, its_depth = sizes.get(id(part.operands[at]), (_LENGTH_OF_LEAF, 0))
                length += uses * its_length
                depth = max(depth, shape.depths.get(at, 0) + its_depth)
            is_repeated = self.uses[id(part)] > 1 and length > _LONGEST_REPEATED
            # A failure must stay behind the test that leads to it.
            if (depth > _DEEPEST or is_repeated) and part.spellings != FAIL.spellings:
                names[id(part)] = f"keepwarm_{len(names)}"
            else:
                sizes[id(part)] = length, depth
        return names

    def sql(self) -> Sql:
        names, root = self._names(), self.parts[-1]
        # Counted back from the end, each part goes in the last step before its first use.
        steps, last_uses = {id(root): 0}, dict[int, int]()
        for part in reversed(self.parts):
            step = steps[id(part)]
            latest = step if id(part) in names else last_uses.get(id(part), 0)
            for _, operand in self._inner(part):
                steps[id(operand)] = max(steps.get(id(operand), 0), step + (id(operand) in names))
                last_uses[id(operand)] = min(last_uses.get(id(operand), latest), latest)
        written: dict[int, Sql] = {}
        columns: dict[int, list[str]] = {}
        operands: list[Sql] = []
        for part in self.parts:
            written[id(part)] = self._rewritten(part, written)
            if name := names.get(id(part)):
                columns.setdefault(steps[id(part)], []).append(f"{{{len(operands)}}} AS {name}")
                for step in range(last_uses[id(part)] + 1, steps[id(part)]):
                    columns.setdefault(step, []).append(name)
                operands.append(written[id(part)])
                written[id(part)] = Form(name)()
        if not names:
            return written[id(root)]
        tables, source = [], ""
        for step in sorted(columns, reverse=True):
            selected = ", ".join(columns[step])
            tables.append(f"keepwarm_step{step} AS (SELECT {selected}{source} LIMIT 1)")
            source = f" FROM keepwarm_step{step}"
        chain = Form(f"(WITH {', '.join(tables)} SELECT {{{len(operands)}}}{source})")
        return chain(*operands, written[id(root)])

    def _rewritten(self, part: Filled, written: dict[int, Sql]) -> Sql:
        """With what the database does not use left out, so that nothing walks through it."""
        if part.spellings == SCOPED.spellings:
            return part
        uses = _shape_of(part.spellings, self.database).uses
        operands = (
            written.get(id(each), each) if at in uses or not isinstance(each, Filled) else UNKNOWN
            for at, each in enumerate(part.operands)
        )
        return Filled(part.spellings, tuple(operands))

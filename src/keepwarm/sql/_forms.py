"""Pieces of SQL that are spelled once per database. All use of SQLAlchemy's internals is here."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from sqlalchemy import Boolean, ColumnElement
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.visitors import InternalTraversal
from sqlalchemy.types import TypeEngine

from keepwarm.sql._errors import TranslationError

Sql = ColumnElement[Any]
# True and False stand for conditions that are settled before the database is asked.
Condition = Sql | bool


class Form:
    """A template whose holes take SQL, never text. It must be safe to nest without brackets."""

    def __init__(self, sqlite: str | None, postgresql: str | None = "", refusal: str = "") -> None:
        self.spellings = (sqlite, sqlite if postgresql == "" else postgresql, refusal)

    def __call__(self, *operands: Sql) -> Sql:
        return _Filled(self.spellings, operands)


class _Filled(ColumnElement[Any]):
    inherit_cache = True
    # Only conditions leave the package, so no other type is ever asked for.
    type = Boolean()
    _traverse_internals = [  # noqa: RUF012
        ("spellings", InternalTraversal.dp_plain_obj),
        ("operands", InternalTraversal.dp_clauseelement_tuple),
    ]

    def __init__(
        self, spellings: tuple[str | None, str | None, str], operands: tuple[Sql, ...]
    ) -> None:
        self.spellings = spellings
        self.operands = operands

    @property
    def _from_objects(self) -> list[Any]:
        return list(dict.fromkeys(f for operand in self.operands for f in operand._from_objects))

    def self_group(self, against: Any = None) -> Sql:
        # SQLAlchemy would append "= 1" for SQLite, which hides the condition from indexes.
        return self


@compiles(_Filled)
def _spell(element: _Filled, compiler: SQLCompiler, **options: Any) -> str:
    name = compiler.dialect.name
    if name not in ("sqlite", "postgresql", "default"):  # the last is that of str(expression)
        raise TranslationError(f"keepwarm.sql writes for SQLite and PostgreSQL, not for {name}")
    sqlite, postgresql, refusal = element.spellings
    template = postgresql if name == "postgresql" else sqlite
    if name == "default":
        template = template or postgresql
    if template is None:
        raise TranslationError(refusal)
    return template.format(
        *(
            compiler.process(operand, **options) if f"{{{index}}}" in template else ""
            for index, operand in enumerate(element.operands)
        )
    )


def variants(sql_type: TypeEngine[Any]) -> Mapping[str, TypeEngine[Any]]:
    """What `with_variant` gave a type, by the name of the database."""
    return sql_type._variant_mapping


def on_postgresql(sql_type: TypeEngine[Any]) -> TypeEngine[Any]:
    return variants(sql_type).get("postgresql", sql_type)


UNKNOWN = Form("NULL", "CAST(NULL AS BOOLEAN)")()
IS_NULL = Form("({0} IS NULL)")
NOT_NULL = Form("({0} IS NOT NULL)")
COALESCE = Form("coalesce({0}, {1})")
GROUP = Form("({0})")
COMPARE = {symbol: Form(f"({{0}} {symbol} {{1}})") for symbol in ("=", "<", "<=", ">", ">=")}
_TRUE = Form("1", "TRUE")()
_FALSE = Form("0", "FALSE")()
_NOT = Form("(NOT {0})")


def as_sql(condition: Condition) -> Sql:
    return (_TRUE if condition else _FALSE) if isinstance(condition, bool) else condition


def negate(condition: Condition) -> Condition:
    return not condition if isinstance(condition, bool) else _NOT(condition)


def all_of(conditions: Iterable[Condition]) -> Condition:
    return _join(conditions, "AND", decisive=False)


def any_of(conditions: Iterable[Condition]) -> Condition:
    return _join(conditions, "OR", decisive=True)


def _join(conditions: Iterable[Condition], word: str, decisive: bool) -> Condition:
    parts = []
    for condition in conditions:
        if condition is decisive:
            return decisive  # as in Python, what follows is not evaluated
        if not isinstance(condition, bool):
            parts.append(condition)
    return _chain(parts, word) if parts else not decisive


def _chain(parts: list[Sql], word: str) -> Sql:
    if len(parts) == 1:
        return parts[0]
    if len(parts) > 64:  # SQLite limits the depth of an expression, and a chain is as deep as long
        parts = [_chain(parts[at : at + 64], word) for at in range(0, len(parts), 64)]
        return _chain(parts, word)
    return _chain_form(len(parts), word)(*parts)


@cache
def _chain_form(length: int, word: str) -> Form:
    holes = f" {word} ".join(f"{{{index}}}" for index in range(length))
    return Form(f"({holes})")


def case(branches: list[tuple[Sql, Sql]]) -> Sql:
    """The value beside the first condition that holds, or NULL."""
    holes = " ".join(f"WHEN {{{at}}} THEN {{{at + 1}}}" for at in range(0, 2 * len(branches), 2))
    return Form(f"CASE {holes} END")(*(part for branch in branches for part in branch))

"""The public functions."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import sqlalchemy as sa

from keepwarm.sql._errors import TranslationError, Unsupported
from keepwarm.sql._forms import DRIVERS, Sql, as_sql, dialect_named
from keepwarm.sql._rows import Row, declared_row, row_of
from keepwarm.sql._sharing import without_repeats
from keepwarm.sql._translate import translate


def where(predicate: Callable[..., object], *sources: object) -> sa.ColumnElement[bool]:
    """An SQLAlchemy condition that holds for the rows of which `predicate` is true in Python.

    Args:
        predicate: A lambda, or a function of one expression.
        sources: A table, alias, subquery or ORM class for each parameter.

    Raises:
        TranslationError: SQL cannot say the same, or a column does not exist.
    """
    if not sources:
        raise TranslationError("where() needs a table or ORM class for each of the parameters")
    return _condition(predicate, [row_of(source) for source in sources])


def to_sql(
    predicate: Callable[..., object],
    columns: Mapping[str, object] | sa.FromClause | None = None,
    dialect: str = "sqlite",
) -> tuple[str, tuple[Any, ...]]:
    """The text of a WHERE clause and its positional parameters, for `sqlite3` or `psycopg`.

    Args:
        predicate: A lambda, or a function of one expression, that takes one row.
        columns: The type of each column by name, or a table. Without it any name is accepted.
        dialect: "sqlite" or "postgresql".

    Raises:
        TranslationError: SQL cannot say the same, or a column or its type is not known.
    """
    if dialect not in DRIVERS:
        raise TranslationError(f"dialect must be 'sqlite' or 'postgresql', not {dialect!r}")
    condition = _condition(predicate, [declared_row(columns)])
    target = _dialect(dialect, names_checked=columns is not None)
    compiled: Any = condition.compile(dialect=target)
    state = compiled.construct_expanded_state()
    parameters = []
    for name in state.positiontup:
        convert = state.processors.get(name)  # holds only those of the members of a list
        if name in compiled.binds:
            convert = compiled.binds[name].type.dialect_impl(target).bind_processor(target)
        value = state.parameters[name]
        parameters.append(convert(value) if convert else value)
    return state.statement, tuple(parameters)


def _condition(predicate: object, rows: list[Row]) -> Sql:
    try:
        return without_repeats(as_sql(translate(predicate, rows)))
    except Unsupported as error:
        raise TranslationError(_placed(predicate, str(error))) from None
    except RecursionError:
        reason = "this is nested too deeply. Use any(), all() or `in` for a long series"
        raise TranslationError(_placed(predicate, reason)) from None


def _placed(predicate: object, reason: str) -> str:
    code = getattr(predicate, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}: {reason}" if code else reason


@cache
def _dialect(name: str, names_checked: bool) -> sa.Dialect:
    dialect: Any = dialect_named.__wrapped__(name)
    if name == "sqlite" and not names_checked:
        # SQLite reads a misspelt name in double quotes as a string, and in these as an error.
        dialect.identifier_preparer = dialect.preparer(dialect, initial_quote="`", escape_quote="`")
    return dialect  # type: ignore[no-any-return]

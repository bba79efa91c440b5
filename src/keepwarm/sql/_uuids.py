"""UUIDs, which SQLite holds as bytes, or as text with or without hyphens, in either case."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from keepwarm.sql._forms import BY_DATABASE, HINT, IN, Form, Sql, all_of, as_sql

_HEX = "CASE typeof({1}) WHEN 'blob' THEN hex({1}) ELSE replace({1}, '-', '') END"
_DIGITS = Form(f"lower({_HEX.replace('{1}', '{0}')})")
_HYPHENS = """substr(h, 1, 8) || '-' || substr(h, 9, 4) || '-' || substr(h, 13, 4) || '-'
    || substr(h, 17, 4) || '-' || substr(h, 21)"""
_SPELLED = f"(SELECT {_HYPHENS} FROM (SELECT {_HEX} AS h))"
_IS_SPELLING = Form(
    f"({{0}} IN (lower({_HEX}), upper({_HEX}), lower({_SPELLED}), upper({_SPELLED})))"
)
_EQUAL = Form("({0} = {1})")
DECLARED = sa.Uuid()
# Each takes five parameters, of which SQLite allows 32,766.
_MOST_BY_INDEX = 1000


def among(column: Sql, constants: Sequence[Any], on_postgresql: Sql) -> Sql:
    tokens = [each if isinstance(each, UUID) else UUID(each) for each in constants]
    if len(tokens) > _MOST_BY_INDEX:
        column, spellings = _DIGITS(column), list[Any](each.hex for each in tokens)
    else:
        texts = [text for each in tokens for text in (each.hex, str(each))]
        spellings = [*texts, *map(str.upper, texts), *(each.bytes for each in tokens)]
    listed = sa.bindparam(None, spellings, _AsGiven(), expanding=True)
    return BY_DATABASE(IN(column, listed), on_postgresql)


class _AsGiven(sa.types.UserDefinedType[Any]):
    cache_ok = True


def equal(left: Sql, right: Sql) -> Sql:
    """Of two columns. Either one's index can serve a join, unless bytes may meet text."""
    on_sqlite = _EQUAL(_DIGITS(left), _DIGITS(right))
    if left.type is not DECLARED:  # SQLAlchemy reads only text.
        hints = [HINT(_IS_SPELLING(a, b)) for a, b in ((left, right), (right, left))]
        on_sqlite = as_sql(all_of([*hints, on_sqlite]))
    return BY_DATABASE(on_sqlite, _EQUAL(left, right))

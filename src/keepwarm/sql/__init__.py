"""A Python predicate as a WHERE clause that means what Python means."""

from keepwarm._errors import MissingExtraError

try:
    import sqlalchemy as _sqlalchemy  # noqa: F401
except ModuleNotFoundError as missing:
    raise MissingExtraError("sql") from missing

from keepwarm.sql._api import to_sql, where
from keepwarm.sql._errors import TranslationError
from keepwarm.sql._text import like

__all__ = ["TranslationError", "like", "to_sql", "where"]

"""Pieces of SQL that are spelled once per database. All use of SQLAlchemy's internals is here."""

from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import visitors
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.types import TypeEngine

from keepwarm.sql._errors import TranslationError, located

Sql = sa.ColumnElement[Any]
DRIVERS = {"sqlite": ("sqlite+pysqlite", "qmark"), "postgresql": ("postgresql+psycopg", "format")}
# True and False stand for conditions that are settled before the database is asked.
Condition = Sql | bool


class Spellings(NamedTuple):
    sqlite: str | None
    postgresql: str | None
    refusal: str = ""
    """For the database that has no spelling."""
    in_filter: "Spellings | None" = None
    """What an index can serve. It may be false for unknown, so it does only under AND and OR."""
    is_junction: bool = False

    def on(self, database: str) -> str | None:
        return self.postgresql if database == "postgresql" else self.sqlite


class Form:
    """A template whose holes take SQL, never text. It must be safe to nest without brackets.

    A large operand may be evaluated ahead of a CASE around it (see _sharing.py), so a form that
    could fail for some value must test for that value itself.
    """

    def __init__(
        self,
        sqlite: str | None,
        postgresql: str | None = "",
        refusal: str = "",
        in_filter: "Form | None" = None,
        is_junction: bool = False,
    ) -> None:
        texts = [text and " ".join(text.split()) for text in (sqlite, postgresql or sqlite)]
        texts[1] = None if postgresql is None else texts[1]
        quick = in_filter.spellings if in_filter else None
        self.spellings: Spellings = Spellings(texts[0], texts[1], refusal, quick, is_junction)

    def __call__(self, *operands: Sql) -> Sql:
        spellings = self.spellings
        if spellings.refusal:
            spellings = spellings._replace(refusal=located(spellings.refusal))
        return Filled(spellings, operands)


class Filled(sa.ColumnElement[Any]):
    inherit_cache = True
    # Only conditions leave the package, so no other type is ever asked for.
    type = sa.Boolean()
    _traverse_internals = [  # noqa: RUF012
        ("spellings", visitors.InternalTraversal.dp_plain_obj),
        ("operands", visitors.InternalTraversal.dp_clauseelement_tuple),
    ]

    def __init__(self, spellings: Spellings, operands: tuple[Sql, ...]) -> None:
        self.spellings = spellings
        self.operands = operands

    @property
    def _from_objects(self) -> list[Any]:
        return list(dict.fromkeys(f for operand in self.operands for f in operand._from_objects))

    def self_group(self, against: Any = None) -> Sql:
        # SQLAlchemy would append "= 1" for SQLite, which hides the condition from indexes.
        return self

    def _negate(self) -> Sql:
        return NOT(self)


@compiles(Filled)
def _spell(element: Filled, compiler: SQLCompiler, **options: Any) -> str:
    name, spellings = compiler.dialect.name, element.spellings
    if name not in ("sqlite", "postgresql", "default"):  # the last is that of str(expression)
        raise TranslationError(f"keepwarm.sql writes for SQLite and PostgreSQL, not for {name}")
    if spellings == _IF_NOT_JOINED.spellings:
        return compiler.process(element.operands[_may_be_missing(element, compiler)], **options)
    is_filter = not (options.get("keepwarm_is_value") or options.get("within_columns_clause"))
    options["keepwarm_is_value"] = not (is_filter and spellings.is_junction)
    template = ((is_filter and spellings.in_filter) or spellings).on(name)
    if name == "default":
        template = template or spellings.postgresql
    if template is None:
        raise TranslationError(spellings.refusal)
    return template.format(
        *(
            compiler.process(operand, **options) if f"{{{index}}}" in template else ""
            for index, operand in enumerate(element.operands)
        )
    )


def _may_be_missing(element: Filled, compiler: SQLCompiler) -> bool:
    """Whether an outer join that is made before the element could leave its columns empty."""

    def is_element(part: Any) -> bool:
        return isinstance(part, Filled) and part.spellings is element.spellings

    for column in element.operands[2:]:
        tables = column._from_objects
        states: list[Any] = [entry.get("compile_state") for entry in compiler.stack]
        sources = [*tables, *(each for state in states for each in getattr(state, "froms", ()))]
        joins = (each for s in sources for each in visitors.iterate(s) if isinstance(each, sa.Join))
        is_derived = not all(isinstance(getattr(t, "element", t), sa.TableClause) for t in tables)
        if not any(
            (join.isouter or join.full)
            and not any(map(is_element, visitors.iterate(join.onclause)))
            and (
                is_derived or any(map((join if join.full else join.right).is_derived_from, tables))
            )
            for join in joins
        ):
            return False
    return True


@lru_cache
def dialect_named(name: str) -> sa.Dialect:
    """With no driver behind it."""
    driver, paramstyle = DRIVERS[name]
    return sa.make_url(f"{driver}://").get_dialect()(paramstyle=paramstyle)  # type: ignore[call-arg]


def has_own_date_format(sql_type: TypeEngine[Any]) -> bool:
    """Whether it is one of SQLite's date types, told to store something other than ISO text."""
    given = str(vars(sql_type).get("_storage_format", "%(hour)02d:"))
    return not given.startswith(("%(year)04d-%(month)02d-%(day)02d", "%(hour)02d:"))


def places_read(sql_type: Any) -> int:
    """To how many decimal places SQLAlchemy rounds a Decimal that it reads from SQLite."""
    return int(sql_type._effective_decimal_return_scale)


def variants(sql_type: TypeEngine[Any]) -> Mapping[str, TypeEngine[Any]]:
    """What `with_variant` gave a type, by the name of the database."""
    return sql_type._variant_mapping


def on_postgresql(sql_type: TypeEngine[Any]) -> TypeEngine[Any]:
    return variants(sql_type).get("postgresql", sql_type)


UNKNOWN = Form("NULL", "CAST(NULL AS BOOLEAN)")()
IS_NULL = Form("({0} IS NULL)")
NOT_NULL = Form("({0} IS NOT NULL)")
COALESCE = Form("coalesce({0}, {1})")
GROUP = Form("({0})", is_junction=True)
IN = Form("({0} IN {1})")
COMPARE = {symbol: Form(f"({{0}} {symbol} {{1}})") for symbol in ("=", "<", "<=", ">", ">=")}
_TRUE = Form("1", "TRUE")()
_FALSE = Form("0", "FALSE")()
NOT = Form("(NOT {0})")
BY_DATABASE = Form("{0}", "{1}", is_junction=True)
# A condition that is implied by the one beside it, and is there for SQLite's indexes alone.
HINT = Form("1", "TRUE", in_filter=Form("{0}", "TRUE"))
_IF_NOT_JOINED = Form("{0} {1} {2}", is_junction=True)
# An operand that names a variable of the form around it, and so cannot be moved out.
SCOPED = Form("(({0}))")
# Stops the query. Neither database has a function for that, but these errors quote their input.
FAIL = Form(
    "CASE WHEN {0} IS NOT NULL THEN json_extract('0', {1} || substr({0}, 1, 0)) END",
    "CASE WHEN {0} IS NOT NULL THEN CAST({1} || left(CAST({0} AS TEXT), 0) AS BOOLEAN) END",
)


def unless_missing(plain: Sql, otherwise: Sql, columns: list[Sql]) -> Sql:
    """`otherwise` is for where an outer join may leave all these NOT NULL columns empty."""
    # Copies of the element share its spellings, by which it is told from others.
    return Filled(_IF_NOT_JOINED.spellings._replace(), (plain, otherwise, *columns))


def failure(reason: str, unless_null: Sql) -> Sql:
    """For the rare row of which the database cannot tell what Python would say."""
    return FAIL(unless_null, sa.literal(f"keepwarm: {located(reason)}", sa.String))


def as_sql(condition: Condition) -> Sql:
    return (_TRUE if condition else _FALSE) if isinstance(condition, bool) else condition


def negate(condition: Condition) -> Condition:
    return not condition if isinstance(condition, bool) else NOT(condition)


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
    return Form(f"({holes})", is_junction=True)


def case(branches: list[tuple[Sql, Sql]]) -> Sql:
    """The value beside the first condition that holds, or NULL."""
    holes = " ".join(f"WHEN {{{at}}} THEN {{{at + 1}}}" for at in range(0, 2 * len(branches), 2))
    return Form(f"CASE {holes} END")(*(part for branch in branches for part in branch))

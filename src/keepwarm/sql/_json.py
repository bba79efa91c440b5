"""JSON values, whose Python type is known only row by row."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from keepwarm.sql import _text
from keepwarm.sql._errors import Unsupported
from keepwarm.sql._forms import NOT_NULL, Condition, Form, Sql, as_sql
from keepwarm.sql._values import Choice, Dynamic, Scalar, Symbolic, choose, sql_of, storable

_ROOT = Form("coalesce({0}, 'null')", "coalesce(CAST({0} AS JSONB), 'null')")
_STRING = Form("({0} ->> '$')", "(jsonb_build_array({0}) ->> 0)")
_WHOLE = "CAST({0} AS TEXT) ~ '^-?([0-9]|[1-9][0-9]*)$' AND length(CAST({0} AS TEXT)) < 20"


def _is(sqlite: str, postgresql: str, also: str = "") -> Form:
    return Form(f"(json_type({{0}}) IN ({sqlite}))", f"(jsonb_typeof({{0}}) = {postgresql}{also})")


_IS_NULL = _is("'null'", "'null'")
_IS_NUMBER = _is("'integer', 'real', 'true', 'false'", "ANY(ARRAY['number', 'boolean'])")
_NUMBER = Form(
    "({0} ->> '$')",
    "CASE {0} WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE CAST({0} AS DOUBLE PRECISION) END",
)
_TYPES: dict[type, tuple[Form, Form]] = {
    str: (_is("'text'", "'string'"), _STRING),
    int: (
        _is("'integer'", "'number'", f" AND {_WHOLE}"),
        Form("({0} ->> '$')", "CAST({0} AS NUMERIC)"),
    ),
    float: (
        _is("'real'", "'number'", f" AND NOT ({_WHOLE})"),
        Form("({0} ->> '$')", "CAST({0} AS DOUBLE PRECISION)"),
    ),
    bool: (_is("'true', 'false'", "'boolean'"), Form("({0} ->> '$')", "({0} = 'true')")),
    list: (_is("'array'", "'array'"), Form("{0}")),
    dict: (_is("'object'", "'object'"), Form("{0}")),
}

# The inner SELECT keeps json_each's own columns (key, value, id...) from hiding the user's.
_MEMBERS = "FROM (SELECT {0} AS document), json_each(document)"
_MEMBER = (
    "CASE WHEN type IN ('true', 'false', 'null') THEN type WHEN type = 'text' THEN "
    "json_quote(atom) WHEN type = 'real' THEN printf('%!.17g', atom) ELSE value END"
)
_SIMPLE_KEY = re.compile(r"[\w .-]+", re.ASCII)
_BY_PATH = Form("({0} -> {1})", "({0} -> CAST({2} AS TEXT))")
# SQLite's paths match a key as it was escaped, in some versions, and cannot hold a quote.
_BY_SEARCH = Form(
    f"(SELECT {_MEMBER} FROM (SELECT {{0}} AS document, {{1}} AS wanted), json_each(document) "
    "WHERE key = wanted AND typeof(key) = 'text')",
    "({0} -> CAST({1} AS TEXT))",
)
_DOCUMENT = Form("document")()
_BY_INDEX = Form(
    "(SELECT CASE json_type(document) WHEN 'array' THEN document -> {1} "
    "WHEN 'text' THEN nullif(json_quote({3}), 'null') END FROM (SELECT {0} AS document))",
    "(SELECT CASE jsonb_typeof(document) WHEN 'array' THEN document -> CAST({2} AS INTEGER) "
    "WHEN 'string' THEN to_jsonb({3}) END FROM (SELECT {0} AS document) AS given)",
)
_OR_DEFAULT = Form("coalesce({0}, {1})", "coalesce({0}, CAST({1} AS JSONB))")
_ITEM = Form("keepwarm_item")()
_ANY_ITEM = Form(
    f"EXISTS (SELECT 1 FROM (SELECT {_MEMBER} AS keepwarm_item {_MEMBERS}) WHERE {{1}})",
    "EXISTS (SELECT 1 FROM jsonb_array_elements({0}) AS keepwarm_items(keepwarm_item) WHERE {1})",
)
LENGTHS: dict[type, Form] = {
    list: Form("json_array_length({0})", "jsonb_array_length({0})"),
    dict: Form(f"(SELECT count(*) {_MEMBERS})", "(SELECT count(*) FROM jsonb_object_keys({0}))"),
}


@dataclass(slots=True, eq=False)
class Document(Dynamic):
    """SQL for a piece of JSON. NULL means that the path to it leads nowhere."""

    sql: Sql

    def by_type(self) -> Choice:
        return Choice([*self._cases(*_TYPES), (_IS_NULL(self.sql), None)], dynamic=True)

    def as_comparand(self, other: Any) -> Symbolic:
        """Fewer cases, where `other` is a constant that values of only some types can equal."""
        if type(other) not in (str, int, float, bool):
            return self
        kinds = (str,) if type(other) is str else (int, float, bool)
        return Choice([*self._cases(*kinds), (NOT_NULL(self.sql), object())], dynamic=True)

    def _cases(self, *kinds: type) -> list[tuple[Sql, Any]]:
        return [(_TYPES[k][0](self.sql), Scalar(_TYPES[k][1](self.sql), k)) for k in kinds]

    def number_or_text(self) -> Choice:
        """Fewer cases, for sums of several paths, whose cases would otherwise multiply."""
        number = (_IS_NUMBER(self.sql), Scalar(_NUMBER(self.sql), float))
        return Choice([number, *self._cases(str)], dynamic=True)


def document(column: Sql) -> Document:
    return Document(_ROOT(column))


def member(container: Sql, key: Any) -> Document:
    if isinstance(key, int):
        index = _text.clamped(key)
        path = f"$[{index}]" if index >= 0 else f"$[#{index}]"
        letter = _text.character(Scalar(_STRING(_DOCUMENT), str), index)
        return Document(_BY_INDEX(container, sql_of(path), sql_of(index), letter.sql))
    if isinstance(key, str) and _SIMPLE_KEY.fullmatch(key):
        return Document(_BY_PATH(container, sql_of('$."' + key + '"'), sql_of(key)))
    if isinstance(key, str) or (isinstance(key, Scalar) and key.kind is str):
        return Document(_BY_SEARCH(container, sql_of(key)))
    raise Unsupported("a path into JSON takes strings and constant ints")


def has_key(container: Sql, key: Any) -> Sql:
    return NOT_NULL(member(container, key).sql)


def member_or(container: Sql, key: Any, default: Any) -> Any:
    found = member(container, key)
    is_empty = type(default) in (list, dict) and not default
    if default is None or type(default) in (bool, int, str) or is_empty:
        return Document(_OR_DEFAULT(found.sql, sql_of(json.dumps(storable(default)))))
    return choose(NOT_NULL(found.sql), found, default)


def any_item(array: Sql, test: Callable[[Document], Condition]) -> Sql:
    return _ANY_ITEM(array, as_sql(test(Document(_ITEM))))

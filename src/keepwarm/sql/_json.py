"""JSON values, whose Python type is known only row by row."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from keepwarm.sql import _integers, _text
from keepwarm.sql._errors import Mismatch, Refused, Unsupported
from keepwarm.sql._forms import NOT_NULL, SCOPED, Condition, Form, Sql, as_sql
from keepwarm.sql._json_text import NAN, READABLE
from keepwarm.sql._sharing import without_repeats
from keepwarm.sql._values import (
    Choice,
    Dynamic,
    Scalar,
    Symbolic,
    Wide,
    choose,
    kind_of,
    presence_of,
    sql_of,
    storable,
)

_STRING = Form("({0} ->> '$')", "(jsonb_build_array({0}) ->> 0)")
_WHOLE = "CAST({0} AS TEXT) ~ '^-?[0-9]+$'"


def _is(sqlite: str, postgresql: str, also: str = "") -> Form:
    return Form(f"(json_type({{0}}) IN ({sqlite}))", f"(jsonb_typeof({{0}}) = {postgresql}{also})")


_IS_NULL = _is("'null'", "'null'")
_IS_WHOLE = Form(
    "(json_type({0}) IN ('integer', 'true', 'false'))",
    "(CAST({0} AS TEXT) ~ '^(-?[0-9]+|true|false)$')",
)
_INT = Form(
    "CASE WHEN json_type({0}) IN ('integer', 'true', 'false') THEN {0} ->> '$' END",
    """CASE WHEN {0} = 'true' THEN 1 WHEN {0} = 'false' THEN 0
    WHEN jsonb_typeof({0}) = 'number' THEN CAST({0} AS NUMERIC) END""",
)
_FLOAT = Form(
    f"CASE WHEN {{0}} = '{NAN}' THEN 'NaN' WHEN json_type({{0}}) = 'real' THEN {{0}} ->> '$' END",
    """CASE WHEN jsonb_typeof({0}) <> 'number' THEN NULL
    WHEN abs(CAST({0} AS NUMERIC)) < 2.4703282292062328e-324 THEN 0
    WHEN abs(CAST({0} AS NUMERIC)) < 1.797693134862315807e308 THEN CAST({0} AS FLOAT8)
    ELSE sign(CAST({0} AS NUMERIC)) * FLOAT8 'Infinity' END""",
)
_TYPES: dict[type, tuple[Form, Form]] = {
    str: (_is("'text'", "'string'"), _STRING),
    int: (_is("'integer'", "'number'", f" AND {_WHOLE}"), _INT),
    float: (_is("'real'", "'number'", f" AND NOT ({_WHOLE})"), _FLOAT),
    bool: (_is("'true', 'false'", "'boolean'"), Form("({0} = 'true')")),
    **{
        kind: (
            _is(name, name),
            Form(
                f"CASE json_type({{0}}) WHEN {name} THEN {{0}} END",
                f"CASE jsonb_typeof({{0}}) WHEN {name} THEN {{0}} END",
            ),
        )
        for kind, name in ((list, "'array'"), (dict, "'object'"))
    },
}
_DIGITS = Form("trim(CAST({0} AS TEXT))")

# The inner SELECT keeps json_each's own columns (key, value, id...) from hiding the user's.
_MEMBERS = "FROM (SELECT {0} AS document), json_each(document)"
# A number that SQLite holds as a float is taken as it was written, unless its key is there twice.
_MEMBER = """CASE WHEN type IN ('true', 'false', 'null') THEN type WHEN type = 'text' THEN
    json_quote(atom) WHEN typeof(atom) <> 'real' THEN value
    WHEN document ->> fullkey = atom THEN document -> fullkey
    ELSE replace(quote(atom), 'Inf', '9e999') END"""
# In SQLite's own paths, the first of two equal keys counts, and in some versions a key matches
# only as it was escaped.
_BY_KEY = Form(
    f"""(SELECT {_MEMBER} FROM (SELECT {{0}} AS document, {{1}} AS wanted), json_each(document)
    WHERE key = wanted AND typeof(key) = 'text' ORDER BY id DESC)""",
    "({0} -> CAST({1} AS TEXT))",
)
_DOCUMENT = Form("document")()
_BY_INDEX = Form(
    "(SELECT CASE json_type(document) WHEN 'array' THEN document -> {1} "
    "WHEN 'text' THEN nullif(json_quote({3}), 'null') END FROM (SELECT {0} AS document))",
    "(SELECT CASE jsonb_typeof(document) WHEN 'array' THEN document -> CAST({2} AS INTEGER) "
    "WHEN 'string' THEN to_jsonb({3}) END FROM (SELECT {0} AS document OFFSET 0) AS given)",
)
_OR_DEFAULT = Form(
    "coalesce({0}, CASE WHEN {2} IS NOT NULL THEN {1} END)",
    "coalesce({0}, CASE WHEN {2} IS NOT NULL THEN CAST({1} AS JSONB) END)",
)
_ITEM = Form("keepwarm_item")()
_ANY_ITEM = Form(
    f"""EXISTS (SELECT 1 FROM (SELECT {_MEMBER} AS keepwarm_item {_MEMBERS} LIMIT -1 OFFSET 0)
    WHERE {{1}})""",
    "EXISTS (SELECT 1 FROM jsonb_array_elements({0}) AS keepwarm_items(keepwarm_item) WHERE {1})",
)
LENGTHS: dict[type, Form] = {
    list: Form("json_array_length({0})", "jsonb_array_length({0})"),
    dict: Form(
        f"(SELECT count(DISTINCT key) {_MEMBERS})", "(SELECT count(*) FROM jsonb_object_keys({0}))"
    ),
}
_NODES = """SELECT fullkey, CASE WHEN type IN ('array', 'object', 'null') THEN json_quote(type)
    WHEN type = 'text' THEN json_quote(atom) || ' ' WHEN type = 'integer' AND typeof(atom) = 'real'
    THEN SIDE -> fullkey ELSE atom END FROM json_tree(SIDE)"""
_LEFT, _RIGHT = (_NODES.replace("SIDE", side) for side in ("keepwarm_a", "keepwarm_b"))
# To Python, true equals 1.
_BOOLS_AS_NUMBERS = r"""CAST(replace(replace(replace(regexp_replace(CAST(SIDE AS TEXT),
    '("(?:[^"\\]|\\.)*")|(true|false)', '\1' || chr(1) || '\2', 'g'),
    chr(1) || 'true', '1'), chr(1) || 'false', '0'), chr(1), '') AS JSONB)"""
SAME_CONTENTS = Form(
    f"""(SELECT NOT EXISTS ({_LEFT} EXCEPT {_RIGHT}) AND NOT EXISTS ({_RIGHT} EXCEPT {_LEFT})
    FROM (SELECT {{0}} AS keepwarm_a, {{1}} AS keepwarm_b))""",
    f"({_BOOLS_AS_NUMBERS.replace('SIDE', '{0}')} = {_BOOLS_AS_NUMBERS.replace('SIDE', '{1}')})",
)
_SLICE = Form(
    f"""(SELECT '[' || coalesce(group_concat({_MEMBER}), '') || ']'
    FROM (SELECT {{0}} AS document, {{1}} AS start, {{2}} AS stop), json_each(document)
    WHERE key >= start AND key < stop)""",
    """(SELECT coalesce(jsonb_agg(item ORDER BY place), '[]')
    FROM (SELECT {0} AS document, {1} AS start, {2} AS stop) AS given,
    jsonb_array_elements(document) WITH ORDINALITY AS items(item, place)
    WHERE place > start AND place <= stop)""",
)
_FROM_EITHER_END = Form("CASE WHEN {1} < 0 THEN {0} + {1} ELSE {1} END")
_OR_ELSE = Form("coalesce({0}, {1})")
_IF_SET = Form("CASE WHEN {0} IS NOT NULL THEN {1} END")
_INSIDE = "substr(json(SIDE), 2, length(json(SIDE)) - 2)"
_CONCATENATE = Form(
    f"""('[' || trim({_INSIDE.replace("SIDE", "{0}")} || ',' || {_INSIDE.replace("SIDE", "{1}")},
    ',') || ']')""",
    "({0} || {1})",
)
_TIMES = "replace(hex(zeroblob(max({1}, 0))), '00', PART)"
_COUNT = "CAST(least(greatest({1}, 0), 2147483647) AS INTEGER)"
_REPEAT: dict[type, Form] = {
    str: Form(_TIMES.replace("PART", "{0}"), f"repeat({{0}}, {_COUNT})"),
    list: Form(
        "('[' || trim("
        + _TIMES.replace("PART", _INSIDE.replace("SIDE", "{0}") + " || ','")
        + ", ',') || ']')",
        f"""(SELECT coalesce(jsonb_agg(item ORDER BY turn, place), '[]')
        FROM (SELECT {{0}} AS document, {_COUNT} AS turns) AS given,
        generate_series(1, turns) AS turn,
        jsonb_array_elements(document) WITH ORDINALITY AS items(item, place))""",
    ),
}
BOTH_SET = Form("CASE WHEN {0} IS NOT NULL AND {1} IS NOT NULL THEN 1 END")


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
        return [(_TYPES[kind][0](self.sql), self._as(kind)) for kind in kinds]

    def _as(self, kind: type) -> Scalar:
        sql = _TYPES[kind][1](self.sql)
        return Scalar(
            sql, kind, detail=Wide(sql, digits=_DIGITS(self.sql)) if kind is int else None
        )

    def as_operand(self) -> Choice:
        """Fewer cases, for arithmetic, in which True is 1."""
        whole = (_IS_WHOLE(self.sql), self._as(int))
        return Choice([whole, *self._cases(float, str, list)], dynamic=True)


def document(column: Sql) -> Document:
    return Document(READABLE(column))


def member(container: Sql, key: Any) -> Document:
    if isinstance(key, int):
        index = _text.clamped(key)
        path = f"$[{index}]" if index >= 0 else f"$[#{index}]"
        letter = _text.character(Scalar(_STRING(_DOCUMENT), str), index)
        return Document(_BY_INDEX(container, sql_of(path), sql_of(index), SCOPED(letter.sql)))
    if isinstance(key, str) or (isinstance(key, Scalar) and key.kind is str):
        return Document(_BY_KEY(container, sql_of(key)))
    raise Unsupported("a path into JSON takes strings and constant ints")


def has_key(container: Sql, key: Any) -> Sql:
    return NOT_NULL(member(container, key).sql)


def member_or(container: Sql, key: Any, default: Any) -> Any:
    found = member(container, key)
    is_empty = type(default) in (list, dict) and not default
    if default is None or type(default) in (bool, int, str) or is_empty:
        return Document(_OR_DEFAULT(found.sql, sql_of(json.dumps(storable(default))), container))
    return choose(NOT_NULL(found.sql), found, default)


def any_item(array: Sql, test: Callable[[Document], Condition]) -> Sql:
    return _ANY_ITEM(array, SCOPED(without_repeats(as_sql(test(Document(_ITEM))))))


def cut(array: Scalar, start: Any, stop: Any) -> Scalar:
    length, bounds, presence = LENGTHS[list](array.sql), [], array.sql
    for bound, default in ((start, sql_of(0)), (stop, length)):
        if bound is None:
            bounds.append(default)
            continue
        if kind_of(bound) not in (int, bool):
            raise Mismatch("the bounds of a slice must be ints")
        given = (
            _integers.number(bound) if isinstance(bound, Scalar) else sql_of(_text.clamped(bound))
        )
        bounds.append(_OR_ELSE(_FROM_EITHER_END(length, given), default))
        if isinstance(bound, Scalar) and bound.column is None:
            presence = BOTH_SET(presence, given)
    return Scalar(_IF_SET(presence, _SLICE(array.sql, *bounds)), list, presence=presence)


def repeat(value: Any, count: Any) -> Scalar:
    """A string or a list times an int, which `p.data.n * 2` is for some rows."""
    if not isinstance(value, Scalar | str):
        raise Refused("repeating a list is not supported")
    kind, sql, times = kind_of(value), sql_of(value), _integers.number(count)
    presence = BOTH_SET(presence_of(value), times)
    return Scalar(_IF_SET(presence, _REPEAT[kind](sql, times)), kind, presence=presence)


def concatenate(left: Any, right: Any) -> Scalar:
    if not isinstance(left, Scalar) or not isinstance(right, Scalar):
        raise Refused("+ of two lists needs both to come from JSON")
    presence = BOTH_SET(presence_of(left), presence_of(right))
    return Scalar(_CONCATENATE(left.sql, right.sql), list, presence=presence)

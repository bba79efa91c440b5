"""Python's strings: by code point, whatever the database's collation and locale."""

import re
from functools import cache
from typing import Any

from keepwarm.sql._errors import Mismatch, TranslationError, Unsupported
from keepwarm.sql._forms import COALESCE, COMPARE, Form, Sql, any_of
from keepwarm.sql._integers import number
from keepwarm.sql._values import (
    ORDERINGS,
    Items,
    Scalar,
    Symbolic,
    assume,
    boolean,
    distribute,
    kind_of,
    mismatch,
    sql_of,
    truth,
    unless_raising,
)

_BY_CODE_POINT = Form("{0} COLLATE BINARY", '(CAST({0} AS TEXT) COLLATE "C")')
# SQLite's functions stop at a NUL, so U+0001 stands in for it.
_WITHOUT_NUL = Form(
    r"""CASE WHEN instr({0}, char(0)) THEN json_extract(replace(replace(json_quote({0} || ''),
    '\\', '\u005c'), '\u0000', '\u0001'), '$') ELSE {0} END""",
    "{0}",
)
LENGTH = Form("length({0})")
CONCATENATE = Form("({0} || {1})")
CONTAINS = Form("(instr({0}, {1}) > 0)", "(strpos({0}, {1}) > 0)")
# PostgreSQL's planner folds the test, which asks whether the column's collation is by code point
# already. An ordinary index then serves.
_ORDER_WITH_CONSTANT = {
    symbol: Form(
        f"({{0}} COLLATE BINARY {symbol} {{1}})",
        f"CASE WHEN (CASE WHEN FALSE THEN CAST({{0}} AS TEXT) ELSE 'Z' END) < 'a' "
        f"THEN CAST({{0}} AS TEXT) {symbol} {{1}} "
        f'ELSE CAST({{0}} AS TEXT) COLLATE "C" {symbol} {{1}} END',
    )
    for symbol in ORDERINGS
}
_AFFIX = {
    "startswith": Form("(substr({0}, 1, length({1})) = {1})"),
    "endswith": Form("(substr({0}, length({0}) - length({1}) + 1) = {1})"),
}
_STRIP = {
    "strip": Form("trim({0}, {1})", "btrim({0}, {1})"),
    "lstrip": Form("ltrim({0}, {1})"),
    "rstrip": Form("rtrim({0}, {1})"),
}
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))
_REPLACE = Form("replace({0}, {1}, {2})")
_LIKE = Form("({0} GLOB {1})", "({0} LIKE {2})")

_FARTHEST = 2**30  # no database has a longer string or array
_NOT_BELOW_ZERO = Form(
    f"min(max({{0}}, 0), {_FARTHEST})", f"CAST(least(greatest({{0}}, 0), {_FARTHEST}) AS INTEGER)"
)
_FROM_END = Form("(length({0}) + {1})")
_EITHER_END = Form("CASE WHEN {1} < 0 THEN length({0}) + {1} ELSE {1} END")
_TAIL = Form("substr({0}, {1} + 1)")
_HEAD = Form("substr({0}, 1, {1})")
_KEEP_NULL = Form("{1}", "CASE WHEN {0} IS NOT NULL THEN {1} END")
_CHARACTER = Form(
    "CASE WHEN {1} BETWEEN 0 AND length({0}) - 1 THEN substr({0}, CAST({1} AS INTEGER) + 1, 1) END"
)

# The databases change only ASCII letters reliably. Other text goes through Python's own table:
# {1} holds the characters that change, and {2} what each becomes, padded to three.
_RECASE_SQLITE = (
    "CASE WHEN {0} NOT GLOB '*[^ -~]*' THEN ASCII({0}) ELSE (WITH RECURSIVE walk(rest, done) AS ("
    "SELECT {0}, '' UNION ALL SELECT substr(rest, 2), done || "
    "coalesce(FINAL rtrim(substr({2}, "
    "3 * nullif(instr({1}, substr(rest, 1, 1)), 0) - 2, 3)), substr(rest, 1, 1)) "
    "FROM walk WHERE rest <> '') SELECT done FROM walk WHERE rest = '') END"
)
_RECASE_POSTGRESQL = (
    "CASE WHEN {0} !~ '[^ -~]' THEN ASCII({0}) ELSE (SELECT string_agg("
    "coalesce(FINAL rtrim(substr({2}, "
    "3 * nullif(strpos({1}, letter), 0) - 2, 3)), letter), '' ORDER BY place) "
    "FROM (SELECT {0} AS whole) AS given, "
    "unnest(string_to_array(whole, NULL)) WITH ORDINALITY AS walk(letter, place)) END"
)
# Σ becomes ς at the end of a word. {3} holds the letters with case, and {4} the marks to skip.
_FINAL_SIGMA = (
    """CASE WHEN substr(rest, 1, 1) = 'Σ' AND instr({3}, substr(rtrim(' ' || done, {4}), -1))
    AND NOT instr({3}, substr(ltrim(substr(rest, 2) || ' ', {4}), 1, 1)) THEN 'ς' END,""",
    """CASE WHEN letter = 'Σ'
    AND strpos({3}, right(rtrim(' ' || left(whole, CAST(place AS INTEGER) - 1), {4}), 1)) > 0
    AND strpos({3}, left(ltrim(substr(whole, CAST(place AS INTEGER) + 1) || ' ', {4}), 1)) = 0
    THEN 'ς' END,""",
)
_RECASE = {
    method: Form(
        _RECASE_SQLITE.replace("ASCII", builtin).replace("FINAL", finals[0]),
        _RECASE_POSTGRESQL.replace("ASCII", builtin).replace("FINAL", finals[1]),
    )
    for method, builtin, finals in (
        ("lower", "lower", _FINAL_SIGMA),
        ("upper", "upper", ("", "")),
        ("casefold", "lower", ("", "")),
    )
}
METHODS = {*_AFFIX, *_STRIP, *_RECASE, "replace"}


def like(field: str, pattern: str) -> bool:
    r"""Whether all of `field` matches an SQL pattern, with letter case, in Python and in SQL.

    `%` stands for any text and `_` for one character. `\` makes the next character plain.
    """
    wildcards = {"%": ".*", "_": "."}
    parts = (wildcards.get(token) or re.escape(token[-1]) for token in _tokens(pattern))
    return re.fullmatch("".join(parts), field, re.DOTALL) is not None


def _tokens(pattern: str) -> list[str]:
    tokens: list[str] = re.findall(r"\\.|.", pattern, re.DOTALL)
    if tokens[-1:] == ["\\"]:
        raise TranslationError(
            f"the pattern {pattern!r} ends with a backslash that escapes nothing"
        )
    return tokens


def matches(field: Any, pattern: Any) -> Scalar:
    if not isinstance(pattern, str):
        raise Unsupported("the pattern of like() must be a string that does not involve the row")
    wildcards = {"%": "*", "_": "?"}
    glob = "".join(
        wildcards.get(token) or (f"[{token[-1]}]" if token[-1] in "*?[" else token[-1])
        for token in _tokens(pattern)
    )
    return Scalar(_LIKE(text(field, "like()"), sql_of(glob), sql_of(pattern)), bool)


def text(value: Any, operation: str) -> Sql:
    """The SQL of an operand that must be a string."""
    if kind_of(assume(value, str)) is not str:
        raise mismatch(operation, value)
    if not isinstance(value, Scalar):
        return sql_of(value)
    return _BY_CODE_POINT(value.sql if value.column is None else _WITHOUT_NUL(value.sql))


def order(symbol: str, left: Scalar, right: Any) -> Sql:
    if isinstance(right, Scalar):
        return COMPARE[symbol](_BY_CODE_POINT(left.sql), _BY_CODE_POINT(right.sql))
    if left.column is None:
        return COMPARE[symbol](_BY_CODE_POINT(left.sql), sql_of(right))
    return _ORDER_WITH_CONSTANT[symbol](left.sql, sql_of(right))


def call_method(name: str, value: Any, *arguments: Any) -> Any:
    operation = f"{name}()"
    subject = text(value, operation)
    match arguments:
        case [] if name in _RECASE:
            return Scalar(_RECASE[name](subject, *map(sql_of, _case_table(name))), str)
        case [] | [None] if name in _STRIP:
            return Scalar(_STRIP[name](subject, sql_of(_WHITESPACE)), str)
        case [characters] if name in _STRIP:
            stripped = text(characters, operation)
            if isinstance(characters, Scalar) and characters.column is not None:
                stripped = COALESCE(stripped, sql_of(_WHITESPACE))
            return Scalar(_STRIP[name](subject, stripped), str)
        case [tuple(affixes) | Items(affixes)] if name in _AFFIX:
            found = any_of(truth(distribute(call_method, name, value, affix)) for affix in affixes)
            return boolean(unless_raising(found, Scalar(subject, str)))
        case [affix] if name in _AFFIX:
            return Scalar(_AFFIX[name](subject, text(affix, operation)), bool)
        case [old, new] if name == "replace":
            if isinstance(old, Symbolic) or old == "":
                raise Unsupported("replace() needs a constant, non-empty string to look for")
            return Scalar(_REPLACE(subject, text(old, operation), text(new, operation)), str)
    raise Unsupported(f"{operation} is not supported with {len(arguments)} argument(s)")


@cache
def _case_table(method: str) -> tuple[str, ...]:
    change = getattr(str, method)
    # Unicode has letters with case in its first two planes only.
    letters = [letter for letter in map(chr, range(0x20000)) if change(letter) != letter]
    table = "".join(letters), "".join(change(letter).ljust(3) for letter in letters)
    if method != "lower":
        return table
    marks = map(chr, [*range(1, 0xD800), *range(0xE000, 0x20000), *range(0xE0000, 0xE01F0)])
    before_end = [each for each in marks if f"A{each}Σ".lower()[-1] == "ς"]
    cased = {each for each in before_end if f"{each}Σ".lower()[-1] == "ς"}
    return *table, "".join(sorted(cased)), "".join(each for each in before_end if each not in cased)


def character(value: Any, index: Any) -> Scalar:
    subject = text(value, "indexing")
    return Scalar(_CHARACTER(subject, _position(subject, index)), str)


def cut(value: Any, start: Any, stop: Any) -> Scalar:
    whole = part = text(value, "slicing")
    for form, bound, default in ((_HEAD, stop, LENGTH(whole)), (_TAIL, start, sql_of(0))):
        if bound is None:
            continue
        position = _position(whole, bound)
        if not isinstance(bound, Scalar):
            part = form(part, _NOT_BELOW_ZERO(position))
        elif bound.column is not None:
            part = form(part, _NOT_BELOW_ZERO(COALESCE(position, default)))
        else:
            part = form(part, _KEEP_NULL(position, _NOT_BELOW_ZERO(position)))
    return Scalar(part, str)


def _position(subject: Sql, index: Any) -> Sql:
    if kind_of(assume(index, int)) not in (int, bool):
        raise Mismatch("the index of a string must be an int")
    if isinstance(index, Scalar):
        return _EITHER_END(subject, number(index))
    offset = sql_of(clamped(index))
    return _FROM_END(subject, offset) if index < 0 else offset


def clamped(index: int) -> int:
    """An index with the same effect, that fits in 32 bits."""
    return max(min(int(index), _FARTHEST), -_FARTHEST)

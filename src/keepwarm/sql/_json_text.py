"""Makes a stored JSON text into one that the database reads as Python does.

Only a text that needs it is rewritten. Neither database can hold NUL in a string, so U+0001 stands
in for it, and in PostgreSQL U+D7FF for a lone surrogate. Each has the same length and order.
"""

from keepwarm.sql._forms import Form

# No JSON writer spells a number so. It stands for NaN, and is infinite to SQLite.
NAN = "9e9999"
# After this, each quote begins or ends a string, and each \u begins an escape.
_PLAIN_ESCAPES = (
    r"""replace(replace(replace(GIVEN, '\\', '\u005c'), '\"', '\u0022'), '\u0000', '\u0001')"""
)

# Python writes NaN and Infinity, which SQLite refuses or reads as null. The text is cut at its
# quotes, to replace them outside strings alone. What is still no JSON becomes NULL.
_SQLITE = rf"""CASE WHEN {{0}} IS NULL THEN 'null'
    WHEN typeof({{0}}) = 'real' THEN replace(quote({{0}}), 'Inf', '9e999')
    WHEN json_valid({{0}}) AND NOT instr({{0}}, '\u0000') THEN {{0}}
    ELSE (SELECT CASE WHEN json_valid(mended) THEN mended END FROM (SELECT group_concat(
    CASE WHEN key % 2 THEN value ELSE replace(replace(value, 'NaN', '{NAN}'), 'Infinity', '9e999')
    END, '"') AS mended FROM (SELECT CAST({{0}} AS TEXT) AS stored), json_each('[' ||
    replace(json_quote({_PLAIN_ESCAPES.replace("GIVEN", "stored")} || ' '), '\"', '","') || ']')))
    END"""

_LONE_SURROGATE = r"\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f].."
# JSONB would make an int of 1e+16. Zeros after its point keep it a float. The two control
# characters, which JSON never holds, mark where they go.
_STRING_OR_EXPONENT = r'("[^"]*")|([0-9]+)(?:\.([0-9]+))?([eE]\+?[0-9]+)'
_POSTGRESQL = rf"""coalesce(CASE WHEN pg_typeof({{0}}) = CAST('jsonb' AS REGTYPE)
    THEN CAST({{0}} AS JSONB)
    WHEN CAST({{0}} AS TEXT) !~* '\\u(0000|d[89a-f])|[0-9]e\+?[0-9]' THEN CAST({{0}} AS JSONB)
    ELSE CAST(replace(replace(replace(regexp_replace(regexp_replace(
    {_PLAIN_ESCAPES.replace("GIVEN", "CAST({0} AS TEXT)")}, '{_LONE_SURROGATE}', '\\ud7ff', 'gi'),
    '{_STRING_OR_EXPONENT}', '\1\2' || chr(1) || '\3' || chr(2) || '\4', 'g'),
    '"' || chr(1) || chr(2), '"'), chr(1), '.'), chr(2), repeat('0', 310)) AS JSONB) END, 'null')"""

READABLE = Form(_SQLITE, _POSTGRESQL)

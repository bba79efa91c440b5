"""Random predicates over the people table, as text."""

import re

from tests.sql.people import DATES, FLOATS, INTS, KEYS, LEAVES, MOMENTS, PRICES, TEXTS, TIMES

CONSTANTS = {
    "int": INTS,
    "float": FLOATS,
    "str": TEXTS,
    "date": DATES,
    "moment": MOMENTS,
    "time": TIMES,
    "price": [*PRICES, 0.1, 7.25, 3],
    "json": [*LEAVES, [], {}, [1], ["a"]],
    "key": KEYS,
    "index": [0, 1, 2, -1, -2, 9, -9],
    "needle": [text for text in TEXTS if text],
    "pattern": ["a%", "_", "%b", "A_", "%\\%%", "a\\_b", "[a]", "*", "?", "%\\\\%", "%", "É%"],
}
COLUMNS = {
    "int": ["p.i", "p.value", "p.flag"],
    "float": ["p.x", "p.y"],
    "str": ["p.s", "p.key"],
    "date": ["p.day"],
    "moment": ["p.at"],
    "time": ["p.clock"],
    "price": ["p.price"],
    "json": ["p.data", "p.data.a", "p.data.b", "p.data[<key!>]", "p.data.get(<key!>)"],
}
# <kind> involves the row, <kind!> is a constant, and <kind?> is either.
_ARITHMETIC = ["+", "-", "*", "//", "%"]
_ORDER = ["<", "<=", ">", ">=", "==", "!="]
RULES = {
    "int": [
        *(f"(<int> {symbol} <int?>)" for symbol in _ARITHMETIC),
        *["(<int!> % <int>)", "(-<int>)", "abs(<int>)", "len(<str>)", "(<int> or <int?>)"],
        *["(<int> and <int?>)", "(<int?> if <atom> else <int>)", "min(<int>, <int?>)"],
        *["max(<int>, <int?>, <int!>)", "<date>.year", "<date>.month", "<date>.weekday()"],
        *["<moment>.day", "<moment>.hour", "<moment>.second", "<moment>.microsecond"],
        *["<time>.minute", "<moment>.isoweekday()", "(<int> if <atom> else None)", "(<int> & 6)"],
    ],
    "float": [
        *(f"(<float> {symbol} <float?>)" for symbol in [*_ARITHMETIC, "/"]),
        *["(<int> / <int?>)", "(<float> % <int?>)", "(<int> // <float?>)", "abs(<float>)"],
        *["(<float> or <int?>)", "max(<float>, <int?>)"],
    ],
    "str": [
        *(f"<str>.{name}()" for name in ["lower", "upper", "casefold", "strip", "lstrip"]),
        *["<str>.rstrip(<str?>)", "<str>.replace(<needle!>, <str?>)", "(<str> + <str?>)"],
        *["<str>[<index!>:]", "<str>[:<index!>]", "<str>[<index!>:<index!>]", "<str>[<index!>]"],
        *["<str>[<int>:]", "<str>[:<int>]", "<str>[<int>]", "(<str> or <str?>)"],
        *["(<str?> if <atom> else <str>)", "min(<str>, <str?>)"],
    ],
    "date": ["<moment>.date()", "(<date> or <date!>)"],
    "moment": ["(<moment> or <moment!>)", "max(<moment>, <moment!>)"],
    "time": ["(<time> or <time!>)"],
    "price": ["(-<price>)", "(<price> or 1)", "(<price> * 2)", "(<price> + <price>)"],
    "json": ["<json>[<index!>]", "<json>[<key!>]", "<json>.get(<key!>, <json!>)", "(<json> or 0)"],
    "atom": [
        *(
            f"(<{left}> {symbol} <{right}?>)"
            for symbol in _ORDER
            for left, right in [
                *((kind, kind) for kind in ["int", "float", "str", "str", "date", "moment"]),
                *[("int", "float"), ("time", "time"), ("json", "int"), ("json", "str")],
            ]
        ),
        *(f"(<price> {symbol} <price!>)" for symbol in _ORDER),
        *(
            rule.replace("kind", kind)
            for kind in COLUMNS
            for rule in [
                "<kind>",
                "(<kind> is None)",
                "(<kind> is not None)",
                "(<kind> in (<kind!>, <kind!>, <int!>))",
                "(<kind> not in [<kind!>, None])",
            ]
        ),
        *["(<str?> in <str>)", "(<str> not in <str?>)", "<str>.startswith(<str?>)"],
        *["<str>.endswith(<str?>)", "<str>.endswith((<str!>, <str!>))", "like(<str>, <pattern!>)"],
        *["(<int> in (<int>, 3))", "(<int> in range(-7, 200, 2))", "(<int> == <str?>)"],
        *["(<json> == <json!>)", "(<json> != <json!>)", "(<key!> in <json>)", "(len(<json>) > 1)"],
        *["(<int?> in <json>)", "(<json> is True)", "(p.flag is False)", "(<json> + 1 > 1)"],
        *["<json>.startswith('A')", "(<json> % 2 == 1)", "((<int>, <str>) != (1, 'a'))"],
        *["(<str> in <json>)", "((<str> or 5) == 5)"],
        *["(<json> == <json>)", "(p.data.a + p.data.b > <int?>)", "(<json>[1:] != <json!>)"],
        *["(p.data.a * 2 != <json!>)", "(p.data.a >= 18446744073709551617)", "(<json> < <float>)"],
    ],
    "test": [
        *["<atom>"] * 4,
        *["(<atom> and <test>)", "(<test> or <atom>)", "(not <test>)"],
        *["(<int?> <= <int> < <int?>)", "(<str!> < <str> != <str?>)"],
    ],
}


def generate(rng, kind="test", depth=3):
    def fill(hole):
        name, mark = hole.groups()
        if mark == "!" or (mark == "?" and rng.random() < 0.6):
            return f"({rng.choice(CONSTANTS[name])!r})"
        return generate(rng, name, depth - (kind != "test"))

    leaf = kind in COLUMNS and (depth <= 0 or rng.random() < 0.35)
    return re.sub(r"<([a-z]+)([!?]?)>", fill, rng.choice(COLUMNS[kind] if leaf else RULES[kind]))

"""A translated expression, and its conversions between C and Python.

Cython's own coercions follow C, so the translator spells each one out.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from keepwarm.cython._types import (
    BOOL,
    COMPLEX,
    FLOAT,
    FLOAT32,
    FLOAT64,
    INT,
    INT64,
    UINT64,
    Array,
    Scalar,
)

UNKNOWN: Any = object()
Span = tuple[int, int]
SIZES = 0, 2**63 - 1
_FLOAT_BITS = 54  # With the sign.
_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


class Refusal(Exception):
    """A CompileError that lacks its place. Whoever knows the user's line adds it."""


@dataclass(frozen=True)
class Value:
    text: str
    """Cython that needs no brackets around it. For an int it has 64 bits, or raises."""
    kind: Scalar | None = None
    is_declared: bool = False
    """Whether an annotation made it a C number. Others must never raise for lack of bits."""
    constant: Any = UNKNOWN
    is_exact: bool = True
    """If not, it can fail where Python does not, or have another type. See `quick`."""
    is_mixed: bool = False
    """Whether it is a choice among types that compute differently. It can only be stored."""
    quick: Value | None = None
    """For an object: the same number in C, for where only a C number will do anyway."""

    span: Span = INT.limits
    """The least and the most that an int can be. Beyond 64 bits it may have the next two forms."""
    wide: str | None = None
    """In 128 bits."""
    wrapped: str | None = None
    """Its low 64 bits."""

    written: ast.expr | None = None
    """For an index: its expression."""
    array: Array | None = None
    view: str | None = None
    members: tuple[Value, ...] | None = None
    """For a tuple whose length is known."""

    @property
    def bits(self) -> int:
        """With the sign."""
        return max((~end if end < 0 else end).bit_length() for end in self.span) + 1

    @property
    def is_small_literal(self) -> bool:
        """Cython has quick paths for an object beside one."""
        return type(self.constant) in (int, float) and abs(self.constant) < 2**30

    @property
    def is_plain_object(self) -> bool:
        """Whether it is a variable of which Cython knows nothing."""
        return self.kind is None and self.constant is UNKNOWN and self.text.isidentifier()


def cast(c_type: str, text: str) -> str:
    return f"(<{c_type}>{text})"


def checked(call: str) -> str:
    """The result of a helper that gives a kw_checked."""
    return cast("long long", call)


def narrowed(wide: str) -> str:
    """In 64 bits, or else it raises."""
    return checked(f"kw_narrow({wide})")


def with_wide(value: Value, wide: str) -> Value:
    """An int whose three forms all come from this text of 128 bits."""
    return replace(value, text=narrowed(wide), wide=wide, wrapped=cast("long long", wide))


def literal(value: Any) -> Value:
    if type(value) is bool:
        return Value(repr(value), BOOL, constant=value)
    if type(value) is int and abs(value) < 2**63:
        digits = f"{value}{'LL' * (abs(value) >= 2**31)}"
        text = f"({digits})" if value < 0 else digits
        return Value(text, INT, constant=value, span=(value, value))
    if type(value) is int and 0 < value < 2**64:
        wide, low = cast("kw_wide", f"{value}ULL"), cast("long long", f"{value}ULL")
        text = narrowed(wide)
        return Value(text, INT, constant=value, span=(value, value), wide=wide, wrapped=low)
    if type(value) is float:
        size = "KW_NAN" if value != value else "KW_INF" if math.isinf(value) else repr(abs(value))
        return Value(f"(-{size})" if math.copysign(1, value) < 0 else size, FLOAT, constant=value)
    if type(value) is complex:
        parts = literal(value.real).text, literal(value.imag).text
        return Value(f"kw_complex({', '.join(parts)})", COMPLEX, constant=value)
    text = cast("object", f"({value:#x})") if type(value) is int else ascii(value)
    return Value("..." if value is ... else text, constant=value)


def settled(in_python: str, in_c: Value | None, operands: Sequence[Value]) -> Value:
    """The C form of an operation where it is exact, or else the Python form."""
    if in_c and in_c.is_exact and all(each.kind for each in operands):
        return in_c
    if in_c and in_c.kind == INT and not in_c.is_exact and not in_c.is_declared:
        in_c = None
    return Value(in_python, quick=in_c)


def in_c(values: Sequence[Value], takes_mixed: bool = False) -> list[Value] | None:
    """As operands in C."""
    found = [each.quick or each for each in values]
    return (
        found if all(each.kind and (takes_mixed or not each.is_mixed) for each in found) else None
    )


def boxed(value: Value) -> str:
    """As the object that Python would have."""
    kind, text = value.kind, value.text
    if kind is None:
        return text
    if not kind.is_numpy:
        return f"kw_box({value.wide})" if value.bits > 64 else cast("object", text)
    if kind.family == "b":
        return f"(kw_numpy_true if {text} else kw_numpy_false)"
    if kind.family == "c":
        return f"kw_type_{kind.name}({text})"
    if kind.family == "f":
        return f"kw_numpy_{kind.c}(kw_type_{kind.name}, {text})"
    return f"kw_numpy_int(kw_type_{kind.name}, {cast('long long', text)}, {kind.bits // 8})"


def untyped(value: Value) -> str:
    """As an object whose type Cython cannot tell, and so cannot treat in C's way."""
    return value.text if value.is_plain_object else f"kw_opaque({boxed(value)})"


def truth(value: Value) -> str:
    value = value.quick or value
    if value.kind is None or value.kind.family == "b":
        return value.text
    return f"({value.wide or value.text} != 0)"


def as_wide(value: Value) -> str:
    return value.wide or cast("kw_wide", value.text)


def as_int(value: Value) -> Value:
    """Any whole number as a Python int."""
    kind = value.kind
    assert kind
    if kind == INT:
        return value
    if kind == BOOL and value.constant is not UNKNOWN:
        return literal(int(value.constant))
    text = cast("long long", value.text)
    if kind != UINT64:
        return Value(text, INT, value.is_declared, is_exact=value.is_exact, span=kind.limits)
    wide = as_wide(value)
    return replace(value, text=narrowed(wide), kind=INT, span=kind.limits, wide=wide, wrapped=text)


def as_double(value: Value) -> str:
    if value.kind in (FLOAT, FLOAT64):
        return value.text
    return f"kw_to_double({value.wide})" if value.wide else cast("double", value.text)


def as_kind(value: Value, kind: Scalar) -> str:
    """For a C number of no higher family. An integer that does not fit raises OverflowError."""
    assert value.kind
    if value.kind == kind or value.kind.family == kind.family == "c":
        return value.text
    if kind.family == "b":
        return truth(value)
    if kind.family == "c":
        return f"kw_complex({as_double(value)}, 0.0)"
    if kind.family == "f":
        return cast("float", as_double(value)) if kind == FLOAT32 else as_double(value)
    whole = as_int(value)
    if kind.limits == INT.limits:
        return whole.text
    if always_fits(value, kind):
        return cast(kind.c, whole.wrapped or whole.text)
    low, high = (as_wide(literal(limit)) for limit in kind.limits)
    return cast(kind.c, f"kw_fit({as_wide(whole)}, {low}, {high}, b'{kind.name}')")


def always_fits(value: Value, kind: Scalar) -> bool:
    assert value.kind
    least, most = value.span if value.kind == INT else value.kind.limits
    return kind.limits[0] <= least and most <= kind.limits[1]


def quick_for(value: Value, kind: Scalar) -> Value | None:
    """The quick form of `x ** 0.5` fails on a complex result, which a complex place can hold."""
    quick = value.quick
    if quick and quick.is_mixed and kind.is_whole and (quick.kind != INT or quick.bits > 64):
        return None  # It may be an int that a float would round, or an np.uint64 that does not fit.
    return None if kind.family == "c" else value.quick


def converted(value: Value, kind: Scalar, subject: str) -> Value:
    """What a variable, a parameter or a result that is declared as `kind` makes of a value."""
    quick = quick_for(value, kind)
    if quick and quick.kind and (kind.family == "b" or _widens(quick.kind, kind)):
        value = quick
    if value.kind and (kind.family == "b" or _widens(value.kind, kind)):
        return Value(as_kind(value, kind), kind, is_declared=True)
    if value.kind or (kind.family != "b" and type(value.constant) in (str, bytes, type(None))):
        given = value.kind or type(value.constant).__name__
        raise Refusal(
            f"{subject} is declared as {kind}, and gets a value of type {given}",
            "Convert the value, or change the annotation.",
        )
    return replace(_declared(value.text, kind, subject), is_declared=True)


def _declared(text: str, kind: Scalar, subject: str) -> Value:
    """As `unboxed`, with errors that name the subject."""
    names = f"{subject.encode()!r}, b'{kind}'"
    if kind.family in "iu":
        call = f"kw_declared_int({text}, {kind.bits}, {kind.family == 'i'}, {names})"
        return Value(cast(kind.c, call), kind)
    return unboxed(text if kind.family == "b" else f"kw_inexact({text}, {names})", kind)


def _widens(source: Scalar, target: Scalar) -> bool:
    return _RANKS[source.family] <= _RANKS[target.family]


def unboxed(text: str, kind: Scalar) -> Value:
    if kind.family == "b":
        return Value(f"kw_truth({text})", kind)
    if kind.family == "c":
        return Value(cast(kind.c, f"kw_opaque({text})"), kind)
    if kind == UINT64:
        return Value(cast(kind.c, f"kw_as_unsigned({text})"), kind)
    if kind.family == "f":
        return Value(as_kind(Value(f"kw_as_double({text})", FLOAT), kind), kind)
    return Value(as_kind(Value(checked(f"kw_as_int({text})"), INT), kind), kind)


def read_now(value: Value) -> Value:
    """Has Cython evaluate it in its turn, and not after the calls that follow it."""
    kind = value.kind
    assert kind
    if kind.is_whole:
        return replace(value, text=cast(kind.c, f"kw_int_now({cast('long long', value.text)})"))
    now = "kw_complex_now({})" if kind.family == "c" else "kw_double(kw_double_now({}))"
    return replace(value, text=cast(kind.c, now.format(value.text)))


def unified(values: Sequence[Value]) -> list[Value] | None:
    """Numbers of one kind, for a choice among them. Inexact if their kinds were not the same."""
    numbers = in_c(values, takes_mixed=True)
    if numbers is None:
        return None
    kinds = {each.kind for each in numbers if each.kind}
    if len(kinds) == 1:
        return numbers
    is_mixed = any(each.is_mixed for each in numbers)
    is_mixed |= any(kind.is_numpy and kind not in (INT64, FLOAT64) for kind in kinds)
    if all(kind.is_whole for kind in kinds):
        inexact = (replace(as_int(each), is_exact=False, is_declared=True) for each in numbers)
        return [replace(each, is_mixed=is_mixed) for each in inexact]
    if any(kind.family == "c" for kind in kinds):
        return None
    kind = FLOAT64 if any(each.is_numpy for each in kinds) else FLOAT
    is_mixed |= any(n.kind and n.kind.is_whole and as_int(n).bits > _FLOAT_BITS for n in numbers)
    return [
        Value(as_double(each), kind, each.is_declared, is_exact=False, is_mixed=is_mixed)
        for each in numbers
    ]


def one_of(template: str, choices: Sequence[Value], wide_template: str | None = None) -> Value:
    """For `unified` numbers, and Cython with a `{}` for each that gives one of them."""
    kind = choices[0].kind
    assert kind
    span = min(each.span[0] for each in choices), max(each.span[1] for each in choices)
    is_exact = all(each.is_exact for each in choices)
    common = Value(
        "", kind, any(each.is_declared for each in choices), is_exact=is_exact, span=span
    )
    common = replace(common, is_mixed=any(each.is_mixed for each in choices))
    if common.bits > 64 and all(each.wide or each.bits <= 64 for each in choices):
        return with_wide(common, (wide_template or template).format(*map(as_wide, choices)))
    text = cast(kind.c, template.format(*(each.text for each in choices)))
    return replace(common, text=text, span=span if common.bits <= 64 else INT.limits)


class IndexProver(Protocol):
    def covers(self, array: Value, axis: int, index: Value) -> bool:
        """Whether the index needs no check of its own."""

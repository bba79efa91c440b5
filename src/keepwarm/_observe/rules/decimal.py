"""The context of `decimal`."""

from __future__ import annotations

import decimal
import operator

from keepwarm._observe.rules import differing

_NAMES = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
_values_of = operator.attrgetter(*_NAMES)


def _fields(context: decimal.Context) -> dict[str, object]:
    traps = sorted(signal.__name__ for signal, is_on in context.traps.items() if is_on)
    return dict(zip(_NAMES, _values_of(context), strict=True)) | {"traps": traps}


_TRAPS = [decimal.DivisionByZero, decimal.InvalidOperation, decimal.Overflow]
_USUAL = decimal.Context(28, decimal.ROUND_HALF_EVEN, -999999, 999999, 1, 0, [], _TRAPS)
_DEFAULTS = _fields(_USUAL)


def settings() -> dict[str, object]:
    context = decimal.getcontext()
    is_usual = _values_of(context) == _values_of(_USUAL) and context.traps == _USUAL.traps
    return {} if is_usual else differing(_fields(context), _DEFAULTS)

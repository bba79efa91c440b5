"""The context of `decimal`."""

from __future__ import annotations

import decimal

from keepwarm._observe.rules import differing


def _fields(context: decimal.Context) -> dict[str, object]:
    names = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
    traps = sorted(signal.__name__ for signal, is_on in context.traps.items() if is_on)
    return {name: getattr(context, name) for name in names} | {"traps": traps}


_TRAPS = [decimal.DivisionByZero, decimal.InvalidOperation, decimal.Overflow]
_DEFAULTS = _fields(decimal.Context(28, decimal.ROUND_HALF_EVEN, -999999, 999999, 1, 0, [], _TRAPS))


def settings() -> dict[str, object]:
    return differing(_fields(decimal.getcontext()), _DEFAULTS)

"""Fits a program to a device that has no float64."""

from __future__ import annotations

import re

# Results and messages carry each float as the bits of a double, even one that is a float32.
_BITS_OF_A_DOUBLE = re.compile(r"static inline long kw_bits\(double number\)\n\{.*?\n\}", re.DOTALL)
_BITS_OF_A_WIDENED_FLOAT = """\
static inline long kw_bits(float number)
{
    ulong bits = as_uint(number), exponent = bits >> 23 & 255, fraction = bits & 0x7fffff;
    if (exponent) {
        exponent = exponent == 255 ? 2047 : exponent + 896;
    } else if (fraction) {
        ulong shift = clz(fraction) - 40;
        exponent = 897 - shift;
        fraction = fraction << shift & 0x7fffff;
    }
    return as_long(bits >> 31 << 63 | exponent << 52 | fraction << 29);
}"""
_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)


def without_doubles(source: str) -> str | None:
    """None if the program computes with them."""
    source = _BITS_OF_A_DOUBLE.sub(_BITS_OF_A_WIDENED_FLOAT, source)
    return None if re.search(r"\bdouble\b", _COMMENT.sub("", source)) else source

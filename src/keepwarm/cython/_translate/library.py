"""The functions of Python, math and NumPy that have a form in C."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from keepwarm.cython._translate.arithmetic import binary, magnitude
from keepwarm.cython._translate.values import (
    SIZES,
    Value,
    always_fits,
    as_double,
    as_int,
    as_kind,
    boxed,
    cast,
    checked,
    in_c,
    one_of,
    settled,
    truth,
    unboxed,
    unified,
)
from keepwarm.cython._types import (
    BOOL,
    COMPLEX,
    FLOAT,
    FLOAT32,
    FLOAT64,
    INT,
    NUMPY_BOOL,
    NUMPY_SCALARS,
    Scalar,
)

# Those that Python takes from the C library. Its hypot, gamma and lgamma are its own.
_OF_ONE = {
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh"),
    *("atanh", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "erf", "erfc"),
}
OF_TWO = {"atan2", "pow", "fmod", "copysign"}
_TESTS = ("isnan", "isinf", "isfinite")
_ROUNDING = {"math.floor": "floor", "math.ceil": "ceil", "math.trunc": "trunc", "int": "trunc"}
_ROUNDING["round"] = "rint"
_NUMPY_OF_ONE = {name.replace("a", "arc", name[0] == "a"): name for name in _OF_ONE}
_NUMPY_OF_ONE |= {name: name for name in ("sqrt", "fabs", "floor", "ceil", "trunc", "rint")}


def call(name: str, arguments: Sequence[Value], in_python: str) -> Value:
    """`in_python` is the same call as Python would make it."""
    numbers = in_c(arguments, takes_mixed=name in ("min", "max", "float"))
    result = _of_numbers(name, numbers) if numbers else None
    if result and numbers:
        is_declared = result.is_declared or any(each.is_declared for each in numbers)
        is_exact = result.is_exact and all(each.is_exact for each in numbers)
        result = replace(result, is_declared=is_declared, is_exact=is_exact)
    elif of_objects := _of_objects(name, arguments, in_python):
        return of_objects
    return settled(in_python, result, arguments)


def _of_objects(name: str, arguments: Sequence[Value], in_python: str) -> Value | None:
    texts = ", ".join(map(boxed, arguments))
    match name, arguments:
        case "len", [Value(view=str(view))]:
            return Value(cast("long long", f"{view}.shape[0]"), INT, span=SIZES)
        case "len", [_]:
            return Value(cast("long long", f"kw_len({texts})"), INT, span=SIZES)
        case "ord", [_]:
            return Value(cast("long long", f"kw_ord({texts})"), INT, span=(0, sys.maxunicode))
        case "isinstance", [_, _]:
            return Value(f"kw_isinstance({texts})", BOOL)
        case "abs", [_]:
            return Value(f"kw_abs({texts})")
        case "min" | "max", [_, _] | [_, _, _]:
            return Value(f"kw_extreme_of_{len(arguments)}({name == 'max'}, {texts})")
        case "bool", [_]:
            return Value(f"kw_truth({texts})", BOOL)
    module, _, function = name.rpartition(".")
    if name == "float" or (module == "math" and function in {*_OF_ONE, *OF_TWO, "sqrt", "hypot"}):
        return unboxed(in_python, FLOAT)
    return None


def _of_numbers(name: str, numbers: list[Value]) -> Value | None:
    first, kind = numbers[0], numbers[0].kind
    assert kind
    if name in ("abs", "numpy.absolute") and len(numbers) == 1:
        return magnitude(first) if kind.is_numpy or name == "abs" else None
    if any(each.kind and each.kind.family == "c" for each in numbers):
        return None
    if name in ("min", "max") and len(numbers) > 1:
        return _extreme(name, numbers)
    if len(numbers) == 2:
        return _of_two(name, *numbers)
    if len(numbers) > 2:
        return None
    module, _, function = name.rpartition(".")
    real = as_double(first)
    if name in _ROUNDING:
        return _rounded(name, first, kind)
    if name == "float":
        return Value(real, FLOAT)
    if name == "bool":
        return Value(truth(first), BOOL)
    if function in _TESTS:
        return Value(f"kw_{function}({real})", BOOL if module == "math" else NUMPY_BOOL)
    if module == "numpy":
        return _of_numpy(function, first, kind)
    if name == "math.sqrt":
        return Value(f"kw_double(kw_sqrt({real}))", FLOAT)
    if name == "math.fabs":
        return Value(f"kw_c_fabs({real})", FLOAT)
    if module == "math" and function in _OF_ONE:
        return Value(f"kw_math(kw_c_{function}, b'{function}', {real})", FLOAT)
    return None


def _rounded(name: str, value: Value, kind: Scalar) -> Value | None:
    if kind.is_whole:
        return as_int(value) if name == "int" or not kind.is_numpy else None
    if kind == FLOAT32 and name != "int":
        return None
    real = as_double(value)
    real = real if _ROUNDING[name] == "trunc" else f"kw_c_{_ROUNDING[name]}({real})"
    return Value(checked(f"kw_truncate({real})"), INT, is_declared=True, is_exact=False)


def _of_two(name: str, a: Value, b: Value) -> Value | None:
    module, _, function = name.rpartition(".")
    reals = f"{as_double(a)}, {as_double(b)}"
    if name == "complex":
        return Value(f"kw_complex({reals})", COMPLEX)
    if name == "pow":
        return binary("**", a, b)
    if module == "math" and function in OF_TWO:
        return Value(f"kw_math2(kw_c_{function}, b'{function}', {reals})", FLOAT)
    return None


def _of_numpy(function: str, value: Value, kind: Scalar) -> Value | None:
    if function in _NUMPY_OF_ONE and kind.family == "f":
        result = FLOAT32 if kind == FLOAT32 else FLOAT64
        if result == FLOAT64 or function in ("sqrt", "fabs"):
            return Value(cast(result.c, f"kw_c_{_NUMPY_OF_ONE[function]}({value.text})"), result)
    if target := NUMPY_SCALARS.get(function):
        is_checked = kind == INT and target.family != "b"
        if not target.is_whole or is_checked or (kind.is_whole and always_fits(value, target)):
            return Value(cast(target.c, as_kind(value, target)), target)
    return None


def _is_safe_beside_float32(value: Value) -> bool:
    if value.kind and value.kind.is_numpy:
        return True
    known = value.constant
    return type(known) in (int, float) and abs(known) < 2**15 and known * 256 % 1 == 0


def _extreme(name: str, numbers: list[Value]) -> Value | None:
    # NumPy rounds a Python number to float32 before it compares them.
    has_float32 = any(each.kind == FLOAT32 for each in numbers)
    if has_float32 and not all(map(_is_safe_beside_float32, numbers)):
        return None
    choices = unified(numbers)
    if choices is None or (kind := choices[0].kind) is None:
        return None

    def template(family: str) -> str:
        return reduce(lambda first, _: f"kw_{name}_{family}({first}, {{}})", choices[1:], "{}")

    family = "double" if kind.family == "f" else "wide" if kind.name == "uint64" else "signed"
    return one_of(template(family), choices, template("wide"))

"""The C types that annotations declare."""

from __future__ import annotations

import re
import struct
import sys
from types import FrameType, FunctionType
from typing import Any

from keepwarm._events import warn_once
from keepwarm._introspection import closure_values, defaults_of
from keepwarm._native.annotation_parser import ArrayAnnotation, MisspeltError, parse
from keepwarm._native.annotations import LocalAnnotations, header_annotations
from keepwarm.cython._errors import error_at
from keepwarm.cython._types import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    MAX_RANK,
    NUMPY_SCALARS,
    PYTHON_SCALARS,
    Declared,
    DeclaredArray,
    Scalar,
    is_plain_number,
    numpy_scalar,
)
from keepwarm.syntax._nodes import mangle
from keepwarm.syntax._recompile import FUTURE_ANNOTATIONS, owner_of

_C_INTEGERS = {"char": "b", "short": "h", "int": "i", "long": "l", "longlong": "q"}
_C_NAMES = {
    f"{prefix}{name}": f"{family}{struct.calcsize(letter) * 8}"
    for name, letter in _C_INTEGERS.items()
    for prefix, family in zip(
        ("", "signed", "s", "unsigned", "u"), ["int"] * 3 + ["uint"] * 2, strict=True
    )
}
_C_NAMES |= {"float": "float32", "double": "float64", "bint": "bool", "unsigned": "uint32"}
_C_NAMES |= dict.fromkeys(("complex", "doublecomplex", "cdouble"), "complex128")
_C_NAMES |= dict.fromkeys(("Py_ssize", "ssize", "intp"), "int64")
_C_NAMES |= dict.fromkeys(("size", "uintp"), "uint64")
# Types that Cython or NumPy has, and whose arrays are left to NumPy.
_WITHOUT_VIEW = ("object", "floatcomplex", "complex64", "longdouble", "float16")
_AS_PYTHON = {"bool": BOOL, "int64": INT, "float64": FLOAT, "complex128": COMPLEX}

_USUAL = ("np", "numpy", "npt", "NDArray", "ndarray")


def enclosing_values(function: FunctionType, notes: LocalAnnotations) -> dict[str, Any]:
    """Call it at decoration. Python may keep no cell for a name that only an annotation uses."""
    code = function.__code__
    if "." not in code.co_qualname:
        return {}
    values = dict.fromkeys(n for note in notes or () for n in note.outer if n not in _USUAL)
    texts = [note.text for note in notes or ()]
    if code.co_flags & FUTURE_ANNOTATIONS:
        texts += map(str, function.__annotations__.values())
    names = set(re.findall(r"\w+", " ".join(texts)))
    frame: FrameType | None = sys._getframe(1) if names else None
    while frame and not any(each is code for each in frame.f_code.co_consts):
        frame = frame.f_back
    variables = frame.f_locals if frame else {}
    return values | {name: variables[name] for name in names if name in variables}


def declarations_of(
    function: FunctionType, notes: LocalAnnotations, enclosing: dict[str, Any]
) -> dict[str, Declared]:
    """For the parameters, the locals and "return"."""
    code, header = function.__code__, header_annotations(function)
    if notes is None and header:
        warn_once(
            f"{function.__qualname__} has no source that matches its code, so annotations on its "
            "locals are not seen, and they stay Python objects."
        )
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    written = [(n, header[n], code.co_firstlineno) for n in (*named, "return") if n in header]
    # As with a parameter's default, `x: float = None` is an old way to write Optional.
    typed = (note for note in notes or () if not note.is_given_none)
    written += ((mangle(note.name, owner_of(code)), note.text, note.line) for note in typed)
    found: dict[str, Declared] = {}
    scope, defaults = _Scope(function, enclosing), defaults_of(function)
    for name, annotation, line in written:
        try:
            declared = _declared_by(annotation, scope)
        except MisspeltError as fault:
            advice = 'Write one such as "double[:, ::1]" or NDArray[np.float64].'
            raise error_at(code, line, f"the type of {name!r} {fault}", advice) from None
        # `n: int = None` and `limit: int = math.inf` say that it is not always an int. So does
        # a default such as an IntEnum's member, which would lose its class.
        default = defaults.get(name, 0)
        is_loose = isinstance(declared, Scalar) and not (
            declared.takes(default) and is_plain_number(default)
        )
        if declared is None or is_loose:
            continue
        if found.setdefault(name, declared) != declared:
            problem = f"{name!r} is declared as {declared} here, and as {found[name]} before"
            raise error_at(code, line, problem, "Give the two values different names.")
    return found


def _declared_by(written: Any, scope: _Scope) -> Declared | None:
    found = parse(written, lambda text: _named_scalar(text, scope) or _evaluated(text, scope))
    if isinstance(found, ArrayAnnotation):
        if isinstance(found.element, str):
            return DeclaredArray(
                _element(found.element, scope), found.rank, found.order, found.is_const
            )
        rank = found.rank if found.rank and found.rank <= MAX_RANK else None
        return DeclaredArray(numpy_scalar(found.element), rank)
    if isinstance(found, type):
        return PYTHON_SCALARS.get(found) or numpy_scalar(found)
    return found if isinstance(found, Scalar) else None


def _named_scalar(text: str, scope: _Scope) -> Scalar | None:
    # Python's own names, and the user's, mean what they do in Python.
    is_python = (
        text in ("int", "float", "complex", "bool") or text in scope or text in scope.globals
    )
    scalar = None if is_python or not re.fullmatch(r"[\w. ]+", text) else _c_scalar(text)
    if scalar and text.partition(".")[0] in ("np", "numpy", "cnp"):
        return scalar
    return scalar and _AS_PYTHON.get(scalar.name, scalar)


def _c_scalar(text: str) -> Scalar | None:
    module, _, name = "".join(text.split()).rpartition(".")
    if module not in ("", "np", "numpy", "cnp", "cython"):
        return None
    if module not in ("", "cython"):  # NumPy's int and float are not C's.
        name = {"int_t": "int64", "uint": "uint64", "float_t": "float64"}.get(name, name)
    name = name.removesuffix("_t").removeprefix("npy_")
    return NUMPY_SCALARS.get(_C_NAMES.get(name, name))


def _element(text: str, scope: _Scope) -> Scalar | None:
    if scalar := _c_scalar(text) or numpy_scalar(_evaluated(text, scope)):
        return scalar
    if "".join(text.split()).rpartition(".")[2].removesuffix("_t") in _WITHOUT_VIEW:
        return None
    raise MisspeltError(f"has elements of {text!r}, which is not a C type")


class _Scope(dict[str, Any]):
    """Cells, and the usual names for NumPy where only a type checker imports them."""

    def __init__(self, function: FunctionType, enclosing: dict[str, Any]) -> None:
        super().__init__(enclosing | closure_values(function))
        self.globals = function.__globals__

    def __missing__(self, name: str) -> Any:
        if name in self.globals or name not in _USUAL:
            raise KeyError(name)
        import numpy.typing

        usual = {"npt": numpy.typing, "NDArray": numpy.typing.NDArray, "ndarray": numpy.ndarray}
        return usual.get(name, numpy)


def _evaluated(text: str, scope: _Scope) -> object:
    try:
        return eval(text, scope.globals, scope)
    except Exception:  # Python never evaluates it, so it may be anything.
        return None

"""The C types that annotations declare."""

from __future__ import annotations

import re
import struct
import sys
from types import FrameType, FunctionType, UnionType
from typing import Annotated, Any, Final, Union, get_args, get_origin

from keepwarm._events import warn_once
from keepwarm._introspection import Unbound, closure_values, defaults_of
from keepwarm._native.annotations import Notes, array_arguments, header_annotations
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
    Order,
    Scalar,
    Wanted,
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

_VIEW = r"(const\s+)?([\w. ]+?)\s*\[([\s:,1]*:[\s:,1]*)\]"
_BUFFER = r"(?:\w+\.)?ndarray\s*\[\s*([\w. ]+?)\s*((?:,\s*\w+\s*=[^,\]]+|,\s*\d+\s*)*)\]"
_MOST_ALIASES = 20
_USUAL = ("np", "numpy", "npt", "NDArray", "ndarray")


class _Misspelt(Exception):
    pass


def enclosing_values(function: FunctionType, notes: Notes) -> dict[str, Any]:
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
    function: FunctionType, notes: Notes, enclosing: dict[str, Any]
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
        except _Misspelt as fault:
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
    for _ in range(_MOST_ALIASES):
        origin, arguments = get_origin(written), get_args(written)
        if isinstance(written, str):
            if declared := _in_cythons_spelling(written.strip(), scope):
                return declared
            written = _evaluated(written.strip(), scope)
        elif origin is Annotated or origin is Final:
            written = arguments[0]
        elif origin is Union or origin is UnionType:
            others = [each for each in arguments if each is not type(None)]
            declared = _declared_by(others[0], scope) if len(others) == 1 else None
            return declared if isinstance(declared, Wanted) else None
        elif type(written).__name__ == "TypeAliasType":
            written = written.__value__
        elif type(written).__name__ == "ForwardRef":
            written = written.__forward_arg__
        elif type(written).__module__ == "Cython.Shadow":
            written = _shadow_text(written)
        else:
            return _declared_by_object(written)
    return None


def _shadow_text(written: Any) -> str:
    """For `cython.int` and `cython.double[:, :]`."""
    text = repr(written)
    return text if "[" in text else f"cython.{text}"


def _declared_by_object(written: Any) -> Declared | None:
    if written is getattr(sys.modules.get("numpy"), "ndarray", Unbound):
        return Wanted()
    if arguments := array_arguments(written):
        shape, scalar = arguments
        axes = get_args(shape)
        rank = len(axes) if 0 < len(axes) <= MAX_RANK and ... not in axes else None
        return Wanted(numpy_scalar(scalar), rank)
    if isinstance(written, type):
        return PYTHON_SCALARS.get(written) or numpy_scalar(written)
    return None


def _in_cythons_spelling(text: str, scope: _Scope) -> Declared | None:
    if view := re.fullmatch(_VIEW, text):
        axes = ["".join(axis.split()) for axis in view[3].split(",")]
        order: Order = "C" if axes[-1] == "::1" else "F" if axes[0] == "::1" else "any"
        if set(axes) - {":", "::1", "::"} or axes.count("::1") != (order != "any"):
            raise _Misspelt(f"has axes that Cython does not: {text!r}")
        return Wanted(_element(view[2], scope), len(axes), order, bool(view[1]))
    if buffer := re.fullmatch(_BUFFER, text):
        rank = re.search(r"(?:ndim\s*=|^,)\s*(\d+)", buffer[2])
        mode = re.search(r"mode\s*=\s*['\"](c|f)", buffer[2])
        order = "any" if not mode else "C" if mode[1] == "c" else "F"
        if buffer[1] != "Any":
            return Wanted(_element(buffer[1], scope), int(rank[1]) if rank else 1, order)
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
    raise _Misspelt(f"has elements of {text!r}, which is not a C type")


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

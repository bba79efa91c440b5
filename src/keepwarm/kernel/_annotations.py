"""The types that annotations and `types=` declare."""

from __future__ import annotations

import linecache
import re
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from keepwarm._events import warn_once
from keepwarm._introspection import closure_values
from keepwarm._native.annotation_parser import ArrayAnnotation, MisspeltError, parse
from keepwarm._native.annotations import (
    forget_lines,
    header_annotations,
    local_annotations,
)
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._types import PYTHON_SCALARS, Array, Scalar, element_of

Declared = Scalar | Array
ANY_RANK = -1

# Finds every annotated local, and a little more.
_ANNOTATED = r"(?:^|[;:])[\s(]*(?!(?:else|try|finally)\b)\w+[\s)]*:\s*[^\s#]"
_of_locals: weakref.WeakKeyDictionary[FunctionType, tuple[CodeType, dict[str, str] | None]]
_of_locals = weakref.WeakKeyDictionary()


def declared_by(written: Any, resolve: Callable[[str], object] | None = None) -> Declared | None:
    """None for what says nothing that a kernel can use, such as `np.ndarray` or `Callable`."""
    try:
        found = parse(written, resolve or _named)
    except MisspeltError:
        return None
    if not isinstance(found, ArrayAnnotation):
        return _declared_by_object(found)
    is_text = isinstance(found.element, str)
    scalar = _declared_by_object(_named(found.element) if is_text else found.element)
    if not isinstance(scalar, Scalar) or found.may_be_none:
        return None
    return Array(scalar.numpy, (is_text and found.rank) or ANY_RANK, found.order or "C")


def _declared_by_object(found: Any) -> Declared | None:
    if isinstance(found, type) and found in PYTHON_SCALARS:
        return PYTHON_SCALARS[found]
    is_numpy = isinstance(found, type) and found in np.sctypeDict.values()
    element = element_of(np.dtype(found)) if is_numpy or isinstance(found, np.dtype) else None
    return element if isinstance(element, Scalar | None) else Array(element, ANY_RANK, "C")


def _evaluated(text: str, function: FunctionType) -> object:
    try:
        return eval(text, function.__globals__, closure_values(function))
    except Exception:  # Then it may still be in our own spelling, such as "float64".
        return _named(text)


def _named(text: str) -> object:
    name, plain = text.removeprefix("np."), (bool, int, float, complex)
    return {each.__name__: each for each in plain}.get(name) or np.sctypeDict.get(name)


def conform_to(name: str, declared: Declared, actual: Declared) -> Declared:
    """The type that a value takes under a declaration."""
    if isinstance(declared, Array) and isinstance(actual, Array):
        if declared.element == actual.element and declared.ndim in (ANY_RANK, actual.ndim):
            return actual
    elif isinstance(declared, Scalar) and isinstance(actual, Scalar):
        ranks = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
        if ranks[actual.kind] <= ranks[declared.kind]:
            # `float` says how wide it is, and an array's element divides by zero as before.
            return declared._replace(python=declared.python and actual.python)
    wanted = str(declared)
    if isinstance(declared, Array) and declared.ndim == ANY_RANK:
        wanted = f"an array of {declared.element}"
    subject = "the result" if name == "return" else repr(name)
    raise Refusal(
        f"{subject} is declared as {wanted}, and gets {actual}",
        "Convert the value, or change the declaration.",
    )


def declarations_of(function: FunctionType) -> dict[str, Declared]:
    """For the parameters, the locals and "return"."""
    written, texts = header_annotations(function), note_local_annotations(function)
    found = {}
    for name, annotation in (written | (texts or {})).items():
        try:
            if declared := declared_by(annotation, lambda text: _evaluated(text, function)):
                found[name] = declared
        except Refusal:
            continue  # Not a type that kernels have, such as np.str_: the value decides.
    return found


def warn_of_unseen_locals(function: FunctionType) -> None:
    """For a function that is being compiled."""
    code = function.__code__
    has_locals = code.co_cellvars or code.co_nlocals > code.co_argcount + code.co_kwonlyargcount
    if has_locals and note_local_annotations(function) is None and header_annotations(function):
        warn_once(
            f"{function.__qualname__} has no source that matches its code, so annotations on its "
            "locals are not seen. Give their types with types=, if they have any."
        )


def note_local_annotations(
    function: FunctionType, known: dict[str, str] | None = None
) -> dict[str, str] | None:
    """As text, from the source as it stood at the first asking. None if no source matches."""
    code = function.__code__
    if function not in _of_locals or _of_locals[function][0] is not code:
        _of_locals[function] = code, _read_local_annotations(function) if known is None else known
    return _of_locals[function][1]


def _read_local_annotations(function: FunctionType) -> dict[str, str] | None:
    code = function.__code__
    forget_lines(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    if lines and _plainly_has_none(code, lines):
        return {}
    notes = local_annotations(function) if lines else None
    return None if notes is None else {note.name: note.text for note in notes}


def _plainly_has_none(code: CodeType, lines: list[str]) -> bool:
    """Spares most warm starts the parsing. An edit since the import may have moved the function."""
    last = max(line or 0 for _, _, line in code.co_lines())
    first, *rest = lines[code.co_firstlineno - 1 : last] or [""]
    if not first.lstrip().startswith(("@", f"def {code.co_name}")):
        return code.co_name == "<lambda>"
    return not re.search(_ANNOTATED, "".join(rest) or first, re.MULTILINE)

"""The functions that go into one extension: their part of the key, and the guards on it.

Compiled code reads globals and cells when it runs, as Python does. So the key holds only what the
translator is told about a name (its `GlobalMeaning`), and never the value of the user's data.
"""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Sequence
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any, Literal, NamedTuple

from keepwarm._fingerprint import Guards, Parts, Walk, digest_of_text, dotted_name
from keepwarm._fingerprint.bytecode import CodeSummary
from keepwarm._introspection import Unbound, cell_value, cells_of
from keepwarm._native.host import add_host, digest_of_folder
from keepwarm.cython._arguments import Signature
from keepwarm.cython._types import PYTHON_SCALARS, Declared, Scalar, numpy_scalar

Path = tuple[str, ...]
"""A global or a cell, and attributes of modules: ("np", "sqrt")."""

_LIBRARIES = ("builtins", "math", "numpy")


class Options(NamedTuple):
    boundscheck: bool
    wraparound: bool


class GlobalMeaning(NamedTuple):
    sort: Literal["jit", "library", "constant", "number"]
    detail: Any
    """The unit's number, a name such as "math.sqrt", the value, or the number's Scalar."""


class Unit(NamedTuple):
    """One jitted function."""

    function: Any
    options: Options
    declared: dict[str, Declared]
    meanings: dict[Path, GlobalMeaning]


class JitDependencies:
    def __init__(self, root: Any) -> None:
        self.units: list[Unit] = []
        self._fixed = Guards()
        self._numbers: dict[tuple[int, str], tuple[Any, str, Scalar]] = {}
        self._jitted = [root]
        self._walk = Walk()
        for jitted in self._jitted:  # It grows.
            self._add(jitted)
        self._walk.bind(
            "cython translator", (digest_of_folder(os.path.dirname(__file__)), __debug__)
        )
        self.functions = tuple(unit.function for unit in self.units)
        self.guards = self._guards_now()

    def renew(self) -> bool:
        """Whether the key still holds. A number may have been rebound to another of its type."""
        if self.guards.hold():
            return True
        numbers = self._numbers.values()
        if self._fixed.hold() and all(_number(_read(h, n)) == kind for h, n, kind in numbers):
            self.guards = self._guards_now()
            return True
        return False

    def parts(self, signature: Signature) -> Parts:
        walk = Walk()
        add_host(walk)
        spelled = ", ".join(repr(each) for each in signature if each)
        exact = [each and (each.element.name, repr(each)) for each in signature]
        walk.add("signature", repr(exact), note=f"({spelled})")
        walk.parts.update(self._walk.parts)
        return walk.parts

    def calls(self, caller: int, callee: int) -> bool:
        """Whether one unit can lead to another."""
        found = [caller]
        for number in found:
            called = (m.detail for m in self.units[number].meanings.values() if m.sort == "jit")
            found += [each for each in set(called) if each not in found]
        return callee in found

    def _guards_now(self) -> Guards:
        guards, fixed = Guards(), self._fixed
        guards.items, guards.cells = list(fixed.items), list(fixed.cells)
        guards.attributes, guards.sizes = fixed.attributes, fixed.sizes
        for holder, name, _ in self._numbers.values():
            _watch(guards, holder, name)
        return guards

    def _add(self, jitted: Any) -> None:
        function = jitted.__wrapped__
        code, summary = function.__code__, CodeSummary(function.__code__)
        unit = Unit(function, jitted._options, jitted._declared(), {})
        self.units.append(unit)
        # Giving defaults to a function that had none changes no call that worked.
        for attribute in ("__code__", "__defaults__", "__kwdefaults__"):
            if value := getattr(function, attribute):
                self._fixed.attributes.append((function, attribute, value))
        cells = cells_of(function)
        for use in summary.global_uses:
            is_builtin = use[0] not in function.__globals__
            holder = function.__builtins__ if is_builtin else function.__globals__
            if use[0] not in cells and self._follow(unit, holder, use) and is_builtin:
                _watch(self._fixed, function.__globals__, use[0])
        for use in summary.free_uses:
            if use[0] in cells:
                self._follow(unit, cells[use[0]], use)

        name = self._walk.name(jitted, dotted_name(function))
        defaults = len(function.__defaults__ or ()), sorted(function.__kwdefaults__ or ())
        self._walk.bind(f"code {name}", (summary.digest, defaults, tuple(summary.objects)))
        digests = self._walk.parts.digests
        digests[f"annotations of {name}"] = digest_of_text(repr(sorted(unit.declared.items())))
        if docstrings := _inner_docstrings(code):
            digests[f"inner docstrings of {name}"] = digest_of_text(ascii(docstrings))
        digests[f"options of {name}"] = digest_of_text(repr(unit.options))
        for path, meaning in unit.meanings.items():
            digests[f"name {'.'.join(path)} in {name}"] = digest_of_text(repr(meaning))

    def _follow(self, unit: Unit, holder: Any, use: Sequence[str]) -> bool:
        """Note what a path means, if anything, and guard each step of it."""
        steps = []
        for length, name in enumerate(use, start=1):
            steps.append((holder, name))
            value = _read(holder, name)
            if type(value) is ModuleType:
                holder = vars(value)
                continue
            path = tuple(use[:length])
            if path in unit.meanings or not (meaning := self._meaning(holder, value)):
                return False
            unit.meanings[path] = meaning
            if meaning.sort == "number":
                self._numbers[id(holder), name] = (*steps.pop(), meaning.detail)
            for step in steps:
                _watch(self._fixed, *step)
            return True
        return False

    def _meaning(self, holder: Any, value: Any) -> GlobalMeaning | None:
        if isinstance(value, type(self._jitted[0])):
            if value not in self._jitted:
                self._jitted.append(value)
            return GlobalMeaning("jit", self._jitted.index(value))
        if kind := _number(value):
            is_standard = isinstance(holder, dict) and holder.get("__name__") in _LIBRARIES
            if is_standard and type(value) is float and value in (math.pi, math.e, math.inf):
                return GlobalMeaning("constant", value)
            return GlobalMeaning("number", kind)
        return GlobalMeaning("library", name) if (name := _library_name(value)) else None


def _inner_docstrings(code: CodeType) -> list[tuple[str, str]]:
    """A fingerprint leaves them out, but they are compiled in, and code may read them."""
    found = []
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            first = [each for each in inner.co_consts[:1] if isinstance(each, str)]
            found += [(inner.co_name, each) for each in first] + _inner_docstrings(inner)
    return found


def _read(holder: Any, name: str) -> Any:
    return cell_value(holder) if isinstance(holder, CellType) else holder.get(name, Unbound)


def _watch(guards: Guards, holder: Any, name: str) -> None:
    if isinstance(holder, CellType):
        guards.cells.append((holder, cell_value(holder)))
    else:
        guards.items.append((holder, name, holder.get(name, Unbound)))


def _number(value: Any) -> Scalar | None:
    kind = type(value)
    if kind is int and not -(2**63) <= value < 2**63:
        return None
    if kind.__module__ == "numpy":
        scalar = numpy_scalar(kind)
        return scalar if scalar and kind.__name__ == scalar.name else None
    return PYTHON_SCALARS.get(kind) if type(kind) is type else None


def _library_name(value: Any) -> str | None:
    """For a function or class of Python, math or NumPy that is the library's own."""
    kind = type(value)
    if kind is FunctionType:
        module = str(value.__globals__.get("__name__")).partition(".")[0]
    elif kind is BuiltinFunctionType or kind is type:
        module = str(value.__module__).partition(".")[0]
    elif kind.__module__ == "numpy" and kind.__name__ in ("ufunc", "_ArrayFunctionDispatcher"):
        module = "numpy"
    else:
        return None
    name = value.__name__
    if module not in _LIBRARIES or vars(sys.modules[module]).get(name) is not value:
        return None
    return f"{module}.{name}".removeprefix("builtins.")

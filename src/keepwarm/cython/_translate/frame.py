"""The state of one function's translation: its variables, its temporaries and its lines.

A local without an annotation gets a C type only where nothing could tell: when every value that it
is given has that very type. The translator assumes so, and goes over it again if not.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from keepwarm.cython._reach import GlobalMeaning, Path
from keepwarm.cython._translate.scopes import Scope
from keepwarm.cython._translate.values import (
    UNKNOWN,
    IndexProver,
    Span,
    Value,
    as_wide,
    boxed,
    cast,
    unboxed,
    with_wide,
)
from keepwarm.cython._types import INT, Array, Declared, DeclaredArray, Kind, Scalar

if TYPE_CHECKING:
    from keepwarm.cython._translate.module import Module, Variant

RESERVED = {"cdef", "cpdef", "ctypedef", "cimport", "include", "DEF", "IF", "ELIF", "ELSE"}
RESERVED |= {"NULL", "sizeof", "typeid"}
"""Cython does not take these as keywords in a call, nor most of them after a dot."""
_KEYWORDS = {*RESERVED, "cython", "__class__"}
# Cython reads these as types, or the generated code needs them.
_TAKEN = {
    *("range", "object", "list", "dict", "bint", "char", "short", "int", "long", "float", "double"),
    *("complex", "signed", "unsigned", "const", "volatile", "void", "size_t", "Py_ssize_t", "api"),
    *("public", "readonly", "extern", "inline", "struct", "union", "enum", "fused", "packed"),
    *("cppclass", "nogil", "gil", "noexcept", "operator", "new", "namespace", "property", "by"),
}


def parameter(name: str) -> str:
    """For an inner function, where a name alone could be read as a type."""
    return f"object {name}" if name in _TAKEN else name


class Line(NamedTuple):
    depth: int
    text: str
    statement: ast.stmt | None


@dataclass
class InferredTypes:
    kinds: dict[str, Kind | None] = field(default_factory=dict)
    spans: dict[str, Span] = field(default_factory=dict)
    noisy: set[ast.AST] = field(default_factory=set)
    """Loops and functions that may run Python code, which could rebind a global."""
    has_changed: bool = False
    """Whether an assumption proved wrong in this pass, so that its lines are of no use."""


@dataclass
class Region:
    """A loop or function that reads each global number once, before it starts."""

    preamble: list[Line]
    depth: int
    numbers: dict[Path, Value] = field(default_factory=dict)


class Frame:
    def __init__(
        self,
        module: Module,
        variant: Variant,
        scope: Scope,
        lessons: InferredTypes,
        parent: Frame | None = None,
    ) -> None:
        self.module, self.variant, self.scope = module, variant, scope
        self.unit = module.reach.units[variant.number]
        self.lessons, self.parent = lessons, parent
        self.declared: dict[str, Declared] = {} if parent else module.declared(variant.number)
        self.kinds = {} if parent else lessons.kinds
        self.fixed_arrays: set[str] = set()
        """Variables whose annotation alone decides their view."""
        self.declarations: dict[str, str] = {}
        self.lines: list[Line | list[Line]] = []
        self.depth: int = parent.depth + 1 if parent else 1
        self.statement_now: ast.stmt | None = parent.statement_now if parent else None
        self.shadows: list[dict[str, str]] = []
        """The variables of the comprehensions and lambdas around the present expression."""
        self.is_deferred = False
        """Whether the present expression runs later, as a lambda's body does."""
        self.has_calls = False
        self.noise = 0
        self.lines_in_c: set[int] = parent.lines_in_c if parent else set()
        self.lines_in_python: set[int] = parent.lines_in_python if parent else set()
        self.region: Region | None = None
        self.bounds: IndexProver | None = None
        self.stand_ins: dict[str, Value] = {}
        self.held_objects: list[str] = []
        self._temporaries: int = 0

    @property
    def context(self) -> str:
        return f"kw_functions, {self.variant.number}"

    def note_work(self, node: ast.AST | None, is_in_python: bool, value: Value) -> None:
        """Keep the lines that have an operation in C, and those that have one on objects."""
        if isinstance(node, ast.BinOp | ast.AugAssign | ast.Compare | ast.Subscript | ast.Call):
            if is_in_python:
                self.lines_in_python.add(node.lineno)
            elif (value.kind or value.quick) and value.constant is UNKNOWN:
                self.lines_in_c.add(node.lineno)

    def emit(self, text: str) -> None:
        self.lines.append(Line(self.depth, text, self.statement_now))

    @contextmanager
    def indented(self, header: str) -> Iterator[None]:
        self.emit(f"{header}:")
        self.depth += 1
        before = len(self.lines)
        yield
        if not any(self.lines[before:]):
            self.emit("pass")
        self.depth -= 1

    def fresh_name(self, label: str = "") -> str:
        if self.parent:
            return self.parent.fresh_name(label)
        self._temporaries += 1
        return f"kw_{self._temporaries}{label and '_'}{label}"

    def temporary(self, c_type: str = "object") -> str:
        name = self.fresh_name()
        if c_type == "object":
            self.held_objects.append(name)
        else:
            self.declarations[name] = c_type
        return name

    def held(self, value: Value, copy: bool = True) -> Value:
        """Evaluate it now, for use later or twice. Without `copy`, a variable stands for itself."""
        if value.constant is not UNKNOWN or (not copy and value.text.isidentifier()):
            return value
        if value.kind is None:
            self.emit(f"{(name := self.temporary())} = {value.text}")
            return Value(name, array=value.array)
        if value.wide:
            self.emit(f"{(wide := self.temporary('kw_wide'))} = {as_wide(value)}")
            return with_wide(value, wide)
        self.emit(f"{(name := self.temporary(value.kind.c))} = {value.text}")
        return replace(
            value, text=name, span=value.span if value.bits <= 64 else INT.limits, wrapped=None
        )

    def spelled(self, name: str) -> str:
        # An inner function's parameters may be passed by name, so they keep theirs if they can.
        is_taken = name in _KEYWORDS or (name in _TAKEN and (not self.parent or name == "range"))
        return f"kw_my_{name}" if is_taken or name.lower().startswith("kw_") else name

    def owner_of(self, name: str) -> Frame | None:
        """The function whose local it is. None for a global, or a cell from outside."""
        if name in self.scope.locals:
            return self
        return (
            self.parent.owner_of(name) if self.parent and name not in self.scope.globals else None
        )

    def shadow_of(self, name: str) -> str | None:
        return next((each[name] for each in reversed(self.shadows) if name in each), None)

    def cell_of(self, name: str) -> int | None:
        if name in self.scope.globals:
            return None
        if self.parent:
            return self.parent.cell_of(name)
        free = self.unit.function.__code__.co_freevars
        return free.index(name) if name in free else None

    def path_of(self, node: ast.expr) -> Path | None:
        if isinstance(node, ast.Attribute):
            return (path := self.path_of(node.value)) and (*path, node.attr)
        if isinstance(node, ast.Name) and not (self.shadow_of(node.id) or self.owner_of(node.id)):
            is_cell = node.id in self.unit.function.__code__.co_freevars
            is_rebound = node.id in self.module.rebound(self.variant.number)
            if not is_rebound and is_cell == (self.cell_of(node.id) is not None):
                return (node.id,)
        return None

    def meaning_of(self, node: ast.expr) -> GlobalMeaning | None:
        return self.unit.meanings.get(self.path_of(node) or ())

    def library_name(self, node: ast.expr) -> str | None:
        meaning = self.meaning_of(node)
        return meaning.detail if meaning and meaning.sort == "library" else None

    def kind_of(self, name: str) -> Kind | None:
        """For a local. One that has been given no value so far stays an object."""
        return self.kinds.setdefault(name, None)

    def read(self, node: ast.Name) -> Value:
        name = node.id
        if shadow := self.shadow_of(name):
            return Value(shadow)
        if name in self.stand_ins:
            return self.stand_ins[name]
        owner = self.owner_of(name)
        if owner is None:
            cell = self.cell_of(name)
            if cell is None:
                return Value(f"kw_global({self.context}, {name!a})")
            return Value(f"kw_free({self.context}, {cell}, {name!a})")
        text, kind = owner.spelled(name), owner.kind_of(name)
        is_unsure = node in owner.scope.unsure
        if isinstance(kind, Scalar):
            if is_unsure:
                text = cast(kind.c, f"({text} if kw_has_{name} else kw_unbound({name!a}))")
            span = owner.lessons.spans.get(name, INT.limits)
            return Value(text, kind, is_declared=name in owner.declared, span=span)
        if kind is None or is_unsure or owner is not self or self.is_deferred:
            return Value(text)
        return Value(text, array=kind, view=self.view_of(name))

    def view_of(self, name: str) -> str | None:
        return f"kw_view_{name}" if name in self.module.viewed(self.variant.number) else None

    def learn(self, name: str, value: Value) -> None:
        """Note that a local with no fixed type is given this value."""
        kind: Kind | None = value.array or value.kind
        wanted = self.declared.get(name)
        if isinstance(wanted, DeclaredArray):
            kind = value.array and wanted.fitted(value.array)
        if self.parent or (kind == INT and value.bits > 64):
            kind = None
        before = self.kinds.setdefault(name, kind)
        if isinstance(before, Array) and isinstance(kind, Array) and before[:2] == kind[:2]:
            order = kind.order if kind.order == before.order else "any"
            kind = kind._replace(order=order, is_writable=kind.is_writable and before.is_writable)
        elif before != kind:
            kind = None
        if kind != before:
            self.kinds[name] = kind
            self.lessons.has_changed = True
        if kind == INT:
            self._widen(name, value.span)

    def _widen(self, name: str, span: Span) -> None:
        least, most = self.lessons.spans.setdefault(name, span)
        if span[0] < least or span[1] > most:
            # At once as far as it could go, so that this ends.
            least = least if span[0] >= least else 0 if span[0] >= 0 else INT.limits[0]
            self.lessons.spans[name] = least, most if span[1] <= most else INT.limits[1]
            self.lessons.has_changed = True

    def number(self, path: Path, kind: Scalar, live: Value) -> Value:
        """A global that holds a number: in C where nothing can rebind it, or else as it is."""
        region = self.region
        if region is None or self.is_deferred:
            return live
        if path not in region.numbers:
            type_name = f"numpy.{kind.name}" if kind.is_numpy else kind.name
            same = f"kw_unchanged({boxed(live)}, b'{type_name}', {'.'.join(path)!a})"
            name = self.temporary(kind.c)
            text = f"{name} = {unboxed(same, kind).text}"
            region.preamble.append(Line(region.depth, text, self.statement_now))
            region.numbers[path] = Value(name, kind)
        return region.numbers[path]

    @contextmanager
    def quiet_region(self, node: ast.AST) -> Iterator[None]:
        if self.region or node in self.lessons.noisy:
            yield
            return
        self.region, noise = Region([], self.depth), self.noise
        self.lines.append(self.region.preamble)
        yield
        region, self.region = self.region, None
        if self.noise > noise and region.numbers:
            self.lessons.noisy.add(node)
            self.lessons.has_changed = True

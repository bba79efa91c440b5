"""The names of one function while it is compiled for one call."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from keepwarm._introspection import cells_of
from keepwarm.kernel import _ir as ir
from keepwarm.kernel._annotations import Declared, conform_to, warn_of_unseen_locals
from keepwarm.kernel._arguments import kind_of_array
from keepwarm.kernel._errors import KernelError, Refusal
from keepwarm.kernel._front.builder import Builder, Unreachable
from keepwarm.kernel._front.conversions import (
    cast,
    constant,
    convert,
    is_oversized,
    promotion_serves,
)
from keepwarm.kernel._front.joins import Mismatch, common_type, join, kept_dense, move
from keepwarm.kernel._front.mixed import for_each_type
from keepwarm.kernel._front.names import names_computed_with
from keepwarm.kernel._front.sources import Definition
from keepwarm.kernel._front.values import (
    CompileTimeObject,
    DynamicList,
    Group,
    Iteration,
    Length,
    Number,
    UnionNumber,
    Value,
    View,
    describe,
    is_stable,
    leaves_of,
    map_leaves,
    variable_for,
)
from keepwarm.kernel._reach import KernelDependencies
from keepwarm.kernel._types import BOOL, INT, INT64, Array, Element, Scalar, Struct

_LONGEST_TUPLE = 1024
MOST_STEPS = 500_000


@dataclass
class Unit:
    """What all the functions of one kernel share."""

    target: str
    reach: KernelDependencies
    is_launched: bool
    """Whether it is an explicit OpenCL kernel, which runs once for each work-item."""
    is_fused: bool = False
    """Whether arrays are `FusedArray`, and not `View`."""
    tested: frozenset[ir.Var] = frozenset()
    """The arrays whose elements have decided a branch within the expression at hand."""
    updates: list[tuple[frozenset[ir.Var], frozenset[ir.Var]]] = field(default_factory=list)
    """For each `t += x` of a fused function, the arrays that shape `t` before it and after."""
    arrays: dict[int, Value] = field(default_factory=dict)
    """The arrays that it reads from globals and cells, by their id."""
    definitions: dict[object, Definition] = field(default_factory=dict)
    outlined: list[tuple[object, tuple[ir.Function, Value] | None]] = field(default_factory=list)
    active: list[object] = field(default_factory=list)
    """The calls that are being compiled, outermost first."""
    recursions: list[tuple[object, Any]] = field(default_factory=list)
    """Those among them that are known to call themselves."""
    errors: dict[str, None] = field(default_factory=dict)
    is_probing: bool = False
    """Whether only the type of an expression is wanted, and its code is thrown away."""
    steps: int = 0

    def count_step(self) -> None:
        self.steps += 1
        if self.steps > MOST_STEPS:
            raise Refusal(
                f"with its calls and loops written out, this has over {MOST_STEPS:,} expressions",
                "Split it into several kernels.",
            )

    @contextmanager
    def probing(self) -> Iterator[None]:
        self.is_probing = True
        try:
            yield
        finally:
            self.is_probing = False

    def definition(self, function: FunctionType) -> Definition:
        if function not in self.definitions:
            self.definitions[function] = Definition.of(function)
            if not self.definitions[function].is_library:
                warn_of_unseen_locals(function)
        return self.definitions[function]

    def admit(self, kind: ir.Type | Element) -> None:
        """Refuse a type that the target lacks."""
        if isinstance(kind, Struct):
            for each in kind.fields:
                self.admit(each.element)
        elif isinstance(kind, Scalar) and kind.kind == "c" and self.target != "c":
            raise Refusal("OpenCL has no complex numbers", "Keep the two parts as floats.")

    def value_of(self, live: Any) -> Value:
        """What stands for an object that the kernel reads from outside."""
        if isinstance(live, np.ndarray):
            if id(live) not in self.arrays:
                kind_of_array(live)  # Says what is wrong with it, if anything is.
                raise Refusal("this array cannot be reached", "Pass it as an argument.")
            return self.arrays[id(live)]
        if isinstance(live, int | float | complex | np.number | np.bool_):
            return constant(live)
        if isinstance(live, tuple | list):
            if len(live) > _LONGEST_TUPLE:
                raise Refusal(f"this has over {_LONGEST_TUPLE} members", "Make it a NumPy array.")
            members = tuple(map(self.value_of, live))
            return Group(members, getattr(live, "_fields", ()), isinstance(live, list))
        return CompileTimeObject(live)


UNKNOWN = CompileTimeObject(object())
"""The value of a name whose assignment had an error."""


class KindConflictError(KernelError):
    """Paths meet on which a name has values of different kinds."""


class AlreadyReported(Exception):
    """This cannot be compiled, for a reason that has been noted."""


class Binding(NamedTuple):
    value: Value
    line: int
    is_bound: ir.Expr = ir.TRUE
    known: ir.Expr | None = None
    """What a number is sure to be, if that is the same all through the call."""


Names = dict[str, Binding]


class Edge(NamedTuple):
    """A path on its way to meet others."""

    names: Names
    gap: list[ir.Stmt]
    """Where to put what moves its values to the places that they have from there on."""


@dataclass
class LoopBody:
    """The body of a loop that is being compiled."""

    end: ir.Label
    after: ir.Label
    is_parallel: bool = False
    loop: ast.AST | None = None
    continues: list[Edge] = field(default_factory=list)
    breaks: list[Edge] = field(default_factory=list)


class Frame(ABC):
    """The parts of the compiler call each other as constructs nest. They do so through the abstract
    methods here, which `compiler.CompilingFrame` gives."""

    def __init__(
        self,
        unit: Unit,
        builder: Builder,
        definition: Definition,
        declared: Mapping[str, Declared],
        outer: Frame | None = None,
    ) -> None:
        self.unit = unit
        self.builder = builder
        self.definition = definition
        self.declared = declared
        self.outer = outer
        self.names: Names = {}
        self.turns: list[LoopBody] = []
        self.returns: list[tuple[Value, list[ir.Stmt], ast.AST]] = []
        self.is_spoilt = False
        """Whether one of its statements had an error."""
        self.held: dict[ir.Var, None] = {}
        """The owners that may keep arrays alive which no name has any more."""
        self.heads: dict[ast.AST, Names] = {}
        """The mixed numbers that each loop had at its head, when it was last compiled."""
        self.totals: dict[str, tuple[Scalar, ir.Var]] = {}
        """For a prange's reductions that have been given one type: it, and whether it is set."""
        self._slots: dict[tuple[str, str, ir.Type, type], ir.Var] = {}
        self._only_constants: dict[ir.Expr, bool] = {}
        """For a variable: whether it has been given nothing but constants."""

    @abstractmethod
    def evaluate(self, node: ast.expr, modular: bool = False, defer: bool = False) -> Value: ...

    @abstractmethod
    def evaluate_all(
        self, nodes: Sequence[ast.expr], defer: bool = False, receiver: Value | None = None
    ) -> list[Value]: ...

    @abstractmethod
    def condition(self, node: ast.expr) -> ir.Expr: ...

    @abstractmethod
    def combine(self, name: str, left: Value, right: Value, modular: bool = False) -> Value: ...

    @abstractmethod
    def run(self, body: Sequence[ast.stmt]) -> list[Edge]: ...

    @abstractmethod
    def invoke(self, function: Value, args: list[Value], keywords: dict[str, Value]) -> Value: ...

    @abstractmethod
    def invoke_function(
        self, function: Any, args: list[Value], keywords: dict[str, Value]
    ) -> Value: ...

    @abstractmethod
    def apply(self, function: object, /, *args: Value, **keywords: Value) -> Value: ...

    @contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        """Blame this node for what is refused within."""
        try:
            yield
        except Refusal as refusal:
            raise self.definition.error(refusal, node) from None

    def slot(self, owner: str, label: str, kind: ir.Type) -> ir.Var:
        """The variable for one leaf of a name. A name has other variables for other types."""
        variable = self._slots.setdefault(
            (owner, label, kind, type(label)), variable_for(label, kind)
        )
        self.builder.named.add(variable)
        return variable

    def adopt(self, name: str, parameter: ir.Var) -> None:
        """Let a name go on living in the parameter that it arrives in."""
        self._slots[name, name, parameter.type, str] = parameter
        self.builder.named.add(parameter)

    def read(self, name: str) -> Value:
        if name not in self.definition.local_names:
            return self.outer.read(name) if self.outer else self._read_outside(name)
        binding = self.names.get(name)
        text = f"cannot access local variable {name!r} where it is not associated with a value"
        self.builder.check(binding.is_bound if binding else ir.FALSE, UnboundLocalError, text)
        if binding is None:
            raise Unreachable
        if binding.value is UNKNOWN:
            raise AlreadyReported
        # The library's own code works out axes and ranks, which must be known to be constants.
        is_literal = self.definition.is_library and isinstance(binding.known, ir.Const)
        return binding.known if is_literal and binding.known else binding.value

    def global_value(self, node: ast.expr) -> object:
        """What something like `np.sum` stands for, or None."""
        if isinstance(node, ast.Attribute):
            return getattr(self.global_value(node.value), node.attr, None)
        if not isinstance(node, ast.Name) or node.id in self.definition.assigned:
            return None
        with self.builder.into([]), suppress(Refusal, Unreachable):
            value = self.read(node.id)
            return value.value if isinstance(value, CompileTimeObject) else None
        return None

    def _read_outside(self, name: str) -> Value:
        function = self.definition.home
        cells = cells_of(function)
        try:
            if name in cells:
                return self.unit.value_of(cells[name].cell_contents)
            if name in function.__globals__:
                return self.unit.value_of(function.__globals__[name])
            built_in = function.__builtins__  # type: ignore[attr-defined, unused-ignore]
            return self.unit.value_of(built_in[name])
        except (KeyError, ValueError):
            raise Refusal(
                f"the name {name!r} is not defined", "Define it before the call, or pass it in."
            ) from None

    def settled(self, value: ir.Expr) -> ir.Expr:
        """The constant that a variable holds here, if it is sure to hold one."""
        known = (each.known for each in self.names.values() if each.value is value)
        return next(known, None) or value

    def would_narrow(self, values: Sequence[Value]) -> bool:
        """Whether promotion would force an int of any size into the type of a smaller integer."""
        numbers = [value for value in values if isinstance(value, Number)]
        ints = (n for n in numbers if n.type == INT and not isinstance(n, ir.Const))
        if len(numbers) < len(values) or all(self._only_constants.get(each) for each in ints):
            return False
        kind = common_type(numbers)
        return kind.is_integer and kind.size < INT.size

    def is_read_by(self, names: set[str], value: Value) -> bool:
        """Whether assigning to these names could change the value."""
        slots = {slot for (owner, *_), slot in self._slots.items() if owner in names}
        return not slots.isdisjoint(ir.variables_in(*leaves_of(value)))

    def bind(self, name: str, value: Value, line: int) -> None:
        value = self.as_declared(name, value)
        if name in self.totals:
            kind, is_updated = self.totals[name]
            self.builder.emit(ir.Assign(is_updated, ir.TRUE))
            if isinstance(value, UnionNumber) and value.promoted.type == kind:
                value = value.promoted if promotion_serves(value, kind) else value
        home = self._home_for(value, name, name)
        known = self.settled(value) if isinstance(value, Number) else None
        move(self.builder, value, home)
        if isinstance(home, ir.Var):
            so_far = self._only_constants.get(home, True)
            self._only_constants[home] = so_far and isinstance(known, ir.Const)
        self.names[name] = Binding(home, line, known=known if known and is_stable(known) else None)

    def _home_for(self, value: Value, owner: str, label: str) -> Value:
        if isinstance(value, Iteration):
            raise Refusal("an iterator cannot be given a name", "Write it in the for statement.")
        if isinstance(value, Group):
            pairs = zip(value.labels, value.members, strict=True)
            homes = tuple(self._home_for(member, owner, f"{label}_{k}") for k, member in pairs)
            return replace(value, members=homes)
        if isinstance(value, Number):
            return value if is_oversized(value) else self.slot(owner, label, value.type)

        def place(name: str, leaf: ir.Expr) -> ir.Expr:
            return leaf if is_stable(leaf) else self.slot(owner, name, leaf.type)

        home = map_leaves(value, place, label)
        if isinstance(home, DynamicList) and home.items:  # It changes where it is.
            items = replace(
                home.items,
                data=self.slot(owner, label, home.items.data.type),
                shape=(self.slot(owner, Length(f"{label}_shape0"), INT),),
                owner=self.slot(owner, f"{label}_owner", ir.Owner()),
            )
            return DynamicList(items, self.slot(owner, f"{label}_room", INT), home.kind)
        return kept_dense(home, [value]) if isinstance(value, View) else home

    def as_declared(self, name: str, value: Value) -> Value:
        """The value in the type that an annotation or `types=` gives to the name."""
        declared = self.declared.get(name)
        if isinstance(value, View) and declared:
            conform_to(name, declared, Array(value.element, len(value.shape), "any"))
        elif isinstance(value, UnionNumber) and declared:
            return for_each_type(self.builder, lambda each: self.as_declared(name, each), value)
        elif isinstance(value, Number) and declared:
            kind = conform_to(name, declared, ir.scalar_type(value))
            assert isinstance(kind, Scalar)
            self.unit.admit(kind)
            return convert(self.builder, value, kind) if kind.is_integer else cast(value, kind)
        return value

    def edge(self) -> Edge:
        return Edge(dict(self.names), self.builder.gap())

    def joined(self, paths: Sequence[Names], live: frozenset[str]) -> Names:
        """The names as they are where these paths have met."""
        present = dict.fromkeys(name for names in paths for name in names if name in live)
        return {name: self._join(name, [names.get(name) for names in paths]) for name in present}

    def _join(self, name: str, bindings: list[Binding | None]) -> Binding:
        found = [binding for binding in bindings if binding]
        values = [binding.value for binding in found]
        if any(value is UNKNOWN for value in values):
            return Binding(UNKNOWN, found[0].line)
        promotes = self.unit.is_fused
        literals = [each.known if isinstance(each.known, ir.Const) else None for each in found]
        if promotes and any(value != values[0] for value in values):
            values += filter(None, literals)
            if self.would_narrow(values) and name not in names_computed_with(self.definition.body):
                values.append(ir.Const(0, INT64))
        elif len({getattr(value, "type", None) for value in values}) > 1:
            values = [literal or value for literal, value in zip(literals, values, strict=True)]
        try:
            value = join(values, name, promotes, lambda label, kind: self.slot(name, label, kind))
        except Mismatch:
            raise self._clash(name, found) from None
        if isinstance(value, UnionNumber) and not value.cause:
            by_kind = {describe(each.value): each.line for each in reversed(found)}
            places = sorted(by_kind.items(), key=lambda place: place[1])
            lines = " and ".join(f"{kind} on line {line}" for kind, line in places)
            value = replace(value, cause=f"{name!r} is {lines}")
        flags = {binding.is_bound if binding else ir.FALSE for binding in bindings}
        is_bound = flags.pop() if len(flags) == 1 else self.slot(name, f"{name}_is_set", BOOL)
        agree = all(each.known == found[0].known and each.value == value for each in found)
        return Binding(value, found[0].line, is_bound, found[0].known if agree else None)

    def _clash(self, name: str, bindings: list[Binding]) -> Exception:
        first, *others = sorted(bindings, key=lambda binding: binding.line)
        last = next(each for each in reversed(others) if each.value != first.value)
        problem = (
            f"{name!r} is {describe(last.value)} here "
            f"and {describe(first.value)} on line {first.line}"
        )
        places = (
            node
            for node in ast.walk(self.definition.node)
            if isinstance(node, ast.Name) and node.id == name and node.lineno == last.line
        )
        refusal = Refusal(problem, "Give the two values different names.")
        error = self.definition.error(refusal, next(places, self.definition.node))
        return KindConflictError(str(error)) if isinstance(error, KernelError) else error

    def lead(self, edge: Edge, goal: Names) -> None:
        """Move a path's values to where `goal` has them."""
        with self.builder.into(edge.gap):
            for name, wanted in goal.items():
                if wanted.value is UNKNOWN:
                    continue
                if held := edge.names.get(name):
                    same_type = getattr(held.value, "type", 0) == getattr(wanted.value, "type", 0)
                    is_literal = isinstance(held.known, ir.Const) and not same_type
                    source = held.known if is_literal and held.known else held.value
                    move(self.builder, source, wanted.value)
                move(self.builder, held.is_bound if held else ir.FALSE, wanted.is_bound)

    def meet(self, edges: Sequence[Edge], live: frozenset[str]) -> None:
        """Go on from where the paths meet. Raises Unreachable if there are none."""
        if not edges:
            raise Unreachable
        self.names = self.joined([edge.names for edge in edges], live)
        for edge in edges:
            self.lead(edge, self.names)

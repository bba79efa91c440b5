"""Which part of which array each load and store of a parallel loop may touch.

Within a prange, the front end wraps the pointer of each subscript in a `part` operation, which
says what was indexed and how. This reads those marks, and `without_marks` takes them off.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._logic import minus, plus
from keepwarm.kernel._types import INT, INT64

_LONGEST_EXPANSION = 64


class Axis(NamedTuple):
    """An axis of an array, and the indices that are used on it, before negative ones wrap."""

    length: ir.Expr
    stride: ir.Expr
    low: ir.Expr
    high: ir.Expr

    @property
    def is_whole(self) -> bool:
        return self.low == ir.ZERO and self.high == minus(self.length, ir.ONE)


class Part(NamedTuple):
    data: ir.Expr
    origin: ir.Expr
    """As in a `View`."""
    first_byte: ir.Expr
    end_byte: ir.Expr
    axes: tuple[Axis, ...]

    def mark(self, pointer: ir.Expr) -> ir.Expr:
        """`pointer`, and all that is computed from it, stays within this part."""
        flat = (each for axis in self.axes for each in axis)
        return ir.Op("part", (pointer, *self[:4], *flat), pointer.type)

    @classmethod
    def read(cls, operands: Sequence[ir.Expr]) -> Part:
        axes = (Axis(*operands[at : at + 4]) for at in range(4, len(operands), 4))
        return cls(operands[0], operands[1], operands[2], operands[3], tuple(axes))

    @property
    def array(self) -> tuple[ir.Expr, ...]:
        """What tells its array from others."""
        return self.data, *(each for axis in self.axes for each in axis[:2])


def private(pointer: ir.Expr) -> ir.Expr:
    """Marks memory that no other turn uses."""
    return ir.Op("private", (pointer,), pointer.type)


def without_marks(body: list[ir.Stmt]) -> list[ir.Stmt]:
    def bare(part: ir.Expr) -> ir.Expr:
        is_mark = isinstance(part, ir.Op) and part.name in ("part", "private")
        return part.operands[0] if isinstance(part, ir.Op) and is_mark else part

    return ir.transform(body, lambda statement: [ir.with_expressions(statement, bare)])


class Access(NamedTuple):
    roots: frozenset[ir.Expr]
    """The parameters and allocations whose memory it may be in."""
    part: Part | None
    """None if it may be anywhere in them."""
    member: str | None
    is_write: bool
    constant: ir.Const | None = None
    """What it stores, if that is always the same."""


def are_unrelated(roots: frozenset[ir.Expr], others: frozenset[ir.Expr]) -> bool:
    """An address that was loaded, as from a list, may lead into any array."""
    return roots.isdisjoint(others) and not ir.reads_memory(*roots, *others)


class Survey:
    """The accesses of a loop, with indices in terms of its counters and of what it leaves alone."""

    def __init__(self, loop: ir.For, function: list[ir.Stmt]) -> None:
        self.accesses: dict[Access, None] = {}
        self.spans: dict[ir.Expr, tuple[ir.Expr, ir.Expr]] = {}
        """The least and the greatest value of each counter, from the outermost in."""
        self.varying = ir.assigned_in([loop])
        self._times_set = Counter(t for each in ir.walk([loop]) for t in ir.targets_of(each))
        self._values = _constant_variables(function)
        self._parts: dict[ir.Expr, Part | None] = {}
        inside = list(ir.walk(loop.body))
        self._own = {each.pointer for each in inside if isinstance(each, ir.Allocate)}
        for each in inside:
            match each:
                case ir.Assign(target, ir.Op("private")):
                    self._own.add(target)
                case ir.External(targets):
                    self._own.update(targets)
        self._results: set[ir.Expr] = set()
        self._sources: dict[ir.Expr, list[ir.Expr]] = {}
        for each in ir.walk(function):
            if isinstance(each, ir.Assign) and isinstance(each.target.type, ir.Pointer):
                self._sources.setdefault(each.target, []).extend(ir.roots_of(each.value))
            elif isinstance(each, ir.Call):
                given = [root for value in each.arguments for root in ir.roots_of(value)]
                self._sources |= {target: list(given) for target in each.targets}
                self._results.update(each.targets)
        self._statement(loop)

    def is_steady(self, value: ir.Expr) -> bool:
        return not ir.reads_memory(value) and self.varying.isdisjoint(ir.variables_in(value))

    def _expanded(self, value: ir.Expr) -> ir.Expr:
        return ir.rewrite(value, lambda part: _looked_up(part, self._values))

    def _statement(self, statement: ir.Stmt) -> None:
        for part in ir.parts_of(*ir.expressions_of(statement)):
            if isinstance(part, ir.Load):
                self._note(part.pointer, part.member, is_write=False)
        match statement:
            case ir.Store(pointer, member, value):
                self._note(pointer, member, True, value if isinstance(value, ir.Const) else None)
            case ir.Assign(target, value) if isinstance(target.type, ir.Pointer):
                self._parts[target] = self._part_of(value)
                return
            case ir.Assign(target) if target.is_fixed and target in self._values:
                return
            case ir.Assign(target, value) if target.type in (INT, INT64):
                meaning = self._expanded(value)
                is_short = len(list(ir.parts_of(meaning))) < _LONGEST_EXPANSION
                self._values[target] = meaning if is_short else self._unknown(target)
                return
            case ir.For(counter, start, stop, step):
                first, end = self._expanded(start), self._expanded(stop)
                ends = (first, minus(end, ir.ONE)) if step > 0 else (plus(end, ir.ONE), first)
                self.spans[counter] = ends
            case ir.Call() | ir.External():
                written = ir.pointers_written_by(statement)
                for each in statement.arguments:
                    if isinstance(each.type, ir.Pointer):
                        self._note(each, None, each in written)
        changed = {each for each in ir.assigned_in([statement]) if self._times_set[each] > 1}
        for body in ir.bodies_of(statement):
            self._forget(changed)
            for inner in body:
                self._statement(inner)
        self._forget(changed)

    def _unknown(self, variable: ir.Var) -> ir.Var:
        stand_in = ir.Var(variable.name, variable.type)
        self.varying.add(stand_in)
        return stand_in

    def _forget(self, changed: set[ir.Var]) -> None:
        for variable in (each for each in changed if not each.is_fixed):
            self._values[variable], self._parts[variable] = self._unknown(variable), None

    def _note(
        self, pointer: ir.Expr, member: str | None, is_write: bool, value: ir.Const | None = None
    ) -> None:
        if roots := self._shared_roots(pointer):
            self.accesses[Access(roots, self._part_of(pointer), member, is_write, value)] = None

    def _shared_roots(self, pointer: ir.Expr) -> frozenset[ir.Expr]:
        seen, pending = set[ir.Expr](), ir.roots_of(pointer)
        while pending:
            if (root := pending.pop()) not in seen and root not in self._own:
                seen.add(root)
                pending += self._sources.get(root, [])
        return frozenset(filter(self._is_root, seen))

    def _is_root(self, pointer: ir.Expr) -> bool:
        return pointer not in self._sources or pointer in self._results

    def _part_of(self, pointer: ir.Expr) -> Part | None:
        if not isinstance(pointer, ir.Op):
            return self._parts.get(pointer)
        if pointer.name == "select":
            shared = list(filter(self._shared_roots, pointer.operands[1:]))
            return self._part_of(shared[0]) if len(shared) == 1 else None
        if pointer.name != "part":
            return self._part_of(pointer.operands[0])
        own = Part.read([self._expanded(each) for each in pointer.operands[1:]])
        if outer := self._part_of(own.data):
            is_direct = not isinstance(own.data, ir.Op) or own.data.name == "part"
            return _narrowed(outer, own) if is_direct else outer
        return own if all(map(self.is_steady, (*own[:4], *own.array))) else None


def _looked_up(part: ir.Expr, values: Mapping[ir.Var, ir.Expr]) -> ir.Expr:
    return values.get(part, part) if isinstance(part, ir.Var) else part


def _constant_variables(body: list[ir.Stmt]) -> dict[ir.Var, ir.Expr]:
    """Such as `n` after `n = len(x)`."""
    times_set = Counter(target for each in ir.walk(body) for target in ir.targets_of(each))
    values: dict[ir.Var, ir.Expr] = {}
    for each in ir.walk(body):
        if not isinstance(each, ir.Assign) or each.target.type != INT:
            continue
        if times_set[each.target] == 1 or (each.target.is_fixed and each.target not in values):
            value = ir.rewrite(each.value, lambda part: _looked_up(part, values))
            is_fixed = all(v.is_fixed and not times_set[v] for v in ir.variables_in(value))
            is_short = len(list(ir.parts_of(value))) < _LONGEST_EXPANSION
            if is_fixed and is_short and not ir.reads_memory(value):
                values[each.target] = value
    return values


def _narrowed(outer: Part, inner: Part) -> Part:
    """For `a[j][i]`, the part that `a[j, i]` is."""
    used = {axis[:2]: axis for axis in inner.axes}
    whole = [axis[:2] for axis in outer.axes if axis.is_whole]
    if Counter(whole) != Counter(used.keys()) or len(used) < len(inner.axes):
        return outer
    return outer._replace(axes=tuple(used[a[:2]] if a.is_whole else a for a in outer.axes))

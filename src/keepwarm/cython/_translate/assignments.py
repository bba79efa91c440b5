"""Giving a value to a target of any form."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace

from keepwarm.cython._translate import arrays
from keepwarm.cython._translate.calls import Calls
from keepwarm.cython._translate.expressions import OPERATORS, combined
from keepwarm.cython._translate.values import (
    Value,
    always_fits,
    as_double,
    as_int,
    as_kind,
    as_wide,
    boxed,
    cast,
    converted,
    literal,
    quick_for,
    untyped,
)
from keepwarm.cython._types import INT, Array, DeclaredArray, Scalar

Pending = list[tuple[ast.expr, Value]]


class Assignments(Calls):
    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.assign_name(target.id, value)
        elif isinstance(target, ast.Attribute):
            self.emit(f"{self.member(self.expression(target.value), target.attr)} = {boxed(value)}")
        elif isinstance(target, ast.Subscript):
            self._store(*self.subscripted(target), value)
        elif value.members and (targets := _unstarred(target, len(value.members))):
            self._assign_together(targets, value.members)
        else:
            pending: Pending = []
            self.emit(f"{self.receiver(target, pending)} = {untyped(value)}")
            self.finish(pending)

    def _assign_together(self, targets: Sequence[ast.expr], values: Sequence[Value]) -> None:
        held = []
        for target, value in zip(targets, values, strict=True):
            if isinstance(target, ast.Name) and isinstance(
                kind := self._declared(target.id), Scalar
            ):
                value = converted(value, kind, repr(target.id))
            held.append((target, self.held(value)))
        self.finish(held)

    def receiver(self, target: ast.expr, pending: Pending, is_direct: bool | None = None) -> str:
        """Where Cython may put an object for a target. `finish` takes it from there."""
        if is_direct is None:
            is_direct = self._is_direct(target)
        if isinstance(target, ast.Tuple | ast.List):
            return f"[{', '.join(self.receiver(each, pending, is_direct) for each in target.elts)}]"
        if isinstance(target, ast.Starred):
            return f"*{self.receiver(target.value, pending, is_direct)}"
        if is_direct:
            assert isinstance(target, ast.Name)
            return self.read(target).text
        pending.append((target, Value(name := self.temporary())))
        return name

    def finish(self, pending: Pending) -> None:
        for target, value in pending:
            self.assign(target, value)

    def _is_direct(self, target: ast.expr) -> bool:
        if isinstance(target, ast.Tuple | ast.List):
            return all(map(self._is_direct, target.elts))
        if isinstance(target, ast.Starred):
            return self._is_direct(target.value)
        if not isinstance(target, ast.Name) or not (owner := self.owner_of(target.id)):
            return False
        if target.id not in owner.declared:
            owner.learn(target.id, Value(""))
        return target.id not in owner.declared

    def _declared(self, name: str) -> Scalar | DeclaredArray | None:
        return owner.declared.get(name) if (owner := self.owner_of(name)) else None

    def assign_name(self, name: str, value: Value) -> None:
        owner, declared = self.owner_of(name), self._declared(name)
        if owner is None:
            self.noise += 1
            self.emit(f"kw_bind({boxed(value)}, {', '.join(self.outer_slot(name))})")
            return
        text, is_checked = owner.spelled(name), False
        if isinstance(declared, Scalar):
            value = converted(value, declared, repr(name))
        elif name in owner.fixed_arrays and value.constant is not None:
            is_checked = value.array is None
        else:
            owner.learn(name, value)
        kind = owner.kind_of(name)
        if isinstance(kind, Scalar):
            self.emit(f"{text} = {value.text}")
            if name in owner.scope.maybe_unbound:
                self.emit(f"kw_has_{name} = True")
        elif kind and (view := owner.view_of(name)):
            # The view first: if it fails, the two still agree.
            source = f"kw_array({boxed(value)}, {name!a})" if is_checked else boxed(value)
            held = self.held(Value(source), copy=False).text
            self.emit(f"{view} = {held}")
            self.emit(f"{text} = {held}")
        else:
            self.emit(f"{text} = {boxed(value)}")

    def _store(self, base: Value, indices: Sequence[Value], is_tuple: bool, value: Value) -> None:
        array, index = base.array, indices[0] if len(indices) == 1 and not is_tuple else None
        number = (array and quick_for(value, array.element)) or value
        if (
            array
            and array.is_writable
            and arrays.reaches_element(base, indices)
            and number.kind
            and (number.kind.family != "c" or array.element.family == "c")
        ):
            self._store_number(base, array, indices, number)
        elif index and index.kind == INT and index.bits <= 64:
            self.emit(f"kw_set_item({boxed(value)}, {boxed(base)}, {index.text})")
        else:
            self.emit(f"{self.keyed(base, indices, is_tuple)} = {boxed(value)}")

    def _store_number(
        self, base: Value, array: Array, indices: Sequence[Value], value: Value
    ) -> None:
        kind, element = value.kind, array.element
        assert kind
        slot = arrays.slot(base, indices, self.unit.options, self.bounds)
        if (
            element.family not in "iu"
            or kind == INT
            or (kind.is_whole and always_fits(value, element))
        ):
            self.emit(f"{slot} = {as_kind(value, element)}")
            return
        # NumPy has rules of its own for a number that does not fit.
        value = self.held(value)
        if kind.is_whole:
            low, high = (as_wide(literal(max(limit, 1 - 2**63))) for limit in element.limits)
            test = f"{low} <= {as_wide(as_int(value))} <= {high}"
        else:
            test = (
                f"{float(element.limits[0])} <= {as_double(value)} < {float(element.limits[1] + 1)}"
            )
        with self.indented(f"if {test}"):
            self.emit(f"{slot} = {cast(element.c, value.text)}")
        with self.indented("else"):
            self.emit(f"{self.keyed(base, indices, is_tuple=True)} = {boxed(value)}")

    def _Assign(self, node: ast.Assign) -> None:
        value = self.expression(node.value)
        if len(node.targets) > 1:
            value = self.held(value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.expression(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        target, op = node.target, OPERATORS[type(node.op)]
        if isinstance(target, ast.Attribute):
            member = self.member(self.expression(target.value), target.attr)
            self.emit(f"{member} {op}= {self.obj(node.value)}")
        elif isinstance(target, ast.Subscript):
            base, indices, is_tuple = self.subscripted(target)
            if arrays.reaches_element(base, indices):
                indices = [self._held_index(each.quick or each) for each in indices]
            else:
                self.noise += 1
                base = self.held(base, copy=False)
                indices = [
                    self.held(Value(each.text) if each.constant is slice else each, copy=False)
                    for each in indices
                ]
            current = self.item(base, indices, is_tuple)
            self._store(base, indices, is_tuple, self._updated(current, op, node.value))
        else:
            current, name = self.expression(target), target.id
            is_plain = self.owner_of(name) and not isinstance(self._declared(name), Scalar)
            if current.kind or not is_plain or self.may_change(name):
                self.assign_name(name, self._updated(current, op, node.value))
            else:  # An array stays the same object, so its view holds.
                self.emit(f"{current.text} {op}= {self._operand(node.value)}")

    def _held_index(self, index: Value) -> Value:
        index = as_int(index)
        text = index.text if self.unit.options.boundscheck else index.wrapped or index.text
        narrow = replace(index, text=text, span=INT.limits, wide=None, wrapped=None)
        return self.held(narrow, copy=False)

    def _updated(self, current: Value, op: str, operand: ast.expr) -> Value:
        if current.kind:
            value = combined(op, current, self.expression(operand))
            self.note_work(self.statement_now, not (value.kind or value.quick), value)
            return value
        held = self.held(current).text
        self.emit(f"{held} {op}= {self._operand(operand)}")
        return Value(held)

    def _operand(self, node: ast.expr) -> str:
        value = self.expression(node)
        return value.text if value.is_small_literal else boxed(value)

    def _Delete(self, node: ast.Delete) -> None:
        pending = list(node.targets)
        while pending:
            target = pending.pop(0)
            self.noise += 1
            if isinstance(target, ast.Tuple | ast.List):
                pending[:0] = target.elts
            elif isinstance(target, ast.Subscript):
                self.emit(f"del {self.keyed(*self.subscripted(target))}")
            elif isinstance(target, ast.Attribute):
                self.emit(f"del {self.member(self.expression(target.value), target.attr)}")
            elif isinstance(target, ast.Name) and self.owner_of(target.id):
                self.emit(f"del {self.read(target).text}")
            elif isinstance(target, ast.Name):
                self.emit(self.read(target).text)  # For its NameError.
                holder, key = self.outer_slot(target.id)
                self.emit(f"del {holder}{'.cell_contents' if key == 'None' else f'[{key}]'}")


def _unstarred(target: ast.expr, count: int) -> list[ast.expr] | None:
    assert isinstance(target, ast.Tuple | ast.List)
    has_star = any(isinstance(each, ast.Starred) for each in target.elts)
    return target.elts if len(target.elts) == count and not has_star else None

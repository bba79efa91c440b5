"""Statements and loops."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from keepwarm.cython._errors import error_at
from keepwarm.cython._translate import arrays
from keepwarm.cython._translate.assignments import Assignments, Pending
from keepwarm.cython._translate.bounds import Bounds, is_innermost
from keepwarm.cython._translate.frame import Line
from keepwarm.cython._translate.scopes import (
    Scope,
    assigned_by,
    imported_name,
    may_be_no_number,
    own_nodes,
)
from keepwarm.cython._translate.values import (
    UNKNOWN,
    Refusal,
    Value,
    as_int,
    boxed,
    checked,
    converted,
    literal,
    unboxed,
    untyped,
)
from keepwarm.cython._types import INT, Scalar
from keepwarm.syntax._nodes import Def, clone, starts_with_string


class Loop(NamedTuple):
    header: str
    pending: Pending
    """What each turn assigns."""
    ends: list[Value] | None = None


class Statements(Assignments):
    def block(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            with self._within(node):
                translate = getattr(self, f"_{type(node).__name__}", None)
                if translate is None:
                    what = "a class" if isinstance(node, ast.ClassDef) else type(node).__name__
                    raise Refusal(f"{what} cannot be defined in compiled code", "Move it outside.")
                held = len(self.held_objects)
                translate(node)
                self._release(held)
            if isinstance(node, ast.Return | ast.Raise | ast.Break | ast.Continue):
                break

    def _release(self, since: int) -> None:
        """A temporary must not keep an object alive."""
        if self.held_objects[since:]:
            self.emit(f"{' = '.join(self.held_objects[since:])} = None")
        del self.held_objects[since:]

    @contextmanager
    def _within(self, node: ast.stmt) -> Iterator[None]:
        before = self.statement_now, self.has_calls
        own = (each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.stmt))
        self.statement_now, self.has_calls = node, any(map(self._may_write, own_nodes(own)))
        try:
            yield
        except Refusal as refusal:
            raise error_at(self.unit.function.__code__, node.lineno, *refusal.args) from None
        self.statement_now, self.has_calls = before

    def _may_write(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            name = self.library_name(node.func) or ""
            return not (
                name.startswith("math.") or name in ("abs", "min", "max", "len", "int", "float")
            )
        return isinstance(node, ast.Yield | ast.YieldFrom | ast.Await)

    def _suite(self, header: str, body: Sequence[ast.stmt]) -> None:
        if body:
            with self.indented(header):
                self.block(body)

    def _Expr(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.Constant):
            return
        # Cython drops some expressions whose value is not used, though they could raise.
        value = self.expression(node.value)
        if value.kind and value.kind.family != "c":
            self.emit(f"kw_drop({value.wide or value.text})")
        else:
            self.emit(f"kw_opaque({boxed(value)})")

    def _Pass(self, node: ast.stmt) -> None:
        pass

    _Global = _Pass

    def _Nonlocal(self, node: ast.Nonlocal) -> None:
        owners = {name: self.owner_of(name) for name in node.names}
        if inner := [owner.spelled(name) for name, owner in owners.items() if owner]:
            self.emit(f"nonlocal {', '.join(inner)}")

    def _Break(self, node: ast.Break | ast.Continue) -> None:
        self.emit(type(node).__name__.lower())

    _Continue = _Break

    def _Return(self, node: ast.Return) -> None:
        declared = None if self.scope.is_resumable else self.declared.get("return")
        is_other = may_be_no_number(node.value)
        if isinstance(declared, Scalar) and is_other and isinstance(node.value, ast.IfExp):
            with self.indented(f"if {self.test(node.value.test)}"):
                self._Return(ast.Return(node.value.body))
            self._Return(ast.Return(node.value.orelse))
            return
        value = self.expression(node.value) if node.value else literal(None)
        if isinstance(declared, Scalar) and not is_other:
            value = converted(value, declared, "the result")
        is_in_c = not self.parent and self.module.result_of(self.variant.number)
        self.emit(f"return {value.text if is_in_c else boxed(value)}" if node.value else "return")

    @contextmanager
    def _on_the_way_out(self) -> Iterator[None]:
        """Making an exception does not stop a loop from keeping its globals in C."""
        region, noise, self.region = self.region, self.noise, None
        yield
        self.region, self.noise = region, noise

    def _Raise(self, node: ast.Raise) -> None:
        with self._on_the_way_out():
            parts = [untyped(self.expression(e)) for e in (node.exc, node.cause) if e]
        # Cython's bare `raise` crashes if the same handler catches the exception again.
        self.emit(f"raise {' from '.join(parts) or 'kw_handled_exception()'}")

    def _Assert(self, node: ast.Assert) -> None:
        if __debug__:
            with self.indented(f"if not {self.test(node.test)}"), self._on_the_way_out():
                self.emit(f"raise kw_assertion_error()({self.obj(node.msg) if node.msg else ''})")

    def _If(self, node: ast.If) -> None:
        self._suite(f"if {self.test(node.test)}", node.body)
        while len(node.orelse) == 1 and isinstance(following := node.orelse[0], ast.If):
            with self._within(node := following):
                self._suite(f"elif {self.test(node.test)}", node.body)
        self._suite("else", node.orelse)

    def _While(self, node: ast.While) -> None:
        with self.quiet_region(node):
            self._suite(f"while {self.test(node.test)}", node.body)
            self._suite("else", node.orelse)

    def _For(self, node: ast.For | ast.AsyncFor) -> None:
        with self.quiet_region(node):
            loop = self._counted(node) if isinstance(node, ast.For) else None
            if loop is None:
                pending: Pending = []
                self.noise += 1
                items = untyped(self.expression(node.iter))
                header = f"for {self.receiver(node.target, pending)} in {items}"
                loop = Loop(f"{'async ' * isinstance(node, ast.AsyncFor)}{header}", pending)
            match node:
                case ast.For(ast.Name(variable)) if loop.ends and is_innermost(node):
                    self._twice(node, loop, Bounds(self, node, variable, loop.ends))
                case _:
                    self._turns(node, loop)
                    self._suite("else", node.orelse)

    def _turns(self, node: ast.For | ast.AsyncFor, loop: Loop) -> None:
        with self.indented(loop.header):
            self.finish(loop.pending)
            self.block(node.body)

    def _twice(self, node: ast.For, loop: Loop, bounds: Bounds) -> None:
        before, self.lines, self.bounds = self.lines, [], bounds
        self._turns(node, loop)
        unchecked, self.lines, self.bounds = self._flattened(), before, None
        if not bounds.tests:
            self.lines += unchecked
            return
        with self.indented(f"if {' and '.join(bounds.tests)}"):
            self.lines += (line._replace(depth=line.depth + 1) for line in unchecked)
        with self.indented("else"):
            self._turns(node, loop)

    def _counted(self, node: ast.For) -> Loop | None:
        """A loop in C."""
        items, is_numbered = node.iter, False
        if isinstance(items, ast.Call) and not items.keywords:
            name = self.library_name(items.func)
            is_plain = not any(isinstance(each, ast.Starred) for each in items.args)
            if name == "range" and is_plain and 1 <= len(items.args) <= 3:
                return self._range(node.target, items.args)
            if name == "enumerate" and len(items.args) == 1:
                items, is_numbered = items.args[0], True
        if not isinstance(items, ast.Name) or items.id in assigned_by(node):
            return None
        array = self.read(items)
        if not (array.view and array.array and array.array.rank == 1):
            return None
        turn = self.temporary("long long")
        value = arrays.element(array, f"{array.view}[{turn}]")
        if is_numbered:
            value = Value(
                f"({boxed(Value(turn, INT))}, {boxed(value)})", members=(Value(turn, INT), value)
            )
        return Loop(f"for {turn} in range({array.view}.shape[0])", [(node.target, value)])

    def _range(self, target: ast.expr, arguments: Sequence[ast.expr]) -> Loop | None:
        given = list(map(self.expression, arguments))
        is_declared = isinstance(target, ast.Name) and self._declared(target.id) is not None
        limits = []
        for position, value in enumerate(given):
            number = value.quick or value
            if number.kind and number.kind.family in "iu" and number.constant is UNKNOWN:
                limits.append(as_int(number))
            elif number.kind == INT and number.bits <= 64:
                limits.append(number)
            elif position == min(len(given) - 1, 1) and len(given) < 3:
                limits.append(Value(checked(f"kw_as_limit({boxed(value)})"), INT))
            elif is_declared:
                limits.append(unboxed(boxed(value), INT))
            else:
                return None
        turn = self.temporary("long long")
        texts = [self.held(Value(each.text, INT, constant=each.constant)).text for each in limits]
        if len(texts) < 3:
            least = max(limits[0].span[0], INT.limits[0]) if len(texts) == 2 else 0
            value = Value(
                turn, INT, span=(least, max(least, min(limits[-1].span[1], INT.limits[1]) - 1))
            )
            first, last = "0" if len(texts) == 1 else texts[0], f"({texts[-1]} - 1)"
            ends = [replace(value, text=text) for text in (first, last)]
            return Loop(f"for {turn} in range({', '.join(texts)})", [(target, value)], ends)
        count = self.held(Value(checked(f"kw_range_length({', '.join(texts)})"), INT)).text
        value = Value(f"({texts[0]} + {turn} * {texts[2]})", INT)
        return Loop(f"for {turn} in range({count})", [(target, value)])

    _AsyncFor = _For

    def _With(self, node: ast.With | ast.AsyncWith, first: int = 0) -> None:
        item, pending = node.items[first], Pending()
        self.noise += 1
        header = f"with kw_opaque({self.obj(item.context_expr)})"
        if item.optional_vars:
            header += f" as {self.receiver(item.optional_vars, pending)}"
        with self.indented(f"{'async ' * isinstance(node, ast.AsyncWith)}{header}"):
            self.finish(pending)
            if first + 1 < len(node.items):
                self._With(node, first + 1)
            else:
                self.block(node.body)

    _AsyncWith = _With

    def _Try(self, node: ast.Try | ast.TryStar) -> None:
        self._suite("try", node.body)
        for handler in node.handlers:
            header = f"except{'*' * isinstance(node, ast.TryStar)}"
            if handler.type:
                header += f" {untyped(self.expression(handler.type))}"
            if handler.name:
                header += f" as {self._plain_local(handler.name)}"
            self._suite(header, handler.body)
        self._suite("else", node.orelse)
        self._suite("finally", node.finalbody)

    _TryStar = _Try

    def _plain_local(self, name: str) -> str:
        if not (owner := self.owner_of(name)):
            raise Refusal(
                f"{name!r} is not a local, so compiled code cannot bind it in this way",
                "Bind a local, and assign that.",
            )
        return owner.spelled(name)

    def _Import(self, node: ast.Import | ast.ImportFrom) -> None:
        self.noise += 1
        for alias in node.names:
            single, name = clone(node), imported_name(alias)
            single.names = [alias]
            statement = ast.unparse(single).encode()
            self.assign_name(name, Value(f"kw_import({self.context}, {statement!r}, {name!a})"))

    _ImportFrom = _Import

    def _Match(self, node: ast.Match) -> None:
        self.noise += 1
        subject = self.held(Value(self.obj(node.subject))).text
        patterns = [self._match_pattern(case.pattern) for case in node.cases]
        with self.indented(f"match {subject}"):
            for pattern, case in zip(patterns, node.cases, strict=True):
                guard = f" if {self.test(case.guard)}" if case.guard else ""
                self._suite(f"case {pattern}{guard}", case.body)

    def _match_pattern(self, pattern: ast.pattern) -> str:
        pattern = clone(pattern)
        for node in list(ast.walk(pattern)):
            if isinstance(node, ast.Name):  # A pattern has room only for a variable.
                node.id = self.held(Value(boxed(self.read(node)))).text
            for field in ("name", "rest"):
                if name := getattr(node, field, None):
                    setattr(node, field, self._plain_local(name))
        return ast.unparse(pattern)

    def _FunctionDef(self, node: Def) -> None:
        self.noise += 1
        name = self._plain_local(node.name)
        decorators = [self.held(Value(self.obj(each))).text for each in node.decorator_list]
        inner = Statements(self.module, self.variant, Scope(node), self.lessons, self)
        header = self.header(node.args, {each: inner.spelled(each) for each in inner.scope.locals})
        inner.emit("kw_check_stack()")
        inner.block(node.body)
        self.emit(f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}def {name}({header}):")
        if starts_with_string(node.body):
            self.lines.append(Line(inner.depth, ascii(ast.get_docstring(node, clean=False)), node))
        self.lines.append(inner.all_lines())
        for decorator in reversed(decorators):
            self.emit(f"{name} = {decorator}({name})")

    _AsyncFunctionDef = _FunctionDef

    def all_lines(self) -> list[Line]:
        lines = [
            Line(self.depth, f"cdef {c} {name}", None) for name, c in self.declarations.items()
        ]
        lines += self._flattened()
        if self.scope.is_generator:  # Its own `yield` may be dead code.
            lines += (Line(self.depth, text, None) for text in ("return", "yield"))
        return lines

    def _flattened(self) -> list[Line]:
        return [
            line for each in self.lines for line in (each if isinstance(each, list) else [each])
        ]

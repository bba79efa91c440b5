"""Expressions: in C where their operands are, and otherwise on objects, as Python would."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from keepwarm.cython._translate import arithmetic, arrays, integers
from keepwarm.cython._translate.frame import RESERVED, Frame, parameter
from keepwarm.cython._translate.scopes import Scope, names_in
from keepwarm.cython._translate.values import (
    UNKNOWN,
    Refusal,
    Value,
    boxed,
    converted,
    in_c,
    literal,
    one_of,
    read_now,
    settled,
    truth,
    unified,
    untyped,
)
from keepwarm.cython._types import BOOL, FLOAT, FLOAT64, INT, Scalar

OPERATORS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%"}
OPERATORS |= {ast.FloorDiv: "//", ast.Pow: "**", ast.LShift: "<<", ast.RShift: ">>"}
OPERATORS |= {ast.MatMult: "@", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"}
OPERATORS |= {ast.USub: "-", ast.UAdd: "+", ast.Invert: "~", ast.And: "and", ast.Or: "or"}
OPERATORS |= {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
OPERATORS |= {ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in"}
_GIVE_BOOL = ("is", "is not", "in", "not in")
_CONVERSIONS = {ord("s"): "kw_str", ord("r"): "kw_repr", ord("a"): "kw_ascii"}
_BRACKETS: dict[type, str] = {ast.ListComp: "[]", ast.SetComp: "{}", ast.DictComp: "{}"}


def combined(op: str, left: Value, right: Value) -> Value:
    if constant := integers.folded(op, left, right):
        return constant
    numbers = in_c((left, right))
    result = arithmetic.binary(op, *numbers) if numbers else None
    return settled(f"({f' {op} '.join(_operands(left, right))})", result, (left, right))


def _operands(left: Value, right: Value) -> list[str]:
    return [_operand(left, right), _operand(right, left)]


def _operand(value: Value, other: Value) -> str:
    if value.is_small_literal and other.is_plain_object:
        return value.text
    # Cython would rewrite `%` on a text its own way.
    return untyped(value) if isinstance(value.constant, str | bytes) else boxed(value)


def _holder(base: Value) -> str:
    """What Cython knows the type of, it would treat in C's way."""
    return text if (text := boxed(base)).isidentifier() else f"kw_opaque({text})"


def _is_simple(node: ast.expr) -> bool:
    """Whether evaluating it twice changes nothing, if it is a C number."""
    return not any(isinstance(each, ast.Call | ast.NamedExpr) for each in ast.walk(node))


def _joined(op: str, steps: Sequence[Value | None]) -> Value | None:
    found = [step for step in steps if step]
    if len(found) < len(steps) or len(found) == 1:
        return steps[0] if len(steps) == 1 else None
    is_exact = len({each.kind for each in found}) == 1 and all(each.is_exact for each in found)
    text = f"({f' {op} '.join(each.text for each in found)})"
    return Value(text, found[0].kind, is_exact=is_exact)


def _among(ops: Sequence[str], values: Sequence[Value]) -> Value | None:
    """`n in (1, 2)`."""
    item, members = values[0], values[1].members
    if ops not in (["in"], ["not in"]) or item.kind != INT or not item.text.isidentifier():
        return None
    if not members or any(type(each.constant) is not int or not each.kind for each in members):
        return None
    found = _joined("or", [arithmetic.compare("==", item, each) for each in members])
    return found and (found if ops == ["in"] else Value(f"(not {found.text})", BOOL))


class Expressions(Frame):
    def expression(self, node: ast.expr) -> Value:
        translate = getattr(self, f"_{type(node).__name__}", None)
        if translate is None:
            raise Refusal(f"{type(node).__name__} is not supported", "Move it to a plain function.")
        value: Value = translate(node)
        is_known = value.kind or value.quick or value.array or value.members
        is_noise = not is_known and value.constant is UNKNOWN
        self.noise += is_noise
        self.note_work(node, is_noise, value)
        return value

    def obj(self, node: ast.expr) -> str:
        return boxed(self.expression(node))

    def listed(self, nodes: Sequence[ast.expr]) -> str:
        return ", ".join(map(self.obj, nodes))

    def test(self, node: ast.expr) -> str:
        if isinstance(node, ast.BoolOp):
            return f"({f' {OPERATORS[type(node.op)]} '.join(map(self.test, node.values))})"
        value = self.expression(node)
        is_number = value.kind or value.quick
        return truth(value) if is_number else f"kw_truth({value.text})"

    def _Constant(self, node: ast.Constant) -> Value:
        if isinstance(node.value, tuple | frozenset):  # Only from bytecode.
            members = [ast.Constant(each) for each in node.value]
            return self.expression(
                ast.Tuple(members) if type(node.value) is tuple else ast.Set(members)
            )
        return literal(node.value)

    def _Name(self, node: ast.Name) -> Value:
        if node.id == "__debug__":
            return literal(__debug__)
        if self.may_change(node.id):  # Cython would read it after the rest of the expression.
            return Value(f"kw_opaque({self.read(node).text})")
        return self._known(node, self.read(node))

    def may_change(self, name: str) -> bool:
        """Whether a local can be rebound in the middle of an expression."""
        owner = self.owner_of(name)
        return owner is not None and name in owner.scope.irregular

    def _known(self, node: ast.expr, live: Value) -> Value:
        meaning, path = self.meaning_of(node), self.path_of(node)
        if meaning and meaning.sort == "constant":
            return literal(meaning.detail)
        if path and meaning and meaning.sort == "number":
            return self.number(path, meaning.detail, live)
        return live

    def live(self, node: ast.expr) -> str:
        """For a global or a module's attribute, reading which runs no Python code."""
        if isinstance(node, ast.Attribute):
            return self.member(Value(self.live(node.value)), node.attr)
        assert isinstance(node, ast.Name)
        return self.read(node).text

    def _Attribute(self, node: ast.Attribute) -> Value:
        if self.meaning_of(node):
            return self._known(node, Value(self.live(node)))
        base = self.expression(node.value)
        if base.kind and base.kind.family == "c" and node.attr in ("real", "imag"):
            kind = FLOAT64 if base.kind.is_numpy else FLOAT
            return Value(f"{base.text}.{node.attr}", kind, base.is_declared)
        return arrays.attribute(base, node.attr) or Value(self.member(base, node.attr))

    def member(self, base: Value, name: str) -> str:
        if name in RESERVED:
            return f"kw_members({boxed(base)})[{name!a}]"
        return f"{_holder(base)}.{name}"

    def _BinOp(self, node: ast.BinOp) -> Value:
        left, right = self.expression(node.left), self.expression(node.right)
        return combined(OPERATORS[type(node.op)], left, right)

    def _UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return Value(f"(not {self.test(node.operand)})", BOOL)
        op, value = OPERATORS[type(node.op)], self.expression(node.operand)
        if op == "-" and type(value.constant) in (int, float, complex):
            return literal(-value.constant)
        number = value.quick or value
        result = arithmetic.unary(op, number) if in_c([number]) else None
        return settled(f"({op}kw_opaque({boxed(value)}))", result, [value])

    def _BoolOp(self, node: ast.BoolOp) -> Value:
        values, op = list(map(self.expression, node.values)), f" {OPERATORS[type(node.op)]} "
        choices = unified(values)
        is_real = choices and choices[0].kind and choices[0].kind.family != "c"
        result = (
            one_of(f"({op.join('{}' for _ in values)})", choices) if choices and is_real else None
        )
        return settled(f"({op.join(map(untyped, values))})", result, values)

    def _IfExp(self, node: ast.IfExp) -> Value:
        test, values = (
            self.test(node.test),
            [self.expression(node.body), self.expression(node.orelse)],
        )
        escaped = test.replace("{", "{{").replace("}", "}}")
        template, choices = f"({{}} if {escaped} else {{}})", unified(values)
        result = one_of(template, choices) if choices else None
        return settled(template.format(*map(untyped, values)), result, values)

    def _Compare(self, node: ast.Compare) -> Value:
        values = [self.expression(each) for each in (node.left, *node.comparators)]
        ops = [OPERATORS[type(op)] for op in node.ops]
        texts = (
            _operands(*values)
            if len(ops) == 1 and ops[0] not in _GIVE_BOOL
            else [each.text if each.constant is None else untyped(each) for each in values]
        )
        links = (f"{op} {text}" for op, text in zip(ops, texts[1:], strict=True))
        in_python = f"({texts[0]} {' '.join(links)})"
        if all(op in _GIVE_BOOL for op in ops):
            return _among(ops, values) or Value(in_python, BOOL)
        numbers, result = in_c(values), None
        if (
            numbers
            and not set(ops) & set(_GIVE_BOOL)
            and all(map(_is_simple, node.comparators[:-1]))
        ):
            steps = list(map(arithmetic.compare, ops, numbers, numbers[1:]))
            result = _joined("and", steps)
        return settled(in_python, result, values)

    def subscripted(self, node: ast.Subscript) -> tuple[Value, list[Value], bool]:
        """The holder, the indices, and whether they form a tuple. `a[i][j]` may be `a[i, j]`."""
        is_tuple = isinstance(node.slice, ast.Tuple)
        written = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if isinstance(inner := node.value, ast.Subscript):
            outer, first, was_tuple = self.subscripted(inner)
            base, indices = self.item(outer, first, was_tuple), list(map(self._index, written))
            if indices and base.array and arrays.reaches_element(outer, first + indices):
                return outer, first + indices, True
            return base, indices, is_tuple
        return self.expression(node.value), list(map(self._index, written)), is_tuple

    def _index(self, node: ast.expr) -> Value:
        return replace(self.expression(node), written=node)

    def _Subscript(self, node: ast.Subscript) -> Value:
        return self.item(*self.subscripted(node))

    def item(self, base: Value, indices: Sequence[Value], is_tuple: bool) -> Value:
        if arrays.reaches_element(base, indices):
            value = arrays.element(base, arrays.slot(base, indices, self.unit.options, self.bounds))
            return read_now(value) if self.has_calls else value
        index = indices[0] if len(indices) == 1 and not is_tuple else None
        sizes = (base.members or ()) if base.text.endswith(".shape") else ()
        if index and type(index.constant) is int and -len(sizes) <= index.constant < len(sizes):
            return sizes[index.constant]
        parts = [None if each.constant is slice else each for each in indices]
        part = arrays.part_of(base.array, parts) if base.array else None
        if index and index.kind == INT and index.bits <= 64:
            return Value(f"kw_item({boxed(base)}, {index.text})", array=part)
        return Value(self.keyed(base, indices, is_tuple), array=part)

    def keyed(self, base: Value, indices: Sequence[Value], is_tuple: bool) -> str:
        if is_tuple:
            key = f"({''.join(f'{boxed(each)}, ' for each in indices)})"
        else:
            key = untyped(indices[0])
        return f"{_holder(base)}[{key}]"

    def _Slice(self, node: ast.Slice) -> Value:
        parts = (self.obj(each) if each else "None" for each in (node.lower, node.upper, node.step))
        return Value(f"kw_slice({', '.join(parts)})", constant=slice)

    def _Starred(self, node: ast.Starred) -> Value:
        return Value(f"*{untyped(self.expression(node.value))}")

    def _Tuple(self, node: ast.Tuple) -> Value:
        members = tuple(map(self.expression, node.elts))
        is_sized = not any(isinstance(each, ast.Starred) for each in node.elts)
        text = f"({''.join(f'{boxed(each)}, ' for each in members).removesuffix(' ')})"
        return Value(text, members=members if is_sized else None)

    def _List(self, node: ast.List) -> Value:
        return Value(f"[{self.listed(node.elts)}]")

    def _Set(self, node: ast.Set) -> Value:
        return Value(f"{{{self.listed(node.elts) or '*()'}}}")

    def _Dict(self, node: ast.Dict) -> Value:
        items = (
            f"{self.obj(key)}: {self.obj(value)}" if key else f"**kw_opaque({self.obj(value)})"
            for key, value in zip(node.keys, node.values, strict=True)
        )
        return Value(f"{{{', '.join(items)}}}")

    def _JoinedStr(self, node: ast.JoinedStr) -> Value:
        return Value(f"(<object>''.join([{self.listed(node.values)}]))")

    def _FormattedValue(self, node: ast.FormattedValue) -> Value:
        text = self.obj(node.value)
        if node.conversion in _CONVERSIONS:
            text = f"{_CONVERSIONS[node.conversion]}({text})"
        return Value(
            f"kw_format({text}, {self.obj(node.format_spec) if node.format_spec else repr('')})"
        )

    def _NamedExpr(self, node: ast.NamedExpr) -> Value:
        name, value = node.target.id, self.expression(node.value)
        owner = self.owner_of(name)
        if shadow := self.shadow_of(name):
            return Value(f"({shadow} := {boxed(value)})")
        if owner is None:
            holder, key = self.outer_slot(name)
            return Value(f"kw_bind({boxed(value)}, {holder}, {key})")
        if isinstance(kind := owner.declared.get(name), Scalar):
            value = converted(value, kind, repr(name))
        return Value(f"({owner.spelled(name)} := {untyped(value)})")

    def outer_slot(self, name: str) -> tuple[str, str]:
        """For `kw_bind`: a cell, or the globals and a key."""
        if (cell := self.cell_of(name)) is not None:
            return f"kw_cell({self.context}, {cell})", "None"
        return f"kw_globals({self.context})", ascii(name)

    def _Await(self, node: ast.Await) -> Value:
        return Value(f"(await {self.obj(node.value)})")

    def _Yield(self, node: ast.Yield) -> Value:
        return Value(f"(yield {self.obj(node.value) if node.value else None})")

    def _YieldFrom(self, node: ast.YieldFrom) -> Value:
        return Value(f"(yield from kw_opaque({self.obj(node.value)}))")

    @contextmanager
    def _shadowed(self, names: dict[str, str], is_deferred: bool) -> Iterator[None]:
        before = self.is_deferred
        self.shadows.append(names)
        self.is_deferred = before or is_deferred
        yield
        self.is_deferred = before
        self.shadows.pop()

    def header(self, args: ast.arguments, names: dict[str, str]) -> str:
        """An inner function's parameters, with their defaults."""

        def spelled(arg: ast.arg, default: ast.expr | None) -> str:
            return parameter(names[arg.arg]) + (
                f"={untyped(self.expression(default))}" if default else ""
            )

        positional = args.posonlyargs + args.args
        defaults = [None] * (len(positional) - len(args.defaults)) + args.defaults
        listed = list(map(spelled, positional, defaults))
        listed[len(args.posonlyargs) : len(args.posonlyargs)] = ["/"] * bool(args.posonlyargs)
        listed += [f"*{names[args.vararg.arg]}"] if args.vararg else ["*"] * bool(args.kwonlyargs)
        listed += map(spelled, args.kwonlyargs, args.kw_defaults)
        return ", ".join(listed + ([f"**{names[args.kwarg.arg]}"] if args.kwarg else []))

    def _Lambda(self, node: ast.Lambda) -> Value:
        scope = Scope(node)
        inner = Frame(self.module, self.variant, scope, self.lessons, self)
        names = {name: inner.spelled(name) for name in scope.locals}
        header = self.header(node.args, names)
        with self._shadowed(names, is_deferred=True):
            body = untyped(self.expression(node.body))
        return Value(f"(lambda {header}: None if kw_check_stack() else {body})")

    def _ListComp(
        self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
    ) -> Value:
        # New names, as Cython gives a loop's variable the type of an outer one of the same name.
        bound = sorted({name for each in node.generators for name in names_in(each.target)})
        names = {name: self.fresh_name(name) for name in bound}
        first, clauses = untyped(self.expression(node.generators[0].iter)), list[str]()
        is_lazy = isinstance(node, ast.GeneratorExp)
        if is_lazy and not node.generators[0].is_async:
            first = f"kw_iter({first})"  # Cython would wait until the first item is asked for.
        with self._shadowed(names, is_lazy):
            for loop in node.generators:
                items = untyped(self.expression(loop.iter)) if clauses else first
                clauses.append(
                    f"{'async ' * loop.is_async}for {self._pattern(loop.target)} in {items}"
                )
                clauses += (f"if {self.test(each)}" for each in loop.ifs)
            if isinstance(node, ast.DictComp):
                element = f"{self.obj(node.key)}: {self.obj(node.value)}"
            else:
                element = self.obj(node.elt)
        brackets = _BRACKETS.get(type(node), "()")
        return Value(f"{brackets[0]}{element} {' '.join(clauses)}{brackets[1]}")

    _SetComp = _DictComp = _GeneratorExp = _ListComp

    def _pattern(self, target: ast.expr) -> str:
        if isinstance(target, ast.Tuple | ast.List):
            return f"({''.join(f'{self._pattern(each)}, ' for each in target.elts)})"
        if isinstance(target, ast.Starred):
            return f"*{self._pattern(target.value)}"
        if not isinstance(target, ast.Name):
            raise Refusal("a comprehension can assign only to names", "Write it as a loop.")
        return self.read(target).text

"""Expressions as C."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._emit import helpers
from keepwarm.kernel._emit.dialect import Dialect
from keepwarm.kernel._types import FLOAT16, INT, Scalar, Struct

# From the loosest binding to the tightest.
CHOICE, LOGICAL, BITWISE, COMPARISON, SUM, PRODUCT, PREFIX, PRIMARY = range(8)

_INFIX = {
    "add": ("+", SUM),
    "sub": ("-", SUM),
    "mul": ("*", PRODUCT),
    "div": ("/", PRODUCT),
    "and": ("&", BITWISE),
    "or": ("|", BITWISE),
    "xor": ("^", BITWISE),
    "lt": ("<", COMPARISON),
    "le": ("<=", COMPARISON),
    "eq": ("==", COMPARISON),
    "gt": (">", COMPARISON),
    "ge": (">=", COMPARISON),
    "ne": ("!=", COMPARISON),
    "both": ("&&", LOGICAL),
    "either": ("||", LOGICAL),
}
_PREFIXES = {"neg": "-", "invert": "~", "not": "!"}
_CLASSES = ("isnan", "isinf", "isfinite", "signbit")


class Code(NamedTuple):
    text: str
    binding: int = PRIMARY

    def at(self, binding: int) -> str:
        """The text, for a place that needs it to bind at least so tightly."""
        return self.text if self.binding >= binding else f"({self.text})"


class ExpressionWriter:
    def __init__(self, dialect: Dialect, name_of: Callable[[ir.Var], str]) -> None:
        self.dialect = dialect
        self.name_of = name_of

    def text(self, value: ir.Expr) -> str:
        return self.code(value).text

    def code(self, value: ir.Expr) -> Code:
        match value:
            case ir.Const(number, kind):
                return self._literal(number, kind) if isinstance(kind, Scalar) else Code("NULL")
            case ir.Var():
                return Code(self.name_of(value))
            case ir.Load(pointer, member, kind):
                place = self.place(pointer, member)
                if kind.kind == "b":
                    return Code(f"{place} != 0", COMPARISON)
                return Code(f"kw_from_half({place})" if kind == FLOAT16 else place, PREFIX)
        return self._operation(value)

    def place(self, pointer: ir.Expr, member: str | None) -> str:
        match pointer:
            case ir.Op("offset", (base, index)):
                text = f"{self.code(base).at(PRIMARY)}[{self.text(index)}]"
            case _:
                text = f"{self.code(pointer).at(PRIMARY)}[0]"
        kind = ir.pointer_type(pointer)
        if isinstance(kind.element, Struct):
            return f"{text}.{self.dialect.member_names(kind.element)[member or '']}"
        return text if kind.aligned else f"{text}.value"

    def words(self, values: tuple[ir.Expr, ...]) -> list[str]:
        """Numbers as the 64-bit words that a message is filled from."""
        words = []
        for value in values:
            kind = ir.scalar_type(value)
            if kind.kind == "c":
                words += self.words(tuple(ir.Op(p, (value,), kind.part) for p in ("real", "imag")))
            else:
                words.append(
                    f"kw_bits({self.text(value)})" if kind.kind == "f" else self.text(value)
                )
        return words

    def _literal(self, number: complex, kind: Scalar) -> Code:
        if kind.kind == "b":
            return Code("true" if number else "false")
        if kind.kind == "c":
            parts = ", ".join(self._literal(p, kind.part).text for p in (number.real, number.imag))
            return Code(f"kw_complex_{helpers.suffix(kind)}({parts})")
        real = number.real
        if kind.is_integer:
            if real == INT.limits[0]:
                return Code(f"{real + 1} - 1", SUM)
            suffix = {4: "u", 8: self.dialect.unsigned_long}.get(kind.size, "")
            text = f"{real}{suffix if kind.kind == 'u' else ''}"
        elif math.isfinite(real):
            text = repr(float(real)) if kind.size == 8 else f"{np.float32(real)}f"
        else:
            name = "NAN" if math.isnan(real) else "INFINITY" if real > 0 else "-INFINITY"
            return self._cast(kind, Code(name, PREFIX))
        return Code(text, PREFIX if text.startswith("-") else PRIMARY)

    def _cast(self, kind: ir.Type, code: Code) -> Code:
        return Code(f"({self.dialect.declaration(kind)}){code.at(PREFIX)}", PREFIX)

    def _call(self, name: str, operands: tuple[ir.Expr, ...]) -> Code:
        return Code(f"{name}({', '.join(map(self.text, operands))})")

    def _operation(self, op: ir.Op) -> Code:
        match op.name, op.operands:
            case "cast", (source,):
                return self._conversion(source, op.type)
            case "select", (condition, then, otherwise):
                parts = (self.code(each).at(LOGICAL) for each in (condition, then, otherwise))
                choice = Code("{} ? {} : {}".format(*parts), CHOICE)
                # Small literals are ints in C, and so would be all that is made of them alone.
                is_narrow = isinstance(then, ir.Const) and isinstance(otherwise, ir.Const)
                is_integer = isinstance(op.type, Scalar) and op.type.is_integer
                return self._cast(op.type, choice) if is_narrow and is_integer else choice
            case "offset", (base, index):
                return Code(f"{self.code(base).at(SUM)} + {self.code(index).at(PRODUCT)}", SUM)
            case "offset_bytes", (base, count):
                space = self.dialect.space(ir.pointer_type(op))
                moved = (
                    f"({space}char *){self.code(base).at(PREFIX)} + {self.code(count).at(PRODUCT)}"
                )
                return self._cast(op.type, Code(moved, SUM))
            case "is_held", (owner,):
                return Code(f"{self.text(owner)} != NULL", COMPARISON)
            case "address", operands:
                return self._call("kw_address", operands)
            case "nothing_failed", ():
                return Code("kw_report->code == 0", COMPARISON)
            case name, operands if name in ir.WORK_ITEM:
                return self._cast(INT, self._call(f"get_{name}", operands))
        return self._arithmetic(op)

    def _conversion(self, source: ir.Expr, kind: ir.Type) -> Code:
        code = self.code(source)
        if not isinstance(kind, Scalar) or not isinstance(source.type, Scalar):
            return self._cast(kind, code)
        if kind == FLOAT16 and source.type != FLOAT16:
            return Code(f"kw_round_half({code.text})")
        if self.dialect.scalar(kind) == self.dialect.scalar(source.type):
            return code
        if source.type.kind == "f" and kind.is_integer and kind.size < 8:
            code = self._cast(INT, code)  # So that it wraps, where C has no rule.
        return self._cast(kind, code)

    def _arithmetic(self, op: ir.Op) -> Code:
        name, result = op.name.removeprefix("wrapping_"), ir.scalar_type(op)
        kind = result if name == "complex" else ir.scalar_type(op.operands[0])
        # C's own unsigned arithmetic wraps, unless it is narrower than an int.
        needs_wrapping = name != op.name and (kind.kind == "i" or kind.size < 4)
        is_operator = name in _INFIX or name in _PREFIXES
        if helpers.exists(name, kind.kind) and (
            needs_wrapping or kind.kind == "c" or not is_operator
        ):
            return self._call(f"kw_{name}_{helpers.suffix(kind)}", op.operands)
        if helpers.exists(name):
            return self._call(f"kw_{name}", op.operands)
        if name in _INFIX:
            return self._infix(name, op)
        if name in _PREFIXES:
            operand = self.code(op.operands[0])
            text = operand.at(PRIMARY if operand.text[0] in "-!~" else PREFIX)
            code = Code(f"{_PREFIXES[name]}{text}", COMPARISON if name == "not" else PREFIX)
            return self._cast(result, code) if result.is_integer and result.size < 4 else code
        if name in _CLASSES:
            return Code(f"{self._call(name, op.operands).text} != 0", COMPARISON)
        if name == "abs" and kind.kind == "u":
            return self.code(op.operands[0])
        if kind.kind == "c":
            name = name if name == "conj" else f"c{name}"
        is_short = self.dialect.has_maths_suffixes and kind.part.size < 8
        return self._call(f"{'fabs' if name == 'abs' else name}{'f' * is_short}", op.operands)

    def _infix(self, name: str, op: ir.Op) -> Code:
        symbol, binding = _INFIX[name]
        first, second = op.operands
        # Compilers warn of mixed logic and bit operations without parentheses, and rightly.
        tighter = {LOGICAL: COMPARISON, BITWISE: PREFIX}.get(binding, binding + 1)
        continues = binding >= SUM or (
            binding != COMPARISON and isinstance(first, ir.Op) and first.name == name
        )
        left = self.code(first)
        if isinstance(first, ir.Const) and isinstance(second, ir.Const):
            left = self._cast(first.type, left)
        text = (
            f"{left.at(binding if continues else tighter)} {symbol} {self.code(second).at(tighter)}"
        )
        return Code(text, binding)

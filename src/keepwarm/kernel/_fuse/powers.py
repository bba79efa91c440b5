"""Whole powers of an array. The C library's `pow` is slow, and for a negative base very slow."""

from __future__ import annotations

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._front.conversions import cast
from keepwarm.kernel._logic import all_of, select, test
from keepwarm.kernel._types import FLOAT, FLOAT32

_FLOAT64 = FLOAT.numpy
# With these, the roundings of the products stay within 4 ULP.
_EXPANDED = (-4, -3, -2, 0, 3, 4, 5, 6)
# Products in float64 lose nothing that a float32 could show.
_LARGEST_IN_FLOAT64 = 32


def expand_powers(body: list[ir.Stmt], has_float64: bool) -> list[ir.Stmt]:
    def expanded(statement: ir.Stmt) -> list[ir.Stmt]:
        before: list[ir.Stmt] = []

        def named(value: ir.Expr) -> ir.Var:
            before.append(ir.Assign(variable := ir.Var("power", value.type), value))
            return variable

        def product(base: ir.Expr, exponent: int) -> ir.Expr:
            one = cast(ir.ONE, ir.scalar_type(base))
            if exponent < 0:  # Not 1 / x**n, which is 0 where the result is subnormal.
                inverse = ir.Op("div", (one, base), base.type)
                return ir.Op("div", (inverse, product(base, -exponent - 1)), base.type)
            if exponent <= 1:
                return base if exponent else one
            half = named(product(base, exponent // 2))
            square = ir.Op("mul", (half, half), base.type)
            return ir.Op("mul", (square, base), base.type) if exponent % 2 else square

        def change(part: ir.Expr) -> ir.Expr:
            match part:
                case ir.Op("pow", (x, y), kind) if kind in (FLOAT32, _FLOAT64):
                    if ir.reads_memory(x, y):  # A branch may guard the read.
                        return part
                    x = named(x)
                    if not isinstance(y, ir.Const):
                        return _of_magnitude(x, named(y))
                    if not float(y.value).is_integer():
                        return part
                    if kind == FLOAT32 and has_float64 and abs(y.value) <= _LARGEST_IN_FLOAT64:
                        return cast(product(named(cast(x, _FLOAT64)), int(y.value)), FLOAT32)
                    if y.value in _EXPANDED:
                        return product(x, int(y.value))
                    magnitude = ir.Op("pow", (ir.Op("abs", (x,), kind), y), kind)
                    return ir.Op("copysign", (magnitude, x), kind) if y.value % 2 else magnitude
            return part

        statement = ir.with_expressions(statement, change)
        return [*before, statement]

    return ir.transform(body, expanded)


def _of_magnitude(x: ir.Var, y: ir.Var) -> ir.Expr:
    """For an exponent that is not known yet: if it is whole, the sign is put back afterwards."""
    kind = ir.scalar_type(x)
    half = ir.Op("mul", (y, ir.Const(0.5, kind)), kind)
    is_whole = test("eq", ir.Op("floor", (y,), kind), y)
    is_odd = all_of(is_whole, test("ne", ir.Op("floor", (half,), kind), half))
    power = ir.Op("pow", (select(is_whole, ir.Op("abs", (x,), kind), x), y), kind)
    one = ir.Const(1.0, kind)
    return ir.Op("mul", (power, select(is_odd, ir.Op("copysign", (one, x), kind), one)), kind)

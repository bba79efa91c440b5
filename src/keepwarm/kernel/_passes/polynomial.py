"""Integer expressions as polynomials, in which terms cancel and bounds can be worked out."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._logic import integer, plus, times
from keepwarm.kernel._types import INT, INT64

Monomial = tuple[ir.Expr, ...]
"""A product of atoms: variables, and expressions that are not sums or products."""
Extent = Callable[[ir.Expr], tuple[int, int]]
"""Gives the least and the greatest value of an atom."""

_MOST_TERMS = 32


class Polynomial:
    def __init__(self, terms: Iterable[tuple[Monomial, int]]) -> None:
        summed: dict[Monomial, int] = {}
        for monomial, factor in terms:
            summed[monomial] = summed.get(monomial, 0) + factor
        self.terms = {monomial: factor for monomial, factor in summed.items() if factor}

    @classmethod
    def constant(cls, value: int) -> Polynomial:
        return cls([((), value)])

    @classmethod
    def of(cls, value: ir.Expr, known: Mapping[ir.Expr, Polynomial]) -> Polynomial:
        """`known` stands in for some of the variables. The IR's add, sub and mul never wrap."""
        match value:
            case ir.Const(number):
                return cls.constant(int(number))
            case ir.Op("cast", (source,)) if source.type in (INT, INT64):
                return cls.of(source, known)
            case ir.Op("neg", (operand,)):
                return cls.of(operand, known) * -1
            case ir.Op("add" | "sub" | "mul" as name, (left, right)):
                a, b = cls.of(left, known), cls.of(right, known)
                result = a * b if name == "mul" else a + b if name == "add" else a - b
                if len(result.terms) <= _MOST_TERMS and max(map(len, result.terms), default=0) < 5:
                    return result
        return known.get(value) or cls([((value,), 1)])

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial([*self.terms.items(), *_lifted(other).terms.items()])

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + _lifted(other) * -1

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial(
            (tuple(sorted(left + right, key=repr)) if left and right else left + right, a * b)
            for left, a in self.terms.items()
            for right, b in _lifted(other).terms.items()
        )

    @property
    def offset(self) -> int:
        return self.terms.get((), 0)

    def atoms(self) -> list[ir.Expr]:
        return list(dict.fromkeys(atom for monomial in self.terms for atom in monomial))

    def split(self, atom: ir.Expr) -> tuple[Polynomial, Polynomial]:
        """`slope` and `rest`, such that this is `slope * atom + rest`."""
        slope, rest = [], []
        for monomial, factor in self.terms.items():
            if atom in monomial:
                at = monomial.index(atom)
                slope.append((monomial[:at] + monomial[at + 1 :], factor))
            else:
                rest.append((monomial, factor))
        return Polynomial(slope), Polynomial(rest)

    def sides(self) -> tuple[Polynomial, Polynomial]:
        """Two with no negative factor, whose difference is this one."""
        above = Polynomial(term for term in self.terms.items() if term[1] > 0)
        return above, above - self

    def least(self, extent: Extent) -> int:
        return sum(min(_corners(m, factor, extent)) for m, factor in self.terms.items())

    def size(self, extent: Extent) -> int:
        """A bound on every number that comes up in working it out."""
        reach = {atom: max(1, *map(abs, extent(atom))) for atom in self.atoms()}
        return sum(abs(f) * math.prod(reach[atom] for atom in m) for m, f in self.terms.items())

    def expression(self) -> ir.Expr:
        ordered = sorted(self.terms.items(), key=lambda term: not term[0])
        products = (times(integer(factor), *monomial) for monomial, factor in ordered)
        return functools.reduce(plus, [ir.ZERO, *products])


def _lifted(value: Polynomial | int) -> Polynomial:
    return Polynomial.constant(value) if isinstance(value, int) else value


def _corners(monomial: Monomial, factor: int, extent: Extent) -> list[int]:
    values = [factor]
    for atom in monomial:
        values = [value * end for value in values for end in extent(atom)]
    return values

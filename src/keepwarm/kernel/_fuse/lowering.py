"""From a function of arrays to the IR for one element of each pass."""

from __future__ import annotations

import ast
from typing import Any, NamedTuple

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arithmetic, calls, elementwise, folds
from keepwarm.kernel._front.builder import Builder, Unreachable
from keepwarm.kernel._front.compiler import CompilingFrame
from keepwarm.kernel._front.conversions import cast
from keepwarm.kernel._front.frame import Frame, Unit
from keepwarm.kernel._front.program import arguments_of, shallow
from keepwarm.kernel._front.sources import Definition
from keepwarm.kernel._front.values import NONE, Fold, FusedArray, Group, Number, Value, describe
from keepwarm.kernel._fuse.powers import expand_powers
from keepwarm.kernel._fuse.recipe import Operand, Pass, Recipe, Reduction
from keepwarm.kernel._passes import optimise
from keepwarm.kernel._passes.tidy import tidy
from keepwarm.kernel._passes.uniform import without_readers
from keepwarm.kernel._reach import Request
from keepwarm.kernel._types import FLOAT, INT64, Array, Scalar

MOST_OPERANDS = 64
"""NumPy's iterator takes no more."""


class Element(NamedTuple):
    """What a pass does for one element."""

    inputs: list[ir.Var]
    body: list[ir.Stmt]
    outputs: list[ir.Var]


class Lowering:
    def __init__(self, request: Request, target: str) -> None:
        self._unit = Unit(target, request.reach, is_launched=False, is_fused=True)
        self._target, self._is_exact = target, request.options.is_exact
        self._builder = Builder()
        self._builder.is_parallel = True  # So that a prange within is a range.
        self._operands: dict[ir.Var, Operand] = {}
        self._arrays: list[ir.Var] = []
        self.numbers: list[ir.Var] = []
        with shallow(request):
            frame, result = self._run(request)
            with frame.at(frame.definition.body[-1]):
                self.recipe = self._recipe_for(result)

    def _run(self, request: Request) -> tuple[Frame, Value]:
        unit, core = self._unit, request.reach.kernel
        if core._tree:
            unit.definitions[core.__wrapped__] = Definition(core._tree, core.__wrapped__)
        callee = calls.callee_of(unit, core)
        frame = CompilingFrame(unit, self._builder, callee.definition, {})
        with frame.at(callee.definition.node):
            arguments = arguments_of(unit, request, callee, self._receive)
        try:
            result = calls.expand(frame, callee, arguments)
        except Unreachable:  # It always raises.
            result = FusedArray(cast(ir.ZERO, FLOAT), frozenset(self._arrays))
        return frame, elementwise.shaped_by(unit.tested, result)

    def _receive(self, name: str, kind: Scalar | Array, path: tuple[int, ...]) -> Value:
        element = kind.element if isinstance(kind, Array) else kind
        assert isinstance(element, Scalar)
        variable = ir.Var(name, element, is_fixed=isinstance(kind, Scalar))
        self._operands[variable] = Operand(path, element)
        if isinstance(kind, Scalar):
            self.numbers.append(variable)
            return variable
        self._arrays.append(variable)
        return FusedArray(variable, frozenset([variable]))

    def _recipe_for(self, result: Value) -> Recipe:
        is_tuple = isinstance(result, Group) and not result.is_list and bool(result.members)
        members = result.members if isinstance(result, Group) and is_tuple else (result,)
        results = list(map(_as_array, members))
        self._outputs = [cast(each.element, ir.scalar_type(each.element).numpy) for each in results]
        used = [array for array in self._arrays if any(array in each.arrays for each in results)]
        if len(used) + len(results) > MOST_OPERANDS:
            raise Refusal(
                f"this has over {MOST_OPERANDS} arrays and results", "Fuse it in several parts."
            )
        for operand in (*used, *self.numbers):
            self._unit.admit(operand.type)
        self._used = used
        groups: dict[object, list[int]] = {}
        for position, each in enumerate(results):
            groups.setdefault(position if each.fold else each.arrays, []).append(position)
        passes = []
        for positions in groups.values():
            first = results[positions[0]]
            reduction = first.fold and self._reduction(first.fold, first.element)
            passes.append(Pass(_places(first.arrays, used), tuple(positions), reduction))
        updates = [
            (_places(before, used), _places(after, used))
            for before, after in dict.fromkeys(self._unit.updates)
            if after.issubset(used)
        ]
        return Recipe(
            [self._operands[each] for each in used],
            [self._operands[each] for each in self.numbers],
            [
                each.fold.result if each.fold else ir.scalar_type(each.element).numpy
                for each in results
            ],
            passes,
            updates,
            is_tuple,
            getattr(result, "names", ()),
            self._differs_in_pandas(passes),
        )

    def _differs_in_pandas(self, passes: list[Pass]) -> bool:
        if any(each.reduction and each.reduction.name in ("any", "all") for each in passes):
            return True  # They skip NaN, which leaves no trace in NumPy's result.
        nodes = (node for each in self._unit.definitions.values() for node in ast.walk(each.node))
        function = ir.Function("whole", (), (), self._builder.body)
        bodies = [each.body for each in (function, *ir.callees_of(function))]
        wholes = [value for body in bodies for s in ir.walk(body) for value in ir.expressions_of(s)]
        parts = ir.parts_of(*wholes, *self._outputs)
        return any(map(_clips_to_variable, nodes)) or any(map(_has_other_rule_in_pandas, parts))

    def _reduction(self, fold: Fold, term: ir.Expr) -> Reduction:
        def setting(value: Value) -> Any:
            if isinstance(value, Group) and not value.is_list:
                return list(map(setting, value.members))
            if isinstance(value, ir.Var) and value in self.numbers:
                return self._operands[value]
            if isinstance(value, ir.Const) or value == NONE:
                return getattr(value, "value", None)
            raise Refusal(
                "axis= and keepdims= must be constants or arguments", "Work them out before."
            )

        return Reduction(
            fold.name, ir.scalar_type(term), setting(fold.axis), setting(fold.keepdims)
        )

    def element(self, sweep: Pass) -> Element:
        inputs = [self._used[k] for k in sweep.arrays]
        absent = [each for each in self._arrays if each not in inputs]
        outputs = [ir.Var("result", self._outputs[k].type) for k in sweep.results]
        body: list[ir.Stmt] = [*self._builder.body]
        body += map(ir.Assign, outputs, (self._outputs[k] for k in sweep.results))
        if not self._is_exact:
            body = expand_powers(body, has_float64=self._target == "c")
        body = without_readers(tidy([*body, ir.Return(tuple(outputs))]), set(absent))
        body[:0] = (ir.Assign(each, cast(ir.ONE, ir.scalar_type(each))) for each in absent)
        function = ir.Function("element", (*inputs, *self.numbers), tuple(outputs), body)
        body = optimise(function, True, []).body
        return Element(inputs, [each for each in body if not isinstance(each, ir.Return)], outputs)


def _clips_to_variable(node: ast.AST) -> bool:
    """pandas ignores a bound that is NaN, and keeps ints as ints where it can."""
    match node:
        case ast.Call(ast.Attribute(_, "clip") | ast.Name("clip"), arguments, keywords):
            bounds = [*arguments[-2:], *(each.value for each in keywords)]
            literal = ast.Constant | ast.UnaryOp | ast.unaryop
            return not all(isinstance(part, literal) for each in bounds for part in ast.walk(each))
    return False


def _has_other_rule_in_pandas(part: ir.Expr) -> bool:
    match part:
        case ir.Op("floordiv" | "mod", (_, divisor)):  # By zero, it gives a float.
            return not (isinstance(divisor, ir.Const) and divisor.value)
        case ir.Op("cast", (source,), Scalar() as kind):  # Of NaN, it is an error.
            return kind.is_integer and ir.scalar_type(source).kind == "f"
    return False


def _places(arrays: frozenset[ir.Var], among: list[ir.Var]) -> tuple[int, ...]:
    return tuple(k for k, array in enumerate(among) if array in arrays)


def _as_array(value: Value) -> FusedArray:
    if not isinstance(value, FusedArray | Number):
        raise Refusal(
            f"a fused function cannot return {describe(value)}",
            "Return arrays, or a tuple of them.",
        )
    return value if isinstance(value, FusedArray) else FusedArray(value, frozenset())


def combination(reduction: Reduction) -> tuple[ir.Const, ir.Function]:
    """The total of no terms, and a function that adds a term to a total."""
    total, term, result = (ir.Var(name, reduction.total) for name in ("total", "term", "result"))
    body: list[ir.Stmt] = [ir.Return((folds.combined(reduction.name, total, term),))]
    function = ir.Function(reduction.name, (total, term), (result,), body)
    return folds.identity_of(reduction.name, reduction.total), function


def finished(reduction: Reduction, total: ir.Expr, count: ir.Expr, result: Scalar) -> ir.Expr:
    if reduction.name == "mean":
        total = arithmetic.as_numpy(Builder(), "div", total, cast(count, INT64))
    return cast(total, result)

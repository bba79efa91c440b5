"""Makes the OpenCL kernels of a fused function. Only a miss imports this.

They are the branches of one function, so that a call of the plan starts any one of them.
"""

from __future__ import annotations

from collections.abc import Callable

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._front import folds
from keepwarm.kernel._front.program import Input, Program, shallow
from keepwarm.kernel._front.values import NONE
from keepwarm.kernel._fuse.lowering import Element, Lowering, finished
from keepwarm.kernel._fuse.opencl_steps import COUNTS, TERMS_AT_ONCE, Step
from keepwarm.kernel._fuse.recipe import Pass, Reduction
from keepwarm.kernel._logic import integer, item, load, minus, plus, pointer_for, test, times
from keepwarm.kernel._opencl.build import plan_of
from keepwarm.kernel._opencl.plan import Plan
from keepwarm.kernel._passes.outline import outline_parallel_loops
from keepwarm.kernel._reach import Request
from keepwarm.kernel._types import INT, Array, Scalar

Turn = Callable[[ir.Expr], list[ir.Stmt]]


def make_plan(request: Request) -> Plan:
    """The plan's arguments have paths of one name each, so that a dict can give their values."""
    lowering = Lowering(request, "opencl")
    with shallow(request):
        writer = _Writer(lowering)
        for number, sweep in enumerate(lowering.recipe.passes):
            writer.add(number, sweep)
        parameters = tuple(each.parameters[0] for each in writer.inputs)
        body = outline_parallel_loops([*writer.body, ir.Return(())], "fused")
        function = ir.Function("fused", parameters, (), body)
        plan = plan_of(Program(function, writer.inputs, NONE), False, [])
    return plan._replace(notes=lowering.recipe)


def _quotient(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return ir.Op("div", (a, b), INT)


class _Writer:
    def __init__(self, lowering: Lowering) -> None:
        self.lowering = lowering
        self.inputs: list[Input] = []
        self.body: list[ir.Stmt] = []
        self.counts = {n: self._take(n, ir.Var(n, INT, is_fixed=True)) for n in COUNTS}
        self.table = self._take("table", pointer_for("table", INT))
        """For each axis from the innermost: its length, and each operand's stride in bytes."""
        for position, each in enumerate(lowering.numbers):
            self._take(("number", position), each)

    def _take(self, key: object, parameter: ir.Var) -> ir.Var:
        kind = parameter.type
        given = Array(kind.element, 0, "C") if isinstance(kind, ir.Pointer) else kind
        assert isinstance(given, Array | Scalar)
        self.inputs.append(Input((key,), given, [parameter]))  # type: ignore[arg-type]
        return parameter

    def _kernel(self, number: int, step: Step, turn: Turn) -> None:
        index = ir.Var("k", INT)
        loop = ir.For(index, ir.ZERO, self.counts["items"], 1, turn(index), ir.Label(), True)
        self.body.append(ir.If(test("eq", self.counts["kernel"], integer(step.of(number))), [loop]))

    def add(self, number: int, sweep: Pass) -> None:
        element = self.lowering.element(sweep)
        pointers = [
            self._take((number, position), pointer_for(f"{each.name}_items", each.type))
            for position, each in enumerate((*element.inputs, *element.outputs))
        ]
        if sweep.reduction:
            result = self.lowering.recipe.results[sweep.results[0]]
            self._add_reduction(number, sweep.reduction, element, pointers, result)
            return

        def strided(index: ir.Expr) -> list[ir.Stmt]:
            search, places = self._located(pointers, index)
            return search + _computed(element, places)

        self._kernel(
            number, Step.DENSE, lambda k: _computed(element, [item(p, k) for p in pointers])
        )
        self._kernel(number, Step.STRIDED, strided)

    def _located(
        self, pointers: list[ir.Var], index: ir.Expr
    ) -> tuple[list[ir.Stmt], list[ir.Expr]]:
        """Where each operand has the element with this place in C order."""
        rest, axis, step, after = (ir.Var(name, INT) for name in ("rest", "axis", "step", "after"))
        offsets = [ir.Var("offset", INT) for _ in pointers]

        def entry(axis: ir.Expr, column: int) -> ir.Expr:
            row = times(axis, integer(len(pointers) + 1))
            return load(item(self.table, plus(row, integer(column))))

        def moved(axis: ir.Expr, by: ir.Expr) -> list[ir.Stmt]:
            pairs = enumerate(offsets, 1)
            return [ir.Assign(each, plus(each, times(by, entry(axis, k)))) for k, each in pairs]

        last = minus(self.counts["rank"], ir.ONE)
        turn: list[ir.Stmt] = [
            ir.Assign(after, _quotient(rest, entry(axis, 0))),
            ir.Assign(step, minus(rest, times(after, entry(axis, 0)))),
            ir.Assign(rest, after),
        ]
        search: list[ir.Stmt] = [ir.Assign(rest, index), *(ir.Assign(o, ir.ZERO) for o in offsets)]
        search += [ir.For(axis, ir.ZERO, last, 1, turn + moved(axis, step), ir.Label())]
        places = zip(pointers, offsets, strict=True)
        return search + moved(last, rest), [ir.Op("offset_bytes", p, p[0].type) for p in places]

    def _add_reduction(
        self, number: int, reduction: Reduction, element: Element, own: list[ir.Var], kind: Scalar
    ) -> None:
        """Each kernel shortens the middle axis of (outer, rows, width) by TERMS_AT_ONCE times."""
        *inputs, totals = own
        earlier = self._take((number, "earlier"), pointer_for("earlier", reduction.total))
        results = self._take((number, "results"), pointer_for("results", kind))
        rows, width, chunks = (self.counts[name] for name in ("rows", "width", "chunks"))
        (term,) = element.outputs

        def from_inputs(index: ir.Expr) -> list[ir.Stmt]:
            search, places = self._located(inputs, index)
            return search + _computed(element, places)

        def chunk(find_term: Turn, index: ir.Expr) -> list[ir.Stmt]:
            names = "line", "outer", "first_row", "last_row", "row"
            line, outer, first, last, row = (ir.Var(name, INT) for name in names)
            total, at_once = ir.Var("total", reduction.total), integer(TERMS_AT_ONCE)
            column = minus(index, times(line, width))
            turn = find_term(plus(times(plus(times(outer, rows), row), width), column))
            turn.append(ir.Assign(total, folds.combined(reduction.name, total, term)))
            return [
                ir.Assign(line, _quotient(index, width)),
                ir.Assign(outer, _quotient(line, chunks)),
                ir.Assign(first, times(minus(line, times(outer, chunks)), at_once)),
                ir.Assign(last, ir.Op("min", (plus(first, at_once), rows), INT)),
                ir.Assign(total, folds.identity_of(reduction.name, reduction.total)),
                ir.For(row, first, last, 1, turn, ir.Label()),
                ir.Store(item(totals, index), None, total),
            ]

        def from_earlier(index: ir.Expr) -> list[ir.Stmt]:
            return [ir.Assign(term, load(item(earlier, index)))]

        def finish(index: ir.Expr) -> list[ir.Stmt]:
            value = finished(reduction, load(item(earlier, index)), rows, kind)
            return [ir.Store(item(results, index), None, value)]

        self._kernel(number, Step.STRIDED, lambda index: chunk(from_inputs, index))
        self._kernel(number, Step.DENSE, lambda index: chunk(from_earlier, index))
        self._kernel(number, Step.FINISH, finish)


def _computed(element: Element, places: list[ir.Expr]) -> list[ir.Stmt]:
    """Load the inputs, and store as many outputs as there are places left for."""
    loads = [ir.Assign(v, load(at)) for v, at in zip(element.inputs, places, strict=False)]
    outputs = zip(places[len(loads) :], element.outputs, strict=False)
    return [*loads, *element.body, *(ir.Store(at, None, value) for at, value in outputs)]

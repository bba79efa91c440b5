"""Makes a prange serial where its turns plainly depend on each other, or print.

prange is the user's promise, so this does not try to prove that a loop is safe. It catches the
usual slips: a shared cell or scratch array, a histogram, and reading a neighbour's output.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._passes.polynomial import Polynomial

_ONE_TO_ONE = (
    *("add", "sub", "mul", "neg", "wrapping_add", "wrapping_sub", "wrapping_mul", "wrapping_neg"),
    *("lshift", "cast", "wrap", "offset", "offset_bytes"),
)


def serialise_races(body: list[ir.Stmt], warnings: list[str]) -> list[ir.Stmt]:
    def judge(loop: ir.Stmt) -> list[ir.Stmt]:
        if not isinstance(loop, ir.For) or not loop.is_parallel:
            return [loop]
        if array := _contested_array(loop):
            warnings.append(
                f"a prange loop runs on one thread, since two of its turns may use the same "
                f"element of {array!r} and one of them writes it. Use range, or give each turn "
                "elements of its own."
            )
        if array or ir.can_print(ir.Function("", (), (), loop.body)):
            return [replace(loop, is_parallel=False, reductions=())]
        return [loop]

    return ir.transform(body, judge)


def in_order(function: ir.Function) -> ir.Function:
    """The function with `range` for every `prange`."""

    def serial(loop: ir.Stmt) -> list[ir.Stmt]:
        return [
            replace(loop, is_parallel=False, reductions=()) if isinstance(loop, ir.For) else loop
        ]

    return replace(function, body=ir.transform(function.body, serial))


def _contested_array(loop: ir.For) -> str | None:
    statements = list(ir.walk(loop.body))
    varying = _spread(loop, statements, _mentions)
    distinct = _spread(loop, statements, _tells_apart)
    parts = ir.parts_of(*(each for s in statements for each in ir.expressions_of(s)))
    loads = [part for part in parts if isinstance(part, ir.Load)]
    expand = _expander(statements)
    for store in (each for each in statements if isinstance(each, ir.Store)):
        read = [expand(load.pointer) for load in loads if load.member == store.member]
        written = expand(store.pointer)
        is_update = written in read
        if (
            (is_update and not _tells_apart(store.pointer, distinct))
            or (not _mentions(store.pointer, varying) and _mentions(store.value, varying))
            or any(_is_of_another_turn(written, each, loop.counter) for each in read)
        ):
            return getattr(ir.root_of(written), "name", "an array")
    return None


def _mentions(value: ir.Expr, variables: set[ir.Var]) -> bool:
    return not variables.isdisjoint(ir.variables_in(value))


def _tells_apart(value: ir.Expr, distinct: set[ir.Var]) -> bool:
    """Whether no two turns are likely to get the same value."""
    if isinstance(value, ir.Op):
        return value.name in _ONE_TO_ONE and any(_tells_apart(v, distinct) for v in value.operands)
    return value in distinct


def _spread(
    loop: ir.For, statements: list[ir.Stmt], carries: Callable[[ir.Expr, set[ir.Var]], bool]
) -> set[ir.Var]:
    """The variables that get a property from the loop's counter."""
    found = {loop.counter}
    while True:
        known = len(found)
        for statement in statements:
            match statement:
                case ir.Allocate(pointer):
                    found.add(pointer)
                case ir.Assign(target, value) if carries(value, found):
                    found.add(target)
                case ir.Call(targets, _, arguments) if any(carries(a, found) for a in arguments):
                    found.update(targets)
                case ir.For(counter, start, stop) if counter not in found:
                    # A stretch of its own, as in a row of a sparse matrix.
                    varying = (
                        found if carries is _mentions else _spread(loop, statements, _mentions)
                    )
                    if _mentions(start, varying) and _mentions(stop, varying):
                        found.add(counter)
        if len(found) == known:
            return found


def _expander(statements: list[ir.Stmt]) -> Callable[[ir.Expr], ir.Expr]:
    """Puts their values in the place of addresses and indices that are assigned once."""
    times_set = Counter(target for each in statements for target in ir.targets_of(each))
    values: dict[ir.Expr, ir.Expr] = {}

    def replace_part(part: ir.Expr) -> ir.Expr:
        if isinstance(part, ir.Op) and part.name == "wrap":
            return part.operands[0]
        return values.get(part, part) if isinstance(part, ir.Var) else part

    for each in statements:
        if isinstance(each, ir.Assign) and times_set[each.target] == 1:
            value = ir.rewrite(each.value, replace_part)
            if len(list(ir.parts_of(value))) < 64:
                values[each.target] = value
    return lambda pointer: ir.rewrite(pointer, replace_part)


def _offset(pointer: ir.Expr) -> Polynomial:
    if not isinstance(pointer, ir.Op) or not pointer.name.startswith("offset"):
        return Polynomial.constant(0)
    return _offset(pointer.operands[0]) + Polynomial.of(pointer.operands[1], {})


def _is_of_another_turn(written: ir.Expr, read: ir.Expr, counter: ir.Var) -> bool:
    """Whether the two are a constant number of turns apart, as a[i] and a[i - 1] are."""
    if ir.root_of(written) != ir.root_of(read):
        return False
    pace, gap = _offset(written).split(counter)[0], _offset(written) - _offset(read)
    turns = {divmod(gap.terms.get(monomial, 0), factor) for monomial, factor in pace.terms.items()}
    return len(turns) == 1 and all(whole and not rest for whole, rest in turns)

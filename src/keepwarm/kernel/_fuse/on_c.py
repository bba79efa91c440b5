"""Finds or builds a fused function's extension module, and makes it ready to call."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from keepwarm._engine import Job
from keepwarm.kernel._c.facts import KernelMetadata
from keepwarm.kernel._c.runtime import CJob, Compiled, pool_of, thread_count
from keepwarm.kernel._fuse.layout import Folding, Layout
from keepwarm.kernel._fuse.recipe import Recipe
from keepwarm.kernel._fuse.running import Runner
from keepwarm.kernel._messages import Reporter
from keepwarm.kernel._reach import Request
from keepwarm.kernel._specialised import Entry

Obtain = Callable[[Job[Compiled], Request], Compiled]

_MOST_THREADS = 256  # As in sweep.h.
_MOST_PLANS = 64
_FORM = operator.attrgetter("shape", "strides")


class _Job(CJob):
    def compile(self) -> tuple[bytes, KernelMetadata]:
        from keepwarm.kernel._fuse.build_c import build

        return build(self.request)


class _Runner(Runner):
    def __init__(self, recipe: Recipe, entry: Entry, held: list[Any], given: Sequence[Any]) -> None:
        super().__init__(recipe, [*held, *given])
        self.entry = entry
        self.given = given
        self.again: Callable[[Sequence[Any], Sequence[Any]], Any] | None = None
        """Repeats the last reduction, for other arguments and arrays of the same layout."""

    def map(self, number: int, inputs: list[Any], outs: list[Any]) -> Sequence[Any]:
        results: Sequence[Any] = self.entry(*self.given, number, tuple(inputs), tuple(outs))
        return results

    def fold(self, number: int, inputs: list[Any], layout: Layout, folding: Folding) -> Any:
        _, (place,), reduction = self.recipe.passes[number]
        assert reduction
        kind, entry, rank = self.recipe.results[place], self.entry, len(layout.shape)
        new_result = folding.result.maker(kind.dtype)
        new_totals = reduction.total != kind and folding.result.maker(reduction.total.dtype)
        order, lengths = folding.order, folding.lengths
        is_in_order = order == tuple(range(rank))

        def again(given: Sequence[Any], arrays: Sequence[Any]) -> Any:
            if not is_in_order:
                arrays = [a[(*[None] * (rank - a.ndim), ...)].transpose(order) for a in arrays]
            result = new_result()
            totals = new_totals() if new_totals else result
            entry(*given, number, tuple(arrays), (totals, result), *lengths)
            return result

        self.again = again
        return again(self.given, inputs)


def _in_general(recipe: Recipe, held: list[Any], entries: list[Entry]) -> Entry:
    """For the calls that call.h leaves to Python. Planning a reduction can cost more than making
    it, so the plans for a lone one are kept."""
    reduction = recipe.passes[0].reduction if len(recipe.passes) == 1 else None
    plans: dict[object, Any] = {}

    def call(*given: Any) -> Any:
        given, out, key = given[:-1], given[-1], None
        if reduction and out is None and not recipe.is_tuple:
            values = (*held, *given)
            arrays = [each.among(values) for each in recipe.arrays]
            key = reduction.settings(values), *map(_FORM, arrays)
            if again := plans.get(key):
                result = again(given, arrays)
                return result if result.ndim else result[()]
        runner = _Runner(recipe, entries[0], held, given)
        result = runner.result(out)
        if key:
            if len(plans) >= _MOST_PLANS:
                plans.clear()
            plans[key] = runner.again
        return result

    return call


def job_for(request: Request, values: Sequence[Any]) -> CJob:
    return _Job(request)


def recipe_for(request: Request, obtain: Obtain) -> Recipe:
    recipe: Recipe = obtain(_Job(request), request)[1].constants[0]
    return recipe


def entry_for(request: Request, obtain: Obtain) -> Entry:
    module, facts, _ = obtain(_Job(request), request)
    (recipe,), held = facts.constants, [each.array for each in request.reach.arrays]
    entries: list[Entry] = []
    in_general = _in_general(recipe, held, entries)
    reporter = Reporter(facts.messages, request.reach.classes)
    threads = min(thread_count(), _MOST_THREADS)
    entry: Entry = module.bind((reporter, pool_of(module), *held, threads, in_general))
    entries.append(entry)
    if recipe.names:
        return lambda *given: recipe.named(entry(*given), request.reach.classes)
    return entry

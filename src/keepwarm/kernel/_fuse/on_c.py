"""Finds or builds a fused function's extension module, and makes it ready to call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from keepwarm._engine import Job
from keepwarm.kernel._c.runtime import CJob, Compiled, Facts, pool_of, thread_count
from keepwarm.kernel._fuse.layout import Folding, Layout
from keepwarm.kernel._fuse.recipe import Recipe
from keepwarm.kernel._fuse.running import Runner
from keepwarm.kernel._messages import Reporter
from keepwarm.kernel._reach import Request
from keepwarm.kernel._specialised import Entry

_MOST_THREADS = 256  # As in sweep.h.


class _Job(CJob):
    def compile(self) -> tuple[bytes, Facts]:
        from keepwarm.kernel._fuse.build_c import build

        return build(self.request)


class _Runner(Runner):
    def __init__(self, recipe: Recipe, entry: Entry, held: list[Any], given: Sequence[Any]) -> None:
        super().__init__(recipe, [*held, *given])
        self.entry = entry
        self.given = given

    def map(self, number: int, inputs: list[Any], outs: list[Any]) -> Sequence[Any]:
        results: Sequence[Any] = self.entry(*self.given, number, tuple(inputs), tuple(outs))
        return results

    def fold(self, number: int, inputs: list[Any], layout: Layout, folding: Folding) -> Any:
        _, (place,), reduction = self.recipe.passes[number]
        assert reduction
        kind, rank = self.recipe.results[place], len(layout.shape)
        result = folding.result.empty(kind.dtype)
        totals = result if reduction.total == kind else folding.result.empty(reduction.total.dtype)
        whole = (each[(*[None] * (rank - each.ndim), ...)] for each in inputs)
        views = tuple(each.transpose(folding.order) for each in whole)
        self.entry(*self.given, number, views, (totals, result), *folding.lengths)
        return result


def job_for(request: Request, values: Sequence[Any]) -> CJob:
    return _Job(request)


def entry_for(request: Request, obtain: Callable[[Job[Compiled], Request], Compiled]) -> Entry:
    module, facts, _ = obtain(_Job(request), request)
    (recipe,), held = facts.constants, [each.array for each in request.reach.arrays]

    def in_general(*given: Any) -> Any:
        return _Runner(recipe, entry, held, given[:-1]).result(given[-1])

    reporter = Reporter(facts.messages, request.reach.classes)
    threads = min(thread_count(), _MOST_THREADS)
    entry: Entry = module.bind((reporter, pool_of(module), *held, threads, in_general))
    if recipe.names:
        return lambda *given: recipe.named(entry(*given), request.reach.classes)
    return entry

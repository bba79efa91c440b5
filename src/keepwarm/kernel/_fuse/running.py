"""Makes a call's passes one after another, and sees to `out`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from keepwarm.kernel._fuse.layout import Folding, Layout, check_shape, folding_of, layout_of
from keepwarm.kernel._fuse.recipe import Recipe, outs_of


class Runner(ABC):
    """One call. `values` are the arrays of globals, and then the arguments."""

    def __init__(self, recipe: Recipe, values: Sequence[Any]) -> None:
        self.recipe = recipe
        self.values = values
        self.arrays = [each.among(values) for each in recipe.arrays]

    @abstractmethod
    def map(self, number: int, inputs: list[Any], outs: list[Any]) -> Sequence[Any]:
        """Make a pass. It gives a new array, or a scalar, where an `out` is None."""

    @abstractmethod
    def fold(self, number: int, inputs: list[Any], layout: Layout, folding: Folding) -> Any: ...

    def layout(self, arrays: Sequence[Any]) -> Layout:
        return layout_of(arrays)

    def may_overlap(self, a: Any, b: Any) -> bool:
        return np.may_share_memory(a, b)

    def copy(self, result: Any, out: Any) -> None:
        np.copyto(out, result)

    def result(self, out: Any) -> Any:
        recipe, outs = self.recipe, outs_of(out, len(self.recipe.results))
        for update in recipe.updates:
            before, after = (layout_of([self.arrays[k] for k in each]).shape for each in update)
            if before:  # With no axes it is a scalar, which += replaces.
                check_shape(before, after)
        # A later pass must see the inputs as they were.
        waits = len(recipe.passes) > 1 and any(
            self.may_overlap(each, array)
            for each in outs
            if each is not None
            for array in self.arrays
        )
        results: list[Any] = [None] * len(outs)
        for number, (arrays, places, reduction) in enumerate(recipe.passes):
            inputs = [self.arrays[k] for k in arrays]
            if reduction:
                made: Sequence[Any] = [self._reduced(number, inputs, outs[places[0]])]
            else:
                made = self.map(number, inputs, [None if waits else outs[k] for k in places])
            for place, each in zip(places, made, strict=True):
                results[place] = each
        for place, each in enumerate(outs):
            if each is not None and each is not results[place]:
                self.copy(results[place], each)
                results[place] = each
        return tuple(results) if recipe.is_tuple else results[0]

    def _reduced(self, number: int, inputs: list[Any], out: Any) -> Any:
        reduction = self.recipe.passes[number].reduction
        assert reduction
        layout, (axis, keepdims) = self.layout(inputs), reduction.settings(self.values)
        folding = folding_of(layout, axis, keepdims)
        if out is not None and out.shape != folding.result.shape:
            raise ValueError(f"out= has the shape {out.shape}, and needs {folding.result.shape}")
        if 0 in layout.shape:
            return self.without_terms(number, layout, axis, keepdims)
        result = self.fold(number, inputs, layout, folding)
        return result if result.ndim else result[()]

    def without_terms(self, number: int, layout: Layout, axis: Any, keepdims: bool) -> Any:
        """NumPy has an identity, a warning or an error for each case."""
        _, (place,), reduction = self.recipe.passes[number]
        assert reduction
        dtype = self.recipe.results[place].dtype
        reduce = getattr(np, reduction.name)
        return reduce(np.empty(layout.shape, dtype), axis=axis, keepdims=keepdims).astype(dtype)

"""Calls that have pandas columns among their arrays.

pandas aligns columns by their index, skips NaN in a reduction, and has its own rules for a few
operations. Where one of these could tell, pandas itself evaluates the function.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from keepwarm.kernel._errors import KernelError, Refusal
from keepwarm.kernel._fuse.recipe import Recipe, store_in

_MOST_SAMPLES = 256


def is_column(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), "Series", ()))


def is_table(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def columns_in(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, tuple):
            yield from columns_in(value)
        elif is_column(value):
            yield value


def array_of(column: Any) -> np.ndarray[Any, Any]:
    if not isinstance(column.dtype, np.dtype):
        raise Refusal(
            f"a column of {column.dtype} has rules of its own, which a kernel would ignore",
            "Convert it, as with x.astype(float), which turns a missing value into NaN.",
        )
    array: np.ndarray[Any, Any] = column.to_numpy()
    return array


def _changed(value: Any, change: Callable[[Any], Any]) -> Any:
    if not isinstance(value, tuple):
        return change(value)
    return getattr(value, "_make", tuple)([_changed(each, change) for each in value])


def _bare(value: Any) -> Any:
    return value.to_numpy() if is_column(value) else value


def _ones_like(value: Any) -> Any:
    if is_column(value):
        return type(value)(np.ones(2, value.dtype), name=value.name)
    return np.ones((2,) * value.ndim, value.dtype) if isinstance(value, np.ndarray) else value


class ColumnEntry:
    """A compiled function, for calls with columns."""

    def __init__(self, entry: Callable[..., Any], recipe: Recipe, held: list[Any]) -> None:
        self._entry = entry
        self._recipe = recipe
        self._held = held
        self._has_reductions = any(each.reduction for each in recipe.passes)
        self._samples: dict[object, tuple[Any, ...] | None] = {}

    def __call__(self, plain: Callable[..., Any], values: Sequence[Any], out: Any) -> Any:
        """`plain` takes `values`, and is the function as it was written."""
        recipe = self._recipe
        operands = [each.among([*self._held, *values]) for each in recipe.arrays]
        indexes = [each.index for each in operands if is_column(each)]
        bare = _changed(tuple(values), _bare)
        if not indexes:
            return self._entry(*bare, out)
        is_aligned = all(indexes[0].equals(each) for each in indexes[1:])
        samples = self._samples_of(plain, values, operands)
        if samples is None:
            if not is_aligned:
                raise KernelError(
                    "these columns have different indexes, and would be paired by position\n"
                    "Align them first, as with a.align(b), or pass x.to_numpy()."
                )
        elif not (is_aligned and samples) or self._needs_pandas(samples, operands, len(indexes[0])):
            return store_in(out, plain(*values))
        if samples and self._has_reductions:
            result = self._entry(*bare, None)
            results = result if recipe.is_tuple else (result,)
            totals = (results[each.results[0]] for each in recipe.passes if each.reduction)
            if any(np.isnan(total).any() for total in totals):
                return store_in(out, plain(*values))
            result = store_in(out, result)
        else:
            result = self._entry(*bare, out)
        return self._labelled(result, out, samples, operands)

    def _samples_of(
        self, plain: Callable[..., Any], values: Sequence[Any], operands: list[Any]
    ) -> tuple[Any, ...] | None:
        """pandas' results for two rows, which tell their classes, names and dtypes.

        None if it works on each element, as with `if` or `math.sin`, which pandas cannot do.
        Empty if it fails for another reason.
        """
        key = tuple((type(each), repr(each.name)) if is_column(each) else None for each in operands)
        if key not in self._samples:
            if len(self._samples) >= _MOST_SAMPLES:
                self._samples.clear()
            try:
                with np.errstate(all="ignore"):
                    result = plain(*_changed(tuple(values), _ones_like))
                self._samples[key] = result if self._recipe.is_tuple else (result,)
            except (ArithmeticError, NotImplementedError, TypeError, ValueError) as error:
                wants_a_number = isinstance(error, TypeError) or "ambiguous" in str(error)
                self._samples[key] = None if wants_a_number else ()
        return self._samples[key]

    def _needs_pandas(self, samples: tuple[Any, ...], operands: list[Any], rows: int) -> bool:
        pairs = zip(samples, self._recipe.results, strict=True)
        return (
            self._recipe.differs_in_pandas
            or not rows
            or any(each.shape not in ((), (rows,)) for each in operands)
            or any(np.asarray(sample).dtype != kind.dtype for sample, kind in pairs)
        )

    def _labelled(
        self, result: Any, out: Any, samples: tuple[Any, ...] | None, operands: list[Any]
    ) -> Any:
        recipe, series = self._recipe, sys.modules["pandas"].Series
        results = list(result) if recipe.is_tuple else [result]
        outs = out if isinstance(out, tuple) else [out] * len(results)
        for arrays, places, reduction in recipe.passes:
            columns = [operands[k] for k in arrays if is_column(operands[k])]
            for k in places if columns and not reduction else ():
                is_labelled = is_column(samples[k]) if samples else True
                if is_labelled and outs[k] is None and results[k].shape == columns[0].shape:
                    name = samples[k].name if samples else None
                    results[k] = series(results[k], columns[0].index, name=name, copy=False)
        return getattr(result, "_make", tuple)(results) if recipe.is_tuple else results[0]

"""Runs a fused function on an OpenCL device."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from keepwarm.kernel._arguments import is_aligned
from keepwarm.kernel._errors import KernelError
from keepwarm.kernel._fuse.layout import Axes, Folding, Layout, check_shape, layout_of
from keepwarm.kernel._fuse.recipe import Recipe
from keepwarm.kernel._fuse.running import Runner
from keepwarm.kernel._opencl.plan import Plan
from keepwarm.kernel._opencl.runtime import Obtain, OpenCLJob, queue_for
from keepwarm.kernel._reach import Request
from keepwarm.kernel._specialised import Entry

# After runtime.py, which says what to install if pyopencl is missing.
import pyopencl.array as cl_array  # isort: skip
from keepwarm.kernel._opencl import extents  # isort: skip
from keepwarm.kernel._opencl.limits import check_buffer_bytes  # isort: skip
from keepwarm.kernel._opencl.running import Loaded, Run  # isort: skip
from keepwarm.kernel._fuse.opencl_steps import COUNTS, TERMS_AT_ONCE, Step

_UNUSED = np.empty(0)


class _Job(OpenCLJob):
    def plan(self) -> Plan:
        from keepwarm.kernel._fuse.build_opencl import make_plan

        return make_plan(self.request)


def job_for(request: Request, values: Sequence[Any]) -> OpenCLJob:
    return _Job(request, queue_for(values))


def recipe_for(request: Request, obtain: Obtain) -> Recipe:
    queue = queue_for(())
    recipe: Recipe = obtain(_Job(request, queue), request, (queue.context, queue.device)).plan.notes
    return recipe


def entry_for(request: Request, obtain: Obtain, convert: Entry) -> Entry:
    """`convert(array, dtype, out=)` copies on the device."""
    programs: dict[object, Loaded] = {}
    held = [each.array for each in request.reach.arrays]

    def call(*given: Any) -> Any:
        queue = queue_for(given)
        place = queue.context, queue.device
        if place not in programs:
            programs[place] = obtain(_Job(request, queue), request, place)
        run = Run(programs[place], queue, request.reach.classes, None)
        runner = _Runner(run, [*held, *given[:-1]], convert)
        return runner.recipe.named(runner.result(given[-1]), request.reach.classes)

    return call


class _Runner(Runner):
    def __init__(self, run: Run, values: Sequence[Any], convert: Entry) -> None:
        super().__init__(run.loaded.plan.notes, values)
        self.convert = convert
        self.run = run
        self.arrays = list(map(_readable, self.arrays))
        self.is_resident = not all(isinstance(each, np.ndarray) for each in self.arrays)

    def layout(self, arrays: Sequence[Any]) -> Layout:
        """pyopencl can do little with an array that is in neither C's order nor Fortran's."""
        shape, order = layout_of(arrays)
        long = [axis for axis in order if shape[axis] != 1]
        if self.is_resident:
            step = -1 if len(long) > 1 and long == sorted(long, reverse=True) else 1
            order = tuple(range(len(shape)))[::step]
        return Layout(shape, order)

    def may_overlap(self, a: Any, b: Any) -> bool:
        return extents.may_overlap(a, b)

    def _empty(self, layout: Layout, dtype: np.dtype[Any]) -> Any:
        check_buffer_bytes(math.prod(layout.shape) * dtype.itemsize, self.run.queue.device)
        if not self.is_resident or not layout.shape:
            return layout.maker(dtype)()
        order = "F" if layout.order[0] else "C"
        return cl_array.empty(self.run.queue, layout.shape, dtype, order)

    def _start(self, kernel: int, items: int, values: dict[object, Any]) -> None:
        given: dict[object, Any] = defaultdict(lambda: _UNUSED, dict.fromkeys(COUNTS, 0))
        given |= {("number", k): n.among(self.values) for k, n in enumerate(self.recipe.numbers)}
        given |= values | {"kernel": kernel, "items": items}
        self.run.result(given, None)  # type: ignore[arg-type]

    def map(self, number: int, inputs: list[Any], outs: list[Any]) -> Sequence[Any]:
        given = [each for each in outs if each is not None]
        layout = self.layout(inputs + given)
        results = []
        for place, out in zip(self.recipe.passes[number].results, outs, strict=True):
            dtype = self.recipe.results[place].dtype
            if out is not None:
                _check_out(out, dtype, layout.shape)
            is_direct = out is not None and _can_write(out, dtype, inputs)
            results.append(out if is_direct else self._empty(layout, dtype))
        operands = inputs + results
        table = _table(operands, layout.shape, layout.order)
        is_dense = len(table) == 1 and table[0, 1:].tolist() == [a.dtype.itemsize for a in operands]
        values: dict[object, Any] = {(number, k): each for k, each in enumerate(operands)}
        values |= {} if is_dense else {"table": table, "rank": len(table)}
        step = Step.DENSE if is_dense else Step.STRIDED
        self._start(step.of(number), math.prod(layout.shape), values)
        pairs = zip(results, outs, strict=True)
        return [each if each.ndim or out is not None else each[()] for each, out in pairs]

    def fold(self, number: int, inputs: list[Any], layout: Layout, folding: Folding) -> Any:
        _, (place,), reduction = self.recipe.passes[number]
        assert reduction
        (outer, rows, width), step = folding.lengths, Step.STRIDED
        table = _table(inputs, layout.shape, folding.order)
        values: dict[object, Any] = {(number, k): each for k, each in enumerate(inputs)}
        values |= {"table": table, "rank": len(table)}
        while rows > 1 or step is Step.STRIDED:
            chunks = -(-rows // TERMS_AT_ONCE)
            count = outer * chunks * width
            check_buffer_bytes(count * reduction.total.size, self.run.queue.device)
            totals = cl_array.empty(self.run.queue, count, reduction.total.dtype)
            values |= {
                (number, len(inputs)): totals,
                "rows": rows,
                "width": width,
                "chunks": chunks,
            }
            self._start(step.of(number), totals.size, values)
            values, rows, step = {(number, "earlier"): totals}, chunks, Step.DENSE
        result = self._empty(folding.result, self.recipe.results[place].dtype)
        values |= {(number, "results"): result, "rows": folding.lengths[1]}
        self._start(Step.FINISH.of(number), result.size, values)
        return result

    def without_terms(self, number: int, layout: Layout, axis: Any, keepdims: bool) -> Any:
        result = super().without_terms(number, layout, axis, keepdims)
        is_moved = self.is_resident and result.ndim
        return cl_array.to_device(self.run.queue, result) if is_moved else result

    def copy(self, result: Any, out: Any) -> None:
        if isinstance(out, np.ndarray):
            np.copyto(out, result.get() if isinstance(result, cl_array.Array) else result)
        else:
            _check_out(out, result.dtype, np.broadcast_shapes(result.shape, out.shape))
            self.convert(result, out.dtype.type, out=out)


def _readable(array: Any) -> Any:
    if isinstance(array, np.ndarray) and extents.has_gaps(array):
        array = extents.without_gaps(array)
    if _is_native(array):
        return array
    if not isinstance(array, np.ndarray):
        raise KernelError(
            "an array on a device must be aligned, and in the machine's byte order\n"
            "Convert it before it is copied there."
        )
    return array.astype(array.dtype.newbyteorder("="))


def _is_native(array: Any) -> bool:
    return array.dtype.isnative and is_aligned(array)


def _check_out(out: Any, dtype: np.dtype[Any], shape: Axes) -> None:
    if not isinstance(out, np.ndarray):
        _readable(out)
    elif not out.flags.writeable:
        raise ValueError("output array is read-only")
    check_shape(out.shape, shape)
    if not np.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError(f"cannot cast a result of {dtype} to {out.dtype} by the rule 'same_kind'")


def _can_write(out: Any, dtype: np.dtype[Any], inputs: list[Any]) -> bool:
    """Whether the kernel can store straight into it."""
    if isinstance(out, np.ndarray) and extents.has_gaps(out):
        return False
    shared = (each for each in inputs if extents.may_overlap(each, out))
    is_safe = all(extents.are_same_elements(each, out) for each in shared)
    return is_safe and out.dtype == dtype and _is_native(out)


def _table(arrays: list[Any], shape: Axes, order: Axes) -> np.ndarray[Any, Any]:
    """A row for each axis from the innermost: its length, and the arrays' strides.

    Axes are merged where all the arrays allow it.
    """
    rows: list[list[int]] = []
    for axis in (each for each in reversed(order) if shape[each] != 1):
        back = axis - len(shape)
        strides = [a.strides[back] if -back <= a.ndim and a.shape[back] != 1 else 0 for a in arrays]
        if rows and strides == [each * rows[-1][0] for each in rows[-1][1:]]:
            rows[-1][0] *= shape[axis]
        else:
            rows.append([shape[axis], *strides])
    return np.array(rows or [[1, *(each.dtype.itemsize for each in arrays)]], np.int64)

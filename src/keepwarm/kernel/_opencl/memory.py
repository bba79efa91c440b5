"""Gives each array of a call an address on the device, and brings back what was written."""

from __future__ import annotations

import ctypes
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl as cl

from keepwarm.kernel._errors import KernelError
from keepwarm.kernel._opencl import extents
from keepwarm.kernel._opencl.host import Address
from keepwarm.kernel._opencl.limits import check_buffer_bytes

_ALIGNMENT = 16


@dataclass(eq=False)
class Operand:
    """An array of a call, and where a kernel finds it."""

    array: Any
    is_written: bool
    takes_strides: bool
    """Whether the kernel is told `strides`, so that they may differ from the array's."""
    address: Address = field(default=Address(None, 0), init=False)

    def __post_init__(self) -> None:
        self.strides: tuple[int, ...] = self.array.strides
        self.extent = extents.extent_of(self.array)
        self.is_on_host = isinstance(self.array, np.ndarray)


class Memory:
    def __init__(self, queue: Any, operands: Sequence[Operand]) -> None:
        self.queue = queue
        self.overlaps = False
        """Whether an array that is written shares memory with another."""
        operands = [each for each in operands if each.array.size]
        groups = {each: [each] for each in operands if each.is_on_host}
        for each in operands:
            if not each.is_on_host:
                each.address = extents.address_of(each.array)
        for a, b in itertools.combinations(operands, 2):
            if not a.extent.meets(b.extent):
                continue
            is_written = a.is_written or b.is_written
            is_aliased = is_written and extents.may_overlap(a.array, b.array)
            self.overlaps |= is_aliased
            if not (a.is_on_host and b.is_on_host):
                if is_aliased:
                    _check_one_memory(a, b)
            elif is_aliased or not (extents.has_gaps(a.array) or extents.has_gaps(b.array)):
                joined = list(dict.fromkeys(groups[a] + groups[b]))
                groups.update(dict.fromkeys(joined, joined))
        self._groups = list({id(group): group for group in groups.values()}.values())
        self._copies: list[tuple[Operand, np.ndarray[Any, Any]]] = []
        """For each array on the host, one with the layout that it has on the device."""

    def copy_in(self) -> None:
        """Arrays that overlap go in one buffer, and so overlap on the device just the same."""
        for group in self._groups:
            arrays = [each.array for each in group]
            if all(each.takes_strides for each in group) and any(map(extents.has_gaps, arrays)):
                arrays = _closed_up(group, self.queue.device)
            spans = list(map(extents.extent_of, arrays))
            low, high = min(span.low for span in spans), max(span.high for span in spans)
            padding = low % _ALIGNMENT
            check_buffer_bytes(padding + high - low, self.queue.device)
            buffer = cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, padding + high - low)
            cl.enqueue_copy(self.queue, buffer, _host_bytes(low, high), dst_offset=padding)
            for operand, array, span in zip(group, arrays, spans, strict=True):
                operand.address = Address(buffer, padding + span.start - low)
                operand.strides = array.strides
                self._copies.append((operand, array))

    def copy_back(self) -> None:
        for operand, sent in self._copies:
            array, (buffer, offset) = operand.array, operand.address
            if not (operand.is_written and array.flags.writeable):
                continue
            _, low, high, start = extents.extent_of(sent)
            # What lies between the elements of a strided array is not ours to write.
            is_direct = sent is array and array.flags.forc and array.dtype.names is None
            landing = _host_bytes(low, high) if is_direct else np.empty(high - low, np.uint8)
            cl.enqueue_copy(self.queue, landing, buffer, src_offset=offset - (start - low))
            if not is_direct:
                array[...] = np.ndarray(sent.shape, sent.dtype, landing, start - low, sent.strides)


def _check_one_memory(a: Operand, b: Operand) -> None:
    """Of two arrays that overlap: the device must see in the one what it writes to the other."""
    first, second = a.address.buffer, b.address.buffer
    if not (a.is_on_host or b.is_on_host):
        is_shared = [isinstance(each, cl.SVMPointer) for each in (first, second)]
        if all(is_shared) or (not any(is_shared) and first.int_ptr == second.int_ptr):
            return
    raise KernelError(
        "two arrays of this call are the same memory of the host, which the device would reach "
        "in two ways, and one is written\nPass views of one array, or copy one of them."
    )


def _closed_up(group: list[Operand], device: Any) -> list[Any]:
    """Copies of the arrays with less between their elements. They overlap as the arrays do."""
    first, arrays = group[0], [each.array for each in group]
    is_written = any(each.is_written for each in group)
    if all(
        extents.are_same_elements(first.array, each) and each.dtype == first.array.dtype
        for each in arrays
    ) and not (is_written and extents.may_overlap_itself(first.array)):
        check_buffer_bytes(extents.distinct_part(first.array).nbytes, device)
        return [extents.without_gaps(first.array)] * len(group)
    # Such as column[1:] and column[:-1]. Each element lies a whole number of steps from the lowest.
    low, high = min(each.extent.low for each in group), max(each.extent.high for each in group)
    strides = [s for each in arrays for s, n in zip(each.strides, each.shape, strict=True) if n > 1]
    step, size = (
        math.gcd(*strides, *(each.extent.start - low for each in group)),
        arrays[0].itemsize,
    )
    if step <= size or any(each.itemsize != size for each in arrays):
        return arrays
    count = (high - size - low) // step + 1
    check_buffer_bytes(count * size, device)
    items = np.ndarray((count, size), np.uint8, _host_bytes(low, high), 0, (step, 1)).copy()
    return [
        np.ndarray(
            each.array.shape,
            each.array.dtype,
            items,
            (each.extent.start - low) // step * size,
            [stride // step * size for stride in each.array.strides],
        )
        for each in group
    ]


def _host_bytes(low: int, high: int) -> Any:
    return np.frombuffer(memoryview((ctypes.c_char * (high - low)).from_address(low)), np.uint8)

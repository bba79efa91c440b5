"""Gives each array of a call an address on the device, and brings back what was written."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from keepwarm.kernel._opencl.host import Address

_ALIGNMENT = 16


class _Span(NamedTuple):
    """The bytes that an array covers, in the host's memory or in a buffer."""

    low: int
    high: int
    start: int
    position: int


def _span_of(array: Any, start: int, position: int) -> _Span:
    if not array.size:
        return _Span(start, start, start, position)
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    low = start + sum(reach for reach in reaches if reach < 0)
    high = start + sum(reach for reach in reaches if reach > 0) + array.dtype.itemsize
    return _Span(low, high, start, position)


def _host_bytes(low: int, high: int) -> Any:
    return np.frombuffer(memoryview((ctypes.c_char * (high - low)).from_address(low)), np.uint8)


class Memory:
    def __init__(self, queue: Any, arrays: Sequence[Any], written: Sequence[bool]) -> None:
        self.queue = queue
        self.arrays = arrays
        self.written = written
        self.addresses: list[Address] = [Address(None, 0)] * len(arrays)
        self.overlaps = False
        """Whether an array that is written shares memory with another."""
        self._copied: list[_Span] = []
        resident = []
        for position, array in enumerate(arrays):
            if isinstance(array, np.ndarray):
                self._copied.append(_span_of(array, array.ctypes.data, position))
            elif array.size:
                self.addresses[position] = Address(array.base_data, array.offset)
                resident.append(_span_of(array, array.offset, position))
        for a, b in itertools.combinations(resident, 2):
            if self.addresses[a.position].buffer == self.addresses[b.position].buffer:
                self._note_overlap([a, b] if a.low < b.high and b.low < a.high else [])
        self._groups: list[list[_Span]] = []
        for span in sorted(each for each in self._copied if each.low < each.high):
            if self._groups and span.low < max(each.high for each in self._groups[-1]):
                self._groups[-1].append(span)
                self._note_overlap(self._groups[-1])
            else:
                self._groups.append([span])

    def _note_overlap(self, spans: list[_Span]) -> None:
        self.overlaps |= len(spans) > 1 and any(self.written[span.position] for span in spans)

    def copy_in(self) -> None:
        """Arrays that overlap go in one buffer, and so overlap on the device just the same."""
        for group in self._groups:
            low, high = group[0].low, max(span.high for span in group)
            padding = low % _ALIGNMENT
            buffer = cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, padding + high - low)
            cl.enqueue_copy(self.queue, buffer, _host_bytes(low, high), dst_offset=padding)
            for span in group:
                self.addresses[span.position] = Address(buffer, padding + span.start - low)

    def copy_back(self) -> None:
        for low, high, start, position in self._copied:
            array, (buffer, offset) = self.arrays[position], self.addresses[position]
            if not (self.written[position] and array.flags.writeable and array.size):
                continue
            # What lies between the elements of a strided array is not ours to write.
            is_dense = array.flags.forc and array.dtype.names is None
            landing = _host_bytes(low, high) if is_dense else np.empty(high - low, np.uint8)
            cl.enqueue_copy(self.queue, landing, buffer, src_offset=offset - (start - low))
            if not is_dense:
                array[...] = np.ndarray(
                    array.shape, array.dtype, landing, start - low, array.strides
                )

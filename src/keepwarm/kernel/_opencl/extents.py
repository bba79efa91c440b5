"""Where the elements of an array lie, on the host or on a device."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from keepwarm.kernel._opencl.host import Address

# Steps of NumPy's exact search for a shared element, which can take exponential time.
_MOST_WORK = 10_000


class Extent(NamedTuple):
    """The bytes from an array's lowest element to the end of its highest."""

    space: int
    """0 for the host's addresses, which shared virtual memory has too, or else a buffer's id."""
    low: int
    high: int
    start: int
    """Of the first element."""

    def meets(self, other: Extent) -> bool:
        return self.space == other.space and max(self.low, other.low) < min(self.high, other.high)


def address_of(array: Any) -> Address:
    """Of an array on a device. OpenCL leaves the use of sub-buffers that overlap undefined, so
    the address is in their parent."""
    data = array.base_data
    parent = None if isinstance(data, cl.SVMPointer) else data.associated_memobject
    if parent is None:
        return Address(data, array.offset)
    return Address(parent, data.offset + array.offset)


def extent_of(array: Any) -> Extent:
    if not array.size:
        return Extent(0, 0, 0, 0)
    space, start = (0, array.ctypes.data) if isinstance(array, np.ndarray) else _place_of(array)
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    low = start + sum(reach for reach in reaches if reach < 0)
    high = start + sum(reach for reach in reaches if reach > 0) + array.dtype.itemsize
    return Extent(space, low, high, start)


def _place_of(array: Any) -> tuple[int, int]:
    data, offset = address_of(array)
    if isinstance(data, cl.SVMPointer):
        return 0, data.svm_ptr + offset
    if data.flags & cl.mem_flags.USE_HOST_PTR:
        return 0, data.get_host_array(1, np.uint8).ctypes.data + offset
    return data.int_ptr, offset


def may_overlap(a: Any, b: Any) -> bool:
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray):
        return extent_of(a).meets(extent_of(b))
    try:
        return np.shares_memory(a, b, max_work=_MOST_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def are_same_elements(a: Any, b: Any) -> bool:
    """Whether a kernel would reach each element of the one at the address of the other's."""
    if isinstance(a, np.ndarray) != isinstance(b, np.ndarray):
        return False
    forms = [(extent_of(each), each.shape, each.strides, each.dtype.itemsize) for each in (a, b)]
    return forms[0] == forms[1]


def distinct_part(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Without the repeats that broadcasting makes."""
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def has_gaps(array: np.ndarray[Any, Any]) -> bool:
    if array.flags.forc:
        return False
    extent = extent_of(array)
    return extent.high - extent.low > distinct_part(array).nbytes


def without_gaps(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """A read-only copy, whose axes lie in the same order."""
    return np.broadcast_to(distinct_part(array).copy("K"), array.shape)


def may_overlap_itself(array: np.ndarray[Any, Any]) -> bool:
    """As a sliding window does. The repeats of broadcasting do not count."""
    covered = array.dtype.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and 0 < stride < covered:
            return True
        covered += stride * (length - 1)
    return False

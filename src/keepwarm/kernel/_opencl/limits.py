"""The limits that the OpenCL specification leaves to a device. Past some, a driver aborts."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import pyopencl as cl

from keepwarm.kernel._errors import KernelError


class KernelLimits:
    """What one kernel can take on one device. Make it before any argument is set."""

    def __init__(self, kernel: Any, device: Any) -> None:
        about = cl.kernel_work_group_info
        self.device = device
        self.largest_group: int = kernel.get_work_group_info(about.WORK_GROUP_SIZE, device)
        self._own_local_bytes: int = kernel.get_work_group_info(about.LOCAL_MEM_SIZE, device)

    def check_sizes(self, size: tuple[int, ...], group: tuple[int, ...] | None) -> None:
        device = self.device
        if math.prod(size) >> min(device.address_bits, 63):
            raise ValueError(f"{device.name} cannot count {math.prod(size):,} work-items")
        if group is None:
            return
        if math.prod(group) > self.largest_group:
            raise ValueError(
                f"a work-group of this kernel on {device.name} has at most "
                f"{self.largest_group} items"
            )
        longest = tuple(device.max_work_item_sizes[: len(group)])
        if any(length > most for length, most in zip(group, longest, strict=True)):
            raise ValueError(f"local_size on {device.name} is at most {longest}, not {group}")

    def check_local_memory(self, sizes: Iterable[int]) -> None:
        alignment = self.device.mem_base_addr_align // 8  # Each array may start at a multiple.
        total = self._own_local_bytes + sum(size + -size % alignment for size in sizes)
        if total > self.device.local_mem_size:
            raise KernelError(
                f"the local arrays take {total:,} bytes in all, which does not fit the device's "
                f"{self.device.local_mem_size:,} bytes of local memory\nMake them smaller."
            )


def check_parameter_bytes(size: int, device: Any) -> None:
    if size > device.max_parameter_size:
        raise KernelError(
            f"this kernel's arrays take {size:,} bytes of parameters, and {device.name} allows "
            f"{device.max_parameter_size:,}\nUse fewer arrays in one kernel."
        )


def check_buffer_bytes(size: int, device: Any) -> None:
    if size > device.max_mem_alloc_size:
        raise KernelError(
            f"an array takes {size:,} bytes, and a buffer on {device.name} holds at most "
            f"{device.max_mem_alloc_size:,}\nWork on it in parts."
        )

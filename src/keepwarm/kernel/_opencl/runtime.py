"""Chooses the device, and finds or builds a kernel's program for it."""

from __future__ import annotations

import functools
import operator
import os
import pickle
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from keepwarm._engine import Job, Payload
from keepwarm._errors import MissingExtraError
from keepwarm._events import warn_once
from keepwarm._fingerprint import Parts, Walk
from keepwarm._native.errors import BuildError
from keepwarm._native.processor import host_features
from keepwarm.kernel._arguments import device_arrays
from keepwarm.kernel._errors import KernelError
from keepwarm.kernel._opencl.options import exact_options, harmless_options
from keepwarm.kernel._opencl.singles import without_doubles
from keepwarm.kernel._reach import Request

try:
    import pyopencl as cl
except ImportError as cause:
    raise MissingExtraError("opencl") from cause

from keepwarm.kernel._opencl.plan import Plan
from keepwarm.kernel._opencl.running import Loaded, Run, Sizes

Obtain = Callable[[Job[Loaded], Request, object], Loaded]
_started_in: list[int] = []


class OpenCLJob(Job[Loaded]):
    backend = "kernel"

    def __init__(self, request: Request, queue: Any, is_serial: bool = False) -> None:
        self.name = request.name
        self.request = request
        self.is_serial = is_serial
        self.context, self.device = queue.context, queue.device

    def parts(self) -> Parts:
        device, machine = self.device, Walk()
        machine.add("device", (device.vendor, device.name, device.version), note=device.name)
        driver = device.platform.name, device.platform.version, device.driver_version
        machine.add("driver", driver, note=device.driver_version)
        machine.add("setting PYOPENCL_BUILD_OPTIONS", harmless_options())
        machine.add("overlap of arguments", self.is_serial)
        if device.type & cl.device_type.CPU:  # Its name does not tell what it can do.
            machine.add("processor", host_features())
        return self.request.parts(machine)

    def plan(self) -> Plan:
        from keepwarm.kernel._opencl.build import make_plan

        return make_plan(self.request, self.is_serial)

    def build(self) -> Loaded:
        plan = self.plan()
        source = plan.source if self.device.double_fp_config else without_doubles(plan.source)
        if source is None:
            raise KernelError(
                f"{self.name} uses float64, which {self.device.name} does not have\n"
                "Python's floats are float64: use np.float32 for arguments, or another device."
            )
        return Loaded(self._built(cl.Program(self.context, source)), plan, self.device)

    def _built(self, program: Any) -> Any:
        exact = self.device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        options = ["-w", *["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(exact)]
        try:
            with (
                warnings.catch_warnings(action="ignore", category=cl.CompilerWarning),
                exact_options(),
            ):
                return program.build(options, devices=[self.device])
        except cl.Error as fault:
            if "unknown target CPU" in str(fault):
                raise KernelError(
                    f"this OpenCL driver ({self.device.platform.version.split('  ')[0]}) is older "
                    "than the processor, and can build nothing for it\n"
                    "Install a newer one, such as conda-forge's pocl."
                ) from fault
            raise BuildError(f"{self.device.name} cannot build {self.name}", str(fault)) from fault

    def dump(self, value: Loaded) -> Payload:
        binary = value.program.binaries[value.program.devices.index(self.device)]
        return Payload([binary, pickle.dumps(value.plan)])

    def load(self, segments: list[memoryview]) -> Loaded:
        program = cl.Program(self.context, [self.device], [bytes(segments[0])])
        return Loaded(self._built(program), pickle.loads(segments[1]), self.device)

    def matches(self, segments: list[memoryview], value: Loaded) -> bool:
        return bool(pickle.loads(segments[1]).source == value.plan.source)


def job_for(request: Request, values: Sequence[Any]) -> OpenCLJob:
    return OpenCLJob(request, queue_for(values))


def entry_for(request: Request, obtain: Obtain) -> Callable[..., Any]:
    programs: dict[object, Loaded] = {}
    held = [each.array for each in request.reach.arrays]

    def program(queue: Any, is_serial: bool) -> Loaded:
        place = queue.context, queue.device
        if (place, is_serial) not in programs:
            programs[place, is_serial] = obtain(
                OpenCLJob(request, queue, is_serial), request, place
            )
            for warning in programs[place, is_serial].plan.warnings:
                warn_once(f"{request.name}: {warning}")
        return programs[place, is_serial]

    def call(*values: Any, sizes: tuple[Any, Any] | None = None) -> Any:
        queue = queue_for(values)
        checked = _checked(*sizes) if sizes else None
        run = Run(program(queue, False), queue, request.reach.classes, checked)
        if checked and 0 in checked[0]:
            return None
        return run.result([*held, *values], lambda: program(queue, True))

    return call


def queue_for(values: Sequence[Any]) -> Any:
    """That of the arrays on a device, or else one on the device that pyopencl would choose."""
    _started_in[:] = _started_in or [os.getpid()]
    if _started_in != [os.getpid()]:
        raise KernelError(
            "OpenCL was used before this process was forked, and would hang here\n"
            "Start workers with multiprocessing's 'spawn' or 'forkserver' method."
        )
    arrays = list(device_arrays(values))
    if not arrays:
        return _default_queue()
    queue = next((array.queue for array in arrays if array.queue), None)
    if queue is None:
        raise KernelError("no array of this call has a queue\nGive one a queue with .with_queue().")
    if any(array.context != queue.context for array in arrays):
        raise KernelError("these arrays are in different OpenCL contexts\nMake them in one.")
    return queue


@functools.cache
def _default_queue() -> Any:
    try:
        return cl.CommandQueue(cl.create_some_context(interactive=False))
    except cl.Error as fault:
        raise KernelError(
            f"there is no OpenCL device to run on ({fault})\n"
            'Install your GPU\'s driver, or one for the CPU with: pip install "pyopencl[pocl]"'
        ) from fault


def _checked(global_size: Any, local_size: Any) -> Sizes:
    size, group = _axes(global_size), None if local_size is None else _axes(local_size)
    if not 1 <= len(size) <= 3 or min(size) < 0:
        raise ValueError(f"global_size must be one to three counts, not {global_size!r}")
    if group is None:
        return size, None
    if len(group) != len(size) or min(group) < 1 or any(map(operator.mod, size, group)):
        raise ValueError(f"local_size {group} must divide global_size {size} on each axis")
    return size, group


def _axes(size: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, size if isinstance(size, Sequence) else [size]))

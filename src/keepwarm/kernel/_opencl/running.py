"""One call of a kernel on a device."""

from __future__ import annotations

import functools
import math
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from keepwarm._events import warn_once
from keepwarm.kernel import _ir as ir
from keepwarm.kernel._errors import KernelError
from keepwarm.kernel._messages import AXIS_TOO_LONG, INT_OVERFLOW, Message, Reporter
from keepwarm.kernel._opencl.host import Address, Host
from keepwarm.kernel._opencl.limits import KernelLimits, check_parameter_bytes
from keepwarm.kernel._opencl.memory import Memory, Operand
from keepwarm.kernel._opencl.plan import Plan, Shape
from keepwarm.kernel._results import FieldNames, OneOf
from keepwarm.kernel._types import INT, LONGEST_AXIS, Array, Scalar

_REPORT_WORDS = 4  # Of kw_error, before its log.
_LOG_WORDS = 1 << 20
_GROUP = 64
_COMBINE: dict[str, Any] = {
    "add": np.add,
    "mul": np.multiply,
    "minimum": np.minimum,
    "maximum": np.maximum,
}
_COMBINE |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}

Sizes = tuple[tuple[int, ...], tuple[int, ...] | None]


class Loaded:
    """A program that is built for one device of one context."""

    def __init__(self, program: Any, plan: Plan, device: Any) -> None:
        self.program = program
        self.plan = plan
        self.kernels = {
            each: cl.Kernel(program, facts.name) for each, facts in plan.kernels.items()
        }
        self.limits = {each: KernelLimits(kernel, device) for each, kernel in self.kernels.items()}
        self.types = {
            function: [dtype for each in function.parameters for dtype in _passed_as(each.type)]
            for function in self.kernels
        }
        """Of what a kernel is given, with None for a pointer."""
        self.lock = threading.Lock()
        """A kernel holds its arguments until it is enqueued."""
        for function, kernel in self.kernels.items():
            types = [] if plan.kernels[function].packs_numbers else self.types[function]
            types = types + [None] * (kernel.num_args - len(types))
            pointer = device.address_bits // 8
            size = sum(pointer if each is None else np.dtype(each).itemsize for each in types)
            check_parameter_bytes(size, device)
            kernel.set_scalar_arg_dtypes(types)


def _passed_as(kind: ir.Type) -> list[Any]:
    if isinstance(kind, Scalar):
        return [{"b1": np.uint8, "f2": np.float32}.get(f"{kind.kind}{kind.size}", kind.dtype)]
    return [None, np.int64] if _space_of(kind) == "global" else [None]


def _space_of(kind: ir.Type) -> str | None:
    return kind.space if isinstance(kind, ir.Pointer) else None


class Run:
    def __init__(
        self, loaded: Loaded, queue: Any, classes: dict[str, type], sizes: Sizes | None
    ) -> None:
        self.loaded = loaded
        self.queue = queue
        self.reporter = Reporter(loaded.plan.messages, classes)
        self.sizes = sizes
        self.pending: list[Any] = []
        """The events that the next kernel has to wait for."""

    def result(self, values: Sequence[Any], serial: Callable[[], Loaded] | None) -> Any:
        """`serial` gives the same kernel without its parallel loops, if overlap can harm it."""
        plan = self.loaded.plan
        given = [functools.reduce(operator.getitem, each.path, values) for each in plan.arguments]
        pairs = list(zip(plan.arguments, given, strict=True))
        operands = [
            Operand(value, each.is_written, takes_strides=each.kind.ndim > 0)
            for each, value in pairs
            if isinstance(each.kind, Array)
        ]
        memory = Memory(self.queue, operands)
        if serial and memory.overlaps and ir.contains(plan.body, ir.Launch):
            return Run(serial(), self.queue, self.reporter.classes, self.sizes).result(
                values, serial
            )
        memory.copy_in()
        resident: list[Any] = [each.array for each in operands if not each.is_on_host]
        self.pending = [event for array in resident for event in array.events]
        variables: dict[ir.Var, Any] = {}
        placed = iter(operands)
        for argument, value in pairs:
            leaves = _leaves(argument.kind, value, placed)
            variables.update(zip(argument.parameters, leaves, strict=False))
        host = Host(self, variables)
        try:
            host.run(plan.body)
        finally:  # As in Python, what was stored before an error stays.
            if len(resident) < len(operands) and self.pending:
                cl.wait_for_events(self.pending)
            memory.copy_back()
            for array in resident if len(self.pending) == 1 else ():
                array.add_event(self.pending[0])
        return self._boxed(plan.result, iter(host.results))

    def _boxed(self, shape: Any, results: Iterator[Any]) -> Any:
        if isinstance(shape, Scalar):
            number = shape.dtype.type(next(results))
            return number.item() if shape.python else number
        if isinstance(shape, OneOf):
            return shape.taken_from(results)
        if not isinstance(shape, Shape):
            return shape
        members = [self._boxed(member, results) for member in shape.members]
        if shape.names:
            return FieldNames(shape.names).find_class(self.reporter.classes.values())(*members)
        return members if shape.is_list else tuple(members)

    def fail(self, message: Message, words: list[int]) -> None:
        self.reporter.act(message, words)

    def on_launch(self, op: ir.Op, operands: list[Any]) -> Any:
        if op.name == "local_size":
            if not self.sizes or not self.sizes[1]:
                raise KernelError(
                    "this kernel sizes a local array by local_size()\nPass local_size=."
                )
            return (*self.sizes[1], 1, 1)[operands[0]]
        if min(operands) < 0:
            raise KernelError(
                f"a local array cannot have the shape {tuple(operands[1:])}\n"
                "Give it lengths that are not negative."
            )
        return max(operands[0] * ir.pointer_type(op).element.size, 1)  # Its bytes.

    def call(self, function: ir.Function, arguments: list[Any]) -> Sequence[Any]:
        columns = self._enqueue(function, arguments, *(self.sizes or ((1,), (1,))))
        return [column.item() for column in columns]

    def launch(self, launch: ir.Launch, arguments: list[Any], totals: list[Any]) -> Sequence[Any]:
        count, device = arguments[1] - arguments[0], self.queue.device
        if count <= 0:
            return totals
        is_cpu = device.type & cl.device_type.CPU
        if launch.reductions:
            items = min(count, 256 if is_cpu else 16384)
            group = 1 if is_cpu or items % _GROUP else _GROUP
        else:
            # A CPU gives a whole group to one core, and compiles again for each size of group.
            items, group = (
                count,
                1 if is_cpu and count < 16 * _GROUP * device.max_compute_units else _GROUP,
            )
        largest = self.loaded.limits[launch.function].largest_group
        group = min(group, largest, device.max_work_item_sizes[0])
        columns = self._enqueue(launch.function, arguments, (items + -items % group,), (group,))
        return list(map(_combined, launch.reductions, totals, columns))

    def _enqueue(
        self,
        function: ir.Function,
        arguments: list[Any],
        size: tuple[int, ...],
        group: tuple[int, ...] | None,
    ) -> list[Any]:
        """Gives each result as an array, with an element for each work-item."""
        queue, facts = self.queue, self.loaded.plan.kernels[function]
        self.loaded.limits[function].check_sizes(size, group)
        passed = self._passed(function, arguments)
        outputs: list[Any] = []
        if function.results:
            outputs.append(np.zeros((size[0], len(function.results)), np.int64))
        if facts.reports:
            outputs.append(np.zeros(_REPORT_WORDS + (_LOG_WORDS if facts.prints else 1), np.int64))
            outputs[-1][_REPORT_WORDS - 1] = len(outputs[-1]) - _REPORT_WORDS
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        buffers = [cl.Buffer(queue.context, flags, hostbuf=output) for output in outputs]
        with self.loaded.lock:
            kernel = self.loaded.kernels[function]
            self.pending = [kernel(queue, size, group, *passed, *buffers, wait_for=self.pending)]
        for output, buffer in zip(outputs, buffers, strict=True):
            cl.enqueue_copy(queue, output, buffer, wait_for=self.pending)
        if facts.reports:
            self._act_on(outputs[-1])
        return [
            _from_words(outputs[0][:, k], ir.scalar_type(r)) for k, r in enumerate(function.results)
        ]

    def _passed(self, function: ir.Function, arguments: list[Any]) -> list[Any]:
        """The arguments as the kernel takes them."""
        pairs = list(zip(function.parameters, arguments, strict=True))
        local = [value for parameter, value in pairs if _space_of(parameter.type) == "local"]
        self.loaded.limits[function].check_local_memory(local)
        passed: list[Any] = []
        for parameter, value in pairs:
            if (space := _space_of(parameter.type)) == "global":
                passed += value or Address(None, 0)
            else:
                passed.append(cl.LocalMemory(value) if space == "local" else value)
        if not self.loaded.plan.kernels[function].packs_numbers:
            return passed
        typed = list(zip(self.loaded.types[function], passed, strict=True))
        numbers = (np.array(value, dtype) for dtype, value in typed if dtype is not None)
        words = b"".join(number.tobytes().ljust(8, b"\0") for number in numbers)
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        pointers = [value for dtype, value in typed if dtype is None]
        return [*pointers, cl.Buffer(self.queue.context, flags, hostbuf=words)]

    def _act_on(self, report: Any) -> None:
        code, logged = report[:1].view(np.uint32).tolist()
        words, at = report[_REPORT_WORDS:][:logged].tolist(), 0
        while at < len(words):
            end = at + 1 + self.reporter.messages[words[at] - 1].word_count
            if end <= len(words):
                self.reporter(*words[at:end])
            at = end
        if logged > len(words):
            warn_once(
                f"a kernel printed more than {_LOG_WORDS:,} lines and numbers: the rest is lost"
            )
        if code:
            self.reporter(code, *report[1:3].tolist())


def _leaves(kind: Any, value: Any, placed: Iterator[Operand]) -> list[Any]:
    if isinstance(kind, Scalar):
        return [kind.dtype.type(value).item()]
    if max(value.shape, default=0) > LONGEST_AXIS:
        raise ValueError(AXIS_TOO_LONG)
    unit = 1 if kind.has_byte_strides else kind.element.size
    operand = next(placed)
    return [operand.address, *value.shape, *(stride // unit for stride in operand.strides)]


def _from_words(words: Any, kind: Scalar) -> Any:
    return (np.ascontiguousarray(words).view(np.float64) if kind.kind == "f" else words).astype(
        kind.dtype
    )


def _combined(reduction: ir.Reduction, total: Any, parts: Any) -> Any:
    if reduction.operation in ("min", "max"):
        return (min if reduction.operation == "min" else max)(total, *parts.tolist())
    kind = ir.scalar_type(reduction.total)
    if kind == INT and reduction.operation in ("add", "mul"):
        exact = (sum if reduction.operation == "add" else math.prod)([total, *parts.tolist()])
        if not INT.limits[0] <= exact <= INT.limits[1]:
            raise OverflowError(INT_OVERFLOW)
        return exact
    with np.errstate(all="ignore"):
        initial = kind.dtype.type(total)
        return _COMBINE[reduction.operation].reduce(parts, dtype=kind.dtype, initial=initial).item()

"""What an explicit OpenCL kernel calls."""

from __future__ import annotations

from collections.abc import Callable

from keepwarm.kernel import _ir as ir
from keepwarm.kernel import opencl
from keepwarm.kernel._errors import Refusal
from keepwarm.kernel._front import arrays
from keepwarm.kernel._front.conversions import named_type
from keepwarm.kernel._front.frame import Frame
from keepwarm.kernel._front.reshaping import shape_of
from keepwarm.kernel._front.values import NONE, Value, View, is_stable, number
from keepwarm.kernel._logic import integer, times
from keepwarm.kernel._registry import Topic
from keepwarm.kernel._types import INT

WORK_ITEMS = Topic("")


def _require_launch(frame: Frame, name: str) -> None:
    if not frame.unit.is_launched:
        raise Refusal(
            f"{name} is only for a kernel that is launched",
            'Use target="opencl", and call kernel.launch(..., global_size=...).',
        )


def _work_item(name: str) -> Callable[..., Value]:
    def ask(frame: Frame, axis: Value = ir.ZERO) -> Value:
        _require_launch(frame, name)
        if frame.settled(number(axis)) not in [integer(k) for k in range(3)]:
            raise Refusal(f"the axis of {name} must be 0, 1 or 2", "Write it as a constant.")
        return ir.Op(name, (frame.settled(number(axis)),), INT)

    return ask


@WORK_ITEMS.primitive(opencl.barrier)
def _barrier(frame: Frame) -> Value:
    _require_launch(frame, "barrier")
    frame.builder.emit(ir.Barrier())
    return NONE


@WORK_ITEMS.primitive(opencl.local_array)
def _local_array(frame: Frame, shape: Value, dtype: Value = NONE) -> Value:
    _require_launch(frame, "local_array")
    lengths = [ir.rewrite(length, frame.settled) for length in shape_of(frame, shape)]
    allowed = ("add", "sub", "mul", "floordiv", "cast", "local_size")
    parts = [part for part in ir.parts_of(*lengths) if isinstance(part, ir.Op)]
    if not all(map(is_stable, lengths)) or any(part.name not in allowed for part in parts):
        raise Refusal(
            "the shape of a local array must be known at the launch",
            "Build it from constants, local_size() and arguments.",
        )
    kind = ir.Pointer(named_type(dtype), space="local")
    frame.unit.admit(kind.element)
    data = frame.builder.variable(ir.Op("local_memory", (times(*lengths), *lengths), kind), "local")
    strides = arrays.dense_strides(lengths)
    return View(data, tuple(lengths), strides, False, ir.TRUE, arrays.NO_ORIGIN)


for _name in ir.WORK_ITEM:
    WORK_ITEMS.enter(getattr(opencl, _name), handler=_work_item(_name))

"""`exp`, `sin` and their like in an array expression: NumPy's own loops, on a block at a time.

Those are vector code where the C library's functions are not, and give NumPy's very digits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._front import arrays
from keepwarm.kernel._front.builder import Builder
from keepwarm.kernel._front.maths import TRIGONOMETRY
from keepwarm.kernel._logic import integer, item, load, minus, plus
from keepwarm.kernel._passes.dead_code import remove_dead_code
from keepwarm.kernel._types import FLOAT, FLOAT32, INT

_BLOCK = integer(512)
_UFUNCS = {name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt")}
_UFUNCS |= {name: f"arc{name[1:]}" if name[0] == "a" else name for name in (*TRIGONOMETRY, "atan2")}
_UFUNCS |= {"pow": "power", "abs": "absolute"}


def _has_loop(value: ir.Expr) -> bool:
    if isinstance(value, ir.Op) and value.name == "abs":
        return ir.scalar_type(value.operands[0]).kind == "c"
    return (
        isinstance(value, ir.Op) and value.name in _UFUNCS and value.type in (FLOAT32, FLOAT.numpy)
    )


def set_apart(builder: Builder, element: ir.Expr) -> ir.Expr:
    """Such a function becomes a step of its own, where `Blocks` finds it."""
    return (
        builder.variable(element, "value") if builder.has_numpy and _has_loop(element) else element
    )


class Blocks:
    def __init__(self, builder: Builder, steps: Sequence[ir.Stmt]) -> None:
        self.builder = builder
        self.buffers: dict[ir.Stmt, list[ir.Expr]] = {}
        """For each call: one for each operand, and one for the result."""
        for step in steps if builder.has_numpy else ():
            if (
                isinstance(step, ir.Assign)
                and isinstance(step.value, ir.Op)
                and _has_loop(step.value)
            ):
                self.buffers[step] = [
                    arrays.allocate(builder, [_BLOCK], ir.scalar_type(each), "C", zeroed=False).data
                    for each in (*step.value.operands, step.value)
                ]

    def run(
        self, row: Callable[..., None], counter: ir.Var, length: ir.Expr, steps: list[ir.Stmt]
    ) -> None:
        builder = self.builder
        if not self.buffers:
            row(counter, ir.ZERO, length, steps)
            return
        first, done = ir.Var("first", INT), list[ir.Stmt]()
        with builder.into([]) as body:
            last = builder.variable(ir.Op("min", (plus(first, _BLOCK), length), INT), "last")
            for step in steps:
                if step not in self.buffers:
                    done.append(step)
                    continue
                assert isinstance(step, ir.Assign) and isinstance(step.value, ir.Op)
                kind, buffers = ir.scalar_type(step.value.operands[0]), self.buffers[step]
                places = [item(each, minus(counter, first)) for each in buffers]
                stores = (
                    ir.Store(at, None, v)
                    for at, v in zip(places, step.value.operands, strict=False)
                )
                turn = remove_dead_code([*done, *stores])
                is_plain = not ir.contains(turn, ir.Check)
                builder.emit(
                    ir.For(counter, first, last, 1, turn, ir.Label(), may_reorder=is_plain)
                )
                loop = ir.UfuncLoop(_UFUNCS[step.value.name], kind, len(buffers), 1)
                strides = (integer(ir.pointer_type(each).element.size) for each in buffers)
                arguments = (*buffers, minus(last, first), *strides)
                builder.emit(ir.External((), loop, arguments, (buffers[-1],)))
                done.append(ir.Assign(step.target, load(places[-1])))
            row(counter, first, last, done)
        builder.emit(ir.For(first, ir.ZERO, length, _BLOCK.value, body, ir.Label()))

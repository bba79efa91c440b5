"""Follows the host's plan: the little arithmetic and control flow between kernels."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._messages import Message
from keepwarm.kernel._types import INT, Scalar

_LOW, _HIGH = INT.limits
_ON_ANY: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    "both": lambda a, b: a and b,
    "either": lambda a, b: a or b,
    "not": operator.not_,
    "likely": bool,
    "select": lambda condition, a, b: a if condition else b,
}
_ON_INTS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    "min": min,
    "max": max,
    "at_least_zero": lambda length: max(length, 0),
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "add_fits": lambda a, b: _LOW <= a + b <= _HIGH,
    "sub_fits": lambda a, b: _LOW <= a - b <= _HIGH,
    "mul_fits": lambda a, b: _LOW <= a * b <= _HIGH,
    "within": lambda value, limit: abs(value) <= limit,
    "wrap": lambda index, length: index + length if index < 0 else index,
    "in_bounds": lambda index, length: -length <= index < length,
    "range_length": lambda start, stop, step: len(range(start, stop, step)) if step else 0,
}
_OPERATIONS = _ON_ANY | _ON_INTS


class Address(NamedTuple):
    buffer: Any
    offset: int


class Device(Protocol):
    def call(self, function: ir.Function, arguments: list[Any]) -> Sequence[Any]: ...
    def launch(
        self, launch: ir.Launch, arguments: list[Any], totals: list[Any]
    ) -> Sequence[Any]: ...
    def fail(self, message: Message, words: list[int]) -> None: ...
    def on_launch(self, op: ir.Op, operands: list[Any]) -> Any: ...


def can_evaluate(value: ir.Expr) -> bool:
    return all(map(_is_simple, ir.parts_of(value)))


def _is_simple(part: ir.Expr) -> bool:
    if not isinstance(part, ir.Op):
        return not isinstance(part, ir.Load)
    source = part.operands[0].type if part.operands else None
    if isinstance(part.type, ir.Pointer) or part.name in _ON_ANY:
        return True
    if part.name == "cast" and isinstance(source, Scalar) and isinstance(part.type, Scalar):
        is_widening = part.type.numpy == INT.numpy and source.kind in "bi"
        return is_widening or source.numpy == part.type.numpy
    return part.name in _ON_INTS and source in (INT, INT.numpy)


class Host:
    def __init__(self, device: Device, values: dict[ir.Var, Any]) -> None:
        self.device = device
        self.values = values
        self.results: Sequence[Any] = ()

    def evaluate(self, value: ir.Expr) -> Any:
        if isinstance(value, ir.Var):
            return self.values.get(value, 0)
        if isinstance(value, ir.Const):
            return value.value
        assert isinstance(value, ir.Op)
        operands = [self.evaluate(each) for each in value.operands]
        if value.name in _OPERATIONS:
            return _OPERATIONS[value.name](*operands)
        if value.name == "cast":
            return operands[0]
        if value.name in ("offset", "offset_bytes"):
            unit = ir.pointer_type(value).element.size if value.name == "offset" else 1
            return Address(operands[0].buffer, operands[0].offset + operands[1] * unit)
        return self.device.on_launch(value, operands)

    def run(self, body: list[ir.Stmt]) -> ir.Label | ir.Return | None:
        """Gives what it is left by, if not by its end."""
        for statement in body:
            if (way_out := self._step(statement)) is not None:
                return way_out
        return None

    def _step(self, statement: ir.Stmt) -> ir.Label | ir.Return | None:
        evaluate, values = self.evaluate, self.values
        match statement:
            case ir.Assign(target, value):
                values[target] = evaluate(value)
            case ir.Check(condition, message, shown) if not evaluate(condition):
                self.device.fail(message, list(map(evaluate, shown)))
            case ir.Call(targets, function, arguments):
                results = self.device.call(function, list(map(evaluate, arguments)))
                values.update(zip(targets, results, strict=True))
            case ir.Launch(_, start, stop, arguments, reductions):
                totals = [each.total for each in reductions]
                given = list(map(evaluate, (start, stop, *arguments)))
                results = self.device.launch(statement, given, list(map(evaluate, totals)))
                values.update(zip(totals, results, strict=True))
            case ir.If(condition, body, orelse):
                return self.run(body if evaluate(condition) else orelse)
            case ir.Block(body, label):
                way_out = self.run(body)
                return None if way_out is label else way_out
            case ir.For(counter, start, stop, step, body, label):
                for values[counter] in range(evaluate(start), evaluate(stop), step):
                    if (way_out := self.run(body)) is not None and way_out is not label:
                        return way_out
            case ir.Loop(body, label):
                while (way_out := self.run(body)) is None or way_out is label:
                    pass
                return way_out
            case ir.Exit(label):
                return label
            case ir.Return(results):
                self.results = list(map(evaluate, results))
                return statement
        return None

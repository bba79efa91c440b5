"""What is stored beside an OpenCL program."""

from __future__ import annotations

from typing import Any, NamedTuple

from keepwarm.kernel import _ir as ir
from keepwarm.kernel._messages import Message
from keepwarm.kernel._types import Kind


class Argument(NamedTuple):
    path: tuple[int, ...]
    kind: Kind
    parameters: list[ir.Var]
    is_written: bool


class DeviceFunction(NamedTuple):
    name: str
    reports: bool
    prints: bool
    packs_numbers: bool
    """Whether its numbers and offsets come in one buffer, a word each, after its pointers."""


class Shape(NamedTuple):
    """A tuple or a list in the result."""

    members: list[Any]
    names: tuple[str, ...]
    is_list: bool


class Plan(NamedTuple):
    source: str
    arguments: list[Argument]
    body: list[ir.Stmt]
    kernels: dict[ir.Function, DeviceFunction]
    messages: list[Message]
    result: Any
    """A Shape, a Scalar for the next of the results, or a constant."""
    warnings: list[str]
    notes: Any = None
    """Whatever else the maker of the plan needs at a call."""

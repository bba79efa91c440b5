"""What is stored beside a kernel's machine code."""

from __future__ import annotations

from typing import Any, NamedTuple

from keepwarm.kernel._messages import Message


class KernelMetadata(NamedTuple):
    messages: list[Message]
    constants: list[Any]
    warnings: list[str]

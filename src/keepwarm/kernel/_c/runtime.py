"""Finds or builds a kernel's extension module, and makes it ready to call."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from keepwarm._engine import Job, Payload
from keepwarm._events import warn_once
from keepwarm._fingerprint import Parts, Walk
from keepwarm._native.host import add_host
from keepwarm._native.job import NativeJob
from keepwarm._native.loading import load_extension
from keepwarm.kernel._c.facts import KernelMetadata
from keepwarm.kernel._messages import Reporter
from keepwarm.kernel._reach import Request
from keepwarm.kernel._results import FieldNames

_pools: dict[str, int] = {}


class Compiled(NamedTuple):
    module: ModuleType
    facts: KernelMetadata
    binary: bytes = b""


class CJob(NativeJob[Compiled]):
    backend = "kernel"

    def __init__(self, request: Request) -> None:
        self.name = request.name
        self.request = request

    def parts(self) -> Parts:
        machine = Walk()
        add_host(machine)
        return self.request.parts(machine)

    def build(self) -> Compiled:
        binary, facts = self.compile()
        return Compiled(load_extension("kernel", binary), facts, binary)

    def compile(self) -> tuple[bytes, KernelMetadata]:
        from keepwarm.kernel._c.build import build

        return build(self.request)

    def dump(self, value: Compiled) -> Payload:
        return self.payload([value.binary, pickle.dumps(value.facts)])

    def load(self, segments: list[memoryview]) -> Compiled:
        return Compiled(load_extension("kernel", segments[0]), pickle.loads(segments[1]))

    def matches(self, segments: list[memoryview], value: Compiled) -> bool:
        return segments[0] == value.binary and pickle.loads(segments[1]) == value.facts


def job_for(request: Request, values: Sequence[Any]) -> CJob:
    return CJob(request)


def entry_for(request: Request, obtain: Callable[[Job[Compiled], Request], Compiled]) -> Any:
    module, facts, _ = obtain(CJob(request), request)
    for warning in facts.warnings:
        warn_once(f"{request.name}: {warning}")
    classes = request.reach.classes
    constants = [
        each.find_class(classes.values()) if isinstance(each, FieldNames) else each
        for each in facts.constants
    ]
    held = [each.array for each in request.reach.arrays]
    return module.bind((Reporter(facts.messages, classes), pool_of(module), *held, *constants))


def pool_of(module: ModuleType) -> int | None:
    """The address of the one pool of threads. It starts none until it is used."""
    if not hasattr(module, "open_pool"):
        return None
    return _pools.get("pool") or _pools.setdefault("pool", module.open_pool(thread_count()))


def thread_count() -> int:
    # The variable that schedulers and joblib set, to keep workers from crowding each other.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    available = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(int(asked), 256) if asked.isdecimal() and int(asked) else available

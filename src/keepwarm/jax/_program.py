"""The second key: machine code, looked up by the lowered program."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import jax

from keepwarm._config import Settings
from keepwarm._engine import Job, Payload, UnusableEntryError, run
from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import Parts, Walk
from keepwarm.jax import _internals, _public
from keepwarm.jax._overrides import settings

_FORMAT = 1

serialized: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()
"""The code of each `Compiled` that was handed out, which cannot be serialized a second time."""


class Program(NamedTuple):
    compiled: jax.stages.Compiled
    code: bytes | str
    """The serialized machine code, or why there is none."""


class ProgramJob(Job[Program]):
    backend = "jax"

    def __init__(self, lowered: jax.stages.Lowered, tag: object = None) -> None:
        self._lowered = lowered
        self._tag = tag
        self.request = _internals.compiling.request_of(lowered)
        self.name = self.request.name
        self._parts: Parts | None = None

    def settings(self) -> Settings:
        return settings()

    def parts(self) -> Parts:
        if self._parts is None:
            check_single_host()
            walk = Walk()
            walk.bind("the lowered program", (_FORMAT, self.request.key()))
            # On GPUs, JAX's key leaves out which ones.
            walk.bind("the devices", tuple(self.request.devices))
            walk.add("the tag", self._tag)
            self._parts = walk.parts
        return self._parts

    def build(self) -> Program:
        machine_code = self.request.compile()
        code: bytes | str
        try:
            code = _internals.compiling.serialize(machine_code)
        except jax.errors.JaxRuntimeError as fault:
            code = f"XLA cannot serialize it ({fault})"
        return Program(_internals.compiling.with_live_frame(self._lowered, machine_code), code)

    def dump(self, value: Program) -> Payload:
        if isinstance(value.code, str):
            raise UncacheableError(value.code)
        return Payload([value.code])

    def load(self, segments: list[memoryview]) -> Program:
        code = bytes(segments[0])
        try:
            machine_code = self.request.load(code)
        except jax.errors.JaxRuntimeError as fault:
            raise UnusableEntryError(f"XLA cannot load it ({fault})") from fault
        return Program(_internals.compiling.with_live_frame(self._lowered, machine_code), code)

    def matches(self, segments: list[memoryview], value: Program) -> bool:
        return True  # The key is the whole program, and compiling twice gives other bytes.


def check_single_host() -> None:
    # Hosts wait for each other while they compile, so one that hit would leave the rest waiting.
    if jax.process_count() > 1:
        raise UncacheableError("JAX is running on several hosts")


def compile_lowered(lowered: jax.stages.Lowered, tag: object = None) -> jax.stages.Compiled:
    """`lowered.compile()`, from the cache if the same program has been compiled before.

    `tag` is any value, and is added to the key.
    """
    if not isinstance(lowered, jax.stages.Lowered):
        raise TypeError(
            "compile_lowered() takes what jax.jit(f).lower(...) gives, "
            f"not {type(lowered).__module__}.{type(lowered).__qualname__}"
        )
    if not _internals.KNOWN:
        _public.use_jaxs_own_cache()
    if not _internals.KNOWN or settings().mode == "off":
        return lowered.compile()
    compiled, code = run(ProgramJob(lowered, tag))
    if isinstance(code, bytes):
        serialized[compiled] = code
    return compiled

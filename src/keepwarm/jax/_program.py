"""The second key: machine code, looked up by the lowered program."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

import jax

from keepwarm._config import Settings
from keepwarm._engine import Job, Payload, UnusableEntryError, refuse, run
from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import Parts, Walk
from keepwarm.jax import _internals, _public
from keepwarm.jax._overrides import settings

_FORMAT = 1
SEVERAL_HOSTS = "JAX is running on several hosts"

serialized: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()
"""The code of each `Compiled` that was handed out, which cannot be serialized a second time."""


class Program(NamedTuple):
    compiled: jax.stages.Compiled
    code: bytes | str
    """The serialized machine code, or why there is none."""


class MachineCode(NamedTuple):
    loaded: Any
    serialized: bytes | str
    """Or why it cannot be."""


class CodeJob(Job[MachineCode]):
    backend = "jax"

    def __init__(self, request: _internals.compiling.Request, tag: object = None) -> None:
        self._tag = tag
        self.request = request
        self.name = request.name
        self._parts: Parts | None = None

    def settings(self) -> Settings:
        return settings()

    def parts(self) -> Parts:
        if self._parts is None:
            walk = Walk()
            walk.bind("the lowered program", (_FORMAT, self.request.key()))
            # On GPUs, JAX's key leaves out which ones.
            walk.bind("the devices", tuple(self.request.devices))
            walk.add("the tag", self._tag)
            self._parts = walk.parts
        return self._parts

    def build(self) -> MachineCode:
        loaded = self.request.compile()
        try:
            return MachineCode(loaded, _internals.compiling.serialize(loaded))
        except jax.errors.JaxRuntimeError as fault:
            return MachineCode(loaded, f"XLA cannot serialize it ({fault})")

    def dump(self, value: MachineCode) -> Payload:
        if isinstance(value.serialized, str):
            raise UncacheableError(value.serialized)
        return Payload([value.serialized])

    def load(self, segments: list[memoryview]) -> MachineCode:
        code = bytes(segments[0])
        try:
            return MachineCode(self.request.load(code), code)
        except (jax.errors.JaxRuntimeError, TypeError) as fault:
            raise UnusableEntryError(f"XLA cannot load it ({fault})") from fault

    def matches(self, segments: list[memoryview], value: MachineCode) -> bool:
        return True  # The key is the whole program, and compiling twice gives other bytes.


class ProgramJob(CodeJob):
    """For a program that keepwarm has lowered, or was handed."""

    def __init__(self, lowered: jax.stages.Lowered, tag: object = None) -> None:
        super().__init__(_internals.compiling.request_of(lowered), tag)
        self._lowered = lowered

    def build(self) -> MachineCode:
        with _internals.compiling.reporting_compilation(self._lowered):
            return super().build()

    def program(self, code: MachineCode) -> Program:
        compiled = _internals.compiling.with_live_frame(self._lowered, code.loaded)
        return Program(compiled, code.serialized)


def is_on_several_hosts() -> bool:
    # Hosts wait for each other while they compile, so one that hit would leave the rest waiting.
    return bool(jax.process_count() > 1)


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
    try:
        job = ProgramJob(lowered, tag)
    except Exception as fault:  # A private function has changed, which may only cost speed.
        refuse("a lowered program", UncacheableError(f"caching it raised {fault!r}"))
        return lowered.compile()
    if is_on_several_hosts():
        refuse(job.name, UncacheableError(SEVERAL_HOSTS))
        return lowered.compile()
    compiled, code = job.program(run(job))
    if isinstance(code, bytes):
        serialized[compiled] = code
    return compiled

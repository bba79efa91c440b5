"""The jaxpr key, for what JAX traces by itself under `enable()`: a hit skips the lowering too."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from typing import Any, NoReturn

import jax

from keepwarm._config import Settings
from keepwarm._engine import Job, Lookup, Payload, UnusableEntryError
from keepwarm._errors import KeepwarmWarning
from keepwarm._fingerprint import Parts, Walk, patches
from keepwarm._fingerprint.packages import package_of
from keepwarm._observe.context import unobserved
from keepwarm.jax import _eager, _environment, _picklers
from keepwarm.jax._internals import compiling, jaxprs
from keepwarm.jax._overrides import settings
from keepwarm.jax._program import is_on_several_hosts
from keepwarm.jax._references import LibraryReferences

_FORMAT = 1
_MOST_ENVIRONMENTS = 8

_logger = logging.getLogger("keepwarm")
_references = LibraryReferences()
_environments: list[tuple[object, bytes]] = []
"""The latest settings, each with its digest, which takes longer to make than a small program's."""


def _environment_digest() -> bytes:
    package = package_of(vars(jax))
    # Lowering for other devices is untested, and initialises their libraries.
    if package is None or jax.default_backend() != "cpu":
        raise jaxprs.OpaqueError("this JAX or its devices")
    if not all(patch.is_registered for patch in patches.patches_in([package])):
        raise jaxprs.OpaqueError("a patch to JAX")
    foreign = patches.foreign_patches_in([package])
    now = jaxprs.settings_now(), _environment.compiler_flags(), jax.devices(), foreign
    if digest := next((digest for then, digest in _environments if then == now), None):
        return digest
    walk = Walk()
    walk.depend_on(package)
    for name, value in _environment.jax_settings():
        walk.bind(name, value)
    walk.bind("other packages' patches", foreign)
    walk.add("the format", _FORMAT)
    digest = bytes.fromhex(walk.parts.key())
    _environments[:] = [(now, digest), *_environments[: _MOST_ENVIRONMENTS - 1]]
    return digest


class _JaxprJob(Job[Any]):
    backend = "jax"

    def __init__(self, program: jaxprs.TracedProgram) -> None:
        self.name = f"{program.name} (jaxpr)"
        self._program = program

    def settings(self) -> Settings:
        return settings()

    def parts(self) -> Parts:
        parts = Parts()
        parts.digests["JAX and its settings"] = _environment_digest()
        parts.digests["the jaxpr"] = self._program.key()
        return parts

    def build(self) -> NoReturn:
        raise NotImplementedError("JAX lowers it, and asks for its code under the second key")

    def dump(self, value: Payload) -> Payload:
        return value

    def load(self, segments: list[memoryview]) -> Any:
        code, frame = segments
        try:
            return compiling.load(bytes(code), _picklers.restore(frame, _references), [])
        except Exception as fault:
            raise UnusableEntryError(f"it cannot be loaded without lowering ({fault})") from fault


def executable_for(program: jaxprs.TracedProgram, lower: Callable[[], Any]) -> Any | None:
    """None leaves the program to JAX, which has lowered and compiled it by then if it is new."""
    if settings().mode in ("off", "verify") or is_on_several_hosts():
        return None
    started = time.perf_counter()
    try:
        lookup = Lookup(_JaxprJob(program))
    except KeepwarmWarning:
        raise
    except Exception as cause:  # Also where a private name has changed, which only costs speed.
        _logger.debug("%s is lowered, as it has no jaxpr key: %r", program.name, cause)
        return None
    if hit := lookup.fetch_uncounted():
        saved = hit.entry.record.seconds - (time.perf_counter() - started)
        _logger.debug("%s: hit (saved %.2f s)", program.name, max(saved, 0.0))
        return hit.value
    if lookup.settings.writes:
        with _eager.collecting_code() as codes:
            lowering = lower()
            executable = lowering.compile()
        code = codes.get(id(executable.xla_executable))
        if code and not lowering.const_args and (payload := _packed(executable, code)):
            lookup.save(payload, time.perf_counter() - started)
    return None


@unobserved
def _packed(executable: Any, code: bytes) -> Payload | None:
    try:
        return Payload([code, _picklers.dump_frame(compiling.bare_frame(executable), _references)])
    except Exception:  # Pickle raises all kinds, and the second key still applies.
        return None

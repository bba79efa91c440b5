"""Finds or builds a function's extension module, and makes it ready to call."""

from __future__ import annotations

import marshal
import sys
from collections.abc import Callable
from types import CodeType, MethodType, ModuleType
from typing import Any, NamedTuple

from keepwarm._config import Settings, settings
from keepwarm._engine import Payload, as_conditions, conditions_in
from keepwarm._errors import KeepwarmWarning, MissingExtraError
from keepwarm._events import Miss, warn_once
from keepwarm._fingerprint import Parts
from keepwarm._fingerprint.packages import distribution_named
from keepwarm._fingerprint.parts import PLAIN_MARSHAL, digest_of_buffer
from keepwarm._native.job import NativeJob
from keepwarm._native.loading import load_extension
from keepwarm._process import lock_that_delays_forks
from keepwarm._store import Record
from keepwarm.cython import _utilities
from keepwarm.cython._arguments import Signature
from keepwarm.cython._errors import error_at
from keepwarm.cython._places import Locator, Places
from keepwarm.cython._reach import JitDependencies

MODULE = "_keepwarm_jitted"

# A process cannot unload an extension, so the closures of one function share theirs.
_modules: dict[bytes, ModuleType] = {}
_loading = lock_that_delays_forks()


def compiler() -> Any:
    """The module that runs Cython."""
    try:
        from keepwarm.cython import _compiler
    except ModuleNotFoundError as cause:
        if (cause.name or "").partition(".")[0] != "Cython":
            raise
        raise MissingExtraError("cython") from cause
    return _compiler


class ModuleMetadata(NamedTuple):
    """What is stored beside the machine code."""

    source_digest: bytes
    places: Places


class Compiled(NamedTuple):
    module: ModuleType
    facts: ModuleMetadata
    binary: bytes = b""
    utilities: str | None = None
    """The version of Cython whose shared utility module it imports, if it does."""

    def entry_for(self, reach: JitDependencies) -> Callable[..., Any]:
        self.module.kw_locate_with(Locator(self.facts.places, reach.functions))
        return MethodType(self.module.kw_entry, reach.functions)


class _Conditions(NamedTuple):
    cython: str | None = None
    utilities: str | None = None
    """The version of the shared utility module, if the code uses it."""
    needs: str | None = None
    """That module's name, by which an export takes it along."""


class CythonJob(NativeJob[Compiled]):
    """Cython's version is a condition, like the C compiler: a machine without it uses the entry."""

    backend = "cython"

    def __init__(
        self, name: str, reach: JitDependencies, signature: Signature, force: bool
    ) -> None:
        self.name = name
        self._reach = reach
        self._signature = signature
        self._force = force
        self._parts = reach.parts(signature)
        self._utilities: tuple[str, bytes] | None = None

    def settings(self) -> Settings:
        return settings().restricted(serves=not self._force)

    def parts(self) -> Parts:
        return self._parts

    def refuses(self, record: Record) -> Miss | None:
        conditions = conditions_in(record, _Conditions)
        built_by, installed = conditions.cython, _installed_cython()
        if built_by and installed not in (None, built_by):
            return Miss("changed", f"cython {built_by} -> {installed}")
        if refusal := super().refuses(record):
            return refusal
        self._utilities = None
        if version := conditions.utilities:
            if (binary := _utilities.stored(version)) is None:
                return Miss("damaged", "Cython's shared utility module is not in the cache")
            self._utilities = version, binary
        return None

    def build(self) -> Compiled:
        from keepwarm._native.toolchain import require_compiler
        from keepwarm.cython._translate import translate

        translation, cython = translate(self._reach, self._signature), compiler()
        require_compiler()
        if translation.idle_line:
            _tell_of_no_gain(self._reach.functions[0].__code__, translation.idle_line)
        version = cython.VERSION if translation.has_views else None
        binary = cython.build_module(translation, MODULE, version and _utilities.name_for(version))
        self._utilities = version and (version, _utilities.obtain(version, cython.build_utilities))
        facts = ModuleMetadata(digest_of_buffer(translation.text.encode()), translation.places)
        return Compiled(self._load(binary), facts, binary, version)

    def dump(self, value: Compiled) -> Payload:
        payload = self.payload([value.binary, marshal.dumps(tuple(value.facts), PLAIN_MARSHAL)])
        needs = _utilities.NAME if value.utilities else None
        ours = as_conditions(_Conditions(_installed_cython(), value.utilities, needs))
        return payload._replace(conditions={**(payload.conditions or {}), **ours})

    def load(self, segments: list[memoryview]) -> Compiled:
        return Compiled(self._load(segments[0]), ModuleMetadata(*marshal.loads(segments[1])))

    def matches(self, segments: list[memoryview], value: Compiled) -> bool:
        # Cython numbers its temporaries by what the process compiled before.
        return (
            ModuleMetadata(*marshal.loads(segments[1])).source_digest == value.facts.source_digest
        )

    def _load(self, binary: bytes | memoryview) -> ModuleType:
        digest = digest_of_buffer(binary)
        with _loading:
            if self._utilities:
                _utilities.install(*self._utilities)
            if digest not in _modules:
                try:
                    _modules[digest] = load_extension(MODULE, binary)
                finally:
                    sys.modules.pop(MODULE, None)  # Cython puts it there.
            return _modules[digest]


def _tell_of_no_gain(code: CodeType, line: int) -> None:
    problem = f"{code.co_qualname} gains little from Cython: this line works on Python objects"
    advice = "Annotate its numbers and arrays, as in `s: float` and `x: np.ndarray`, or drop @jit."
    try:
        warn_once(str(error_at(code, line, problem, advice)), ("no gain", code))
    except KeepwarmWarning as warning:  # Advice fails no call, even where warnings are errors.
        import logging

        logging.getLogger("keepwarm").warning("%s", warning)


def _installed_cython() -> str | None:
    found = distribution_named("cython")
    return found.version if found else None

"""Cython's shared utility module, which holds the code for memoryviews.

It is an entry of its own, built once for each version of Cython. It is no function of the user's,
so it adds no hit or miss to the counts.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable

from keepwarm._engine import Lookup, Payload, run_step
from keepwarm._fingerprint import Parts, Walk
from keepwarm._native.host import add_host
from keepwarm._native.job import NativeJob
from keepwarm._native.loading import load_extension

NAME = "Cython's shared utility module"
# Raise it when the module is built in another way.
_FORMAT = 1
_built: dict[str, bytes] = {}


def name_for(version: str) -> str:
    return "_keepwarm_cython_" + re.sub(r"\W", "_", version)


class _Job(NativeJob[bytes]):
    backend = "cython"
    name = NAME

    def __init__(self, version: str, build: Callable[[str], bytes] | None = None) -> None:
        self._version = version
        self._build = build

    def parts(self) -> Parts:
        walk = Walk()
        add_host(walk)
        walk.add("package cython", (self._version, _FORMAT), note=self._version)
        return walk.parts

    def build(self) -> bytes:
        assert self._build
        if (key := self.parts().key()) not in _built:
            _built[key] = self._build(name_for(self._version))
        return _built[key]

    def dump(self, value: bytes) -> Payload:
        return self.payload([value])

    def load(self, segments: list[memoryview]) -> bytes:
        return bytes(segments[0])


def stored(version: str) -> bytes | None:
    hit = Lookup(_Job(version)).fetch_uncounted()
    return hit.value if hit else None


def obtain(version: str, build: Callable[[str], bytes]) -> bytes:
    """The module's bytes, which are in the store afterwards if the mode allows it."""
    return run_step(_Job(version, build))[0]


def install(version: str, binary: bytes) -> None:
    """Put it where an extension's `import` finds it."""
    name = name_for(version)
    if name not in sys.modules:
        sys.modules[name] = load_extension(name, binary)

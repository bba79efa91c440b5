"""Which processors machine code is built for, and whose code this machine can run."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

from keepwarm._config import settings
from keepwarm._events import warn_once
from keepwarm._fingerprint import Parts, digest_of_text

BASELINE = "baseline"

_FEATURE_LINES = ("flags", "Features", "isa")
_EAX, _EBX, _ECX, _EDX = range(4)
# What each level of the x86-64 psABI adds: Linux's name, and CPUID's leaf, register and bit.
_LEVELS = {
    "x86-64-v2": {
        "pni": (1, _ECX, 0),
        "ssse3": (1, _ECX, 9),
        "cx16": (1, _ECX, 13),
        "sse4_1": (1, _ECX, 19),
        "sse4_2": (1, _ECX, 20),
        "popcnt": (1, _ECX, 23),
        "lahf_lm": (0x80000001, _ECX, 0),
    },
    "x86-64-v3": {
        "fma": (1, _ECX, 12),
        "movbe": (1, _ECX, 22),
        "xsave": (1, _ECX, 26),
        "avx": (1, _ECX, 28),
        "f16c": (1, _ECX, 29),
        "abm": (0x80000001, _ECX, 5),
        "bmi1": (7, _EBX, 3),
        "avx2": (7, _EBX, 5),
        "bmi2": (7, _EBX, 8),
    },
    "x86-64-v4": {
        "avx512f": (7, _EBX, 16),
        "avx512dq": (7, _EBX, 17),
        "avx512cd": (7, _EBX, 28),
        "avx512bw": (7, _EBX, 30),
        "avx512vl": (7, _EBX, 31),
    },
}
# The bits of XCR0 for the registers that a level uses.
_STATE = {"x86-64-v2": 0, "x86-64-v3": 0x06, "x86-64-v4": 0xE6}
# The leaves, subleaves and registers that tell the maker, the model and the instructions.
_DESCRIBING = {
    (0, 0): (_EBX,),
    (1, 0): (_EAX, _ECX, _EDX),
    (7, 0): (_EBX, _ECX, _EDX),
    (7, 1): (_EAX, _EBX, _ECX, _EDX),
    (0xD, 1): (_EAX,),
    (0x14, 0): (_EBX,),
    (0x19, 0): (_EBX,),
    (0x1E, 1): (_EAX,),
    (0x24, 0): (_EBX,),
    (0x80000001, 0): (_ECX, _EDX),
    (0x80000008, 0): (_EBX,),
}


def _abi() -> tuple[str, str, str]:
    # On macOS the suffix names no architecture, and on Windows only the suffix does.
    machine = "" if sys.platform == "win32" else os.uname().machine
    return sys.platform, machine, EXTENSION_SUFFIXES[0]


def is_x86_64() -> bool:
    _, machine, suffix = _abi()
    return sys.maxsize > 2**32 and (machine in ("x86_64", "amd64") or "amd64" in suffix)


@functools.cache
def _extension() -> Any:
    try:
        return importlib.import_module("keepwarm._native._cpuid")
    except ImportError:  # Another architecture, or an install without a compiler.
        return None


@functools.cache
def _cpuid(leaf: int, subleaf: int = 0) -> tuple[int, ...]:
    return tuple(_extension().cpuid(leaf, subleaf))  # Slow in a virtual machine.


@functools.cache
def reported_identity() -> tuple[str, ...]:
    """What the processor says of itself. Empty where it cannot be asked."""
    if not _extension():
        return ()
    words = [_cpuid(*leaf)[at] for leaf, registers in _DESCRIBING.items() for at in registers]
    return tuple(f"{word:x}" for word in (*words, _extension().enabled_state()))


@functools.cache
def host_features() -> tuple[str, ...]:
    """What tells this processor's instructions from another's. Empty where it cannot be read."""
    if identity := reported_identity():
        return identity
    try:
        with open("/proc/cpuinfo", encoding="ascii", errors="replace") as description:
            for line in description:
                label, _, features = line.partition(":")
                if label.strip() in _FEATURE_LINES:
                    return tuple(sorted(features.split()))
    except OSError:
        pass
    return ()


def _has(level: str) -> bool:
    if not _extension():
        return _LEVELS[level].keys() <= set(host_features())
    is_saved: bool = _extension().enabled_state() & _STATE[level] == _STATE[level]
    return is_saved and all(
        _cpuid(leaf)[at] >> bit & 1 for leaf, at, bit in _LEVELS[level].values()
    )


@functools.cache
def runnable_levels() -> tuple[str, ...]:
    """The highest first."""
    levels = [BASELINE]
    for level in _LEVELS if is_x86_64() else ():
        if not _has(level):
            break
        levels.insert(0, level)
    return tuple(levels)


def chosen_level() -> str | None:
    """The level that code is built for, or None for this very processor."""
    wanted = settings().cpu
    if wanted in ("auto", "native"):
        return None
    if wanted in (levels := runnable_levels()):
        return wanted
    warn_once(f"this processor cannot run code for {wanted}, so {levels[0]} is used")
    return levels[0]


def add_processor(parts: Parts, level: str | None, identity: tuple[str, ...] = ()) -> None:
    """`identity` is that of this processor, and counts if there is no level."""
    parts.digests["python abi"] = digest_of_text(repr(abi := _abi()))
    parts.digests["processor"] = digest_of_text(level or repr(identity))
    parts.notes["processor"] = level or "native"
    parts.notes["python abi"] = " ".join(abi[:2]).strip()


def lower_levels() -> list[dict[str, bytes]]:
    """For `Job.substitutes`. Whoever names a level wants code for that one, and no other."""
    levels = runnable_levels() if settings().cpu == "auto" else ()
    return [{"processor": digest_of_text(level)} for level in levels]

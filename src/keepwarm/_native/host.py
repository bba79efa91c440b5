"""What decides machine code besides its source: the ABI, the CPU, the flags and the compiler.

A warm start runs all of this, so it starts no subprocess and imports next to nothing.
"""

from __future__ import annotations

import functools
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES

from keepwarm._config import settings
from keepwarm._fingerprint import Walk
from keepwarm._fingerprint.parts import digest_of_buffer
from keepwarm._native.flags import flags_of

_USUAL_COMPILERS = ("cc", "gcc", "clang")
_FEATURE_LINES = ("flags", "Features", "isa")


def add_host(walk: Walk) -> None:
    """Add the parts that every key for machine code has."""
    # On macOS the suffix names no architecture, and on Windows only the suffix does.
    machine = "" if sys.platform == "win32" else os.uname().machine
    walk.bind("python abi", (sys.platform, machine, EXTENSION_SUFFIXES[0]))
    walk.bind("processor", cpu_features())
    walk.bind("setting CFLAGS", tuple(flags_of("CFLAGS")))


def cpu_features() -> tuple[str, ...]:
    """Those that code may use. If there are none, it is built for any CPU of its architecture."""
    flags = flags_of("CC") + flags_of("CFLAGS")
    if settings().cpu == "portable" and not any(flag.endswith("=native") for flag in flags):
        return ()
    return host_features()


@functools.cache
def host_features() -> tuple[str, ...]:
    """Empty where they cannot be read."""
    try:
        with open("/proc/cpuinfo", encoding="ascii", errors="replace") as description:
            for line in description:
                label, _, features = line.partition(":")
                if label.strip() in _FEATURE_LINES:
                    return tuple(sorted(features.split()))
    except OSError:
        pass
    return ()


@functools.cache
def digest_of_folder(top: str, but: str = "") -> bytes:
    """For a back end's own files, so that no change to its compiler can leave an entry stale."""
    content = []
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if name not in ("__pycache__", but))
        for name in sorted(names):
            with open(os.path.join(folder, name), "rb") as file:
                content.append(file.read())
    return digest_of_buffer(b"\0".join(content))


def compiler_command() -> list[str] | None:
    """`CC`, or else the first usual compiler on PATH. None if it is not there."""
    chosen = flags_of("CC")
    for program, *arguments in [chosen] if chosen else [[name] for name in _USUAL_COMPILERS]:
        if path := _which(program):
            return [path, *arguments]
    return None


def compiler_identity() -> list[str] | None:
    """What tells one compiler from another, as JSON. None if there is no compiler."""
    command = compiler_command()
    if command is None:
        return None
    identity = []
    for word in command:  # All of them, since in "ccache gcc" it is the second that counts.
        if path := _which(word):
            status = os.stat(path)
            name = os.path.basename(os.path.realpath(path))
            identity.append(f"{name} {status.st_size} {int(status.st_mtime)}")
        else:
            identity.append(word)
    return identity


def _which(program: str) -> str | None:
    # As shutil.which, whose import costs more than the rest of a warm start.
    if sys.platform == "win32":  # There a program's name has one of several endings.
        import shutil

        return shutil.which(program)
    for folder in [""] if os.sep in program else os.get_exec_path():
        path = os.path.join(folder, program)
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return os.path.abspath(path)
    return None

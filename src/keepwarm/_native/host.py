"""What decides machine code besides its source: the ABI, the CPU, the flags and the compiler.

A warm start runs all of this, so it starts no subprocess and imports next to nothing.
"""

from __future__ import annotations

import functools
import os
import sys

from keepwarm._fingerprint import Walk, digest_of_text
from keepwarm._fingerprint.packages import PYTHON_SERIES
from keepwarm._fingerprint.parts import digest_of_buffer
from keepwarm._native.flags import flags_of
from keepwarm._native.processor import (
    BASELINE,
    add_processor,
    chosen_level,
    host_features,
    lower_levels,
)

_USUAL_COMPILERS = ("cc", "gcc", "clang")
_FLAGS_PART = "setting CFLAGS"


def add_host(walk: Walk) -> None:
    """Add the parts that every key for code from the C compiler has."""
    walk.depend_on(PYTHON_SERIES)
    add_processor(walk.parts, c_level(), host_features())
    walk.parts.digests[_FLAGS_PART] = digest_of_text(repr(flags := flags_of("CFLAGS")))
    if flags:
        walk.parts.notes[_FLAGS_PART] = "set"


def substitute_hosts() -> list[dict[str, bytes]]:
    """For `Job.substitutes`. Code for a level also serves a user who has flags of their own."""
    levels, no_flags = lower_levels(), {_FLAGS_PART: digest_of_text(repr([]))}
    return levels + [level | no_flags for level in levels if flags_of("CFLAGS")]


def c_level() -> str | None:
    """The level that C is compiled for, or None for this very processor."""
    if any(flag.endswith("=native") for flag in flags_of("CC") + flags_of("CFLAGS")):
        return None
    return chosen_level() or (None if host_features() else BASELINE)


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

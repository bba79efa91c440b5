"""Starts a program for `keepwarm run`. It imports little, as each run waits for it."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from keepwarm._config import settings
from keepwarm._enable import enable_in_children
from keepwarm._errors import KeepwarmError


def start_if_plain(arguments: Sequence[str]) -> None:
    """Do `run SCRIPT ...` or `run -m MODULE ...`. Options and errors are for the full command."""
    is_module = list(arguments[1:2]) == ["-m"]
    program = arguments[1 + is_module :]
    if not program or arguments[0] != "run" or program[0].startswith("-"):
        return
    try:
        command = prepare(is_module, program)
    except KeepwarmError:
        return
    become(command)


def prepare(is_module: bool, program: Sequence[str]) -> list[str]:
    """Gives the command for a script or module, followed by its arguments."""
    settings()  # A bad one is named now, and not from inside the program.
    enable_in_children()
    # A new interpreter, so that argv, __main__, tracebacks and the exit status are Python's own.
    return [sys.executable, *_interpreter_options(), "-m" if is_module else "--", *program]


def become(command: list[str]) -> NoReturn:
    if sys.platform == "win32":  # Where exec does not wait.
        import subprocess

        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)


def _interpreter_options() -> list[str]:
    """The options in `python -O -m keepwarm run ...`, unless they would keep keepwarm out."""
    before = sys.orig_argv[1 : -len(sys.argv)]
    is_deaf = sys.flags.ignore_environment or sys.flags.no_site
    return before[:-1] if before[-1:] == ["-m"] and not is_deaf else []

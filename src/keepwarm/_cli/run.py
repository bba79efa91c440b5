"""`keepwarm run`."""

import os
import sys

import click

from keepwarm._config import settings
from keepwarm._enable import enable_in_children


@click.command(
    short_help="Run a program with its Numba and jax.jit code cached.",
    context_settings={"allow_interspersed_args": False},
)
@click.option("-m", "is_module", is_flag=True, help="Run a module, as `python -m` does.")
@click.argument("script")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def run(is_module: bool, script: str, args: tuple[str, ...]) -> None:
    """Run a Python program with all its Numba and jax.jit functions cached."""
    settings()  # A bad one is named now, and not from inside the program.
    enable_in_children()
    # A new interpreter, so that argv, __main__, tracebacks and the exit status are Python's own.
    command = [sys.executable, *_interpreter_options(), "-m" if is_module else "--", script, *args]
    if sys.platform == "win32":  # Where exec does not wait.
        import subprocess

        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)


def _interpreter_options() -> list[str]:
    """The options in `python -O -m keepwarm run ...`, unless they would keep keepwarm out."""
    before = sys.orig_argv[1 : -len(sys.argv)]
    is_deaf = sys.flags.ignore_environment or sys.flags.no_site
    return before[:-1] if before[-1:] == ["-m"] and not is_deaf else []

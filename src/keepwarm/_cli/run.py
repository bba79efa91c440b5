"""`keepwarm run`."""

import os
import sys

import click

from keepwarm._enable import LOG_FILE_VARIABLE
from keepwarm._launch import become, prepare


@click.command(
    short_help="Run a program with its Numba and jax.jit code cached.",
    context_settings={"allow_interspersed_args": False},
)
@click.option("-m", "is_module", is_flag=True, help="Run a module, as `python -m` does.")
@click.option(
    "--summary", is_flag=True, help="At the end, show the time saved and what was not cached."
)
@click.argument("script")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def run(is_module: bool, summary: bool, script: str, args: tuple[str, ...]) -> None:
    """Run a Python program with all its Numba and jax.jit functions cached."""
    command = prepare(is_module, [script, *args])
    if summary:
        sys.exit(_run_and_summarize(command))
    become(command)


def _run_and_summarize(command: list[str]) -> int:
    """Gives the exit status, which for a signal is the one that a shell would give."""
    import signal
    import subprocess
    import tempfile

    from keepwarm._cli.output import say
    from keepwarm._cli.summary import summary

    with tempfile.NamedTemporaryFile(prefix="keepwarm-") as log:
        variables = os.environ | {LOG_FILE_VARIABLE: log.name}
        program = subprocess.Popen(command, env=variables, close_fds=False)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends it to the program too.
        signal.signal(signal.SIGTERM, lambda number, frame: program.terminate())
        status = program.wait()
        for line in summary(line.decode(errors="replace").rstrip("\n") for line in log):
            say(line, err=True)
    return status if status >= 0 else 128 - status

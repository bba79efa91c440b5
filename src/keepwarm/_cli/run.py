"""`keepwarm run`."""

import os
import sys

import click

from keepwarm._config import settings
from keepwarm._enable import LOG_FILE_VARIABLE, enable_in_children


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
    settings()  # A bad one is named now, and not from inside the program.
    enable_in_children()
    # A new interpreter, so that argv, __main__, tracebacks and the exit status are Python's own.
    command = [sys.executable, *_interpreter_options(), "-m" if is_module else "--", script, *args]
    if summary:
        sys.exit(_run_and_summarize(command))
    if sys.platform == "win32":  # Where exec does not wait.
        import subprocess

        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)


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


def _interpreter_options() -> list[str]:
    """The options in `python -O -m keepwarm run ...`, unless they would keep keepwarm out."""
    before = sys.orig_argv[1 : -len(sys.argv)]
    is_deaf = sys.flags.ignore_environment or sys.flags.no_site
    return before[:-1] if before[-1:] == ["-m"] and not is_deaf else []

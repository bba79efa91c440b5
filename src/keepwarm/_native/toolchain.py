"""Calls the C compiler. Only a miss imports this."""

from __future__ import annotations

import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from keepwarm._native.errors import BuildError, MissingCompilerError
from keepwarm._native.flags import flags_of
from keepwarm._native.host import c_level, compiler_command
from keepwarm._native.processor import BASELINE, is_x86_64

_HOW_TO_INSTALL = {
    "darwin": "xcode-select --install",
    "win32": "MSVC will not do: use gcc under WSL, which wsl --install sets up",
}.get(sys.platform, "apt install gcc, dnf install gcc, or conda install -c conda-forge c-compiler")
# An extension's Python symbols come from the process that loads it.
_LINKING = ("-bundle", "-undefined", "dynamic_lookup") if sys.platform == "darwin" else ("-shared",)
# CC may be a script with flags of its own. These undo those that come before ours, and the test
# finds those that come after.
_STRICT_MATHS = ("-fno-fast-math", "-fno-unsafe-math-optimizations")
_TEST_OF_MATHS = """
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || __FLT_EVAL_METHOD__ == 2 \\
    || (defined(__GCC_IEC_559) && !__GCC_IEC_559)
#error "this compiler is set to inexact arithmetic, as by -ffast-math: name a plain one in CC"
#endif
"""


def require_compiler() -> list[str]:
    """The compiler's command. Raises MissingCompilerError, which says what to install."""
    if command := compiler_command():
        return command
    if chosen := os.environ.get("CC", "").strip():
        raise MissingCompilerError(
            f"CC is {chosen!r}, and there is no such program. Set it to a C compiler, or unset it."
        )
    raise MissingCompilerError(
        "There is no C compiler, and a function that is not in the cache yet needs one. "
        f"Install one ({_HOW_TO_INSTALL}), or name one in the variable CC."
    )


def tuning_flags() -> list[str]:
    """Flags for the processor that the key names."""
    level = c_level()
    if not is_x86_64():
        return [] if level else ["-mcpu=native"]
    # Some distributions' compilers assume more than the baseline.
    return [f"-march={'x86-64' if level == BASELINE else level or 'native'}"]


def python_include_flags() -> list[str]:
    folders = dict.fromkeys(sysconfig.get_path(name) for name in ("include", "platinclude"))
    if not any(Path(folder, "Python.h").is_file() for folder in folders):
        version = sysconfig.get_python_version()
        raise MissingCompilerError(
            "Compiling takes Python's C headers, and Python.h is not installed. "
            f"Install it: apt install python{version}-dev, or dnf install python{version}-devel."
        )
    return [f"-I{folder}" for folder in folders]


def build_extension(
    source: str | Sequence[str], flags: Sequence[str] = (), libraries: Sequence[str] = ()
) -> bytes:
    """Compile C text to an extension module, for `load_extension`. Several texts compile at once.

    `CFLAGS` comes after `flags`, and so overrides them, but for what could change a result.
    The same input gives the same bytes. Raises MissingCompilerError or BuildError.
    """
    command = [*require_compiler(), "-fPIC", "-pipe", "-fvisibility=hidden", *_STRICT_MATHS]
    command += [*python_include_flags(), *flags, *flags_of("CFLAGS")]
    sources = [text + _TEST_OF_MATHS for text in ([source] if isinstance(source, str) else source)]
    # The compiler keeps the user's working folder, so that relative paths in CFLAGS hold.
    with tempfile.TemporaryDirectory(prefix="keepwarm-") as folder:
        objects = [str(Path(folder, f"{number}.o")) for number in range(len(sources))]
        pairs = zip(objects, sources, strict=True)
        _run_together([([*command, "-c", "-x", "c", "-", "-o", o], text) for o, text in pairs])
        output = Path(folder, "module.so")
        linked = [*objects, "-o", str(output), *(f"-l{library}" for library in libraries)]
        _run_together([([*command, *_LINKING, *linked], "")])
        if not output.is_file():
            raise BuildError(f"the C compiler {command[0]} wrote nothing")
        return output.read_bytes()


def _run_together(steps: Sequence[tuple[list[str], str]]) -> None:
    """Each is a command and its input. Files and not pipes, so that none waits for its turn."""
    compiler = steps[0][0][0]
    # Clang takes more flags from this one.
    variables = {k: v for k, v in os.environ.items() if k != "CCC_OVERRIDE_OPTIONS"}
    with ExitStack() as stack:
        running = []
        for command, text in steps:
            given, log = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
            given.write(text.encode())
            given.seek(0)
            try:
                process = subprocess.Popen(
                    command, stdin=given, stdout=log, stderr=log, env=variables
                )
            except OSError as fault:
                raise BuildError(f"cannot run the C compiler {compiler}: {fault}") from fault
            running.append((stack.enter_context(process), log))
        for process, log in running:
            if status := process.wait():
                log.seek(0)
                raise BuildError(
                    f"the C compiler {compiler} failed with status {status}",
                    log.read().decode(errors="replace"),
                )

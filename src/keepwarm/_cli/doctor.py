"""`keepwarm doctor`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import click

from keepwarm._cli import output
from keepwarm._cli.choosing import json_option, local_store
from keepwarm._config import settings
from keepwarm._errors import KeepwarmError, MissingExtraError

_STYLES = {"ok": "green", "off": "yellow", "problem": "bold red"}
_PACKAGES = ("numpy", "numba", "llvmlite", "jax", "jaxlib", "cython", "pyopencl", "sqlalchemy")


class Finding(NamedTuple):
    status: Literal["ok", "off", "problem"]
    """`off` is what is not installed or not set, and `problem` what is set and does not work."""
    detail: str


def _version(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _require(package: str, extra: str) -> None:
    if not _version(package):
        raise MissingExtraError(extra)


def _python() -> Finding:
    import platform

    about = f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    return Finding("ok", f"keepwarm {_version('keepwarm')}, Python {about}")


def _packages() -> Finding:
    found = [f"{name} {version}" for name in _PACKAGES if (version := _version(name))]
    return Finding("ok", ", ".join(found)) if found else Finding("off", "no extras are installed")


def _settings() -> Finding:
    current = settings()
    limit = output.size_in_words(current.max_size)
    detail = f"mode {current.mode}, max_size {limit}, cpu {current.cpu}"
    detail += f", accept {current.accept}" if current.accept else ""
    return Finding("off" if current.mode == "off" else "ok", detail)


def _store() -> Finding:
    import shutil

    folder = nearest = local_store().root
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.isdir(nearest):
        return Finding("problem", f"{nearest} is not a folder")
    if not os.access(nearest, os.R_OK | os.X_OK):
        return Finding("problem", f"{nearest} cannot be read")
    if not os.access(nearest, os.W_OK):
        return Finding("problem" if settings().writes else "ok", f"{nearest} is read-only")
    free = output.size_in_words(shutil.disk_usage(nearest).free)
    state = "" if folder == nearest else "not made yet, "
    return Finding("ok", f"{settings().dir} ({state}{free} free)")


def _remote() -> Finding:
    current = settings()
    if not current.remote:
        return Finding("off", "KEEPWARM_REMOTE is not set")
    from keepwarm._remote.link import shown
    from keepwarm._remote.probe import examine

    try:
        fault, caveat = examine(current)
    except MissingExtraError as missing:
        fault, caveat = str(missing), ""
    if fault:
        return Finding("problem", f"{shown(current.remote)}: {fault}")
    access = "read-only" if current.remote_readonly or not current.writes else "read and write"
    detail = f"{shown(current.remote)} ({access}, {'' if current.secret else 'un'}signed)"
    return Finding("ok", f"{detail}; {caveat}" if caveat else detail)


def _compiler() -> Finding:
    import subprocess

    from keepwarm._native import toolchain
    from keepwarm._native.errors import BuildError, MissingCompilerError

    try:
        command = toolchain.require_compiler()
        toolchain.build_extension("#include <Python.h>\nint works;\n")
    except MissingCompilerError as missing:
        return Finding("problem" if os.environ.get("CC", "").strip() else "off", str(missing))
    except BuildError as fault:
        return Finding("problem", " ".join(str(fault).split()))
    banner = subprocess.run([*command, "--version"], capture_output=True, errors="replace").stdout
    return Finding("ok", f"{command[0]}: " + banner.partition("\n")[0])


def _opencl() -> Finding:
    _require("pyopencl", "opencl")
    import pyopencl as cl

    try:
        found = [f"{d.name} ({p.name})" for p in cl.get_platforms() for d in p.get_devices()]
    except cl.Error as fault:
        return Finding("off", f"no driver has a device ({fault})")
    return Finding("ok", "; ".join(found)) if found else Finding("off", "no driver has a device")


def _call_path() -> Finding:
    from keepwarm._native import dispatch, portable

    if dispatch.Dispatcher is portable.Dispatcher:
        return Finding("off", "keepwarm was installed without a C compiler, so calls are slower")
    return Finding("ok", "compiled functions are called from C")


def _numba() -> Finding:
    _require("numba", "numba")
    from keepwarm.numba._versions import obstacle_to_direct_loading

    obstacle = obstacle_to_direct_loading()
    return Finding("off", obstacle) if obstacle else Finding("ok", "a hit does not import Numba")


def _jax() -> Finding:
    _require("jax", "jax")
    from keepwarm.jax import _internals

    if _internals.KNOWN:
        return Finding("ok", "a hit does not trace")
    return Finding("off", f"JAX {_version('jax')} is untested, so JAX's own cache is used")


def _cython() -> Finding:
    _require("cython", "cython")
    return Finding("ok", "a hit needs neither Cython nor a compiler")


def _mapping() -> Finding:
    from keepwarm._store.mapping import is_local

    if is_local(local_store().root):
        return Finding("ok", "mapped from the store, with no copy")
    return Finding("off", "copied, as the store is not on a file system known to be local")


def _reads() -> Finding:
    from keepwarm._observe.log import HAS_RECORDER

    if HAS_RECORDER:
        return Finding("ok", "recorded at the C library, in child processes too")
    return Finding(
        "off",
        "only Python's are seen, so a call that can reach a native reader or runs a program needs "
        "accept=. The recorder needs Linux with glibc, and a C compiler at install.",
    )


_CHECKS: dict[str, Callable[[], Finding]] = {
    "versions": _python,
    "packages": _packages,
    "settings": _settings,
    "store": _store,
    "remote": _remote,
    "compiler": _compiler,
    "opencl": _opencl,
    "reads": _reads,
    "call path": _call_path,
    "numba": _numba,
    "jax": _jax,
    "cython": _cython,
    "large results": _mapping,
}


def _findings() -> Iterator[tuple[str, Finding]]:
    errors = set()
    for name, examine in output.tracked(_CHECKS.items(), "Examining"):
        try:
            yield name, examine()
        except MissingExtraError as missing:
            yield name, Finding("off", f'not installed: pip install "keepwarm[{missing.extra}]"')
        except Exception as fault:  # A broken installation is what this is for.
            cause = str(fault) if isinstance(fault, KeepwarmError) else repr(fault)
            if cause not in errors:  # A bad setting fails several.
                errors.add(cause)
                yield name, Finding("problem", cause)


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Show what works here, and which fast paths are off and why.

    The exit status is 1 if something that is set does not work.
    """
    findings = dict(_findings())
    if as_json:
        output.print_json({name: finding._asdict() for name, finding in findings.items()})
    else:
        output.print_table(
            ["Check", "Status", "~Detail"],
            [(n, output.text(f.status, _STYLES[f.status]), f.detail) for n, f in findings.items()],
        )
    sys.exit(1 if any(finding.status == "problem" for finding in findings.values()) else 0)

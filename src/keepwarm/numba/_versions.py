"""Which Numba is installed, found without importing it, and how far keepwarm may rely on it."""

from __future__ import annotations

import functools
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder

from keepwarm._errors import MissingExtraError, UncacheableError
from keepwarm._fingerprint.packages import Package, package_at

CONFIG_FILE = ".numba_config.yaml"
TESTED = ("0.61", "0.62", "0.63", "0.64", "0.65", "0.66", "0.67", "0.68")


@functools.cache
def numba_folder() -> str:
    loaded = sys.modules.get("numba")
    spec = loaded.__spec__ if loaded else PathFinder.find_spec("numba")
    if spec is None or spec.origin is None:
        raise MissingExtraError("numba")
    return os.path.dirname(spec.origin)


def tested_numba() -> Package:
    """Numba's package. Raises UncacheableError unless its internals are known to keepwarm."""
    package = package_at("numba", f"{numba_folder()}{os.sep}__init__.py")
    if package is None or package.version.rpartition(".")[0] not in TESTED:
        found = f"Numba {package.version}" if package else "a Numba that has no release's metadata"
        raise UncacheableError(
            f"keepwarm is tested with Numba {TESTED[0]} to {TESTED[-1]}, and this is {found}"
        )
    return package


def is_tested() -> bool:
    try:
        tested_numba()
    except UncacheableError:
        return False
    return True


def obstacle_to_direct_loading() -> str:
    """For `keepwarm doctor`. Empty if there is none."""
    try:
        tested_numba()
    except UncacheableError as cause:
        return f"nothing is cached: {cause}"
    if not may_load_directly():
        return "a hit imports Numba, as loading without it is not tested on this platform"
    return obstacle_in_settings()


def has_config_file() -> bool:
    return os.access(CONFIG_FILE, os.F_OK)


def obstacle_in_settings() -> str:
    if has_config_file() or "NUMBA_NRT_STATS" in os.environ:
        return f"a hit imports Numba, which alone can apply {CONFIG_FILE} and NUMBA_NRT_STATS"
    return ""


def may_load_directly() -> bool:
    """Whether loading machine code without Numba is known to work on this platform."""
    if sys.platform == "win32":
        return "win_amd64" in EXTENSION_SUFFIXES[0]
    is_known = sys.platform == "linux" and os.uname().machine in ("x86_64", "aarch64")
    return is_known and sys.maxsize > 2**32

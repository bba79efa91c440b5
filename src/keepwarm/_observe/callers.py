"""Who caused an event, judged by the stack."""

from __future__ import annotations

from types import CodeType, FrameType
from typing import Any, NamedTuple

from keepwarm._fingerprint.packages import KEEPWARM, PYTHON, package_of

# They read source code and their own settings, on which no result depends.
_TOOLS = frozenset(
    {
        "IPython",
        "_pydevd_bundle",
        "bdb",
        "coverage",
        "debugpy",
        "filelock",
        "inspect",
        "ipykernel",
        "linecache",
        "logging",
        "pdb",
        "pydevd",
        "pydevd_file_utils",
        "threadpoolctl",
        "traceback",
    }
)
_TOOL_MODULES = (
    "importlib.metadata",
    "jax._src.compilation_cache",
    "jax._src.traceback_util",
    "joblib._memmapping_reducer",
    "joblib.externals.loky",
    "matplotlib.font_manager",
    "multiprocessing.spawn",
    "multiprocessing.util",
    "numba.core",
)
_TOOL_FUNCTIONS = frozenset({"_find_and_load", "_find_spec", "_get_default_tempdir", "rmtree"})
# What these do, they do for whoever called them.
_MESSENGERS = frozenset(
    {
        "_collections_abc",
        "collections",
        "genericpath",
        "importlib",
        "ntpath",
        "os",
        "pathlib",
        "pkgutil",
        "posixpath",
        "pydoc",
        "random",
        "secrets",
        "string",
    }
)
# Below these, and only these, keepwarm runs the function that it was given.
_CALLS_THE_USER = ("keepwarm._memo", "keepwarm._observe.hooks")


class Caller(NamedTuple):
    is_user: bool
    """Whether the user's code asked, and not a library for reasons of its own."""
    through: str
    """The function of the standard library that was called, if there was one."""
    stack: frozenset[CodeType]
    """Empty where a thread's stack does not show the call that it works for."""


def _is_users(namespace: dict[str, Any], own: frozenset[str]) -> bool:
    package = package_of(namespace)
    if package is PYTHON or package is KEEPWARM:
        return False
    return package is None or namespace["__name__"].partition(".")[0] in own


def caller_of(frame: FrameType | None, own: frozenset[str]) -> Caller | None:
    """None if the event is the business of the import system, a tool or keepwarm."""
    direct, through = True, ""
    while frame and not _is_users(frame.f_globals, own):
        module, function = frame.f_globals["__name__"], frame.f_code.co_name
        top = module.partition(".")[0]
        if top == "keepwarm":
            if not module.startswith(_CALLS_THE_USER):
                return None
            if module.startswith("keepwarm._memo"):
                break
        elif top in _TOOLS or module.startswith(_TOOL_MODULES) or function in _TOOL_FUNCTIONS:
            return None
        elif top not in _MESSENGERS:
            direct = False
        elif direct:
            through = function
        frame = frame.f_back
    stack = []
    while frame:
        stack.append(frame.f_code)
        frame = frame.f_back
    return Caller(direct, through, frozenset(stack))

"""Whose code a frame runs."""

from __future__ import annotations

import os
from types import FrameType
from typing import Any

from keepwarm._fingerprint.packages import KEEPWARM, PYTHON, package_of
from keepwarm._observe import context
from keepwarm._observe.housekeeping import words

# What these do, they do for whoever called them.
_MESSENGERS = words(
    "_collections_abc collections genericpath importlib ntpath os pathlib pkgutil posixpath pydoc "
    "random secrets string uuid"
)


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_users(namespace: dict[str, Any], own: frozenset[str] | None = None) -> bool:
    with context.unobserved_block():
        package = package_of(namespace)
    if package is None or package is PYTHON or package is KEEPWARM:
        return package is None
    if own is None:
        own = scope.own if (scope := context.innermost.get()) else frozenset()
    return namespace["__name__"].partition(".")[0] in own


def asker(frame: FrameType | None) -> FrameType | None:
    """The frame that wants the answer, past the standard library's thin layers and our hooks."""
    while frame and frame.f_back:
        module = module_of(frame)
        is_passing_on = module.partition(".")[0] in _MESSENGERS and not is_users(frame.f_globals)
        if not is_passing_on and not module.startswith("keepwarm._observe"):
            break
        frame = frame.f_back
    return frame


def user_asks(frame: FrameType | None) -> bool:
    """Whether the user's code asked, and not a library for reasons of its own."""
    frame = asker(frame)
    # As in memoize(os.getenv).
    return bool(
        frame and (is_users(frame.f_globals) or module_of(frame).startswith("keepwarm._memo"))
    )


def spelled_place(filename: str, line: int | None) -> str:
    return f"{os.path.basename(filename)}:{line}"


def place_of(frame: FrameType | None) -> str:
    """The user's line that led to this frame."""
    while frame and not is_users(frame.f_globals):
        frame = frame.f_back
    return spelled_place(frame.f_code.co_filename, frame.f_lineno) if frame else ""

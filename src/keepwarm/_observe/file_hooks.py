"""Who asks about a file and what for. With no recorder: all that Python does with one."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from keepwarm._observe import callers, context, events, files, housekeeping
from keepwarm._observe.events import MUTED, NO_STAMP
from keepwarm._observe.log import HAS_RECORDER, log
from keepwarm._observe.wrapping import Function, Target

CODE = (".py", ".pyc")
JUDGED_BY_CALLER = (*CODE, "random", ".py'", ".pyc'")
"""Ends of paths, as text or as the repr of bytes. Only the stack tells a read from a traceback."""
_stat, _lstat, _getcwd = os.stat, os.lstat, os.getcwd


def _text_of(path: object) -> str | None:
    text = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else "\0"
    return None if "\0" in text or len(text) > 4096 else text


def _note(kind: int, path: object, number: int = 0) -> None:
    """What the recorder would, if there were one."""
    if log.owner() == MUTED or (text := _text_of(path)) is None:
        return
    with context.unobserved_block():
        try:
            status = (_lstat if kind == events.LINK else _stat)(text)
            mode, stamp = status.st_mode, files.stamp_of(status)
            is_fresh = kind == events.READ and stat.S_ISREG(mode) and not files.has_settled(status)
            if is_fresh or kind == events.LIST:
                number = log.checksum(text, kind == events.LIST)
        except OSError:
            mode, stamp, number = 0, NO_STAMP, number or kind == events.READ
        folder = "" if os.path.isabs(text) else _getcwd()
    log.note(kind, text, folder, number, mode, stamp)


def _is_for_a_tool(frame: FrameType | None) -> bool:
    while frame and not callers.is_users(frame.f_globals):
        module = callers.module_of(frame)
        if module.startswith(("keepwarm._memo", "keepwarm._observe")):
            return False  # A library's function is the one that is cached.
        if module.partition(".")[0] in housekeeping.TOOLS:
            return True
        frame = frame.f_back
    return False


def _on_open(frame: FrameType | None, path: Any, mode: object, flags: int) -> None:
    if (text := _text_of(path)) is None:
        return
    writes = flags & os.O_WRONLY or flags & os.O_TRUNC
    if text in ("/dev/random", "/dev/urandom"):
        log.note(events.UNCHECKED, "randomness", f"{callers.place_of(frame)}\treads {text}")
    elif text.endswith(CODE) and not writes:
        if _is_for_a_tool(frame):
            return
        if housekeeping.BYTECODE in text:  # A module that is loaded by its path.
            from importlib.util import source_from_cache

            text = source_from_cache(text)
        with context.unobserved_block():
            state = files.content_of(text)
        log.note(events.FACT, f"file {text}", state)
    elif not HAS_RECORDER:
        with context.unobserved_block():
            is_new = bool(flags & os.O_CREAT) and not os.path.lexists(text)
        if flags & os.O_APPEND and flags & os.O_WRONLY:
            _note(events.APPEND, text, is_new)
        else:
            _note(events.WRITE if writes or is_new else events.READ, text)


def _on_library(frame: FrameType | None, path: Any) -> None:
    """The recorder sees only the first time that a process loads it."""
    if (text := _text_of(path)) and os.sep in text:
        log.note(events.FACT, f"file {text}", "")


def _on_chmod(frame: FrameType | None, path: Any, *unused: object) -> None:
    if (text := _text_of(path)) and not any(part in text for part in housekeeping.INSTALLED):
        log.note(events.FACT, f"permissions {text}", "")


def _on_mkdir(frame: FrameType | None, path: Any, *unused: Any) -> None:
    with context.unobserved_block():
        is_new = not os.path.lexists(path)
    _note(events.MAKE_FOLDER, path, is_new)


def _on_rename(frame: FrameType | None, path: Any, target: Any, *unused: Any) -> None:
    _note(events.MOVE_FROM, path)
    _note(events.MOVE_TO, target)


def _on_sqlite(frame: FrameType | None, database: Any) -> None:
    name = os.fsdecode(database)
    name = name[5:].partition("?")[0] if name.startswith("file:") else name
    if name not in ("", ":memory:"):
        with context.unobserved_block():
            is_new = not os.path.exists(name)
        _note(events.WRITE if is_new else events.READ, name)
        _note(events.READ, f"{name}-wal")


def _on_path(kind: int) -> Callable[..., None]:
    return lambda frame, path, *unused: _note(kind, os.curdir if path is None else path)


def _looking(kind: int) -> Callable[[Function], Function]:
    def wrap(original: Function) -> Function:
        def watched(*args: Any, **kwargs: Any) -> Any:
            path = args[0] if args else kwargs.get("path")
            if not HAS_RECORDER and kwargs.get("dir_fd") is None:
                _note(kind, path)
            try:
                return original(*args, **kwargs)
            except FileNotFoundError:
                is_asked = log.owner() != MUTED and callers.user_asks(sys._getframe(1))
                if is_asked and (text := _text_of(path)):
                    log.note(events.ASKED_IN_VAIN, text, "")
                raise

        return watched

    return wrap


def _testing(original: Function) -> Function:
    def watched(path: Any) -> Any:
        _note(events.STAT, path)
        return original(path)

    return watched


def _asking_for_folder(original: Function) -> Function:
    def watched() -> Any:
        frame = sys._getframe(1)
        log.note(events.WORKING_FOLDER, "", "")
        names = (frame.f_code.co_name, frame.f_back and frame.f_back.f_code.co_name)
        if log.owner() != MUTED and "relpath" not in names and callers.user_asks(frame):
            log.note(events.FACT, "cwd .", "")
        return original()

    return watched


def _removing_tree(original: Function) -> Function:
    """It lists what it deletes, but gives the same whatever was there."""

    def watched(path: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            with context.unobserved_block():
                return original(path, *args, **kwargs)
        finally:
            if text := _text_of(path):
                with context.unobserved_block():
                    folder = "" if os.path.isabs(text) else _getcwd()
                log.note(events.REMOVE, text, folder)

    return watched


def _note_field(status: Any, kind: str, frame: FrameType) -> None:
    """Every look at a file gives its size and times. They count once they are used."""
    is_users = callers.user_asks(frame)
    if kind == "mode" and not is_users:
        return
    previous = log.set_owner(MUTED)
    state = {"size": lambda it: str(it.st_size), "times": files.times_in, "mode": files.mode_in}
    subject, then = f"{kind} {status.st_dev} {status.st_ino}", state[kind](status)
    log.set_owner(previous)
    log.note(events.STAT_FIELD, subject, then, is_users)


def _field(kind: str) -> Callable[[Any], property]:
    def wrap(original: Any) -> property:
        read = original.__get__

        def watched(status: Any) -> Any:
            if log.owner() != MUTED:
                frame = sys._getframe(1)
                # isfile and isdir want only the kind of file, which counts already.
                if kind != "mode" or callers.is_users(frame.f_globals):
                    _note_field(status, kind, frame)
            return read(status)

        return property(watched)

    return wrap


def _all_fields(original: Function) -> Function:
    def watched(status: Any, *args: Any) -> Any:
        if log.owner() != MUTED:
            _note_field(status, "times", sys._getframe(1))
        return original(status, *args)

    return watched


AUDITED: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "ctypes.dlopen": _on_library,
    "os.chmod": _on_chmod,
}
TARGETS: list[Target] = [
    ("os", "", "stat", _looking(events.STAT)),
    ("os", "", "lstat", _looking(events.LINK)),
    ("os", "", "getcwd", _asking_for_folder),
    ("shutil", "", "rmtree", _removing_tree),
    ("os", "stat_result", "st_size", _field("size")),
    *(("os", "stat_result", f"st_{name}", _field("mode")) for name in ("mode", "uid", "gid")),
    *(
        ("os", "stat_result", f"st_{name}", _field("times"))
        for name in ("mtime", "mtime_ns", "ctime", "ctime_ns")
    ),
    *(("os", "stat_result", name, _all_fields) for name in ("__getitem__", "__iter__", "__repr__")),
]
if not HAS_RECORDER:
    _WITHOUT_RECORDER: dict[str, Any] = {
        "os.listdir": _on_path(events.LIST),
        "os.scandir": _on_path(events.LIST),
        "os.mkdir": _on_mkdir,
        "os.remove": _on_path(events.REMOVE),
        "os.rmdir": _on_path(events.REMOVE),
        "os.rename": _on_rename,
        "os.link": lambda frame, path, target, *unused: _note(events.WRITE, target),
        "sqlite3.connect": _on_sqlite,
    }
    AUDITED |= _WITHOUT_RECORDER
    TARGETS += [
        ("os", "", "access", _looking(events.ACCESS)),
        ("os", "", "readlink", _looking(events.LINK)),
    ]
    if sys.platform == "win32":  # There these do not call os.stat.
        TARGETS += [("ntpath", "", name, _testing) for name in ("exists", "isfile", "isdir")]

"""What never reaches the C library, or means little there: variables, imports, input, threads.

Some of it raises audit events. An audit hook cannot be removed, so it is added at the first miss.
The rest is wrapped for just as long as a miss runs.
"""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from keepwarm._fingerprint.imports import has_imports, modules_imported_by
from keepwarm._fingerprint.opcodes import IMPORT_NAME
from keepwarm._observe import (
    callers,
    context,
    events,
    file_hooks,
    generator_hooks,
    generators,
    housekeeping,
    libraries,
    threads,
    workers,
    wrapping,
)
from keepwarm._observe.events import MUTED
from keepwarm._observe.file_hooks import JUDGED_BY_CALLER
from keepwarm._observe.log import HAS_RECORDER, log
from keepwarm._observe.recording import current_recordings
from keepwarm._observe.wrapping import Function, Target
from keepwarm._process import after_fork

_is_installed = False
_importing = threading.local()


def _note_place(frame: FrameType | None, *unused: object) -> None:
    log.note(events.PLACE, "", callers.place_of(frame))


def _note_unchecked(frame: FrameType | None, what: str, cause: str) -> None:
    log.note(events.UNCHECKED, what, f"{callers.place_of(frame)}\t{cause}")


def _note_module(frame: FrameType | None, module: str, member: str = "") -> None:
    if log.owner() != MUTED:
        log.note(events.MODULE, module, member, callers.user_asks(frame))


def _on_exec(frame: FrameType | None, code: Any) -> None:
    """Code that is run from a file or a text was not walked, so nothing saw its imports."""
    for module in modules_imported_by(code) if has_imports(code) else ():
        log.note(events.MODULE, module, "", 0)


def _on_putenv(frame: FrameType | None, name: Any, *value: object) -> None:
    name = os.fsdecode(name)
    is_meant = callers.user_asks(frame) or not housekeeping.is_housekeeping(name)
    log.note(events.SET_VARIABLE, name, callers.place_of(frame), is_meant)


def _on_start(frame: FrameType | None, *unused: object) -> None:
    if scope := context.current():
        scope.has_helpers = True
    if HAS_RECORDER:
        _note_place(frame)
    else:
        _note_unchecked(frame, "subprocess", "starts a process, which cannot be watched here")


def _on_connect(frame: FrameType | None, socket: object, address: object) -> None:
    if not HAS_RECORDER:
        log.note(events.CONNECT, address if isinstance(address, str) else "", "")
    _note_place(frame)


_AUDITED: dict[str, Callable[..., None]] = {
    "exec": _on_exec,
    "os.putenv": _on_putenv,
    "os.unsetenv": _on_putenv,
    "pickle.find_class": _note_module,
    "socket.connect": _on_connect,
    **dict.fromkeys(("os.fork", "os.posix_spawn", "os.system", "subprocess.Popen"), _on_start),
    **file_hooks.AUDITED,
}


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _is_installed and event in _AUDITED:
        # The recorder sees the rest, and this is on the way of every open().
        if event == "open" and HAS_RECORDER and not str(arguments[0]).endswith(JUDGED_BY_CALLER):
            return
        if log.owner() != MUTED:
            try:
                _AUDITED[event](sys._getframe().f_back, *arguments)
            except Exception as fault:  # It must not surface in the user's own open().
                log.note(events.FACT, "fault .", f"observing it raised {fault!r}"[:500])


@functools.cache
def _add_audit_hook() -> None:
    log.add_audit_hook(_audit, frozenset(_AUDITED))


def _muted(original: Function) -> Function:
    def watched(*args: Any, **kwargs: Any) -> Any:
        previous = log.set_owner(MUTED)
        try:
            return original(*args, **kwargs)
        finally:
            log.set_owner(previous)

    return watched


def _reading_variable(original: Function) -> Function:
    def watched(self: object, key: Any) -> Any:
        if _is_installed and log.owner() != MUTED and isinstance(key, str | bytes):
            name, is_named = os.fsdecode(key), False
            if housekeeping.is_housekeeping(name):
                # Looking at a frame runs the user's audit hooks, which may read variables too.
                with context.unobserved_block():
                    frame = sys._getframe(1)
                    # A copy of the whole environment reads each variable through a view.
                    is_copied = frame.f_code.co_name in ("__iter__", "copy")
                    is_named = not is_copied and callers.user_asks(frame)
            if "\0" not in name:
                log.note(events.VARIABLE, name, "", is_named)
        return original(self, key)

    return watched


def _listing_variables(original: Function) -> Function:
    def watched(self: object) -> Any:
        log.note(events.FACT, "environment used", "")
        return original(self)

    return watched


def _first_import(original: Function) -> Function:
    """What a module reads as it loads is in its key: by its values, or by its package's version."""

    def watched(name: str, *args: Any, **kwargs: Any) -> Any:
        if getattr(_importing, "now", False):
            return original(name, *args, **kwargs)
        previous, _importing.now = log.set_owner(MUTED), True
        observers = current_recordings()
        before = generators.states(), [each.current_settings() for each in observers[:1]]
        try:
            return original(name, *args, **kwargs)
        finally:
            try:
                with context.lock:
                    if _is_installed:
                        wrapping.wrap_all(_targets())
                generator_hooks.pass_over(before[0], generators.states())
                for observer in observers:
                    observer.pass_over_settings(before[1][0])
            finally:
                _importing.now = False
                log.set_owner(previous)

    return watched


def _import_by_name(original: Function) -> Function:
    def watched(name: str, package: str | None = None, level: int = 0) -> Any:
        try:
            module = original(name, package, level)
        except ModuleNotFoundError:
            if not level:
                log.note(events.FACT, f"spec {name}", "")
            raise
        _note_module(sys._getframe(1), getattr(module, "__name__", name))
        return module

    return watched


def _import_builtin(original: Function) -> Function:
    def watched(name: str, *args: Any, **kwargs: Any) -> Any:
        frame = sys._getframe(1)
        try:
            return original(name, *args, **kwargs)
        finally:
            if frame.f_code.co_code[frame.f_lasti] != IMPORT_NAME:  # The walk saw statements.
                _note_module(frame, name)

    return watched


def _finding_spec(original: Function) -> Function:
    def watched(name: str, package: str | None = None) -> Any:
        spec = _muted(original)(name, package)
        log.note(events.FACT, f"spec {importlib.util.resolve_name(name, package)}", "")
        return spec

    return watched


def _finding_distribution(original: Function) -> Function:
    def watched(distribution_name: str) -> Any:
        log.note(events.FACT, f"distribution {distribution_name}", "")
        return original(distribution_name)

    return watched


def _parsing_arguments(original: Function) -> Function:
    def watched(self: object, args: Any = None, *rest: Any, **kwargs: Any) -> Any:
        if args is None:
            log.note(events.FACT, "arguments 1", "")
        return original(self, args, *rest, **kwargs)

    return watched


def _asking(original: Function) -> Function:
    def watched(*args: Any, **kwargs: Any) -> Any:
        _note_unchecked(sys._getframe(1), "stdin", "reads standard input")
        return original(*args, **kwargs)

    return watched


class _Stdin:
    """Python may have read ahead, or a notebook may answer, and then the descriptor is not used."""

    def __init__(self, stream: Any) -> None:
        self.__wrapped__ = stream

    def __getattr__(self, name: str) -> Any:
        if (name.startswith("read") and name != "readable") or name == "buffer":
            _note_unchecked(sys._getframe(1), "stdin", "reads standard input")
        return getattr(self.__wrapped__, name)

    def __iter__(self) -> Any:
        _note_unchecked(sys._getframe(1), "stdin", "reads standard input")
        return iter(self.__wrapped__)

    def __next__(self) -> Any:
        return next(iter(self))

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exception: object) -> None:
        self.__wrapped__.close()

    def __keepwarm_key__(self) -> None:
        """Reading it is what counts."""


_TARGETS: list[Target] = [
    ("os", "_Environ", "__getitem__", _reading_variable),
    ("os", "_Environ", "__iter__", _listing_variables),
    ("os", "", "urandom", generator_hooks.taking_entropy),
    ("os", "", "getrandom", generator_hooks.taking_entropy),
    ("importlib._bootstrap", "", "_find_and_load", _first_import),
    ("importlib._bootstrap", "", "_gcd_import", _import_by_name),
    ("importlib.util", "", "find_spec", _finding_spec),
    ("importlib.metadata", "", "distribution", _finding_distribution),
    ("argparse", "ArgumentParser", "parse_known_args", _parsing_arguments),
    ("argparse", "ArgumentParser", "parse_known_intermixed_args", _parsing_arguments),
    ("optparse", "OptionParser", "parse_args", _parsing_arguments),
    ("click.core", "Command", "main", _parsing_arguments),
    ("builtins", "", "input", _asking),
    ("getpass", "", "getpass", _asking),
    *((*place, _muted) for place in housekeeping.FUNCTIONS),
    *file_hooks.TARGETS,
    *threads.TARGETS,
    *workers.TARGETS,
]


@functools.cache
def _hooks_of(library: str) -> list[Target]:
    return list(libraries.rule_for(library).hooks())


def _targets() -> Iterator[Target]:
    yield from _TARGETS
    for library in filter(libraries.is_loaded, libraries.WITH_GENERATORS):
        yield from _hooks_of(library)


def install(scope: Any) -> None:
    global _is_installed
    if not _is_installed:
        _add_audit_hook()
        wrapping.wrap_all(_targets())
        _is_installed = True
    if reach := getattr(scope, "reach", None):
        wrapping.wrap_imported(reach.bindings)
        if "__import__" in reach.names:  # Only then, as it slows every import statement.
            wrapping.wrap_all([("builtins", "", "__import__", _import_builtin)])
        if "stdin" in reach.names or "fileinput" in reach.modules:
            wrapping.wrap_all([("sys", "", "stdin", _Stdin)])


def remove() -> None:
    global _is_installed
    _is_installed = False
    wrapping.unwrap_all()


def _remove_in_child() -> None:
    if not log.is_inherited():  # A child that a call forked goes on reporting to it.
        remove()


after_fork(_remove_in_child)

"""Turns what Python does into calls on observers.

Opening and listing raise audit events. An audit hook cannot be removed, so it is added at the
first miss. The rest raises none, and is wrapped for just as long as a miss runs.
"""

from __future__ import annotations

import builtins
import functools
import os
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any

from keepwarm._fingerprint.imports import has_imports
from keepwarm._fingerprint.opcodes import IMPORT_NAME
from keepwarm._fingerprint.rules import Alias
from keepwarm._observe import context, native
from keepwarm._observe.callers import caller_of
from keepwarm._observe.context import running
from keepwarm._process import after_fork

if TYPE_CHECKING:
    from keepwarm._observe.observer import Observer

Function = Callable[..., Any]

# For each audit event, the observer's method and how many of the event's arguments it takes.
_AUDITED = {
    "open": ("opened", 3),
    "os.listdir": ("listed", 1),
    "os.scandir": ("listed", 1),
    "os.mkdir": ("made_folder", 1),
    "os.rename": ("moved", 2),
    "os.link": ("moved", 2),
    "os.putenv": ("set_variable", 1),
    "os.unsetenv": ("set_variable", 1),
    "sqlite3.connect": ("connected", 1),
    "ctypes.dlopen": ("loaded_library", 1),
    "pickle.find_class": ("reached", 2),
}
_lock = threading.RLock()
_busy = threading.local()
_wrapped: dict[tuple[Any, str], tuple[object, object]] = {}


def _report(frame: FrameType | None, method: str, *arguments: object) -> None:
    if getattr(_busy, "now", False):
        return
    _busy.now = True
    try:
        nearest = context.current() or next(iter(context.current_observers()), None)
        if nearest and (caller := caller_of(frame, nearest.own)):
            for observer in context.current_observers():
                try:
                    getattr(observer, method)(caller, *arguments)
                except RecursionError:
                    observer.fault = "it ran too close to the recursion limit to be observed"
                except Exception as fault:  # It must not surface in the user's own open().
                    observer.fault = str(fault)
    finally:
        _busy.now = False


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if running and event in _AUDITED:
        method, count = _AUDITED[event]
        _report(sys._getframe().f_back, method, *arguments[:count])
    elif running and event == "exec" and has_imports(arguments[0]):
        _report(sys._getframe().f_back, "executed", arguments[0])
    elif running and event == "import" and arguments[0] in native.MODULES:
        with _lock:
            if running:
                _wrap(sys.modules["importlib._bootstrap"], "_find_and_load", _first_import)


@functools.cache
def _add_audit_hook() -> None:
    sys.addaudithook(_audit)
    after_fork(_forget)


def _before(method: str, count: int) -> Callable[[Function], Function]:
    def wrap(original: Function) -> Function:
        def watched(*args: Any, **kwargs: Any) -> Any:
            if running and kwargs.get("dir_fd") is None:
                given = args or (kwargs.get("path"),)
                _report(sys._getframe().f_back, method, *given[:count])
            return original(*args, **kwargs)

        return Alias(original, watched)

    return wrap


def _method(method: str, count: int) -> Callable[[Function], Function]:
    def wrap(original: Function) -> Function:
        def watched(self: object, /, *args: Any, **kwargs: Any) -> Any:
            _report(sys._getframe().f_back, method, *args[:count])
            return original(self, *args, **kwargs)

        return watched

    return wrap


def _import_by_name(original: Function) -> Function:
    def watched(name: str, package: str | None = None, level: int = 0) -> Any:
        try:
            module = original(name, package, level)
        except ModuleNotFoundError:
            if not level:
                _report(sys._getframe().f_back, "imported", name)
            raise
        _report(sys._getframe().f_back, "imported", getattr(module, "__name__", name))
        return module

    return watched


def _import_builtin(original: Function) -> Function:
    def watched(name: str, *args: Any, **kwargs: Any) -> Any:
        frame = sys._getframe(1)
        try:
            return original(name, *args, **kwargs)
        finally:
            if frame.f_code.co_code[frame.f_lasti] != IMPORT_NAME:  # The walk saw statements.
                _report(frame, "imported", name)

    return Alias(original, watched)


def _constructor(reader: native.Reader, original: Function) -> Function:
    @functools.wraps(original)
    def watched(self: object, /, *args: Any, **kwargs: Any) -> Any:
        for event in reader(args, kwargs) if running else ():
            _report(sys._getframe().f_back, *event)
        return original(self, *args, **kwargs)

    return watched


def _expand_user(original: Function) -> Function:
    def watched(path: Any) -> Any:
        expanded, frame = original(path), sys._getframe().f_back
        for event in native.on_expanding(frame, expanded) if running else ():
            _report(frame, *event)
        return expanded

    return Alias(original, watched)


def _watch_native_libraries() -> None:
    if any(module in sys.modules for module in native.MODULES):
        _wrap(os.path, "expanduser", _expand_user)
    for (module, name), reader in native.CONSTRUCTORS.items():
        if owner := getattr(sys.modules.get(module), name, None):
            _wrap(owner, "__init__", functools.partial(_constructor, reader))


def _first_import(original: Function) -> Function:
    def watched(name: str, *args: Any, **kwargs: Any) -> Any:
        module = original(name, *args, **kwargs)
        if name in native.MODULES:
            with _lock:
                if running:
                    _watch_native_libraries()
        return module

    return watched


def _start_thread(original: Function) -> Function:
    def start(thread: threading.Thread) -> Any:
        vars(thread)[context.INHERITED] = context.current()
        return original(thread)

    return start


def _submit(original: Function) -> Function:
    def submit(executor: object, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        if observer := context.current():
            function = functools.partial(_work_for, observer, function)
        return original(executor, function, *args, **kwargs)

    return submit


def _work_for(observer: Observer, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    token = context.innermost.set(observer)
    try:
        return function(*args, **kwargs)
    finally:
        context.innermost.reset(token)


def _queue(original: Function) -> Function:
    def watched(*args: Any, **kwargs: Any) -> Any:
        if observer := context.current():
            observer.queued_work = True
        return original(*args, **kwargs)

    return watched


# Module, class, attribute. What is not imported yet has no threads that predate the call.
_TARGETS: list[tuple[str, str, str, Callable[[Function], Function]]] = [
    ("os", "", "stat", _before("examined", 1)),
    ("os", "", "lstat", _before("examined_link", 1)),
    ("os", "", "readlink", _before("examined_link", 1)),
    ("os", "", "access", _before("looked_for", 1)),
    ("os", "", "getcwd", _before("asked_for_cwd", 0)),
    ("os", "_Environ", "__getitem__", _method("read_variable", 1)),
    ("os", "_Environ", "__iter__", _method("listed_variables", 0)),
    # NumPy and the `secrets` module both take their entropy through this name.
    ("random", "", "_urandom", _before("took_entropy", 0)),
    ("importlib._bootstrap", "", "_gcd_import", _import_by_name),
    ("threading", "Thread", "start", _start_thread),
    ("concurrent.futures.thread", "ThreadPoolExecutor", "submit", _submit),
    ("multiprocessing.pool", "ThreadPool", "_check_running", _queue),
    ("queue", "Queue", "put", _queue),
]


def _wrap(owner: object, name: str, wrap: Callable[[Function], Function]) -> None:
    if (owner, name) not in _wrapped:
        original = getattr(owner, name)
        wrapper = wrap(original)
        _wrapped[owner, name] = (vars(owner).get(name), wrapper)
        setattr(owner, name, wrapper)


def _unwrap_all() -> None:
    while _wrapped:
        (owner, name), (original, wrapper) = _wrapped.popitem()
        if vars(owner).get(name) is not wrapper:
            continue  # Someone has patched over it, and will put it back. It does no harm.
        if original is None:
            delattr(owner, name)
        else:
            setattr(owner, name, original)


def start(observer: Observer) -> None:
    with _lock:
        _add_audit_hook()
        running.append(observer)
        for module_name, class_name, name, wrap in _TARGETS:
            module = sys.modules.get(module_name)
            if owner := getattr(module, class_name, None) if class_name else module:
                _wrap(owner, name, wrap)
        _watch_native_libraries()
        if observer.calls_import:  # Only then, as it slows every import statement.
            _wrap(builtins, "__import__", _import_builtin)


def stop(observer: Observer) -> None:
    with _lock:
        if observer in running:
            running.remove(observer)
        if not running:
            _unwrap_all()


def _forget() -> None:
    global _lock
    _lock = threading.RLock()
    running.clear()
    _unwrap_all()

"""This process's connection to a shared store, which no fault of that store can hold up for long.

A socket's timeout does not cover DNS, a reply that trickles in, or a hung NFS mount. So all work
is done in other threads, and the program waits only for as long as that work moves.
"""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar
from urllib.parse import unquote, urlsplit

from keepwarm._config import Settings
from keepwarm._errors import MissingExtraError
from keepwarm._events import warn_once
from keepwarm._process import after_fork
from keepwarm._remote.service import Service
from keepwarm._store import DamageError

T = TypeVar("T")

ROOT = "keepwarm-v1"
REST_SECONDS = 60.0
clock = time.monotonic


class UnreachableError(Exception):
    """The shared store cannot serve now. The link has a warning ready."""


class Pulse:
    """When a piece of work last moved."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    def beat(self, allowance: float = 0.0) -> None:
        self._last = max(self._last, time.monotonic() + allowance)

    def outlasts(self, done: threading.Event, timeout: float) -> bool:
        """Wait until the work is done, or has stood still for `timeout` seconds."""
        self.beat()
        while not done.wait(left := max(0.0, self._last + timeout - time.monotonic())):
            if not left:
                return False
        return True


def shown(remote: str) -> str:
    """An address without its password."""
    return re.sub("//.*@", "//", remote).partition("?")[0] if "://" in remote else remote


def _connect(remote: str, timeout: float) -> Service:
    """Nothing is sent yet."""
    if remote.startswith("s3://"):
        from keepwarm._remote.s3 import S3

        return S3(f"{remote}/{ROOT}", timeout)
    if remote.startswith(("redis://", "rediss://")):
        from keepwarm._remote.redis import Redis

        return Redis(remote, timeout, ROOT)
    from keepwarm._remote.folder import Folder

    return Folder(os.path.join(remote, ROOT))


class Link:
    def __init__(self, remote: str, timeout: float) -> None:
        self.remote, self.timeout = remote, timeout
        self.fault = ""
        """The last one, in words."""
        self._rests_until = {"read": 0.0, "write to": 0.0}
        self._warning = ""
        self.forget_client()

    def forget_client(self) -> None:
        self._service: Service | None = None
        self._connecting = threading.Lock()

    def is_up(self, writing: bool = False) -> bool:
        return clock() >= self._rests_until["write to" if writing else "read"]

    @contextmanager
    def using(self, writing: bool = False) -> Iterator[Service]:
        """The service, with no limit on the wait. Its faults become UnreachableError."""
        if not self.is_up(writing):
            raise UnreachableError
        try:
            with self._connecting:
                # The library's own timeouts only end the threads that were given up on.
                self._service = self._service or _connect(self.remote, max(60, 2 * self.timeout))
            yield self._service
        except (DamageError, MissingExtraError, UnreachableError):
            raise
        except Exception as fault:
            self.rest(self._in_words(fault), writing)
            raise UnreachableError from None

    def call(self, work: Callable[[Service, Pulse], T], writing: bool = False) -> T:
        """Do work in another thread, and give up on it once it stands still."""
        done, pulse = threading.Event(), Pulse()
        results: list[T] = []
        errors: list[Exception] = []

        def attempt() -> None:
            try:
                with self.using(writing) as service:
                    results.append(work(service, pulse))
            except Exception as error:
                errors.append(error)
            done.set()

        try:
            with self.using(writing):  # Here, so that importing a client is not timed.
                threading.Thread(target=attempt, name="keepwarm-remote", daemon=True).start()
            if not self.wait(done, pulse):
                raise UnreachableError
            if errors:
                raise errors.pop()
            return results.pop()
        finally:
            self.warn()

    def wait(self, done: threading.Event, pulse: Pulse) -> bool:
        if not (in_time := pulse.outlasts(done, self.timeout)):
            self.rest(f"no answer in {self.timeout:g} s")
        return in_time

    def rest(self, fault: str, writing: bool = False) -> None:
        """Leave the store alone for a while. One that only refuses writes is still read."""
        until, verb = clock() + REST_SECONDS, "write to" if writing else "read"
        self._rests_until.update({verb: until, "write to": until})
        self.fault = fault
        self._warning = self._warning or (
            f"cannot {'write to' if writing else 'reach'} the shared store at "
            f"{shown(self.remote)}, so work is kept only on this machine for now: {fault}"
        )

    def warn(self) -> None:
        """For the program's own threads, where a warning that is made an error can be caught."""
        if self._warning:
            warn_once(self._warning, topic=("remote", self.remote))

    def _in_words(self, fault: Exception) -> str:
        text = getattr(fault, "strerror", None) or str(fault) or type(fault).__name__
        with suppress(ValueError):
            if password := urlsplit(self.remote).password:
                text = text.replace(password, "***").replace(unquote(password), "***")
        return re.sub(r"//[^/\s]*@", "//", text)


_links: dict[tuple[str, float], Link] = {}


def link_for(current: Settings) -> Link:
    name = current.remote, current.remote_timeout
    return _links.get(name) or _links.setdefault(name, Link(*name))


def _forget_clients() -> None:
    for link in _links.values():
        link.forget_client()


after_fork(_forget_clients)

"""One builder for a key among many machines. A lease saves work; no result depends on it.

A lapsed lease is never replaced, since two could do that at once. The next number is claimed.
"""

from __future__ import annotations

import os
import threading
from contextlib import suppress

from keepwarm._remote import service as services
from keepwarm._remote.link import Link, Pulse, UnreachableError
from keepwarm._remote.outbox import Task, outbox_for
from keepwarm._remote.service import Service

_MOST_LAPSED = 100


def claim(service: Service, name: str, pulse: Pulse) -> list[str] | None:
    """The names of the lapsed leases and last of the new one. None if another is in force."""
    names = []
    for number in range(_MOST_LAPSED):
        names.append(f"leases/{name}.{number}")
        if service.claim(names[-1]):
            break
        if not service.has_lapsed(names[-1]):
            return None
        pulse.beat()
    return names


class Lease:
    """Renews what `claim` gave, until the uploads that were queued before its end are done."""

    def __init__(self, link: Link, names: list[str]) -> None:
        self._link, self._names = link, names
        self._holder = os.getpid()
        self._is_over = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="keepwarm-lease", daemon=True)
        with suppress(RuntimeError):  # Out of threads, as in a deep recursion. It will lapse.
            self._keeper.start()

    def _keep(self) -> None:
        with suppress(UnreachableError):
            while not self._is_over.wait(services.LEASE_SECONDS / 4):
                # A lease only saves work, so a fault of one must not stop the uploads.
                with self._link.using(writing=True) as service, suppress(Exception):
                    service.renew(self._names[-1])

    def end(self) -> None:
        if os.getpid() == self._holder:  # A child that was forked meanwhile does not hold it.
            outbox_for(self._link).add(Task(self._release, finish=self._is_over.set))

    def _release(self, service: Service, pulse: Pulse) -> None:
        self._is_over.set()
        if self._keeper.is_alive():
            self._keeper.join()  # Or a renewal could bring it back.
        with suppress(Exception):  # As with no right to delete. It will lapse.
            for name in reversed(self._names):
                service.release(name)
                pulse.beat()

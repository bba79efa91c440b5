"""Tries a shared store out, for `keepwarm doctor`."""

from __future__ import annotations

import os
import warnings

from keepwarm._config import Settings
from keepwarm._errors import KeepwarmWarning
from keepwarm._remote.link import Pulse, UnreachableError, link_for
from keepwarm._remote.seal import signer_for
from keepwarm._remote.service import Service


def fault_of(current: Settings) -> str:
    """Empty if the store allows all that the settings ask of it."""
    signer_for(current)
    link, writes = link_for(current), current.writes and not current.remote_readonly
    lease = f"leases/{os.urandom(16).hex()}"

    def attempt(service: Service, pulse: Pulse) -> None:
        if not writes and "://" not in current.remote:
            os.stat(current.remote)  # To a lookup, a mistyped folder is only an empty store.
        service.names("leases")
        for step in (service.claim, service.release) if writes else ():
            pulse.beat()
            step(lease)

    try:
        with warnings.catch_warnings(action="ignore", category=KeepwarmWarning):
            link.call(attempt)
    except UnreachableError:
        return link.fault
    return ""

"""Tries a shared store out, for `keepwarm doctor`."""

from __future__ import annotations

import os
import warnings
from contextlib import suppress
from typing import NamedTuple

from keepwarm._config import Settings
from keepwarm._errors import KeepwarmWarning
from keepwarm._remote.link import Pulse, UnreachableError, link_for
from keepwarm._remote.seal import read_exactly, signer_for, weakness_of
from keepwarm._remote.service import Service
from keepwarm._store.record import CHUNK, DamageError

_PROBE = "tmp/probe"  # Always the same, so that nothing piles up where nothing can be deleted.


class Verdict(NamedTuple):
    fault: str = ""
    """Empty if the store allows all that the settings ask of it."""
    caveat: str = ""


def examine(current: Settings) -> Verdict:
    signer_for(current)
    if weakness := weakness_of(current):
        return Verdict(weakness)
    link, writes = link_for(current), current.writes and not current.remote_readonly
    lease = f"leases/{os.urandom(16).hex()}"

    def attempt(service: Service, pulse: Pulse) -> str:
        if not writes and "://" not in current.remote:
            os.stat(current.remote)  # To a lookup, a mistyped folder is only an empty store.
        service.names("leases")
        if writes:
            # More than one piece, as large entries take another way than small ones.
            service.put(_PROBE, [bytes(CHUNK), b"end"], CHUNK + 3, pulse.beat)
            with suppress(FileNotFoundError), service.open(_PROBE) as stream:  # Another doctor's.
                read_exactly(stream, CHUNK + 3)
            for step, name in (
                (service.claim, lease),
                (service.release, lease),
                (service.release, _PROBE),
            ):
                pulse.beat()
                step(name)
        return service.caveat()

    try:
        with warnings.catch_warnings(action="ignore", category=KeepwarmWarning):
            return Verdict(caveat=link.call(attempt))
    except UnreachableError:
        return Verdict(link.fault)
    except DamageError as damage:
        return Verdict(f"what was written does not come back: {damage}")

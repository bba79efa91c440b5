"""The bundles that this process serves compiled code from."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from keepwarm._events import warn_once
from keepwarm._fingerprint.packages import note_shipped
from keepwarm._shipping.bundle import Bundle
from keepwarm._store import Address, DamageError, Entry, Record

_MOST_COMPARED = 256


class Attached:
    """A bundle that is opened at the first lookup, and whose faults end in one warning."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._bundle: Bundle | None = None
        self._is_refused = False

    def entries(self, address: Address) -> list[Entry | DamageError]:
        with self._faults_reported():
            return list(bundle.entries(address)) if (bundle := self._opened()) else []
        return []

    def records_of(self, group: str) -> list[Record]:
        """Those of one function, to explain a miss by."""
        addresses = self._bundle.addresses(group) if self._bundle else ()
        found = (each for at in islice(addresses, _MOST_COMPARED) for each in self.entries(at))
        return [each.record for each in found if isinstance(each, Entry)]

    def read(self, entry: Entry) -> list[memoryview]:
        assert self._bundle
        return self._bundle.read(entry)

    def warn(self, fault: str) -> None:
        message = f"compiling what the bundle {self.path} should have supplied: {fault}"
        warn_once(message, topic=("bundle", self.path))

    def _opened(self) -> Bundle | None:
        if self._bundle is None and not self._is_refused:
            try:
                self._bundle = Bundle(self.path)
            except (OSError, DamageError):
                self._is_refused = True
                raise
        return self._bundle

    @contextmanager
    def _faults_reported(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError):
            return  # As in a checkout.
        except OSError as fault:
            self.warn(f"it cannot be read ({fault.strerror or fault})")
        except DamageError as damage:
            self.warn(str(damage))


bundles: dict[str, Attached] = {}


def attach(path: str | os.PathLike[str]) -> None:
    """Serve compiled code from a bundle that `keepwarm export --package` wrote.

    Call it before the functions are defined, as at the top of the package's `__init__.py`. The file
    is only read, and needs no store. If it is missing, nothing happens. If it is damaged or
    outdated, there is one warning and the code is compiled. It never serves a memoized result.
    """
    absolute = os.path.abspath(os.path.expanduser(os.fsdecode(path)))
    if "\0" in absolute:
        raise ValueError("the path of a bundle must not hold a null character")
    note_shipped(sys._getframe(1))
    bundles[absolute] = Attached(absolute)

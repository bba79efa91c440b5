"""What a shared store needs of the service that holds it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager

from keepwarm._remote.seal import Readable
from keepwarm._store import Segment

LEASE_SECONDS = 10.0
"""A lease that has not been renewed for this long has lapsed."""


class Service(ABC):
    """Bytes under names with slashes. Faults are raised as they come."""

    def largest(self) -> int | None:
        """The most data that an entry may have. It may ask the server."""
        return None

    def caveat(self) -> str:
        """What `keepwarm doctor` should say of how the server is set up."""
        return ""

    @abstractmethod
    def names(self, folder: str) -> dict[str, Hashable]:
        """What a folder holds, newest first, each with a stamp that changes when it is replaced."""

    @abstractmethod
    def open(self, name: str) -> AbstractContextManager[Readable]:
        """Raises FileNotFoundError if there is no such name."""

    @abstractmethod
    def put(
        self, name: str, pieces: Iterable[Segment], size: int, moved: Callable[[], None]
    ) -> None:
        """Write all or nothing. `size` is about the total, and `moved` is told of progress."""

    @abstractmethod
    def claim(self, name: str) -> bool:
        """Make an empty lease, unless it exists."""

    @abstractmethod
    def has_lapsed(self, name: str) -> bool:
        """Whether a lease that exists is too old, by the service's clock and never by ours."""

    @abstractmethod
    def renew(self, name: str) -> None: ...

    @abstractmethod
    def release(self, name: str) -> None: ...

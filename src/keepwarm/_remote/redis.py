"""A shared store in Redis. Each name is a string, and each folder a set sorted by time."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from keepwarm._errors import MissingExtraError
from keepwarm._remote import service
from keepwarm._remote.seal import Readable
from keepwarm._store import GoneError, Segment
from keepwarm._store.record import CHUNK

try:
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry
except ImportError as missing:
    raise MissingExtraError("redis") from missing

_DRAFT_SECONDS = 3600
_NO_EXPIRY = -1
_OPENING = 64  # Enough to take in a sealed entry's nonce.


class Redis(service.Service):
    largest = 500 << 20  # A string holds 512 MiB, and the record needs some.

    def __init__(self, url: str, timeout: float, prefix: str) -> None:
        self._prefix = prefix + "/"
        self._client: Any = redis.Redis.from_url(
            url, socket_timeout=timeout, socket_connect_timeout=timeout, retry=Retry(NoBackoff(), 0)
        )

    def names(self, folder: str) -> dict[str, Hashable]:
        found = sorted(self._client.zscan_iter(self._prefix + folder), key=lambda each: -each[1])
        return {os.fsdecode(name): written for name, written in found}

    def open(self, name: str) -> AbstractContextManager[Readable]:
        first = self._client.getrange(self._prefix + name, 0, CHUNK - 1)
        if not first:  # Redis evicts an entry and its folder apart.
            raise FileNotFoundError(name)
        return nullcontext(_Ranges(self._client, self._prefix + name, first))

    def put(
        self, name: str, pieces: Iterable[Segment], size: int, moved: Callable[[], None]
    ) -> None:
        target, draft = self._prefix + name, f"{self._prefix}tmp/{os.urandom(16).hex()}"
        batch, unsent = self._client.pipeline(), 0
        batch.set(draft, b"", ex=_DRAFT_SECONDS)
        for piece in pieces:
            batch.append(draft, bytes(piece))
            if (unsent := unsent + len(piece)) >= CHUNK:
                batch.expire(draft, _DRAFT_SECONDS).execute()
                unsent = 0
                moved()
        folder, _, leaf = target.rpartition("/")
        batch.persist(draft).rename(draft, target).zadd(folder, {leaf: time.time()}).execute()

    def claim(self, name: str) -> bool:
        return self._lease(name, is_new=True)

    def has_lapsed(self, name: str) -> bool:
        # Redis deletes a lease that lapses, unless a copy or a restore has lost its expiry.
        return bool(self._client.pttl(self._prefix + name) == _NO_EXPIRY)

    def renew(self, name: str) -> None:
        self._lease(name, is_new=False)

    def _lease(self, name: str, is_new: bool) -> bool:
        lasts = int(service.LEASE_SECONDS * 1000)
        return bool(self._client.set(self._prefix + name, b"", nx=is_new, px=lasts))

    def release(self, name: str) -> None:
        self._client.delete(self._prefix + name)


class _Ranges:
    """Reads a string in pieces, so that neither side holds a second copy of it."""

    def __init__(self, client: Any, key: str, first: bytes) -> None:
        self._client, self._key = client, key
        self._rest, self._next, self._opening = first, len(first), first[:_OPENING]

    def read(self, size: int, /) -> bytes:
        if not self._rest:
            batch = self._client.pipeline().getrange(self._key, 0, _OPENING - 1)
            batch.getrange(self._key, self._next, self._next + CHUNK - 1)
            opening, self._rest = batch.execute()
            if opening != self._opening:
                raise GoneError("it was replaced or evicted as it was being read")
            self._next += len(self._rest)
        piece, self._rest = self._rest[:size], self._rest[size:]
        return piece

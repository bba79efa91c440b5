"""A shared store in Redis. Each name is a string, and each folder a set sorted by time."""

from __future__ import annotations

import functools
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
_LARGEST = 500 << 20  # A string holds 512 MiB, and the record needs some.
# A string that grows is held twice for a moment, and one entry must not evict all the others.
_SHARE_OF_MEMORY = 1 / 4
# A lease outlasts its term, so that waiters can tell a dead holder from one that gave it up.
_TERMS_KEPT = 7


class Redis(service.Service):
    def __init__(self, url: str, timeout: float, prefix: str) -> None:
        self._prefix, self._url = prefix + "/", url
        self._options: dict[str, Any] = {
            "socket_timeout": timeout,
            "socket_connect_timeout": timeout,
            "retry": Retry(NoBackoff(), 0),
        }
        self._node: Any = redis.Redis.from_url(url, **self._options)

    def _info(self, section: str) -> dict[str, Any]:
        try:
            return dict(self._node.info(section))
        except redis.ResponseError:  # This user may not ask.
            return {}

    @functools.cached_property
    def _client(self) -> Any:
        if self._info("cluster").get("cluster_enabled"):
            return redis.RedisCluster.from_url(self._url, **self._options)
        return self._node

    @functools.cached_property
    def _memory(self) -> dict[str, Any]:
        return self._info("memory")

    def largest(self) -> int:
        return min(_LARGEST, int(self._memory.get("maxmemory", 0) * _SHARE_OF_MEMORY) or _LARGEST)

    def caveat(self) -> str:
        policy = self._memory.get("maxmemory_policy", "allkeys")
        if not policy.startswith("allkeys"):
            return f"maxmemory-policy is {policy}, so no entry is ever evicted: set allkeys-lru"
        limit = self.largest()
        return f"results over {limit >> 20} MiB stay local" if limit < _LARGEST else ""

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
        target = self._prefix + name
        # A cluster renames only within a slot, and the braces choose the target's.
        draft = f"{self._prefix}tmp/{{{target}}}{os.urandom(16).hex()}"
        unsent, sent = bytearray(), 0
        for piece in pieces:
            unsent += piece
            if len(unsent) >= CHUNK:
                sent = self._append(draft, bytes(unsent), sent)
                unsent.clear()
                moved()
        if sent:
            self._append(draft, bytes(unsent), sent)
            self._client.rename(draft, target)
            self._client.persist(target)
        else:
            self._client.set(target, bytes(unsent))
        folder, _, leaf = target.rpartition("/")
        self._client.zadd(folder, {leaf: time.time()})

    def _append(self, draft: str, piece: bytes, length: int) -> int:
        batch = self._client.pipeline()
        batch.append(draft, piece)
        batch.expire(draft, _DRAFT_SECONDS)
        if batch.execute()[0] != length + len(piece):  # APPEND makes a missing key anew.
            self._client.delete(draft)
            raise OSError("an entry was evicted as it was being sent: raise maxmemory")
        return length + len(piece)

    def claim(self, name: str) -> bool:
        return self._lease(name, is_new=True)

    def has_lapsed(self, name: str) -> bool:
        left = self._client.pttl(self._prefix + name)
        # A copy or a restore may lose the expiry. In its last term a lease goes by itself.
        return bool(left == _NO_EXPIRY or 1 < left / 1000 / service.LEASE_SECONDS < _TERMS_KEPT - 1)

    def renew(self, name: str) -> None:
        self._lease(name, is_new=False)

    def _lease(self, name: str, is_new: bool) -> bool:
        lasts = int(service.LEASE_SECONDS * _TERMS_KEPT * 1000)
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
            batch = self._client.pipeline()
            batch.getrange(self._key, self._next, self._next + CHUNK - 1)
            batch.getrange(self._key, 0, _OPENING - 1)  # Last: a cluster's batch is no transaction.
            self._rest, opening = batch.execute()
            if opening != self._opening:
                raise GoneError("it was replaced or evicted as it was being read")
            self._next += len(self._rest)
        piece, self._rest = self._rest[:size], self._rest[size:]
        return piece

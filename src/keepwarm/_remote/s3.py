"""A shared store in S3 or a look-alike. boto3 finds the endpoint and the keys in its usual ways."""

from __future__ import annotations

import io
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager, closing
from email.utils import parsedate_to_datetime
from typing import Any

from keepwarm._errors import MissingExtraError
from keepwarm._remote import service
from keepwarm._remote.seal import Readable
from keepwarm._store import Segment

try:
    import boto3
    from boto3.s3.transfer import TransferConfig
    from botocore.config import Config
    from botocore.exceptions import ClientError
except ImportError as missing:
    raise MissingExtraError("s3") from missing

_SECONDS_BEFORE_A_RETRY = 0.2
_SMALLEST_PART = 8 << 20
_MOST_PARTS = 9000  # S3 takes 10,000.


def _status(error: Any) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


def _seconds_until_retry(attempts: int, response: Any, **others: object) -> float | None:
    """Once. boto3's own retries would draw from the program's global random generator."""
    may_pass = response is None or response[0].status_code in (429, 500, 502, 503, 504)
    return _SECONDS_BEFORE_A_RETRY if may_pass and attempts == 1 else None


class S3(service.Service):
    def __init__(self, url: str, timeout: float) -> None:
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = prefix + "/"
        self._may_delete = True
        config = Config(
            connect_timeout=timeout,
            read_timeout=timeout,
            retries={"mode": "standard", "total_max_attempts": 1},
            # Entries are signed already, and many look-alikes refuse boto3's own checksums.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        self._client = boto3.session.Session().client("s3", config=config)
        self._client.meta.events.register("needs-retry.s3", _seconds_until_retry)

    def _at(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    def names(self, folder: str) -> dict[str, Hashable]:
        prefix = f"{self._prefix}{folder}/"
        pages = self._client.get_paginator("list_objects_v2")
        found = [
            each
            for page in pages.paginate(Bucket=self._bucket, Prefix=prefix)
            for each in page.get("Contents", ())
        ]
        found.sort(key=lambda each: each["LastModified"], reverse=True)
        return {each["Key"].removeprefix(prefix): each["ETag"] for each in found}

    def open(self, name: str) -> AbstractContextManager[Readable]:
        try:
            return closing(self._client.get_object(**self._at(name))["Body"])
        except self._client.exceptions.NoSuchKey:
            raise FileNotFoundError(name) from None

    def put(
        self, name: str, pieces: Iterable[Segment], size: int, moved: Callable[[], None]
    ) -> None:
        # No threads: one part is in memory at a time, and none can start while Python exits.
        part = max(_SMALLEST_PART, size // _MOST_PARTS)
        config = TransferConfig(multipart_chunksize=part, use_threads=False)
        stream = io.BufferedReader(_Joined(pieces))
        self._client.upload_fileobj(
            stream, **self._at(name), Config=config, Callback=lambda sent: moved()
        )

    def claim(self, name: str) -> bool:
        try:
            self._client.put_object(**self._at(name), IfNoneMatch="*")
        except ClientError as error:
            # 429 is from those that take one write a second for a name: another has just written.
            if _status(error) not in (409, 412, 429, 501):
                raise
            return _status(error) == 501  # Without conditional writes, each builds for itself.
        return True

    def has_lapsed(self, name: str) -> bool:
        try:
            lease = self._client.head_object(**self._at(name))
        except ClientError as error:
            if _status(error) != 404:
                raise
            return False
        now = parsedate_to_datetime(lease["ResponseMetadata"]["HTTPHeaders"]["date"])
        if lease["ContentLength"]:  # Given up by one who could not delete it.
            return True
        return bool(abs((now - lease["LastModified"]).total_seconds()) > service.LEASE_SECONDS)

    def renew(self, name: str) -> None:
        self._client.put_object(**self._at(name))

    def release(self, name: str) -> None:
        try:
            self._client.delete_object(**self._at(name))
        except ClientError as error:
            if _status(error) != 403:
                raise
            self._may_delete = False
            self._client.put_object(**self._at(name), Body=b"released")

    def caveat(self) -> str:
        if self._may_delete:
            return ""
        return "with no right to delete, leases pile up: expire leases/ by a lifecycle rule"


class _Joined(io.RawIOBase):
    """Pieces, as a file to read."""

    def __init__(self, pieces: Iterable[Segment]) -> None:
        self._pieces = filter(len, pieces)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size

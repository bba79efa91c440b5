"""The hints of one group, in one file, as a file for each would double the store's inodes.

    index  := recent bucket+
    recent := the newest 16 keys, in hex
    bucket := 64 of (key tag), oldest first      32 and 8 bytes; zeros fill the rest

A tag's leading bits choose its bucket, so a look costs one read at any size. When a bucket is
full, the file is rewritten with twice as many. Other writes are in place and take no lock. A hint
may therefore be lost or torn, which costs only the work that it would have saved.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from io import FileIO

from keepwarm._store.files import creating, publish

NAME = "index"
_KEY, _TAG, _HEX_KEY = 32, 8, 64
_PAIR = _KEY + _TAG
_RECENT, _BUCKET = 16 * _HEX_KEY, 64 * _PAIR
_MOST_KEYS_OF_A_TAG = 8


def recent(path: str) -> list[str]:
    with suppress(OSError), FileIO(path) as file:
        return re.findall("[0-9a-f]{64}", file.read(_RECENT).decode("latin-1"))
    return []


def add_recent(path: str, key: str) -> None:
    with FileIO(path, "r+", opener=creating) as file:
        new = key.encode()
        text = new + file.read(_RECENT).replace(new, b"")
        file.seek(0)
        file.write(text[:_RECENT])


def _place(tag: bytes, buckets: int) -> int:
    return int.from_bytes(tag) * buckets >> 8 * _TAG


def _number_of_buckets(file: FileIO) -> int:
    return max(1, (file.seek(0, os.SEEK_END) - _RECENT) // _BUCKET)


def _read_bucket(file: FileIO) -> bytes:
    used = file.read(_BUCKET).rstrip(b"\0")
    return used + bytes(-len(used) % _PAIR)


def _bucket_of(file: FileIO, tag: bytes) -> tuple[int, bytes]:
    start = file.seek(_RECENT + _BUCKET * _place(tag, _number_of_buckets(file)))
    return start, _read_bucket(file)


def _keys_with(tag: bytes, bucket: bytes) -> list[bytes]:
    """Newest first."""
    keys, end = [], len(bucket)
    while (end := bucket.rfind(tag, 0, end)) >= 0:
        if end % _PAIR == _KEY:
            keys.append(bucket[end - _KEY : end])
    return keys


def tagged(path: str, name: str) -> list[str]:
    tag = bytes.fromhex(name)[:_TAG]
    with suppress(OSError), FileIO(path) as file:
        return [key.hex() for key in _keys_with(tag, _bucket_of(file, tag)[1])]
    return []


def add_tag(root: str, path: str, name: str, key: str) -> None:
    tag, new = bytes.fromhex(name)[:_TAG], bytes.fromhex(key)
    with FileIO(path, "r+", opener=creating) as file:
        start, bucket = _bucket_of(file, tag)
        others = [each for each in _keys_with(tag, bucket) if each != new]
        for each in new, *others[_MOST_KEYS_OF_A_TAG - 1 :]:
            bucket = bucket.replace(each + tag, b"")
        if len(bucket) < _BUCKET:
            file.seek(start)
            file.write((bucket + new + tag).ljust(_BUCKET, b"\0"))
            return
        content = _content(file, _pairs(file), 2 * _number_of_buckets(file), new + tag)
    publish(root, path, [content])


def prune(root: str, path: str, keys: Collection[str]) -> None:
    """Drop the tags of all other keys."""
    with FileIO(path) as file:
        pairs = [pair for pair in _pairs(file) if pair[:_KEY].hex() in keys]
        content = _content(file, pairs, 1 + 2 * len(pairs) * _PAIR // _BUCKET)
    publish(root, path, [content])


def _pairs(file: FileIO) -> Iterator[bytes]:
    for number in range(_number_of_buckets(file)):
        file.seek(_RECENT + _BUCKET * number)
        bucket = _read_bucket(file)
        yield from (bucket[at : at + _PAIR] for at in range(0, len(bucket), _PAIR))


def _content(file: FileIO, pairs: Iterable[bytes], buckets: int, *newest: bytes) -> bytearray:
    content, used = bytearray(_RECENT + _BUCKET * buckets), [0] * buckets
    file.seek(0)
    file.readinto(memoryview(content)[:_RECENT])
    for source in pairs, newest:
        for pair in source:
            if used[place := _place(pair[_KEY:], buckets)] < _BUCKET:
                start = _RECENT + _BUCKET * place + used[place]
                content[start : start + _PAIR] = pair
                used[place] += _PAIR
    return content

"""An entry as it leaves the machine, at format v1.

    sealed := 'KWSEAL01' signer length nonce masked-header header-tag data data-tag
    header := group key record          the digests in hex, and the record as in the local store

`signer` is 8 bytes that tell secrets apart, `length` the header's as 4 bytes, big-endian, and
`nonce` 16 random bytes. Each tag is an HMAC-SHA-256: the first of all that stands before it, the
second of the first and the data. So a record can be trusted before its data is fetched.

The header is XORed with SHAKE-256 of a key and the nonce. Its digests could otherwise be used to
guess a password that a global or a variable holds. The data is not masked.
"""

from __future__ import annotations

import hashlib
import hmac
import os
import re
from collections.abc import Iterable, Iterator
from typing import Protocol

from keepwarm._config import Settings
from keepwarm._errors import SettingError
from keepwarm._store import Address, DamageError, Entry, Segment
from keepwarm._store import record as layout

MAGIC = b"KWSEAL01"
TAG_LENGTH = 32
_LONGEST_HEADER = 1 << 26
# Whoever can read an entry can try billions of guesses a second.
_SHORTEST_SECRET = 16
_ADDRESS = re.compile(rb"([0-9a-f]{32})([0-9a-f]{64})")


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Signer:
    """All that is derived from a secret. Unsigned entries are those of the empty secret."""

    def __init__(self, secret: str) -> None:
        self._root = hmac.digest(os.fsencode(secret), b"keepwarm 1", "sha256")
        self.id = self.mac(b"signer").digest()[:8]

    def mac(self, purpose: bytes, message: bytes = b"") -> hmac.HMAC:
        return hmac.new(self._root, purpose + b"\0" + message, "sha256")

    def name_for(self, digest: str) -> str:
        """Stands for a digest where others can see it."""
        return self.mac(b"name", digest.encode()).hexdigest()[:40]

    def masked(self, nonce: bytes, text: bytes) -> bytes:
        stream = hashlib.shake_256(self.mac(b"mask", nonce).digest()).digest(len(text))
        return (int.from_bytes(text) ^ int.from_bytes(stream)).to_bytes(len(text))

    def check_id(self, other: bytes) -> None:
        if other != self.id:
            raise DamageError(
                "it is not signed"
                if other == Signer("").id
                else "it is signed, and KEEPWARM_SECRET is not set"
                if self.id == Signer("").id
                else "it is signed with another secret"
            )


WITHHELD = (
    "the secret that a parent process gave to configure() is not passed on to this one. "
    "Set KEEPWARM_SECRET to share it with every child"
)


def weakness_of(current: Settings) -> str:
    """Why nothing may be signed with the secret, if so. It still checks what it once signed."""
    if not 0 < len(current.secret) < _SHORTEST_SECRET:
        return ""
    return (
        f"the secret has fewer than {_SHORTEST_SECRET} characters, so it can be guessed, and "
        'nothing is signed with it. Make one: python -c "import secrets; '
        'print(secrets.token_hex())"'
    )


def signer_for(current: Settings) -> Signer:
    if current.is_secret_withheld:
        raise SettingError(WITHHELD)
    if not current.secret and not current.allow_unsigned:
        raise SettingError(
            "a shared store or a bundle needs a secret, since whoever can write to one can run "
            "code in its readers. Set KEEPWARM_SECRET to the same random text on each machine, "
            "or KEEPWARM_ALLOW_UNSIGNED=1 to go without."
        )
    return Signer(current.secret)


def seal(signer: Signer, entry: Entry, data: Iterable[Segment]) -> Iterator[Segment]:
    """The sealed form in small pieces. The last is the data's tag."""
    header, nonce = "".join(entry.address).encode() + layout.encode(entry), os.urandom(16)
    start = MAGIC + signer.id + len(header).to_bytes(4) + nonce + signer.masked(nonce, header)
    tag = signer.mac(b"header", start).digest()
    yield start + tag
    mac = signer.mac(b"data", tag)
    for piece in data:
        view = memoryview(piece)
        for at in range(0, view.nbytes, layout.CHUNK):
            chunk = view.cast("B")[at : at + layout.CHUNK]
            mac.update(chunk)
            yield chunk
    yield mac.digest()


def read_exactly(stream: Readable, size: int) -> bytes:
    pieces = []
    while size:
        if not (piece := stream.read(min(size, layout.CHUNK))):
            raise DamageError("it is cut short")
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


class Sealed:
    """A sealed entry whose header has passed its check. All faults raise DamageError."""

    def __init__(self, signer: Signer, stream: Readable) -> None:
        start = read_exactly(stream, 36)
        magic, signed_by, length, nonce = start[:8], start[8:16], start[16:20], start[20:]
        if magic != MAGIC or int.from_bytes(length) > _LONGEST_HEADER:
            raise DamageError("it is not a signed entry")
        signer.check_id(signed_by)
        masked = read_exactly(stream, int.from_bytes(length))
        self.tag = read_exactly(stream, TAG_LENGTH)
        if not hmac.compare_digest(self.tag, signer.mac(b"header", start + masked).digest()):
            raise DamageError("its record fails its signature")
        self.entry = _entry_in(signer.masked(nonce, masked))
        self._signer, self._stream = signer, stream

    def chunks(self) -> Iterator[bytes]:
        """The data, which is not to be trusted until the iteration has ended."""
        mac, size = self._signer.mac(b"data", self.tag), layout.padded_size(self.entry)
        for at in range(0, size, layout.CHUNK):
            chunk = read_exactly(self._stream, min(layout.CHUNK, size - at))
            mac.update(chunk)
            yield chunk
        if not hmac.compare_digest(read_exactly(self._stream, TAG_LENGTH), mac.digest()):
            raise DamageError("its data fails its signature")

    def segments(self) -> list[memoryview]:
        data, filled = _blank(layout.padded_size(self.entry)), 0
        for chunk in self.chunks():
            data[filled : filled + len(chunk)] = chunk
            filled += len(chunk)
        return layout.split(data, self.entry)


def _blank(size: int) -> memoryview:
    if size < layout.CHUNK:
        return memoryview(bytearray(size))
    import mmap

    # A bytearray is zeroed at once, which for gigabytes would look like a stalled transfer.
    return memoryview(mmap.mmap(-1, size, access=mmap.ACCESS_COPY))


def _entry_in(header: bytes) -> Entry:
    """Anyone can seal under the empty secret, so names that become paths are checked."""
    if not (found := _ADDRESS.match(header)):
        raise DamageError("its address is malformed")
    try:
        entry = layout.decode(header[found.end() :], Address(found[1].decode(), found[2].decode()))
        kinds = (str, str, float, float, dict, dict, dict)
        is_sound = (
            re.fullmatch("[0-9a-f]{32}", entry.data)
            and all(type(size) is int and size >= 0 for size in entry.sizes)
            and all(map(isinstance, entry.record, kinds))
        )
    except (TypeError, RecursionError):
        is_sound = False
    if not is_sound:
        raise DamageError("its record is malformed")
    return entry

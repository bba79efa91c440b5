"""Many entries in one file, at format v1.

    bundle := 'KWBUND01' signer ('+' sealed)* '.' tag

`signer` and `sealed` are as in `seal.py`. The tag is an HMAC-SHA-256 of the entries' header tags,
so that none can be left out unnoticed.
"""

from __future__ import annotations

import hmac
import os
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from keepwarm._config import Settings, settings
from keepwarm._errors import KeepwarmError
from keepwarm._remote.seal import TAG_LENGTH, Sealed, Signer, read_exactly, seal, signer_for
from keepwarm._store import DamageError, Entry, LocalStore
from keepwarm._store import record as layout

_FAMILY = b"KWBUND"
_MAGIC = _FAMILY + b"01"


def write(
    file: BinaryIO, signer: Signer, store: LocalStore, entries: Iterable[Entry]
) -> list[tuple[Entry, DamageError]]:
    """Gives the entries that were left out, and why."""
    file.write(_MAGIC + signer.id)
    whole, left_out = signer.mac(b"bundle"), []
    for entry in entries:
        start = file.tell()
        try:
            with store.open_data(entry) as data:
                pieces = seal(signer, entry, layout.checked_chunks(data, entry))
                header = bytes(next(pieces))
                file.write(b"+" + header)
                file.writelines(pieces)
            whole.update(header[-TAG_LENGTH:])
        except DamageError as damage:
            left_out.append((entry, damage))
            file.seek(start)
            file.truncate()
    file.write(b"." + whole.digest())
    return left_out


def is_bundle(file: BinaryIO) -> bool:
    """Of any format, and whole or not."""
    return file.read(len(_FAMILY)) == _FAMILY


def signer_of(file: BinaryIO, current: Settings) -> Signer:
    """A secret that is set does not stand in the way of an unsigned bundle that is allowed."""
    unsigned = Signer("")
    is_unsigned = file.read(len(_MAGIC) + len(unsigned.id)) == _MAGIC + unsigned.id
    return unsigned if is_unsigned and current.allow_unsigned else signer_for(current)


def _sealed_in(file: BinaryIO, signer: Signer) -> Iterator[Sealed]:
    """The caller must read each entry's data before it asks for the next."""
    file.seek(0)
    if (magic := file.read(len(_MAGIC))) != _MAGIC:
        is_newer = magic.startswith(_FAMILY) and len(magic) == len(_MAGIC)
        raise DamageError("it is from a newer keepwarm" if is_newer else "it is not a bundle")
    signer.check_id(read_exactly(file, len(signer.id)))
    whole = signer.mac(b"bundle")
    while (mark := read_exactly(file, 1)) == b"+":
        sealed = Sealed(signer, file)
        if layout.padded_size(sealed.entry) > os.fstat(file.fileno()).st_size:
            raise DamageError("it is cut short")
        whole.update(sealed.tag)
        yield sealed
    if not hmac.compare_digest(mark + file.read(TAG_LENGTH + 1), b"." + whole.digest()):
        raise DamageError("its list of entries fails its signature")


def verify(file: BinaryIO, signer: Signer, advance: Callable[[], object]) -> list[Entry]:
    """The bundle's entries, once every byte has passed.

    Raises DamageError, or KeepwarmError if it is larger than the store.
    """
    entries, size, limit = [], os.fstat(file.fileno()).st_size, settings().max_size
    for sealed in _sealed_in(file, signer):
        if size > limit:  # Told now, and not once gigabytes have been read.
            raise KeepwarmError(
                f"the bundle has {size:,} bytes, and the store is limited to {limit:,}. "
                "Raise KEEPWARM_MAX_SIZE."
            )
        for _ in layout.checked(sealed.chunks(), sealed.entry):
            advance()
        entries.append(sealed.entry)
    return entries


def unpack(file: BinaryIO, signer: Signer, store: LocalStore, max_size: int) -> Iterator[Entry]:
    """Put each entry in the store. It is checked again, as the file may have changed."""
    for sealed in _sealed_in(file, signer):
        store.put(sealed.entry, sealed.segments(), max_size)
        yield sealed.entry

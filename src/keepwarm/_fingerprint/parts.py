"""A key as a list of named parts, so that a miss can say which one changed."""

from __future__ import annotations

import marshal

from blake3 import blake3

# Later versions of the format record which strings are interned or shared.
PLAIN_MARSHAL = 2
# Below this size, starting threads costs more than it saves.
_THREADED_FROM = 1 << 20


def digest_of_text(text: str) -> bytes:
    return blake3(text.encode(errors="surrogatepass")).digest()


def digest_of_buffer(buffer: bytes | bytearray | memoryview) -> bytes:
    """Hash contiguous bytes where they lie."""
    # A pool of its own for each call: the shared one does not survive a fork.
    threads = 4 if len(buffer) >= _THREADED_FROM else 1
    return blake3(buffer, max_threads=threads).digest()


class HashingSink:
    """A file to write to that keeps only a digest."""

    closed = False

    def __init__(self) -> None:
        self._hasher = blake3()

    def write(self, data: bytes) -> int:
        view = memoryview(data)
        if view.nbytes >= _THREADED_FROM:
            self._hasher.update(digest_of_buffer(view.cast("B")))
        elif view.nbytes:
            self._hasher.update(view.cast("B"))
        return view.nbytes

    def flush(self) -> None:
        return

    def digest(self) -> bytes:
        return self._hasher.digest()


class Parts:
    """Digests under names of the form "KIND SUBJECT", such as "code helpers.step"."""

    __slots__ = ("digests", "notes")

    def __init__(self) -> None:
        self.digests: dict[str, bytes] = {}
        self.notes: dict[str, str] = {}
        """Public facts about some parts, such as a package's version. Never a user's value."""

    def copy(self) -> Parts:
        twin = Parts()
        twin.update(self)
        return twin

    def update(self, other: Parts) -> None:
        self.digests.update(other.digests)
        self.notes.update(other.notes)

    def key(self) -> str:
        return blake3(marshal.dumps(sorted(self.digests.items()), PLAIN_MARSHAL)).hexdigest()

    def abridged(self) -> dict[str, str]:
        """Digests that are long enough to tell what changed, for a record."""
        return {name: digest[:8].hex() for name, digest in self.digests.items()}

"""Reads a data file: by mapping it where that is safe and pays, and otherwise by copying."""

from __future__ import annotations

import functools
import mmap
import os
import weakref
from contextlib import suppress
from io import FileIO

_MAPPED_FROM = 1 << 20
# Each map holds a file descriptor for as long as the value lives.
_MOST_MAPS = 64
# On a network file system, a mapped file that another machine deletes kills the process.
_LOCAL = frozenset({"btrfs", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"})
_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


@functools.lru_cache(maxsize=64)
def _is_local(folder: str) -> bool:
    try:
        with open("/proc/self/mounts", errors="replace") as table:
            mounts = [line.split()[1:3] for line in table]
    except OSError:
        return False
    inside = os.path.join(os.path.realpath(folder), "")
    kinds = {os.path.join(point.replace("\\040", " "), ""): kind for point, kind in mounts}
    nearest = max((point for point in kinds if inside.startswith(point)), key=len, default="")
    return kinds.get(nearest) in _LOCAL


def writable_content(file: FileIO, root: str) -> memoryview:
    """Writing to it never reaches the file."""
    size = os.fstat(file.fileno()).st_size
    if size >= _MAPPED_FROM and len(_maps) < _MOST_MAPS and _is_local(root):
        with suppress(OSError):  # Out of descriptors or of address space.
            mapped = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY)
            _maps.add(mapped)
            return memoryview(mapped)
    content = memoryview(bytearray(size))
    filled = 0
    while filled < size and (length := file.readinto(content[filled:])):
        filled += length
    return content
